"""An explanation as text for a terminal, and as JSON."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from mmc_exporter.domain.images import MIN_SHOWN_IMAGES
from mmc_exporter.domain.verdict import Verdict
from mmc_exporter.explain.accuracy import Accuracy, FindingAccuracy
from mmc_exporter.explain.explanation import Explanation
from mmc_exporter.explain.ranking import RankedComponent
from mmc_exporter.explain.small_counts import Share, count, rounded_count

WIDTH = 110
MOST_DESCRIBED = 8
LEAST_SHOWN_EFFECT = 0.2  # a smaller effect size can be that of a few images, and would tell how many


@dataclass(frozen=True)
class Answer:
    """All that `explain` says of one model."""

    model: str
    verdict: Verdict
    found: Explanation | None = None  # None until the model has a score
    rooms: Sequence[Explanation] = ()  # the points of care whose trouble the whole site's figures do not show
    accuracy: Accuracy | None = None  # of the scope of `found`


def as_json(answers: Sequence[Answer]) -> str:
    """A list, with one object for each model."""
    objects = [
        _explanation_json(answer.found)
        | {
            "model": answer.model,
            "verdict": _with_scope_named(answer.verdict),
            "points_of_care": list(map(_explanation_json, answer.rooms)),
            "accuracy": None if answer.accuracy is None else _accuracy_json(answer.accuracy),
        }
        for answer in answers
    ]
    return json.dumps(objects, indent=2, ensure_ascii=False, default=str)


def as_text(answer: Answer) -> str:
    return "\n".join(_lines(answer))


def _explanation_json(found: Explanation | None) -> dict[str, Any]:
    if found is None:
        empty = dict.fromkeys(field.name for field in fields(Explanation) if field.name != "scope")
        return empty | {"point_of_care": "", "warnings": [], "components": [], "next_steps": []}
    return _with_scope_named(found) | {
        "images": found.images and rounded_count(found.images),
        "components": [_component_json(component) for component in found.components],
        "next_steps": found.next_steps,
    }


def _with_scope_named(thing: Verdict | Explanation) -> dict[str, Any]:
    items = asdict(thing).items()
    return dict(("point_of_care", thing.scope.name) if name == "scope" else (name, value) for name, value in items)


def _component_json(component: RankedComponent) -> dict[str, Any]:
    plain = {name: value for name, value in vars(component).items() if name != "differences"}
    effect = component.effect_size or 0
    return plain | {
        "effect_size": round(effect, 1) if effect >= LEAST_SHOWN_EFFECT else None,
        "shifts": [{name: _figure_json(value) for name, value in vars(one).items()} for one in component.differences],
        "change": component.change,
        "within": dict(component.within),
    }


def _accuracy_json(accuracy: Accuracy) -> dict[str, Any]:
    def finding_json(finding: FindingAccuracy) -> dict[str, Any]:
        measures = [{name: _figure_json(value) for name, value in vars(one).items()} for one in finding.measures]
        return asdict(finding) | {"measures": measures}

    return vars(accuracy) | {"findings": list(map(finding_json, accuracy.findings))}


def _figure_json(value: object) -> object:
    return {"percent": value.percent, "bound": value.bound} if isinstance(value, Share) else value


def _item(lead: str, text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)


def _lines(answer: Answer) -> Iterator[str]:
    verdict = answer.verdict
    yield _item("", f"{answer.model}: {verdict.level}. {verdict.reason}")
    if verdict.action:
        yield _item("  What to do: ", verdict.action)
    yield from (_item("  Not watched: ", str(gap)) for gap in verdict.gaps if str(gap) not in verdict.reason)
    for room in answer.rooms:
        yield from _scope_lines(room)
    if answer.found:
        yield from _scope_lines(answer.found)
        yield from _accuracy_lines(answer.accuracy) if answer.accuracy else ()
        yield from _table_lines(answer.found)


def _scope_lines(found: Explanation) -> Iterator[str]:
    images = f"fewer than {MIN_SHOWN_IMAGES}" if found.images is None else count(found.images)
    yield f"\n{found.model}, {found.scope.name or 'whole site'}, {found.day}"
    yield _item("", found.state.text)
    yield (
        f"Window: {images} images since {found.window_from}. "
        f"Reference: {found.reference_from} to {found.reference_to} (calibration {found.calibration_id})."
    )
    if found.warnings:
        yield "\nWarnings"
        yield from (_item("  - ", notice.text) for notice in found.warnings)
    if found.components:
        yield "\nWhat changed, from the reference to the window"
        for rank, ranked in enumerate(found.moved[:MOST_DESCRIBED], 1):
            aside = " (this follows from the mix of points of care)" if ranked.follows_mix else ""
            yield _item(f"  {rank}. ", f"{ranked.component}: {ranked.change}{aside}")
        if len(found.moved) > MOST_DESCRIBED:
            yield _item("  Less so: ", ", ".join(ranked.component for ranked in found.moved[MOST_DESCRIBED:]))
        if not found.moved:
            yield "  Nothing stands out."
    if found.unavailable:
        yield _item("  ", found.unavailable)
    if found.origin:
        yield "\nWhere\n" + _item("  ", found.origin.text)
    if found.onset:
        yield f"\nSince when\n  The change in {found.moved[0].component} began {found.onset}."
    if found.next_steps:
        yield "\nWhat to do"
        yield from (_item(f"  {number}. ", step) for number, step in enumerate(found.next_steps, 1))


def _accuracy_lines(accuracy: Accuracy) -> Iterator[str]:
    yield "\nIs the model still right?"
    for finding in accuracy.findings:
        state = f" {finding.state.label}." if finding.state else ""
        yield _item("  ", f"{finding.title}:{state} {finding.days} {finding.age or ''}")
        if finding.measures:
            yield _item("    ", " ".join(f"{reading}." for reading in finding.measures))
        if finding.without_labels:
            yield _item("    ", finding.without_labels)
    yield from (_item("  ", text) for text in (accuracy.result_times, accuracy.labels_from_reports) if text)


def _table_lines(found: Explanation) -> Iterator[str]:
    if found.components:
        width = max(len(name) for name in ("Component", *(m.component for m in found.components)))
        yield f"\n{'Component':<{width + 2}}  {'z':>7}  {'adds to MMC+':>12}"
        for m in found.components:
            figures = "no value" if m.score is None else f"{m.score:z7.1f}  {m.contribution:z12.2f}"
            yield f"  {m.component:<{width}}  {figures}"
        yield "z is the distance from the reference, in units of its ordinary ups and downs."
