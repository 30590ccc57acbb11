"""What is wrong with the monitor itself, or not ready yet, in plain words for IT operations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from mmc_exporter.explain.notices import Notice
from mmc_exporter.explain.small_counts import count
from mmc_exporter.explain.verdict import is_stale
from mmc_exporter.store.models import ModelState
from mmc_exporter.store.status import ModelStatus


@dataclass(frozen=True, kw_only=True)
class Banner(Notice):
    """A notice about the monitor. Its `alert` names the runbook that it links to."""

    errors: Mapping[str, str] = field(default_factory=dict)  # the technical cause, for each model that it is about
    done: float | None = None  # the share of the first scoring


STORE_DOWN = Banner(
    kind="store_down",
    level="warning",
    label="Store down",
    text="The monitor's own database does not answer, so no new image is being checked. "
    "This page has only what was last known.",
    advice="Check that database's server and its free disk space. The monitor carries on by itself once it is back.",
    alert="MMCStoreDown",
)
OLD_CONFIG = Banner(
    kind="config",
    level="warning",
    label="Reload failed",
    text="The edited configuration has a mistake, so the monitor still runs with the old one. A restart would fail.",
    advice="The exporter's log names the mistake. Mend it, and reload.",
    alert="MMCConfigReloadFailed",
)
SOURCE_DOWN = Banner(
    kind="failed",
    level="warning",
    label="Source down",
    text="The monitor cannot reach the database or file that lists the images, so no new image is being checked.",
    advice="Check that server or share, the network and the login. The monitor catches up by itself once it is back.",
    alert="MMCSourceDown",
)
UPDATE_FAILED = Banner(
    kind="failed",
    level="warning",
    label="Update failed",
    text="The monitor could not finish its last update, so no new image is being checked.",
    advice="The technical cause says what to do. The monitor tries again within the hour.",
    alert="MMCPassesFailing",
)


def problems(model: ModelStatus, now: datetime, *, store_up: bool) -> Iterator[Banner]:
    """The one reason, if there is any, why a model's new images are not being checked."""
    state = model.state
    if not store_up:
        yield STORE_DOWN  # its passes fail too, and for the same reason
    elif state.error:
        when = f"At {state.last_run_at.astimezone(model.zone):%Y-%m-%d %H:%M}: " if state.last_run_at else ""
        banner = SOURCE_DOWN if state.source_up is False else UPDATE_FAILED
        yield replace(banner, errors={model.name: when + state.error})
    elif (last := _last_day_read(model)) and is_stale(last, due := model.last_ended_day(now)):
        yield Banner(
            kind="stale",
            level="critical",
            label="Out of date",
            text=f"The monitor's images stop at {last}, {(due - last).days:,} days behind.",
            advice="Check that the feed from the PACS still fills the database or file that the monitor reads.",
            alert="MMCScoresStale",
        )


def _last_day_read(model: ModelStatus) -> date | None:
    if model.latest:
        return model.latest.day
    return None if model.state.collected_images is None else model.state.stored_through


def merged(banners: Sequence[Banner]) -> list[Banner]:
    """One banner for each kind of failure, however many models have it."""
    by_label: dict[str, Banner] = {}
    for banner in banners:
        by_label[banner.label] = replace(banner, errors={**by_label.get(banner.label, banner).errors, **banner.errors})
    return list(by_label.values())


def progress(model: ModelStatus, state: ModelState, scored: date | None, now: datetime) -> Banner:
    """What a model without published scores is doing."""
    period, read = model.config.reference, state.stored_through
    if scored and read:
        text = f"Scoring the history: it has reached {scored}, and will go on to {read}."
        start = min(period.first.toordinal() + model.config.window_days - 2, scored.toordinal() - 1)
        done = (scored.toordinal() - start) / max(1, read.toordinal() - start)
        return Banner(kind="working", level="unknown", label="Scoring", text=text, done=done)
    if read and read >= period.last:
        text = f"Learning what is normal from the images of {period.first} to {period.last}. The scores come next."
        return Banner(kind="working", level="unknown", label="Calibrating", text=text)
    if state.collected_images is None:
        text = "Reading the images from the source. The scores come next."
        return Banner(kind="working", level="unknown", label="Starting", text=text)
    text = f"The reference period is {period.first} to {period.last}."
    if read is None:
        text += " No image has come yet."
    elif not is_stale(read, model.last_ended_day(now)):
        text += f" The {model.config.window_days} days up to {read} brought {count(state.collected_images)} images."
    return Banner(kind="collecting", level="unknown", label="Collecting", text=text)
