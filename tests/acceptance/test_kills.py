"""SIGKILL at any moment costs time, and nothing else."""

import random
import subprocess
import time

import pytest

from tests.endpoint import thumbnail_endpoint, with_files
from tests.small import SmallSite, make_rows

STAGES = ("migration", "ingest", "embedding", "calibrate", "score")


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kills")
    rows = with_files(make_rows(72, per_day=6) + make_rows(25, per_day=6, start=72, shifted=True), folder / "pacs")
    with thumbnail_endpoint() as endpoint:

        def site(store):
            images = {"root": str(folder / "pacs"), "encoder": endpoint.url}
            return SmallSite(tmp_path_factory.mktemp("site"), rows, store, images=images, draws=3)

        yield site, endpoint, site("mmc.db").catch_up()


def kill_during(site, stage, endpoint, chance):
    embedded = endpoint.images + chance.randint(1, 500)
    with site.start("run", "--log.level", "debug", stderr=subprocess.PIPE) as run:
        awaited = "ingest" if stage == "embedding" else stage
        assert any(awaited in line and "starts" in line for line in run.stderr)
        while stage == "embedding" and endpoint.images < embedded and run.poll() is None:
            time.sleep(0.005)
        time.sleep(chance.uniform(0, {"migration": 0.03, "embedding": 0.05}.get(stage, 0.3)))
        run.kill()
    assert run.returncode == -9


def assert_as_if_undisturbed(site, undisturbed):
    assert site.catch_up().scores() == pytest.approx(undisturbed.scores(), abs=0.01)
    assert site.table("images", None) == undisturbed.table("images", None)
    assert site.metric("mmc_sketch_images_total", scope="overall") == len(site.rows)
    assert len(site.events("drift_opened")) == len(undisturbed.events("drift_opened"))
    site.command("audit", "verify")


def test_a_pass_killed_in_every_stage_resumes_without_embedding_it_all_again(hospital):
    make_site, endpoint, undisturbed = hospital
    site, chance, before = make_site("mmc.db"), random.Random(0), endpoint.images
    for stage in STAGES:
        kill_during(site, stage, endpoint, chance)
    assert_as_if_undisturbed(site, undisturbed)
    assert endpoint.images - before <= len(site.rows) + 2 * 64


@pytest.mark.full
@pytest.mark.parametrize("moment", range(20))
def test_one_more_pass_mends_a_kill_at_a_random_moment(hospital, new_database, moment):
    make_site, endpoint, undisturbed = hospital
    site = make_site(new_database() if moment % 2 else "mmc.db")
    kill_during(site, STAGES[moment % 5], endpoint, random.Random(moment))
    assert_as_if_undisturbed(site, undisturbed)
