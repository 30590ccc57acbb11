"""Why a scope's score is what it is on one day: what moved, where, since when, and what to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Literal

import numpy as np
from sqlalchemy import Connection

from mmc_exporter.domain.days import window_start
from mmc_exporter.domain.fields import MIN_SHOWN_IMAGES
from mmc_exporter.domain.images import SCOPE_FIELD, Images
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain import notices
from mmc_exporter.explain.dating import Change, Onset, date_change
from mmc_exporter.explain.differences import comparable
from mmc_exporter.explain.notices import Notice, listed
from mmc_exporter.explain.ranking import MOSTLY, MOVED_SCORE, Movement, movements
from mmc_exporter.store import calibrations, images, models, references, scores, windows
from mmc_exporter.store.scores import Score
from mmc_exporter.store.status import DayStatus, day_status

WORTH_NAMING = 0.15  # a point of care's share of a change
_EQUIPMENT = "Ask the imaging team whether a scanner was added, serviced or set up anew"
_ASK = {
    SCOPE_FIELD: "Ask radiology operations whether a unit opened, closed or was renamed",
    "missing_fields": "Ask the PACS team whether a feed or the mirror's view changed",
    "predictions": "Ask the model's vendor whether it was updated, and the clinicians whether the cases changed",
    "appearance": "Have a radiographer compare recent images with older ones, and ask whether their processing changed",
    "exam_code": "Ask the RIS team whether exam codes changed",
    **dict.fromkeys(
        ("view_position", "is_stat", "patient_age", "patient_sex"),
        "Ask the department whether its patients or its way of working changed",
    ),
    **dict.fromkeys(("modality", "manufacturer", "manufacturer_model_name", "photometric_interpretation"), _EQUIPMENT),
    **dict.fromkeys(("bits_stored", "kvp", "xray_tube_current", "exposure_uas"), _EQUIPMENT),
    **dict.fromkeys(("rows", "columns", "pixel_spacing"), _EQUIPMENT),
}


@dataclass(frozen=True)
class Origin:
    """Whether the leading change lies in the mix of points of care or inside them, and in which."""

    kind: Literal["mix", "within", "both"]
    points_of_care: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class Explanation:
    model: str
    point_of_care: str
    day: date
    status: str
    images: int | None  # None if they are too few to be shown
    mmc_plus: float | None
    lower: float | None
    upper: float | None
    outlook: float | None
    threshold: float
    drift_since: date | None
    window_from: date
    calibration_id: int
    reference_from: date
    reference_to: date
    state: Notice
    warnings: Sequence[Notice]
    components: Sequence[Movement]
    origin: Origin | None
    onset: Onset | None = None
    unavailable: str | None = None

    @property
    def moved(self) -> list[Movement]:
        return [movement for movement in self.components if movement.moved]

    @property
    def next_steps(self) -> list[str]:
        urgent = [notice for notice in self.warnings if notice.level == "critical" or notice.kind == "outlook"]
        steps = [notice.advice for notice in urgent]
        if self.drift_since:
            steps.append("Tell the model's clinical owner: its answers may be less reliable until this is understood.")
        if self.moved and (self.drift_since or any(n.kind in ("outlook", "drifted") for n in self.warnings)):
            ask = _ASK.get(self.moved[0].component, f"Ask whoever records {self.moved[0].component} what changed")
            steps.append(f"{ask}{f' around {self.onset.day}' if self.onset else ''}.")
        steps += [notice.advice for notice in self.warnings if notice not in urgent and notice.advice]
        if self.drift_since:
            steps.append(
                "If it is a fault, fix it. If it is the new normal and the model still does well, run "
                "`mmc-exporter calibrate`. Record the decision with `mmc-exporter audit note`."
            )
        return steps


def find_day(connection: Connection, model: str, day: date | None, as_of: datetime | None = None) -> DayStatus:
    """A scored day, by default the latest."""
    latest = scores.last_day(connection, model, as_of)
    if latest is None:
        when = "had no scores yet at that time." if as_of else "has no scores yet. `mmc-exporter run` makes them."
        raise ExporterError(f"{model} {when}")
    if found := day_status(connection, model, day or latest, as_of):
        return found
    first = calibrations.require(connection, model)[0].effective_from
    raise ExporterError(f"{model} has no score for {day}. Choose a day from {first} to {latest}.")


def find_scope(status: DayStatus, point_of_care: str) -> Score:
    """A scope's score, given any spelling of its name."""
    for score in status.scores:
        if images.scope_code(score.point_of_care) == images.scope_code(point_of_care):
            return score
    known = [score.point_of_care for score in status.scores[1:]]
    choice = f"It has {listed(known)}." if known else "It has only the whole site."
    raise ExporterError(f"{status.model} has no such point of care on {status.day}. {choice}")


def from_scores(status: DayStatus, score: Score, compared: tuple[Images, Images] | None = None) -> Explanation:
    """All that needs no store. Without the reference and the window, that is the ranking and the warnings."""
    calibration = calibrations.by_id(status.history, score.calibration_id)
    scope = calibration.scope(score.point_of_care)
    ranked = movements(score.components, scope.norms, compared)
    return Explanation(
        score.model,
        score.point_of_care,
        score.day,
        score.status,
        None if 0 < score.images < MIN_SHOWN_IMAGES else score.images,
        score.mmc_plus,
        score.lower,
        score.upper,
        score.outlook,
        score.threshold,
        score.drift_since,
        window_start(score.day, calibration.settings.method.window_days),
        calibration.id,
        calibration.reference_from,
        calibration.reference_to,
        notices.state(score, scope),
        notices.warnings(score, scope, status.performance.get(score.point_of_care, ())),
        ranked,
        _origin(ranked, status.scores[1:]) if not score.point_of_care else None,
    )


def explain(connection: Connection, status: DayStatus, score: Score, as_of: datetime | None = None) -> Explanation:
    found = from_scores(status, score)
    if not found.moved:
        return found
    pruned_before = models.load(connection, score.model).pruned_before or date.min
    calibration = calibrations.by_id(status.history, score.calibration_id)
    compared = None
    if found.window_from < pruned_before:
        lost = "which values moved, nor whether the mix of points of care explains it"
        found = replace(
            found, unavailable=f"The images before {pruned_before} are pruned, so it cannot be said {lost}."
        )
    else:
        code = images.scope_code(score.point_of_care)
        stored = windows.load(connection, score.model, found.window_from, score.day, score.computed_at)
        window = comparable(stored).of_scope(code)
        reference = references.load(connection, calibration.origin_id, embeddings=False).images.of_scope(code)
        compared = reference.take(~np.isin(reference.keys, window.keys)), window
        found = from_scores(status, score, compared)
    lead = found.moved[0]
    norm = next(n for n in calibration.scope(score.point_of_care).norms if n.component.name == lead.component)
    change = Change(_clearest(status, score, found), lead, norm, found.window_from, compared)
    return replace(found, onset=date_change(connection, change, pruned_before, as_of))


def _clearest(status: DayStatus, score: Score, found: Explanation) -> Score:
    """The scope in which to date the leading change. In the whole site, another room's closure can mask it."""
    carriers = found.origin.points_of_care if found.origin else ()
    own = _scored_as_moved(found.moved[0], [place for place in status.scores if (place.point_of_care,) == carriers])
    place = find_scope(status, own[0]) if own else score
    return place if place.calibration_id == score.calibration_id else score


def _origin(ranked: Sequence[Movement], places: Sequence[Score]) -> Origin | None:
    moved = [movement for movement in ranked if movement.moved]
    if not moved or not places:
        return None
    own = next((m for m in moved if m.component != SCOPE_FIELD and not m.follows_mix), None)
    inside = _carriers(own, places) if own else {}
    where = f"inside {listed(list(inside.values()))}" if inside else ""
    mix = "the mix of points of care has changed"
    if moved[0].component == SCOPE_FIELD:
        if own and inside:
            return Origin("both", tuple(inside), f"{mix.capitalize()}. Also changed, {where}: {own.title.lower()}.")
        steady = ", and no point of care shows a clear change of its own" if any(p.components for p in places) else ""
        return Origin("mix", (), f"{mix.capitalize()}{steady}.")
    lead = moved[0]
    if (lead.mix or 0) >= MOSTLY:
        return Origin("mix", (), f"It is mostly because {mix}, not anything inside them.")
    if not inside:
        return Origin("within", (), "It is spread over many points of care.") if lead.within else None
    if (lead.mix or 0) >= WORTH_NAMING:
        return Origin("both", tuple(inside), f"The change is {where}. Another {lead.mix:.0%} is because {mix}.")
    if lead.mix is None and any(movement.component == SCOPE_FIELD for movement in moved):
        return Origin("both", tuple(inside), f"The change is {where}, and {mix} too.")
    not_mix = ", not in the mix of points of care" if lead.mix is not None else ""
    return Origin("within", tuple(inside), f"The change is {where}{not_mix}.")


def _carriers(movement: Movement, places: Sequence[Score]) -> dict[str, str]:
    """The points of care that carry a change, each with its words. Without the images, their own scores tell."""
    if movement.mix is not None:
        return {name: f"{name} ({part:.0%} of it)" for name, part in movement.within if part >= WORTH_NAMING}
    return {name: name for name in _scored_as_moved(movement, places)}


def _scored_as_moved(movement: Movement, places: Sequence[Score]) -> list[str]:
    own = {
        place.point_of_care: entry.score or 0
        for place in places
        for entry in place.components
        if entry.component == movement.component and (entry.drifted or (entry.score or 0) >= MOVED_SCORE)
    }
    return sorted(own, key=lambda name: -own[name])
