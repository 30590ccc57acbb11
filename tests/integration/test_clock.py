"""One pass with a wrong clock does no lasting harm."""

import shutil
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.integration.test_guard import follow, stored
from tests.integration.test_pass import everything
from tests.small import ZONE, SmallSite, day, make_rows


@contextmanager
def clock(today):
    """Make the exporter's clock start at noon of the day with this index."""
    offset = datetime.combine(day(today), datetime.min.time(), ZONE) + timedelta(hours=12) - datetime.now(UTC)

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + offset

    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if (
                name.startswith(("mmc_exporter.pipeline", "mmc_exporter.store"))
                and vars(module).get("datetime") is datetime
            ):
                patch.setattr(module, "datetime", Shifted)
        yield


def rows(days, start=0):
    return make_rows(days, 6, start=start)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    with clock(80):
        return SmallSite(tmp_path_factory.mktemp("clock"), rows(81), draws=1).edit(keep_images_days=75).catch_up()


@pytest.fixture
def site(scored, tmp_path):
    shutil.copytree(scored.folder, tmp_path, dirs_exist_ok=True)
    return SmallSite(tmp_path, rows(81), draws=1).edit(keep_images_days=75)


@pytest.mark.parametrize(("today", "future"), [(445, rows(3, start=440)), (140, rows(1, start=130)), (-300, [])])
def test_a_clock_that_has_jumped_is_refused_and_leaves_no_trace(site, today, future):
    before = everything(site), site.events(), site.metric("mmc_last_success_timestamp_seconds")
    site.write(site.rows + future)
    with clock(80 + 9):
        site.command("audit", "note", "--by", "Dr Lee", "--text", "Still in use")
    with clock(today):
        assert f"the clock says {day(today)}" in site.attempt().error
        assert "clock" in site.command("calibrate", "--restore", 1, "--by", "x", "--reason", "y", status=1)
    assert (everything(site), site.events()[:-1], site.metric("mmc_last_success_timestamp_seconds")) == before
    with clock(90):
        assert site.attempt().error is None


def test_a_monitor_that_was_off_for_five_weeks_carries_on_and_prunes_only_on_its_second_pass(site):
    site.write(rows(115))
    before = stored(site)
    with clock(115):
        assert max(site.catch_up().scores()) == 114
        assert stored(site).keys() > before.keys()
        assert min(row.day for row in stored(site.catch_up()).values()) == day(114 - 75)


def test_a_clock_that_is_right_after_all_can_be_accepted(site):
    with clock(445):
        follow(site, site.attempt().error, "--accept-clock")
        site.catch_up()


def test_a_first_pass_is_refused_if_the_stores_server_has_another_year(tmp_path, database_url):
    site = SmallSite(tmp_path, rows(10), database_url)
    with clock((datetime.now(ZONE).date() - day(0)).days + 365):
        assert "the store's server says" in site.attempt().error
    assert not site.events()
    site.catch_up()


def test_a_first_pass_with_a_clock_ahead_is_taken_back(tmp_path):
    site = SmallSite(tmp_path, rows(90), draws=1)
    with clock(445):
        site.catch_up()
    with clock(80):
        site.catch_up()
    assert site.metric("mmc_window_end_timestamp_seconds") == datetime(2024, 3, 21, tzinfo=ZONE).timestamp()
    assert site.metric("mmc_last_success_timestamp_seconds") < datetime(2024, 3, 22, tzinfo=ZONE).timestamp()
    with clock(81):
        assert f"through {day(80)}" in site.attempt().summary
