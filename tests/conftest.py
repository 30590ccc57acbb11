import gc
import os
import pickle
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from mmc_exporter.pipeline.workers import Workers
from tests.services import Postgres

pytest_plugins = ["tests.scored"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """To score the demo takes minutes on a machine without bfloat16, so only `make test-full` does."""
    for item in items:
        if "demo_site" in item.fixturenames:
            item.add_marker(pytest.mark.full)


def pytest_collection_finish():
    """Collection has imported torch and much else, which the garbage collector would walk again and again."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session", autouse=True)
def remember_distances():
    """Most small sites have the same reference, so a test process measures each of its tasks once."""
    measure, known = Workers.measure, {}

    def remembering(workers, tasks, advance, amount):
        if workers._scheduler:
            return measure(workers, tasks, advance, amount)
        keys = [sha256(pickle.dumps(task)).digest() for task in tasks]
        if new := {key: task for key, task in zip(keys, tasks, strict=True) if key not in known}:
            known.update(zip(new, measure(workers, list(new.values()), advance, amount), strict=True))
        return [list(known[key]) for key in keys]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workers, "measure", remembering)
        yield


@pytest.fixture
def few_significance_tests(monkeypatch):
    """They are most of a report's time, so a file that does not read them has one in each report."""
    monkeypatch.setattr("mmc_exporter.report.committee.mmd_series.MOST_TESTS", 1)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which lies beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the public test data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def postgres():
    """One server for each test process. A test that stops it must start it again."""
    server = Postgres()
    try:
        server.start()
        yield server
    finally:
        server.remove()


@pytest.fixture(scope="session")
def new_database(postgres):
    """A function that makes an empty database, and returns its URL."""
    return postgres.new_database


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request):
    """The `store` setting, for each kind of store."""
    return "mmc.db" if request.param == "sqlite" else request.getfixturevalue("database_url")
