"""Whether the model that answers is still the one of the reference: the same version, and the same findings."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.codes import MISSING, category_code
from mmc_exporter.domain.columns import MODEL_VERSION, POINT_OF_CARE
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKey, AlertKind, Signal, SignalState

VERSION_CHANGED = AlertKind(
    name="MMCModelVersionChanged",
    severity="warning",
    label="New version",
    text="Results come from a version of the model that the reference was not made with.",
    advice="Confirm that the model's update was planned. Once the new version is validated, recalibrate.",
    json_name="version_changed",
)
FINDING_UNWATCHED = AlertKind(
    name="MMCFindingUnwatched",
    severity="warning",
    label="New finding",
    text="The model now answers for {subjects}, which the reference lacks.",
    advice="Recalibrate to have the new finding watched.",
    json_name="new_findings",
    subject_labels=lambda finding: {"finding": finding},
)

FEWEST_IMAGES = 3  # of a new version, in two weeks
_VERSION_NUMBER = re.compile(r"[vV]?[0-9]{1,3}(\.[0-9]{1,3}){0,3}")


@dataclass(frozen=True, kw_only=True)
class Versions(Detector):
    name = "versions"
    alerts = (VERSION_CHANGED, FINDING_UNWATCHED)

    versions: NDArray[np.uint64]  # codes of those in the reference's last week, since a site may run two side by side
    findings: frozenset[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        known = reference.images.take(reference.images.versions != MISSING)
        last_week = known.window(int(known.days[-1]), WEEK_DAYS) if len(known) else known
        # One that began too late in the reference for MMC+ is new. One that was always too rare for it is not.
        latest = reference.images.window(reference.last.toordinal(), WEEK_DAYS)
        late = _usually_answered(latest) - _usually_answered(reference.images) - set(reference.watched_findings())
        return cls(versions=np.unique(last_week.versions), findings=frozenset(reference.images.findings()) - late)

    def step(self, day: Day, state: dict[str, list[int]] | None) -> Step:
        """`state` has, for each new version, the codes of the points of care where it has answered."""
        signals, places = [], {}
        today = day.last(1)
        today_at = set(today.category(POINT_OF_CARE)[today.versions != MISSING].tolist())
        for subject, images in self._new_versions(day).items():
            changed: bool | None = images.count(day.ordinal, 1) > 0
            if changed or VERSION_CHANGED.key(WHOLE_SITE, subject) in day.open_keys:
                places[subject] = sorted({*(state or {}).get(subject, ()), *images.category(POINT_OF_CARE).tolist()})
                # Only a place where it answered can show that it has gone.
                if not changed and not today_at.intersection(places[subject] or today_at):
                    changed = None
            elif not (day.windows[WHOLE_SITE].versions != MISSING).any():
                changed = None
            signals.append(VERSION_CHANGED.signal(WHOLE_SITE, SignalState.of(changed), subject))
        answered = set(day.week().findings())
        unwatched = finding_signals(answered - self.findings, day.open_keys) if answered else ()
        return Step([*(signal.resting_on(MODEL_VERSION) for signal in signals), *unwatched], places or None)

    def _new_versions(self, day: Day) -> dict[str, Images]:
        """The last two weeks' images of each new version. Those too rare to be named go together, without a name."""
        recent = day.last(2 * WEEK_DAYS)
        new = recent.take((recent.versions != MISSING) & ~np.isin(recent.versions, self.versions) & self.versions.any())
        subjects = {key.subject for key in day.open_keys if key.alert == VERSION_CHANGED.name}
        named = {category_code(subject): subject for subject in subjects if subject}
        for code, count in Counter(new.versions.tolist()).items():
            if "" not in subjects and may_be_named(name := new.spellings[MODEL_VERSION][code], count):
                named.setdefault(code, name)
        others = ~np.isin(new.versions, np.array(list(named), np.uint64))
        counts = "" in subjects or others.sum() >= MIN_SHOWN_IMAGES
        by_name = {name: new.take(new.versions == np.uint64(code)) for code, name in named.items()}
        return by_name | {"": new.take(others & counts)}


def _usually_answered(images: Images) -> set[str]:
    """The findings that at least half of the images with a result have."""
    results = images.has_result().sum()
    return {name for name in images.findings() if 2 * np.isfinite(images.predictions[name]).sum() >= results}


def may_be_named(version: str, images: int) -> bool:
    """Whether a version has answered often enough to count. Other text than a version number may be a stray name."""
    return images >= (FEWEST_IMAGES if _VERSION_NUMBER.fullmatch(version) else MIN_SHOWN_IMAGES)


def finding_signals(new_findings: Collection[str], open_keys: Collection[AlertKey]) -> Iterator[Signal]:
    """Raised for each new finding, and clear for each that the model has stopped answering again."""
    open_findings = {key.subject for key in open_keys if key.alert == FINDING_UNWATCHED.name}
    for finding in {*new_findings, *open_findings}:
        yield FINDING_UNWATCHED.signal(WHOLE_SITE, SignalState.of(finding in new_findings), finding)
