"""How signals become episodes, and episodes become words."""

from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmc_exporter.detectors.answers import RESULTS_MISSING
from mmc_exporter.detectors.evaluation import DayConditions, Evaluation
from mmc_exporter.detectors.mmc_plus.detector import COMPONENT_DRIFTED, OUTLOOK_HIGH, SITE_DRIFT, score_signals
from mmc_exporter.detectors.mmc_plus.score import WindowScore
from mmc_exporter.detectors.monitor import alerts_after, open_keys, unknown_since
from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.detectors.stuck import RESULTS_STUCK
from mmc_exporter.detectors.volume import SILENT
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import Rate, SignalState
from mmc_exporter.explain.notices import open_notices

FIRST = date(2024, 1, 1)
ICU = Scope("ICU")
STATES = {"R": SignalState.RAISED, "c": SignalState.CLEAR, "?": SignalState.UNKNOWN}


def after(yesterday, signals, calibration=1):
    day, ids = yesterday.day + timedelta(1) if yesterday else FIRST, {WHOLE_SITE: calibration}
    by_key = {signal.key: signal for signal in signals}
    alerts = alerts_after(yesterday, day, by_key, ids)
    return Evaluation(
        day=day,
        conditions=DayConditions(threshold=10),
        calibration_ids=ids,
        signals=by_key,
        alerts=alerts,
        unknown_since=unknown_since(yesterday, day, by_key),
    )


def live(stories, recalibrated_on=None):
    """Each day's evaluation. A story has a letter a day: Raised, clear, ? for unknown, or a space for no signal."""
    days = []
    for index, letters in enumerate(zip(*stories.values(), strict=True)):
        signals = [kind.signal(WHOLE_SITE, STATES[x]) for kind, x in zip(stories, letters, strict=True) if x != " "]
        calibration = 1 + (recalibrated_on is not None and index >= recalibrated_on)
        days.append(after(days[-1] if days else None, signals, calibration))
    return days


def episodes(days, kind):
    latest = {alert.opened: alert for day in days for alert in day.alerts if alert.key.alert == kind.name}
    return [((a.opened - FIRST).days, a.closed and (a.closed - FIRST).days, a.closed_because) for a in latest.values()]


@pytest.mark.parametrize(
    ("kind", "story", "expected"),
    [
        (RESULTS_STUCK, "cRRcR", [(1, 3, "recovered"), (4, None, None)]),
        (RESULTS_STUCK, "R??  ?", [(0, None, None)]),
        (RESULTS_STUCK, "??cc ", []),
        (SILENT, "Rcccccc", [(0, None, None)]),
        (SILENT, "Rccccccc", [(0, 7, "recovered")]),
        (SILENT, "RccccccRcccccc", [(0, None, None)]),
        (SILENT, "Rccc??? ?cccc", [(0, 12, "recovered")]),
    ],
)
def test_a_page_closes_on_one_clear_day_a_warning_on_seven_and_neither_on_an_unknown_one(kind, story, expected):
    assert episodes(live({kind: story}), kind) == expected


@given(st.sampled_from(list(ALERT_KINDS.values())), st.text("Rc? ", min_size=1, max_size=40), st.randoms())
def test_an_alert_is_open_on_every_raised_day_and_hiding_clear_days_never_closes_it_sooner(kind, story, random):
    hidden = "".join(random.choice("c? ") if letter == "c" else letter for letter in story)
    for letter, seen, blind in zip(story, live({kind: story}), live({kind: hidden}), strict=True):
        assert letter != "R" or seen.open_alerts
        assert seen.open_alerts.keys() <= blind.open_alerts.keys()


def test_the_outlook_gives_way_to_drift_and_may_return_after_it():
    days = live({OUTLOOK_HIGH: "RRRRR", SITE_DRIFT: "ccRRc"})
    assert episodes(days, OUTLOOK_HIGH) == [(0, 2, "superseded"), (4, None, None)]


def test_a_recalibration_closes_what_the_new_reference_does_not_raise():
    days = live({SILENT: "RRc", COMPONENT_DRIFTED: "RR ", RESULTS_STUCK: "RRR", SITE_DRIFT: "RRR"}, recalibrated_on=2)
    assert episodes(days, SILENT) == episodes(days, COMPONENT_DRIFTED) == [(0, 2, "recalibrated")]
    assert episodes(days, RESULTS_STUCK) == [(0, None, None)]
    assert episodes(days, SITE_DRIFT) == [(0, 2, "recalibrated"), (2, None, None)]


def test_a_recalibration_does_not_close_a_page_that_it_cannot_judge():
    days = live({RESULTS_STUCK: "R??", RESULTS_MISSING: "R?c", SILENT: "R??", SITE_DRIFT: "R??"}, recalibrated_on=2)
    assert [key.alert for key in days[-1].open_alerts] == [RESULTS_STUCK.name]


def test_the_alert_of_a_removed_detector_is_still_shown_until_a_recalibration(monkeypatch):
    yesterday = after(
        None, [RESULTS_STUCK.signal(WHOLE_SITE, SignalState.RAISED), SILENT.signal(WHOLE_SITE, SignalState.RAISED)]
    )
    monkeypatch.setattr("mmc_exporter.detectors.monitor.ALERT_KINDS", others := type(ALERT_KINDS)(ALERT_KINDS))
    monkeypatch.setattr("mmc_exporter.explain.notices.ALERT_KINDS", others)
    del others[RESULTS_STUCK.name]
    first, _ = open_notices(after(yesterday, []), WHOLE_SITE)
    assert (first.label, first.level, "no longer exists" in first.text) == ("MMCResultsStuck", "critical", True)
    assert not after(yesterday, [], calibration=2).open_alerts


def test_a_format_that_does_not_fit_its_figure_breaks_no_page(monkeypatch):
    day = after(None, [SILENT.signal(WHOLE_SITE, SignalState.RAISED, rate=Rate(0.5, 300), word="many")])
    for figures_text, ending in (("{rate:.2%}", "week (50%)."), ("{word:.2f}", "week."), ("{absent}", "week.")):
        monkeypatch.setitem(ALERT_KINDS, SILENT.name, replace(SILENT, figures_text=figures_text))
        assert texts(day)[0].endswith(ending)


def test_drift_opens_at_the_threshold_and_closes_well_under_it_or_on_a_recalibration():
    days = []
    for mmc_plus, calibration in [(9.9, 1), (10, 1), (8, 1), (None, 1), (7.9, 1), (12, 1), (9, 2), (11, 3)]:
        yesterday = days[-1] if days else None
        score = WindowScore(status="too_few_images" if mmc_plus is None else "scored", images=200, mmc_plus=mmc_plus)
        signals = score_signals({WHOLE_SITE: score}, 10, open_keys(yesterday, {WHOLE_SITE: calibration}))
        days.append(after(yesterday, signals, calibration))
    assert episodes(days, SITE_DRIFT) == [(1, 4, "recovered"), (5, 6, "recalibrated"), (7, None, None)]


def texts(evaluation, scope=WHOLE_SITE):
    return [notice.text for notice in open_notices(evaluation, scope)]


def test_notices_give_figures_join_subjects_and_put_the_page_first():
    day = after(
        None,
        [
            COMPONENT_DRIFTED.signal(WHOLE_SITE, SignalState.RAISED, "kvp"),
            COMPONENT_DRIFTED.signal(WHOLE_SITE, SignalState.RAISED, "exam_code"),
            PERFORMANCE_LOW.signal(WHOLE_SITE, SignalState.RAISED, "lung_opacity", auroc=0.612),
            RESULTS_MISSING.signal(WHOLE_SITE, SignalState.RAISED, recent=Rate(0.5, 300), reference=Rate(0.02, 3000)),
            SILENT.signal(ICU, SignalState.RAISED),
        ],
    )
    assert texts(day) == [
        "Far more of the latest images than usual have no result from the model "
        "(50% in the last week; 2% in the reference).",
        "Far from the reference: exam code and tube voltage.",
        "The model's accuracy (AUROC) is under its normal range for lung opacity (0.61).",
    ]
    assert texts(day, Scope("icu")) == ["No image has come in for a week."]


@pytest.mark.parametrize(("recent", "words"), [(Rate(0.5, 8), "the model."), (Rate(0.1, 50), "(under 22% in the")])
def test_a_rate_of_a_few_images_is_hidden_or_bounded(recent, words):
    day = after(None, [RESULTS_MISSING.signal(WHOLE_SITE, SignalState.RAISED, recent=recent, reference=Rate(0, 3000))])
    assert words in texts(day)[0]


def test_an_alert_that_is_not_raised_today_says_why_it_is_still_open():
    days = live({SILENT: "R?cc"})
    assert texts(days[1])[0].endswith("That was on 2024-01-01, and nothing since has shown that it is over.")
    assert texts(days[3])[0].endswith("last seen on 2024-01-01. The warning ends after 5 more clear days.")
