"""Whether a model that has no reference yet will ever get one."""

from collections.abc import Iterator
from datetime import date
from typing import Self

from mmc_exporter.detectors.detector import AwaitedReference, Day, Detector, Step
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.detectors.reference_advice import Intake
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKind, Signal, SignalState

NO_IMAGES, TOO_FEW_IMAGES, TOO_LATE = "no_images", "too_few_images", "too_late"
_IN_WORDS = {
    NO_IMAGES: "the feed of images has stopped",
    TOO_FEW_IMAGES: "the reference will have too few images",
    TOO_LATE: "the reference ends too far ahead",
}

REFERENCE_STALLED = AlertKind(
    name="MMCReferenceStalled",
    severity="warning",
    label="Will not start",
    text="As things stand, monitoring will not begin: {subjects}.",
    figures_text="{remedy}",
    advice="Mend the feed, or the settings in `mmc.yml`. `mmc-exporter check` says what would work.",
    json_name="reference_stalled",
    about_absence=True,
    subject_title=lambda subject: _IN_WORDS.get(subject, subject),
)

DAYS_TO_JUDGE_VOLUME = 2 * WEEK_DAYS


class Collecting(Detector):
    name = "collecting"
    alerts = (REFERENCE_STALLED,)

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        return cls()

    @classmethod
    def while_collecting(cls) -> Self:
        return cls()

    def step(self, day: Day, state: None) -> Step:
        if day.awaited:
            return Step(list(_signals(Intake(day.windows[WHOLE_SITE].days, day.ordinal), day.awaited)))
        return Step([Signal(key, SignalState.CLEAR) for key in day.open_keys if key.alert == REFERENCE_STALLED.name])


def _signals(intake: Intake, awaited: AwaitedReference) -> Iterator[Signal]:
    def signal(subject: str, fault: bool | None, remedy: str) -> Signal:
        figures = {"remedy": remedy} if fault else {}
        return REFERENCE_STALLED.signal(WHOLE_SITE, SignalState.of(fault), subject, **figures)

    if not len(intake.days):
        yield signal(NO_IMAGES, True, "have the mirror's feed mended")
        return
    last_image = date.fromordinal(int(intake.days[-1]))
    stopped = (awaited.today - last_image).days >= WEEK_DAYS
    yield signal(NO_IMAGES, stopped, f"its last image is of {last_image}, so have the mirror's feed mended")

    period = awaited.first, awaited.last, awaited.window_days
    better = intake.suggest(awaited.window_days, awaited.first)
    remedy = f"this would work: {better}" if better else "no window would hold enough, so add rooms or sites"
    yield signal(TOO_LATE, intake.is_needlessly_late(*period), f"on {awaited.last}, and {remedy}")
    is_over = intake.newest >= awaited.last.toordinal()
    if is_over or (not stopped and intake.newest - intake.days[0] + 1 >= DAYS_TO_JUDGE_VOLUME):
        yield signal(TOO_FEW_IMAGES, intake.problem(*period) is not None, remedy)
