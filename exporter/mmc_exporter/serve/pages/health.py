"""What is wrong with the monitor itself, or not ready yet, in plain words."""

from collections.abc import Iterator
from datetime import date, datetime

from mmc_exporter.domain.days import last_ended_day
from mmc_exporter.explain.notices import Notice
from mmc_exporter.explain.small_counts import count
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.status import ModelStatus

STALE_DAYS = 2  # a day behind is ordinary, between midnight and the morning's pass
BLIND_DAYS = 4
DROPPED_SHARE = 0.01
_DROPPED = ("no_image_id", "no_time")

STORE_DOWN = Notice(
    "store_down",
    "warning",
    "Store down",
    "The monitor's database does not answer. This is the last that was known, without history or detail.",
    "Check the database that `store` names. The exporter's log has the cause.",
)
OLD_CONFIG = Notice(
    "config",
    "warning",
    "Reload failed",
    "The configuration could not be reloaded, so the old one still runs.",
    "The exporter's log names the mistake.",
)


def problems(model: ModelStatus, now: datetime) -> Iterator[Notice]:
    state = model.state
    if state.error:
        when = f" at {state.last_run_at.astimezone(model.zone):%Y-%m-%d %H:%M}" if state.last_run_at else ""
        label = "Source down" if state.source_up is False else "Update failed"
        yield Notice("failed", "warning", label, f"The last update failed{when}: {state.error}")
    if model.latest:
        behind = (last_ended_day(now, model.zone, model.config.result_delay_hours) - model.latest.day).days
        if behind >= STALE_DAYS:
            text = f"The scores stop at {model.latest.day}, {behind:,} days behind. Nothing later has been checked."
            advice = "" if state.error else "Check that the mirror still receives new images."
            yield Notice("stale", "critical" if behind >= BLIND_DAYS else "warning", "Out of date", text, advice)
    if sum(state.problems.get(kind, 0) for kind in _DROPPED) > DROPPED_SHARE * state.source_rows:
        text = f"Over {DROPPED_SHARE:.0%} of the source's rows have no usable id or time, and are left out."
        yield Notice("dropped", "warning", "Rows left out", text, "`mmc-exporter check` counts them.")


def progress(model: ModelStatus, state: ModelState, scored: date | None) -> tuple[Notice, float | None]:
    """What a model without published scores is doing, and how much of the scoring is done."""
    period = model.config.reference
    if scored and state.stored_through:
        text = f"Scoring the history: it has reached {scored}, and will go on to {state.stored_through}."
        start = min(period.first.toordinal() + model.config.window_days - 2, scored.toordinal() - 1)
        done = (scored.toordinal() - start) / max(1, state.stored_through.toordinal() - start)
        return Notice("working", "unknown", "Scoring", text), done
    if state.stored_through and state.stored_through >= period.last:
        text = f"Learning what is normal from the images of {period.first} to {period.last}. The scores come next."
        return Notice("working", "unknown", "Calibrating", text), None
    if state.collected_images is not None:
        text = (
            f"Collecting the reference, {period.first} to {period.last}. Scores begin once its last day is in. "
            f"The last {model.config.window_days} days brought {count(state.collected_images)} images."
        )
        return Notice("collecting", "unknown", "Collecting", text), None
    return Notice("working", "unknown", "Starting", "Reading the images from the source. The scores come next."), None
