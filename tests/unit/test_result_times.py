from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from benchmarks.unlabelled import Hospital, alerts_of, false_warnings, simulate
from mmc_exporter.detectors.result_times import RESULTS_SLOW, ResultTimes, times_of
from mmc_exporter.domain.result_times import BeforeImageError, duration, seconds_to_result
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import SignalState
from tests.arrays import episodes, evaluate, images

NEW_YORK = ZoneInfo("America/New_York")
ONSET, MINUTE, HOUR, DAY = 71, 60, 3600, 86400


@pytest.mark.parametrize(
    ("acquired", "result", "seconds"),
    [
        ("2024-03-04 10:00", "2024-03-04 10:04:30", 270),
        ("2024-03-04 10:00", "2024-03-04T15:04:00Z", 240),
        ("2024-03-04 10:00", "20240304160400+0100", 240),
        ("2024-03-04 23:58", "03/05/2024 12:02 AM", 240),
        ("2024-03-04 23:58", "05/03/2024 00:02", 240),
        ("2024-03-10 01:58", "2024-03-10 03:02", 240),  # the clocks went forward
        ("2024-11-03 00:58", "2024-11-03 02:00", 7320),  # and back
        ("2024-11-03 01:58", "2024-11-03 01:02", 240),
        ("2024-03-04 10:00:40", "2024-03-04 10:00", 0),
        ("2024-03-04", "2024-03-04 10:04", None),
        ("2024-03-04 00:00Z", "2024-03-04 10:04", None),
        ("2024-03-04 10:00", "2024-03-05", None),
        ("2024-03-04 10:00", "", None),
    ],
)
def test_the_time_to_a_result(acquired, result, seconds):
    moment = datetime.fromisoformat(acquired)
    assert (
        seconds_to_result(result, moment.replace(tzinfo=moment.tzinfo or NEW_YORK).astimezone(UTC), NEW_YORK) == seconds
    )


def test_a_result_before_its_image_or_that_is_no_time_is_refused():
    acquired = datetime(2024, 3, 4, 15, tzinfo=UTC)
    with pytest.raises(BeforeImageError):
        seconds_to_result("2024-03-04 09:04", acquired, NEW_YORK)
    with pytest.raises(ValueError, match="not a time"):
        seconds_to_result("soon", acquired, NEW_YORK)


def test_a_duration_reads_in_its_own_unit():
    assert list(map(duration, (0.4, 95, 240, 11160, 13 * HOUR, 3 * DAY))) == [
        *("under 2 seconds", "95 seconds", "4 minutes", "3.1 hours", "13 hours", "3 days")
    ]


def results(typical, days=80, per_day=40):
    """Results whose times scatter around `typical(day, room)` seconds."""
    day = np.repeat(np.arange(1, days + 1), per_day)
    room = np.resize(list("ABCD"), len(day))
    seconds = typical(day, room) * np.random.default_rng(0).lognormal(0, 0.3, len(day))
    return images(days=day, seconds=seconds, point_of_care=room.tolist())


def alerts(timed, first=61):
    found = episodes(evaluate([ResultTimes], timed, 60, range(first, timed.days[-1] + 1)))
    return [(room, opened, closed) for _, room, _, opened, closed in found]


def slow_where(is_slow, usual=4 * MINUTE, slow=3 * HOUR):
    return lambda day, room: np.where(is_slow(day, room), slow, usual)


@pytest.mark.parametrize(
    ("is_slow", "per_day", "where"),
    [
        (lambda day, _: day >= ONSET, 40, ""),
        (lambda day, _: day >= ONSET, 3, ""),
        (lambda day, _: (day >= ONSET) & (np.arange(len(day)) % 3 == 0), 60, ""),
        (lambda day, room: (day >= ONSET) & (room == "C"), 16, "C"),
        (lambda day, room: (day >= ONSET) & (room == "C"), 400, "C"),
    ],
)
def test_slow_results_are_one_alert_on_their_second_day(is_slow, per_day, where):
    assert alerts(results(slow_where(is_slow), per_day=per_day)) == [(where, ONSET + 1, None)]


def test_a_room_that_is_always_slow_is_judged_by_its_own_times():
    def typical(day, room):
        return np.where(room == "D", np.where(day < ONSET, 2 * HOUR, 20 * HOUR), MINUTE)

    assert alerts(results(typical)) == [("D", ONSET + 1, None)]


@pytest.mark.parametrize(
    "typical",
    [
        slow_where(lambda day, _: day >= ONSET, usual=3, slow=90),
        slow_where(lambda day, _: day >= ONSET, usual=HOUR, slow=1.5 * HOUR),
        slow_where(lambda day, _: day % 7 < 2),
        slow_where(lambda day, _: day == ONSET),
        slow_where(lambda day, _: (day >= ONSET) & (day < 76), slow=40 * DAY),
    ],
    ids=["seconds", "a little slower", "every weekend", "one day", "reprocessed later"],
)
def test_what_matters_to_nobody_is_quiet(typical):
    assert alerts(results(typical)) == []


def test_the_alert_ends_on_quick_results_and_not_when_the_times_stop():
    def then(later):
        return results(lambda day, _: np.select([day < ONSET, day < 76], [MINUTE, HOUR], later), 95)

    assert alerts(then(MINUTE)) == [("", 72, 82)]
    *_, last = evaluate([ResultTimes], then(np.nan), 60, range(61, 96))
    assert RESULTS_SLOW.key(WHOLE_SITE) in last.open_alerts
    assert last.signal(RESULTS_SLOW).state is SignalState.UNKNOWN


def test_a_reference_that_was_run_as_a_backlog_teaches_nothing_and_the_first_live_weeks_do():
    day = np.repeat(np.arange(1, 101), 20)
    hour = np.resize(np.linspace(0.3, 0.8, 20), len(day))
    seconds = np.select([day <= 60, day < 90], [(61.5 - day - hour) * DAY, 4 * MINUTE], 3 * HOUR)
    assert alerts(images(days=day, seconds=seconds, exam_code=["x"] * len(day)), 30) == [("", 91, None)]


def test_times_that_start_after_the_reference_are_shown_at_once_and_judged_after_two_weeks():
    timed = results(lambda day, _: np.select([day < 65, day < 85], [np.nan, 4 * MINUTE], 3 * HOUR), 90)
    days = dict(enumerate(evaluate([ResultTimes], timed, 60, range(61, 91)), 61))
    assert (days[64].signals, days[64].states, days[77].signals) == ({}, {}, {})
    assert times_of(days[66])[WHOLE_SITE]["median"] == pytest.approx(
        np.median(timed.window(66, 2).result_seconds), abs=0.1
    )
    assert times_of(days[78])[WHOLE_SITE]["usual_median"] == pytest.approx(4 * MINUTE, rel=0.05)
    assert episodes(days.values()) == [(RESULTS_SLOW.name, "", "", 86, None)]


@pytest.mark.full
@pytest.mark.parametrize("per_day", [15, 60, 500])
def test_jams_and_weekend_batches_warn_less_than_once_a_year(per_day):
    assert false_warnings(ResultTimes, Hospital(per_day=per_day), range(2000, 2015)) < 15


@pytest.mark.parametrize("seed", [7, 15, 18])
def test_a_slow_third_is_the_sites_even_where_some_rooms_weekends_are_slower_still(seed):
    hospital = Hospital(per_day=60, time_factor=40, share=1 / 3)
    assert [alert.key.scope for alert in alerts_of(ResultTimes, simulate(hospital, 80, seed))] == [WHOLE_SITE]
