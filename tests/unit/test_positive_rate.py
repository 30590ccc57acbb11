from datetime import date

import numpy as np
import pytest

from benchmarks.unlabelled import FOURTEEN_RATES, Hospital, false_warnings, nih_alerts
from mmc_exporter.detectors.positive_rate import POSITIVE_RATE_CHANGED, PositiveRate
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import Rate, SignalState
from tests.arrays import episodes, evaluate, images

ONSET = 71
ROOMS = ("A", "B", "C", "D")


def flags(chance, days=90, per_day=40, rooms=ROOMS, seed=0):
    """A flag's answers, where `chance(day, room)` gives each image's chance of a yes, or NaN for no answer."""
    day = np.repeat(np.arange(1, days + 1), per_day)
    room = np.resize(rooms, len(day))
    chances = chance(day, room) + np.zeros(len(day))
    yes = np.where(np.isnan(chances), np.nan, np.random.default_rng(seed).random(len(day)) < chances)
    return images({"bleed": yes}, days=day, point_of_care=room.tolist())


def alerts(answers, **more):
    days = range(61, answers.days[-1] + 1)
    return [episode[1:] for episode in episodes(evaluate([PositiveRate], answers, 60, days, **more))]


@pytest.mark.parametrize(
    ("usual", "now", "per_day", "within"),
    [(0.3, 0.1, 40, 10), (0.1, 0.3, 40, 10), (0.3, 0.15, 600, 3), (0.4, 0, 4, 19), (0.01, 0, 400, 12), (0, 0.1, 40, 7)],
)
def test_a_change_across_the_site_is_one_alert(usual, now, per_day, within):
    [(room, finding, opened, closed)] = alerts(flags(lambda day, _: np.where(day < ONSET, usual, now), 90, per_day))
    assert (room, finding, closed) == ("", "bleed", None)
    assert ONSET < opened < ONSET + within


def test_a_change_in_one_room_is_that_rooms_alert_until_it_spreads():
    def chance(day, room):
        return np.where((day >= ONSET) & (room == "B") | (day >= 90), 0.02, 0.3)

    (first, _, opened, _), (second, _, spread, _) = alerts(flags(chance, 105, 80))
    assert (first, second) == ("B", "")
    assert opened < ONSET + 7
    assert spread > 90


def test_the_alert_ends_on_a_recovery_and_not_when_the_answers_stop():
    def then(later):
        return flags(lambda day, _: np.select([day < ONSET, day < 85], [0.3, 0.05], later), 110)

    [(_, _, _, closed)] = alerts(then(0.3))
    assert 92 <= closed <= 105
    *_, last = evaluate([PositiveRate], then(np.nan), 60, range(61, 111))
    assert POSITIVE_RATE_CHANGED.key(WHOLE_SITE, "bleed") in last.open_alerts
    assert last.signal(POSITIVE_RATE_CHANGED, subject="bleed").state is SignalState.UNKNOWN


def test_weekends_one_odd_day_and_a_room_that_closes_or_is_renamed_are_no_change():
    def chance(day, room):
        return np.where(day == 75, 0.9, np.where(room == "A", 0.6, 0.03) * np.where(day % 7 < 2, 1.5, 0.7))

    usual = flags(chance, 100, 200)
    late, place = usual.days >= 80, np.resize(ROOMS, len(usual))
    renamed = np.where(late & (place == "A"), "E", place).tolist()
    assert alerts(usual.take(~late | (place != "A"))) == []
    assert alerts(images(dict(usual.predictions), days=usual.days, point_of_care=renamed)) == []


def test_a_score_is_watched_from_its_operating_point_and_only_while_it_has_one():
    day = np.repeat(np.arange(1, 101), 20)
    scores = images({"bleed": np.resize([0.1, 0.2, 0.3, 0.4], len(day)) / (1 + (day >= ONSET))}, days=day)
    watched = evaluate(
        [PositiveRate], scores, 60, range(61, 81), outputs=[Output(finding="bleed", configured_operating_point=0.4)]
    )
    figures = watched[-1].signal(POSITIVE_RATE_CHANGED, subject="bleed").figures
    assert (figures["recent"], figures["reference"], figures["direction"]) == (Rate(0, 140), Rate(0.25, 1200), "less")

    unwatched = evaluate([PositiveRate], scores, 60, range(81, 101), watched[-1])
    assert [(alert.closed_because) for day in unwatched for alert in day.alerts if alert.closed] == [
        "threshold_changed"
    ]
    assert unwatched[-1].signals == {}


def test_a_class_of_two_values_has_no_positive_rate():
    side = Output(finding="bleed", kind="class", values=("left", "right"))
    assert alerts(flags(lambda day, _: np.where(day < ONSET, 0.5, 0)), outputs=[side]) == []


def test_a_rate_of_few_answers_is_not_shown():
    few = flags(lambda day, room: np.where((day > 40) & (room == "A") & (day != 80), np.nan, 0.3), 80, 40)
    [last] = evaluate([PositiveRate], few, 60, [80])
    assert {key.scope.name for key, signal in last.signals.items() if "recent" not in signal.figures} == {"A"}


def test_the_reference_says_how_much_the_sites_days_vary():
    swings = np.random.default_rng(1).choice([0.12, 0.4], 200)
    assert alerts(flags(lambda day, _: swings[day], 150, 200, ROOMS[:1])) == []
    assert alerts(flags(lambda day, _: np.where(day <= 60, 0.26, swings[day]), 150, 200, ROOMS[:1])) != []


@pytest.mark.full
@pytest.mark.parametrize("per_day", [15, 60, 500])
def test_fourteen_findings_in_five_scopes_warn_falsely_less_than_once_a_year(per_day):
    assert false_warnings(PositiveRate, Hospital(per_day=per_day, rates=FOURTEEN_RATES), range(2000, 2015)) < 15


def test_the_nih_stream_is_quiet_until_its_shift_and_then_names_the_room(shared_data):
    first, *_ = nih_alerts(shared_data / "nih-stream.csv.gz", 0.9, date(2020, 3, 25))
    assert str(first.opened) > "2020-03-10"
    assert first.key.scope.name == "Emergency"
