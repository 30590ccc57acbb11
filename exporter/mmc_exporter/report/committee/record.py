"""The report's extract of the audit trail."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.detector import DRIFT_ALERTS
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.explain.timeline import Timeline
from mmc_exporter.report import review_text
from mmc_exporter.store import evaluations, reviews, trail
from mmc_exporter.store.revisions import Selection
from mmc_exporter.store.trail import Event

_CROSSINGS: tuple[trail.Kind, ...] = ("drift_opened", "drift_closed")


@dataclass(frozen=True)
class Crossing:
    event: Event
    superseded: str | None  # what a later revision of that day's score says instead


@dataclass(frozen=True)
class Entry:
    event: int
    recorded_at: datetime
    kind: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Record:
    crossings: Sequence[Crossing]
    withdrawn: Sequence[tuple[Alert, datetime]]  # alerts that later revisions undid, and when each was raised
    entries: Sequence[Entry]
    passes: int
    failed_passes: int
    rescored_days: int
    ended: date | None  # the period's last day, if the report was asked to stop there
    zone: ZoneInfo

    def is_later(self, moment: datetime | None) -> bool:
        """Whether something was recorded after the period had ended."""
        return bool(self.ended and moment and moment.astimezone(self.zone).date() > self.ended)

    @property
    def entries_of_the_time(self) -> list[Entry]:
        return [entry for entry in self.entries if not self.is_later(entry.recorded_at)]

    @property
    def later_entries(self) -> list[Entry]:
        return [entry for entry in self.entries if self.is_later(entry.recorded_at)]

    @property
    def superseded_alarms(self) -> list[Crossing]:
        return [
            crossing for crossing in self.crossings if crossing.superseded and crossing.event.kind == "drift_opened"
        ]


def read_record(
    connection: Connection,
    period: Selection,
    lines: Mapping[Scope, Timeline],
    episodes: Sequence[Alert],
    zone: ZoneInfo,
) -> Record:
    """The period's crossings, and all that was done or decided since it began: a review comes after its days."""
    first, last = lines[WHOLE_SITE].first, lines[WHOLE_SITE].last
    kinds: list[trail.Kind] = [
        *_CROSSINGS,
        "rescored",
        "pass",
        "note",
        "confirmed",
        "config",
        "pruned",
        "review_imported",
    ]
    events = list(trail.read(connection, period.model, kinds, period.as_of))
    dated = [e for e in events if "day" in e.details and first <= date.fromisoformat(e.details["day"]) <= last]
    since = {event.id for event in events if event.recorded_at.astimezone(zone).date() >= first}
    passes = [event for event in events if event.kind == "pass" and event.id in since]
    crossings = [_crossing(event, lines) for event in dated if event.kind in _CROSSINGS]
    return Record(
        crossings=sorted(crossings, key=lambda crossing: (crossing.event.details["day"], crossing.event.id)),
        withdrawn=list(_withdrawn(connection, replace(period, first=first, last=last), episodes)),
        entries=sorted((entry for entry in _entries(events) if entry.event in since), key=lambda entry: entry.event),
        passes=len(passes),
        failed_passes=sum(bool(event.details["error"]) for event in passes),
        rescored_days=len({event.details["day"] for event in dated if event.kind == "rescored"}),
        ended=period.last,
        zone=zone,
    )


def _withdrawn(
    connection: Connection, period: Selection, episodes: Sequence[Alert]
) -> Iterator[tuple[Alert, datetime]]:
    """The alerts other than drift that once opened on a day on which they are no longer known to have been open."""
    for alert, known_at in evaluations.openings(connection, period):
        same = (other for other in episodes if other.key == alert.key)
        stands = any(other.opened <= alert.opened < (other.closed or date.max) for other in same)
        if not stands and alert.key.alert not in DRIFT_ALERTS:
            yield alert, known_at


def _crossing(event: Event, lines: Mapping[Scope, Timeline]) -> Crossing:
    facts = event.details
    line = lines.get(Scope.named(facts["point_of_care"]))
    now = next((score for score in (line.scores if line else ()) if str(score.day) == facts["day"]), None)
    if now is None:
        return Crossing(event, "that point of care now has no score for the day")
    if f"drift_{now.crossing}" == event.kind:
        return Crossing(event, None)
    reading = "no score" if now.mmc_plus is None else f"{now.mmc_plus:.1f}"
    why = (
        "its images changed"
        if now.calibration_id == facts["calibration_id"]
        else f"under calibration {now.calibration_id}"
    )
    return Crossing(event, f"the day was scored again ({why}) and now has {reading}")


def _entries(events: Sequence[Event]) -> Iterator[Entry]:
    """In the report's own words, since the trail's hold counts of images."""
    for event in events:
        if event.kind == "note":
            yield Entry(event.id, event.recorded_at, "Note", f"{event.actor}: {event.details['text']}")
        elif event.kind == "review_imported":
            yield Entry(event.id, event.recorded_at, "Review", review_text.who_read(reviews.Import.of(event)))
        elif event.kind == "confirmed":
            who, why = event.actor or "An operator", event.details["reason"] or "no reason was given"
            yield Entry(
                event.id, event.recorded_at, "Decision", f"{who} ran a pass with {event.details['option']}: {why}"
            )
    if pruned := [event for event in events if event.kind == "pruned"]:
        event = pruned[-1]
        yield Entry(event.id, event.recorded_at, "Pruning", f"Images before {event.details['before']} are deleted.")
    for before, event in pairwise(event for event in events if event.kind == "config"):
        changed = ", ".join(_differences(before.details, event.details)).replace(f"models.{event.model}.", "")
        yield Entry(event.id, event.recorded_at, "Settings", f"Changed: {changed}.")


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Values are shown only for numbers: a source's address is not for a committee's papers."""
    for name in sorted(old.keys() | new.keys()):
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from (f"{name}.{inner}" for inner in _differences(before, after))
        elif before != after:
            numbers = isinstance(before, int | float) and isinstance(after, int | float)
            yield f"{name} {before:g} → {after:g}" if numbers else name
