"""The audit trail's events in words."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mmc_exporter.domain.scope import Scope
from mmc_exporter.report import review_text
from mmc_exporter.store import reviews
from mmc_exporter.store.trail import Event


def summary(event: Event) -> str:
    facts = event.details
    place = Scope.named(facts.get("point_of_care"))
    match event.kind:
        case "note":
            return f"{event.actor}: {facts['text']}"
        case "confirmed":
            why = f" ({facts['reason']})" if facts["reason"] else ""
            return f"{event.actor or 'an operator'} ran a pass with {facts['option']}{why}: {facts['finding']}"
        case "review_drawn":
            return review_text.draw_summary(reviews.review_of(event))
        case "review_imported":
            return f"by {event.actor}: {review_text.result_summary(reviews.Import.of(event).result)}"
        case "config":
            return ", ".join(f"{name}={value}" for name, value in _flat(facts).items())
        case "calibration":
            again = f", which puts back calibration {facts['origin_id']}," if facts["origin_id"] != facts["id"] else ""
            again = f", which refits calibration {facts['refit_of']}," if "refit_of" in facts else again
            return (
                f"calibration {facts['id']}{again} for {place} on {facts['reference_from']} to "
                f"{facts['reference_to']}, in force from {facts['effective_from']}; by {event.actor}: {facts['reason']}"
            )
        case "refitted":
            checked, refitted = (", ".join(map(str, facts[key])) or "none" for key in ("checked", "refitted"))
            return f"calibrations of an earlier release that were checked: {checked}; refitted: {refitted}"
        case "pass":
            return f"failed: {facts['error']}" if facts["error"] else _pass(facts)
        case "scored" | "rescored" | "performance" | "evaluated":
            return str(facts["day"])
        case "pruned":
            return f"{facts['rows']:,} image rows from before {facts['before']}"
        case "drift_opened":
            return f"{place} on {facts['day']}: {_reading(facts)}"
        case "drift_closed":
            return f"{place} on {facts['day']}: {_reading(facts)}, under calibration {facts['calibration_id']}"
        case "crossing_revised":
            return f"the crossing recorded for {place} on {facts['day']} is not in its new score: {_reading(facts)}"
        case "alert_opened":
            return f"{_alert(facts)} for {place} on {facts['day']}"
        case "alert_closed":
            return f"{_alert(facts)} for {place} on {facts['day']}: {facts['because']}"
        case "alert_revised":
            return (
                f"what was recorded of {_alert(facts)} for {place} on {facts['day']} is not in that day's new revision"
            )
        case "rewritten":
            return _rewritten(facts)
        case "migrated":
            return f"to store format {facts['format']}: {facts['days']:,} scored days got their alerts"


def _rewritten(facts: Mapping[str, Any]) -> str:
    done = []
    if facts["rounded_rows"] or facts["rounded_headers"]:
        done.append(
            f"ages were rounded in {facts['rounded_rows']:,} image rows and {facts['rounded_headers']:,} headers"
        )
    if facts["split_fields"]:
        done.append(f"values such as 0 and F were told apart in {', '.join(facts['split_fields'])}")
    if facts["seals"]:
        done.append(f"exact ages and stray names were cleared from {', '.join(facts['seals'])}")
    if facts["days"]:
        done.append(f"the scores of {ranges_in_words(facts['days'])} can no longer be recomputed")
    return "; ".join(done)


def ranges_in_words(ranges: Iterable[Sequence[object]]) -> str:
    return ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in ranges)


def _alert(facts: Mapping[str, Any]) -> str:
    return f"{facts['alert']} ({facts['subject']})" if facts["subject"] else facts["alert"]


def _pass(facts: Mapping[str, Any]) -> str:
    counts = ", ".join(f"{facts[name]:,} {name}" for name in ("added", "changed", "relabelled", "deleted"))
    return f"through {facts['through']}; images: {counts}; version {facts['software_version']}"


def _reading(facts: Mapping[str, Any]) -> str:
    score = "no score" if facts["mmc_plus"] is None else f"MMC+ {facts['mmc_plus']:.1f}"
    return f"{score} against a threshold of {facts['threshold']:g}"


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= _flat(value, "" if "models" in (name, prefix[:-1]) and prefix else f"{prefix}{name}.")
        elif value is not None:
            flat[prefix + name] = value
    return flat
