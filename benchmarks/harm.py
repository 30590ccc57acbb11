"""False pages and days to a page of MMCPerformanceDropped, on simulated models: `python -m benchmarks.harm`."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from scipy.special import expit

from mmc_exporter.detectors.detector import DayPlan
from mmc_exporter.detectors.evaluation import DayConditions
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.detectors.monitor import Monitor
from mmc_exporter.detectors.performance.harm import Harm
from mmc_exporter.detectors.performance.measures import Bands
from mmc_exporter.detectors.performance.standards import fit_standards
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output, OutputKind
from mmc_exporter.domain.scope import WHOLE_SITE

REFERENCE_DAYS = 60
ONSET = 71
YEAR = 365
WATCHED_DAYS = 90  # of a fall
DAY_EFFECT = WEEK_EFFECT = 0.12  # of how hard the cases are, in deviations of a score


@dataclass(frozen=True, kw_only=True)
class Model:
    """A labelled model. Its answer is the truth times `separation`, plus noise with a deviation of 1."""

    kind: OutputKind
    studies_a_day: int  # on weekdays. Weekends have a fifth
    prevalence: float = 0.1
    separation: float = 3
    findings: int = 1
    rooms: int = 1
    images_a_study: int = 1  # they share an answer and a label


MODELS = {
    "Flag, 3 positives a day": Model(kind="flag", studies_a_day=30, separation=3.2),
    "Flag, 20 positives a day": Model(kind="flag", studies_a_day=400, prevalence=0.05, rooms=3),
    "Score, 9 positives a day": Model(kind="score", studies_a_day=30, prevalence=0.3, separation=2.3),
    "Score, 4 images a study": Model(kind="score", studies_a_day=40, images_a_study=4, rooms=2),
    "Score, 2 positives a month": Model(kind="score", studies_a_day=15, prevalence=0.006, images_a_study=4),
    "Score, 7 positives a month": Model(kind="score", studies_a_day=50, prevalence=0.006, images_a_study=4),
    "8 scores in 4 rooms": Model(kind="score", studies_a_day=120, prevalence=0.06, separation=2, findings=8, rooms=4),
    "Class, 60 a day": Model(kind="class", studies_a_day=60),
    "Number, 8 a day": Model(kind="number", studies_a_day=8),
}
# In deviations of the noise: what a positive's answer loses, or what a class's or number's gains.
FALLS = {"slight": 0.1, "moderate": 0.8, "severe": 1.5}


def simulate(model: Model, days: int, seed: int, fall: float = 0) -> Images:
    """A site's images. The first finding fails from the onset, by `fall`."""
    random = np.random.default_rng(seed)
    ordinals = np.arange(1, days + 1)
    day = np.repeat(ordinals, random.poisson(model.studies_a_day * np.where(ordinals % 7 < 5, 1, 0.2)))
    room = random.integers(model.rooms, size=len(day))
    outputs, labels = {}, {}
    for number in range(model.findings):
        hard = random.normal(0, DAY_EFFECT, days + 1)[day] + random.normal(0, WEEK_EFFECT, days // 7 + 1)[day // 7]
        noise = random.normal(size=len(day)) + hard + 0.3 * (room - room.mean()) / model.rooms
        answers, truth = _answers(model, noise, fall * (day >= ONSET) * (number == 0), random)
        outputs[f"f{number}"], labels[f"f{number}"] = (np.repeat(c, model.images_a_study) for c in (answers, truth))
    day, room = (np.repeat(column, model.images_a_study) for column in (day, room))
    fields = {"point_of_care": [f"Room {number}" for number in room]} if model.rooms > 1 else {}
    keys = random.integers(2**63, size=len(day)).astype(np.uint64)
    return Images.from_columns(keys=keys, days=day, fields=fields, predictions=outputs, labels=labels)


def _answers(model: Model, noise: np.ndarray, fall: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    if model.kind == "number":
        months = random.uniform(24, 216, len(noise))
        return months + 7 * (noise + fall), months
    if model.kind == "class":
        grade = random.choice(4, len(noise), p=[0.1, 0.4, 0.4, 0.1])
        return np.clip(np.round(grade + 0.45 * (noise + fall)), 0, 3), grade
    sick = random.random(len(noise)) < model.prevalence
    score = expit(noise + sick * (model.separation - fall) - model.separation / 2)
    return score >= 0.5 if model.kind == "flag" else score, sick


def pages(images: Images, outputs: Sequence[Output]) -> list[Alert]:
    """Every episode that the detector opens, with the first days as its reference."""
    scopes, usual = [WHOLE_SITE, *images.points_of_care()], images.window(REFERENCE_DAYS, REFERENCE_DAYS)
    empty = Bands(findings=(), operating_points={}, curves={}, ranges={})
    reference = Reference(
        first=date.fromordinal(1),
        last=date.fromordinal(REFERENCE_DAYS),
        method=Method({}, outputs={output.finding: output for output in outputs}),
        images=usual,
        scopes={},
        operating_points={output.finding: point for output in outputs if (point := output.operating_point)},
        bands={scope: replace(empty, standards=fit_standards(usual.of_scope(scope), outputs)) for scope in scopes},
    )
    conditions, days = DayConditions(threshold=10), map(date.fromordinal, range(30, int(images.days[-1]) + 1))
    plans = [DayPlan(date=day, scopes=scopes, conditions=conditions) for day in days]
    evaluated = Monitor(reference, [Harm]).evaluate(images, plans, None, lambda _: []).days
    return list({(alert.opened, alert.key): alert for day in evaluated for alert in day.alerts}.values())


def outputs_of(model: Model) -> list[Output]:
    kind = Output(
        finding="",
        kind=model.kind,
        values=tuple("ABCD") if model.kind == "class" else (),
        configured_operating_point=0.5 if model.kind == "score" else None,
    )
    return [replace(kind, finding=f"f{number}") for number in range(model.findings)]


def false_pages(model: Model, seeds: range) -> int:
    """In one year for each seed, each with a reference of its own."""
    return sum(len(pages(simulate(model, REFERENCE_DAYS + YEAR, seed), outputs_of(model))) for seed in seeds)


def falls(model: Model, fall: float, seeds: range) -> Iterator[list[Alert]]:
    return (pages(simulate(model, ONSET + WATCHED_DAYS - 1, seed, fall), outputs_of(model)) for seed in seeds)


def _describe(model: Model, fall: float, seeds: range) -> str:
    found = list(falls(model, fall, seeds))
    days = [alerts[0].opened.toordinal() - ONSET + 1 if alerts else np.inf for alerts in found]
    before, after = (_measured(model, size) for size in (0, fall))
    median, several = float(np.quantile(days, 0.5, method="higher")), sum(len(alerts) > 1 for alerts in found)
    when = f", day {median:.0f}" if median < np.inf else ""
    return f"{before:.2f} → {after:.2f}: {sum(map(bool, found))}{when}" + (f" ({several} twice)" if several else "")


def _measured(model: Model, fall: float) -> float:
    """Sensitivity, agreement or the mean error."""
    random = np.random.default_rng(0)
    answers, truth = _answers(model, random.normal(0, 1.015, 10**6), np.array(fall), random)
    if model.kind in ("class", "number"):
        return float(np.mean(answers == truth if model.kind == "class" else np.abs(answers - truth)))
    return float(np.mean(answers[truth] >= 0.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--sites", type=int, default=20)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.sites)
    print(f"| Model | False pages in {len(seeds)} years | {' | '.join(FALLS)} |\n|{'---|' * (len(FALLS) + 2)}")
    for name, model in MODELS.items():
        cells = (_describe(model, fall, seeds) for fall in FALLS.values())
        print(f"| {name} | {false_pages(model, seeds)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
