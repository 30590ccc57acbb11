"""Why a scope's score is what it is on one day: what changed, where, since when, and what to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

import numpy as np
from sqlalchemy import Connection

from mmc_exporter.detectors.mmc_plus.components import MISSING_FIELDS
from mmc_exporter.detectors.mmc_plus.detector import COMPONENT_DRIFTED, OUTLOOK_HIGH
from mmc_exporter.domain.days import window_start
from mmc_exporter.domain.fields import field_named
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.scope import Scope
from mmc_exporter.errors import ExporterError
from mmc_exporter.explain.dating import Onset, find_onset
from mmc_exporter.explain.notices import LEVELS, Notice, drift_notice, listed, open_notices
from mmc_exporter.explain.origin import Origin, find_origin, scopes_where_moved
from mmc_exporter.explain.ranking import RankedComponent, rank_components
from mmc_exporter.store import calibrations, models, windows
from mmc_exporter.store.scores import Score
from mmc_exporter.store.status import DayStatus

MOST_ROOMS_EXPLAINED = 3
_DRIFT_WARNINGS = OUTLOOK_HIGH.name, COMPONENT_DRIFTED.name

# For the components that are not fields.
_WHOM_TO_ASK = {
    MISSING_FIELDS: "Ask the PACS team whether a feed or the mirror's view changed",
    "predictions": "Ask the model's vendor whether it was updated, and the clinicians whether the cases changed",
    "appearance": "Have a radiographer compare recent images with older ones, and ask whether their processing changed",
}


@dataclass(frozen=True, kw_only=True)
class Explanation:
    model: str
    scope: Scope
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
    state: Notice  # about drift
    warnings: Sequence[Notice]  # about the scope's other open alerts
    components: Sequence[RankedComponent]
    origin: Origin | None
    onset: Onset | None = None
    unavailable: str | None = None  # what cannot be said, because images are pruned

    @property
    def moved(self) -> list[RankedComponent]:
        return [component for component in self.components if component.moved]

    @property
    def worst(self) -> Notice:
        return min((self.state, *self.warnings), key=lambda notice: LEVELS.index(notice.level))

    @property
    def next_steps(self) -> list[str]:
        urgent = [notice for notice in self.warnings if notice.level == "critical" or notice.alert == OUTLOOK_HIGH.name]
        steps = [notice.advice for notice in (*urgent, self.state)]
        warned = any(notice.alert in _DRIFT_WARNINGS for notice in self.warnings)
        if self.moved and (self.drift_since or warned):
            leading = self.moved[0].component
            ask = _WHOM_TO_ASK.get(leading) or field_named(leading).whom_to_ask
            steps.append(f"{ask}{f' around {self.onset.day}' if self.onset else ''}.")
        steps += [notice.advice for notice in self.warnings]
        if self.drift_since:
            command = "calibrate" if self.scope.is_whole_site else "calibrate --point-of-care NAME"
            steps.append(
                "If it is a fault, fix it. If it is the new normal and the model still does well, run "
                f"`mmc-exporter {command}`. Record the decision with `mmc-exporter audit note`."
            )
        return list(dict.fromkeys(filter(None, steps)))


def find_score(status: DayStatus, scope: Scope) -> Score:
    """A scope's score. Without one, the error says which scopes there are."""
    if scope in status.scores:
        return status.scores[scope]
    known = [score.scope.name for score in status.points_of_care]
    choice = f"It has {listed(known)}." if known else "It has only the whole site."
    raise ExporterError(f"{status.model} has no such point of care on {status.day}. {choice}")


def rooms_to_explain(status: DayStatus, found: Explanation) -> list[Score]:
    """The points of care to explain beside the whole site, because it averages their trouble away. The worst is first.

    They are those in drift while it is not or, if it has not moved at all, those with an early warning of drift.
    """
    if not found.scope.is_whole_site or found.drift_since:
        return []
    rooms = [score for score in status.points_of_care if score.drift_since]
    if not rooms and not found.moved:
        warned = {key.scope for key in status.evaluation.open_alerts if key.alert in _DRIFT_WARNINGS}
        rooms = [score for score in status.points_of_care if score.scope in warned]
    return sorted(rooms, key=lambda score: -(score.mmc_plus or 0))[:MOST_ROOMS_EXPLAINED]


def from_scores(status: DayStatus, score: Score, compared: tuple[Images, Images] | None = None) -> Explanation:
    """All that needs no store. Without the reference and the window to compare, that is the ranking and the alerts."""
    calibration = calibrations.by_id(status.history, score.calibration_id)
    ranked = rank_components(score.components, calibration.scope(score.scope).components, compared)
    return Explanation(
        model=score.model,
        scope=score.scope,
        day=score.day,
        status=score.status,
        images=None if 0 < score.images < MIN_SHOWN_IMAGES else score.images,
        mmc_plus=score.mmc_plus,
        lower=score.lower,
        upper=score.upper,
        outlook=score.outlook,
        threshold=score.threshold,
        drift_since=score.drift_since,
        window_from=window_start(score.day, calibration.settings.method.window_days),
        calibration_id=calibration.id,
        reference_from=calibration.reference_from,
        reference_to=calibration.reference_to,
        state=drift_notice(status, score.scope),
        warnings=open_notices(status.evaluation, score.scope),
        components=ranked,
        origin=find_origin(ranked, status.points_of_care) if score.scope.is_whole_site else None,
    )


def explain(connection: Connection, status: DayStatus, score: Score, as_of: datetime | None = None) -> Explanation:
    """The whole explanation, which reads the window's images and the reference's."""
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
        stored = windows.load(connection, score.model, found.window_from, score.day, score.computed_at)
        window = calibrations.screened(connection, calibration, stored.images).of_scope(score.scope)
        reference = calibrations.reference_images(connection, calibration).of_scope(score.scope)
        compared = reference.take(~np.isin(reference.keys, window.keys)), window
        found = from_scores(status, score, compared)
    leading = found.moved[0]
    comparable = calibration.settings.reads_outputs_as(calibrations.outputs_of_rows(connection, score.model, as_of))
    onset = find_onset(
        connection,
        _clearest(status, score, found),
        calibration.scope(score.scope).component(leading.component),
        compared,
        same_reference=[other.id for other in status.history if other.origin_id == calibration.origin_id],
        window_from=found.window_from,
        only_last_week=leading.recent,
        pruned_before=pruned_before,
        as_of=as_of if comparable else score.computed_at,
    )
    return replace(found, onset=onset)


def _clearest(status: DayStatus, score: Score, found: Explanation) -> Score:
    """The scope in which to date the leading change. In the whole site, another room's closure can mask it."""
    carriers = found.origin.points_of_care if found.origin else ()
    own = scopes_where_moved(
        found.moved[0], [other for other in status.points_of_care if (other.scope.name,) == carriers]
    )
    clearest = status.scores[own[0]] if own else score
    return clearest if clearest.calibration_id == score.calibration_id else score
