"""Whether the model that answers is still the one of the reference: the same version, and the same findings."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from mmc_exporter.detectors.detector import Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.codes import MISSING, category_code
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKey, AlertKind, Signal, SignalState

VERSION_CHANGED = AlertKind(
    name="MMCModelVersionChanged",
    severity="warning",
    label="New version",
    text="The model's version is not the one that the reference was made with.",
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


@dataclass(frozen=True, kw_only=True)
class Versions(Detector):
    name = "versions"
    alerts = (VERSION_CHANGED, FINDING_UNWATCHED)

    versions: frozenset[int]  # codes of those in the reference's last week, since a site may run two side by side
    findings: frozenset[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        known = reference.images.take(reference.images.versions != MISSING)
        last_week = known.window(int(known.days[-1]), WEEK_DAYS) if len(known) else known
        return cls(versions=frozenset(last_week.versions.tolist()), findings=frozenset(reference.images.findings()))

    def step(self, day: Day, state: None) -> Step:
        version = day.windows[WHOLE_SITE].latest_version()
        changed = None if version is None else bool(self.versions) and category_code(version) not in self.versions
        answered = set(day.week().findings())
        unwatched = finding_signals(answered - self.findings, day.open_keys) if answered else ()
        return Step([VERSION_CHANGED.signal(WHOLE_SITE, SignalState.of(changed)), *unwatched])


def finding_signals(new_findings: Collection[str], open_keys: Collection[AlertKey]) -> Iterator[Signal]:
    """Raised for each new finding, and clear for each that the model has stopped answering again."""
    open_findings = {key.subject for key in open_keys if key.alert == FINDING_UNWATCHED.name}
    for finding in {*new_findings, *open_findings}:
        yield FINDING_UNWATCHED.signal(WHOLE_SITE, SignalState.of(finding in new_findings), finding)
