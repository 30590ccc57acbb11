"""A site that is still collecting its reference is checked too."""

import re
from datetime import date

import pytest
import yaml

from tests.small import SmallSite, day, during, make_rows

STALLED = "MMCReferenceStalled"


def said(site):
    return " ".join(site.command("explain").split())


def follow_the_advice(site):
    [advice] = set(re.findall(r"`(window_days: \d+)`, `(reference: {.*?})`", said(site)))
    site.edit("m", **yaml.safe_load("\n".join(advice)))


def test_a_sound_site_raises_nothing_and_is_not_called_fine(tmp_path):
    site = SmallSite(tmp_path, make_rows(69), draws=1)
    for today in (2, 10, 40, 69):
        assert site.catch_up(today).alerts() == []
    assert site.metric("mmc_verdict", verdict="not_watched") == 1


def test_a_pass_that_is_told_to_stop_early_does_not_blame_the_feed(tmp_path):
    assert SmallSite(tmp_path, make_rows(69), draws=1).catch_up(until=day(20)).alerts() == []


def test_a_dead_feed_warns_with_the_day_of_its_last_image_until_it_is_mended(tmp_path):
    site = SmallSite(tmp_path, make_rows(20), draws=1)
    assert site.catch_up(24).alerts() == []
    assert site.catch_up(60).metric("mmc_alert_open", alert=STALLED, subject="no_images") == 1
    assert f"its last image is of {day(19)}" in said(site)
    site.write(make_rows(20) + make_rows(20, start=50))
    stopped, too_few = site.catch_up(69).alerts(STALLED)
    assert (stopped[4], too_few[2]) == (56, "too_few_images")  # the gap has spoilt too many windows


@pytest.mark.parametrize("today", [20, 140])
def test_a_volume_that_can_never_calibrate_warns_with_settings_that_work(tmp_path, today):
    site = SmallSite(tmp_path, make_rows(140, per_day=4), draws=1)
    assert (site.attempt(today).error is None) == (today == 20)
    assert site.metric("mmc_alert_open", alert=STALLED, subject="too_few_images") == 1
    follow_the_advice(site)
    site.write(make_rows(182, per_day=4))
    assert site.catch_up(182).metric("mmc_plus", scope="overall") is not None
    assert not [alert for alert in site.alerts(STALLED) if alert[4] is None]


@pytest.mark.parametrize("first", [day(0), date(2062, 1, 1)])
def test_a_reference_that_ends_decades_ahead_warns_with_one_that_would_do(tmp_path, first):
    site = SmallSite(tmp_path, make_rows(40), draws=1, reference={"from": first, "to": date(2062, 3, 31)})
    assert [alert[2] for alert in site.catch_up(40).alerts(STALLED)] == ["too_late"]
    follow_the_advice(site)
    site.write(make_rows(101))
    assert site.catch_up(101).metric("mmc_plus", scope="overall") is not None
    assert site.metric("mmc_alert_open", alert=STALLED) is None


def test_a_model_that_stops_answering_pages_before_it_has_a_reference(tmp_path):
    site = SmallSite(tmp_path, during(make_rows(40), range(20, 35), pred_effusion=None), draws=1)
    assert site.catch_up(30).metric("mmc_verdict", verdict="needs_action") == 1
    assert site.catch_up(40).alerts() == [("MMCResultsMissing", "", "", 29, 35, "recovered")]
