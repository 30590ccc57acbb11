"""The one verdict on a model."""

from dataclasses import replace
from datetime import timedelta

from mmc_exporter.detectors.answers import RESULTS_MISSING
from mmc_exporter.detectors.evaluation import DETECTOR_FAILED
from mmc_exporter.detectors.mmc_plus.detector import POINT_OF_CARE_DRIFT, SITE_DRIFT
from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.detectors.volume import SILENT
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import SignalState
from mmc_exporter.explain.verdict import is_stale, verdict_on
from tests.unit.test_alerts import FIRST, ICU, after

CALM = SITE_DRIFT.signal(WHOLE_SITE, SignalState.CLEAR)
WARNING = SILENT.signal(ICU, SignalState.RAISED)
PAGE = POINT_OF_CARE_DRIFT.signal(ICU, SignalState.RAISED)
BLIND = RESULTS_MISSING.signal(WHOLE_SITE, SignalState.UNKNOWN)


def verdict(*signals, days_behind=0, failing=False):
    found = verdict_on(after(None, signals), FIRST + timedelta(days_behind), failing=failing)
    return f"{found.level}: {found.reason}"


def test_it_is_fine_only_with_evidence():
    assert verdict(CALM, days_behind=1) == "fine: No alert was open on 2024-01-01."
    assert verdict(CALM, BLIND).startswith("not watched: It cannot be said whether the model is answering, because")
    stale = "not watched: Nothing after 2024-01-01 has been checked."
    assert verdict(CALM, days_behind=2) == stale
    assert verdict(CALM, failing=True) == f"{stale} The monitor's last try failed, or was refused."
    failed = DETECTOR_FAILED.signal(WHOLE_SITE, SignalState.RAISED, "gate", cause="a bug")
    assert verdict(CALM, failed).startswith("not watched: A part of the monitor has failed.")
    assert verdict_on(None).level == verdict_on(replace(after(None, []), calibration_ids={})).level == "not watched"


def test_it_is_the_worst_of_everything_with_its_place_and_its_date():
    assert verdict(CALM, WARNING) == "worth a look: Silent in ICU, since 2024-01-01."
    assert verdict(CALM, WARNING, BLIND).endswith("Also: Silent in ICU, since 2024-01-01.")
    worse = PERFORMANCE_LOW.signal(ICU, SignalState.RAISED, "micro", auroc=0.48)
    assert verdict(CALM, worse, BLIND, PAGE, days_behind=20) == (
        "needs action: Drift in ICU, since 2024-01-01. Also open: less accurate in ICU. "
        "Nothing after 2024-01-01 has been checked."
    )
    found = verdict_on(after(None, [CALM, worse, PAGE]))
    assert (found.scope, found.since, found.alert) == (ICU, FIRST, "MMCPointOfCareDrift") and found.action


def test_it_says_what_is_not_watched_and_since_when():
    day = None
    for state in (SignalState.UNKNOWN, SignalState.CLEAR, SignalState.UNKNOWN, SignalState.UNKNOWN):
        day = after(day, [CALM, PERFORMANCE_DROPPED.signal(WHOLE_SITE, state, "effusion")])
    found = verdict_on(day)
    assert found.since == FIRST + timedelta(2) and "have labels" in found.reason

    never = verdict_on(after(None, [CALM]))
    assert never.level == "fine"
    assert [gap.since for gap in never.gaps if "have labels" in gap.text] == [None]


def test_a_site_that_is_shut_at_weekends_is_out_of_date_on_tuesday_and_not_on_monday():
    friday = FIRST + timedelta(4)
    assert [is_stale(friday, friday + timedelta(days)) for days in (2, 3)] == [False, True]


def test_it_names_each_failing_finding():
    pages = [PERFORMANCE_DROPPED.signal(WHOLE_SITE, SignalState.RAISED, finding) for finding in ("cancer", "density")]
    assert verdict(CALM, *pages).startswith("needs action: Performance dropped (cancer and density) across")


def test_a_finding_that_is_too_rare_to_judge_is_listed_as_not_watched():
    states = {"effusion": SignalState.CLEAR, "hernia": SignalState.UNKNOWN}
    found = verdict_on(after(None, [CALM, *(PERFORMANCE_DROPPED.signal(WHOLE_SITE, s, f) for f, s in states.items())]))
    assert found.level == "fine"
    assert any("as accurate as it was for hernia" in gap.text for gap in found.gaps)
