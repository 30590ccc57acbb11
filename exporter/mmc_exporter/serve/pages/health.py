"""What is wrong with the monitor itself, or not ready yet, in plain words."""

from collections.abc import Iterator
from datetime import date, datetime

from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.explain.notices import Notice, open_notices
from mmc_exporter.explain.small_counts import count
from mmc_exporter.explain.verdict import is_stale
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.status import ModelStatus

STORE_DOWN = Notice(
    kind="store_down",
    level="warning",
    label="Store down",
    text="The monitor's database does not answer. This is the last that was known, without history or detail.",
    advice="Check the database that `store` names. The exporter's log has the cause.",
)
OLD_CONFIG = Notice(
    kind="config",
    level="warning",
    label="Reload failed",
    text="The configuration could not be reloaded, so the old one still runs.",
    advice="The exporter's log names the mistake.",
)


def problems(model: ModelStatus, now: datetime) -> Iterator[Notice]:
    state = model.state
    if state.error:
        when = f" at {state.last_run_at.astimezone(model.zone):%Y-%m-%d %H:%M}" if state.last_run_at else ""
        label = "Source down" if state.source_up is False else "Update failed"
        yield Notice(kind="failed", level="warning", label=label, text=f"The last update failed{when}: {state.error}")
    if model.latest and is_stale(model.latest.day, due := model.last_ended_day(now)):
        behind = (due - model.latest.day).days
        text = f"The scores stop at {model.latest.day}, {behind:,} days behind. Nothing later has been checked."
        advice = "" if state.error else "Check that the mirror still receives new images."
        yield Notice(kind="stale", level="critical", label="Out of date", text=text, advice=advice)
    if model.evaluation and not model.latest:
        yield from open_notices(model.evaluation, WHOLE_SITE)


def progress(model: ModelStatus, state: ModelState, scored: date | None) -> tuple[Notice, float | None]:
    """What a model without published scores is doing, and how much of the scoring is done."""
    period = model.config.reference
    if scored and state.stored_through:
        text = f"Scoring the history: it has reached {scored}, and will go on to {state.stored_through}."
        start = min(period.first.toordinal() + model.config.window_days - 2, scored.toordinal() - 1)
        done = (scored.toordinal() - start) / max(1, state.stored_through.toordinal() - start)
        return Notice(kind="working", level="unknown", label="Scoring", text=text), done
    if state.stored_through and state.stored_through >= period.last:
        text = f"Learning what is normal from the images of {period.first} to {period.last}. The scores come next."
        return Notice(kind="working", level="unknown", label="Calibrating", text=text), None
    if state.collected_images is not None:
        text = (
            f"Collecting the reference, {period.first} to {period.last}. Scores begin once its last day is in. "
            f"The last {model.config.window_days} days brought {count(state.collected_images)} images."
        )
        return Notice(kind="collecting", level="unknown", label="Collecting", text=text), None
    return Notice(
        kind="working",
        level="unknown",
        label="Starting",
        text="Reading the images from the source. The scores come next.",
    ), None
