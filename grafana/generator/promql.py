"""PromQL that gives one line for a series, whichever replicas, replaced pods and backfills hold it."""

from dataclasses import dataclass


def chosen(label: str, variable: str = "") -> str:
    """Matches a variable's value exactly. The raw string would end at a backtick, which no model or finding has."""
    return f"{label}=~`${{{variable or label}:regex}}`"


MODEL = chosen("model")
SITE = f'{MODEL}, scope="overall"'
PLACES = f'{MODEL}, scope="point_of_care"'
# A point of care can have any name. Grafana escapes it for this string and pattern only if its variable is `multi`.
PLACE = f'{PLACES}, point_of_care=~"$point_of_care"'

DAY = f"mmc_window_end_timestamp_seconds{{{MODEL}}}"  # which day an instance's series describe
AGE = f"time() - {DAY} - mmc_result_delay_seconds{{{MODEL}}}"
STALE_SECONDS = 60 * 3600  # as in the alert MMCScoresStale
SEAM = "6h"  # a backfill stops up to four hours before the scrapes begin


def now(expression: str, by: str = "model") -> str:
    """The value at the instance with the newest day. It never looks back, so a value that is gone is gone."""
    return f"max by ({by}) (({expression}) and on (instance) topk(1, {DAY}))"


def over_time(selector: str, by: str = "model") -> str:
    """As `now`, over hourly samples. It bridges only hours in which no instance spoke, so an unscored day is a gap."""
    days = f"last_over_time({DAY}[1h])"
    newest = f"last_over_time({selector}[1h]) and on (instance) topk(1, {days})"
    return f"max by ({by}) (({newest}) or (last_over_time({selector}[{SEAM}]) unless on () {days}))"


def noon(day_start: str) -> str:
    """In milliseconds. A browser in a nearby time zone would show the site's midnight as the day before."""
    return f"({day_start} + 12 * 3600) * 1000"


def appearances(selector: str, by: str) -> str:
    """1 at the step where an info series appears. An outage of up to a week is not a new appearance."""

    def seen(window: str) -> str:
        return f"max by ({by}) (present_over_time({selector}{window}))"

    before, long_before = seen(f"[{SEAM}] offset $__interval"), seen("[7d] offset $__interval")
    return f"{seen('[$__interval]')} unless ({before} or ({long_before} unless on () {before}))"


@dataclass(frozen=True)
class State:
    code: int
    text: str


CALM, RISING, DRIFT = State(0, "No drift"), State(4, "Rising"), State(5, "Drift")
UNCALIBRATED, UNSCORED, STALE = State(1, "Not calibrated"), State(2, "No score"), State(3, "Out of date")


def state_now(scope: str, by: str = "model") -> str:
    """The first state that holds. So "No drift" is never said of an old or unscored day."""
    active = f"mmc_drift_active{{{scope}}}"
    conditions = {
        DRIFT: f"{active} == 1",
        STALE: f"{active} and on (instance) ({AGE} > {STALE_SECONDS})",
        UNCALIBRATED: f"mmc_scope_calibrated{{{scope}}} == 0",
        UNSCORED: f"mmc_window_scored{{{scope}}} == 0",
        RISING: f"mmc_outlook_high{{{scope}}} == 1",
        CALM: active,
    }
    return now(" or ".join(f"({condition}) * 0 + {state.code}" for state, condition in conditions.items()), by)


def state_over_time(scope: str, by: str) -> str:
    active, scored = (over_time(f"{name}{{{scope}}}", by) for name in ("mmc_drift_active", "mmc_window_scored"))
    return f"({active} == 1) * {DRIFT.code} or (1 - {scored}) * {UNSCORED.code}"
