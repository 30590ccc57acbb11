"""A score's state and each of its warnings, in words for someone who does not know the method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from mmc_exporter.detectors.answers import Rate
from mmc_exporter.detectors.mmc_plus.calibration import MIN_WINDOW_IMAGES, ScopeCalibration
from mmc_exporter.detectors.mmc_plus.state import CLOSES_UNDER
from mmc_exporter.detectors.performance.measures import Measure
from mmc_exporter.explain.differences import title
from mmc_exporter.explain.small_counts import count, share
from mmc_exporter.store.scores import Score

Level = Literal["critical", "warning", "unknown", "ok"]
LEVELS: tuple[Level, ...] = ("critical", "warning", "unknown", "ok")  # worst first


@dataclass(frozen=True)
class Notice:
    kind: str
    level: Level
    label: str  # a word or two
    text: str
    advice: str = ""


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def finding_title(finding: str) -> str:
    averages = {"macro": "Mean of the findings (macro)", "micro": "All findings pooled (micro)"}
    return averages.get(finding) or finding.replace("_", " ").capitalize()


def state(score: Score, scope: ScopeCalibration) -> Notice:
    """Whether the scope is in drift, and if it has no score, why."""
    if score.mmc_plus is None:
        why = {
            "too_few_images": f"its window holds {count(score.images)} images, and a score needs {MIN_WINDOW_IMAGES}",
            "uncalibrated": f"it is not calibrated: {scope.problem}",
        }.get(score.status, "its images lack everything that is compared")
        if score.drift_since:
            return Notice("drift", "critical", "Drift", f"In drift since {score.drift_since}. No score now: {why}.")
        return Notice("unscored", "unknown", "No score", f"There is no score, because {why}.")
    reading = f"The drift score (MMC+) is {score.mmc_plus:z.1f}, and the alarm level is {score.threshold:g}."
    if score.drift_since:
        if score.mmc_plus < score.threshold:
            reading += f" The alarm ends under {CLOSES_UNDER * score.threshold:g}."
        return Notice("drift", "critical", "Drift", f"In drift since {score.drift_since}. {reading}")
    return Notice("steady", "ok", "No drift", f"No drift. {reading}")


def warnings(score: Score, scope: ScopeCalibration, measures: Sequence[Measure]) -> list[Notice]:
    """Every flag of a day's score, the critical ones first."""
    return [*_faults(score, scope), *_drift(score), *_inputs(score, scope), *_accuracy(measures)]


def _rates(rate: Rate, score: Score, scope: ScopeCalibration) -> str:
    pairs = ((rate.recent, score.checks.recent_images), (rate.reference, scope.images))
    now, usual = (share(round(part * images), images) for part, images in pairs)
    return f" ({now} in the last week; {usual} in the reference)" if now and usual else ""


def _faults(score: Score, scope: ScopeCalibration) -> Iterator[Notice]:
    missing = score.checks.results_missing
    if missing and missing.high:
        text = f"Far more of the latest images than usual have no result from the model{_rates(missing, score, scope)}."
        advice = "Check that the model is running and receives images. Tell the radiologists not to wait for it."
        yield Notice("results_missing", "critical", "Not answering", text, advice)
    if score.checks.stuck:
        text = "The model gives the same answer for image after image."
        yield Notice(
            "stuck", "critical", "Stuck", text, "Tell the radiologists not to rely on the model, and call its vendor."
        )


def _drift(score: Score) -> Iterator[Notice]:
    if score.outlook_high and not score.drift_active and score.outlook is not None:
        text = f"If the last week goes on as it was, the score will reach {score.outlook:.1f}."
        yield Notice("outlook", "warning", "Rising", text, "Find out now what changed, before it sets off the alarm.")
    if drifted := [title(entry.component).lower() for entry in score.components if entry.drifted]:
        yield Notice("drifted", "warning", "Large change", f"Far from the reference: {listed(drifted)}.")
    if dark := [title(entry.component).lower() for entry in score.components if entry.score is None]:
        text = f"No longer watched, because too few images have it: {listed(dark)}."
        yield Notice("no_value", "warning", "Data missing", text, "Check the mirror's view and the feeds that fill it.")


def _inputs(score: Score, scope: ScopeCalibration) -> Iterator[Notice]:
    checks = score.checks
    if not checks.recent_images and scope.norms:
        text = "No image has come in for a week."
        yield Notice("silent", "warning", "Silent", text, "Ask whether work has stopped, or images go elsewhere.")
    if checks.version_changed:
        text = "The model's version is not the one that the reference was made with."
        advice = "Confirm that the model's update was planned. Once the new version is validated, recalibrate."
        yield Notice("version_changed", "warning", "New version", text, advice)
    if checks.new_findings:
        text = f"The model now answers for {listed(checks.new_findings)}, which the reference lacks."
        yield Notice("new_findings", "warning", "New finding", text, "Recalibrate to have the new finding watched.")
    if checks.unreadable and checks.unreadable.high:
        text = f"Many image files cannot be read{_rates(checks.unreadable, score, scope)}."
        advice = "Check that the image folder is mounted. `mmc-exporter export images` lists the unreadable images."
        yield Notice("unreadable", "warning", "Unreadable", text, advice)
    if checks.gate and checks.gate.rejections and checks.gate.rejections.high:
        text = f"Many images look unlike any in the reference{_rates(checks.gate.rejections, score, scope)}."
        advice = "Have a radiographer look at the images that `mmc-exporter export images` lists as rejected."
        yield Notice("rejections", "warning", "Odd images", text, advice)


def _accuracy(measures: Sequence[Measure]) -> Iterator[Notice]:
    if low := [measure for measure in measures if measure.low]:
        names = {"macro": "the mean of the findings", "micro": "all findings pooled"}
        figures = [f"{names.get(m.finding, m.finding.replace('_', ' '))} ({m.value:.2f})" for m in low]
        text = f"The model's accuracy (AUROC) is under its normal range for {listed(figures)}."
        yield Notice(
            "auroc_low", "warning", "Less accurate", text, "Tell the model's clinical owner that its accuracy is low."
        )
