"""A review in words: for the commands, the trail, the report and the pages."""

import csv
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TextIO

from mmc_exporter.domain.outputs import rounded
from mmc_exporter.domain.scope import Scope
from mmc_exporter.report.spreadsheet import safe_cell
from mmc_exporter.review.estimates import MIN_CASES, MIN_READS
from mmc_exporter.review.records import Result, Review
from mmc_exporter.review.worklist import COLUMNS, case_code
from mmc_exporter.store.reviews import Case, Import

_TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "auroc": "AUROC",
    "agreement": "Agreement",
    "weighted_kappa": "Weighted kappa",
    "mae": "Mean absolute error",
    "bias": "Bias",
}
_AT_THE_POINT = ("sensitivity", "specificity", "ppv")
_PASSED_OVER_SHARE = 0.1  # of the reads


def write_worklist(review: Review, cases: Mapping[int, Case], out: TextIO) -> None:
    """The blinded list: nothing in it shows a case's answer, its label or its chance of being drawn."""
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(COLUMNS)
    for number, case in cases.items():
        writer.writerow(
            map(safe_cell, (case_code(review.name, number), case.image_id, case.day, review.output.finding, ""))
        )


def draw_summary(review: Review) -> str:
    return f"{_heading(review)}: {review.size:,} of {review.images:,} images, with seed {review.seed}"


def result_summary(result: Result) -> str:
    found = "; ".join(f"{title} {value}{interval and f' ({interval})'}" for title, value, interval in figures(result))
    return f"{_heading(result.review)}: {_reads(result)}. {found}"


def who_read(found: Import) -> str:
    return f"{found.by} read {found.result.reads:,} cases for a review of {_subject(found.result.review)}."


def instructions(review: Review) -> list[str]:
    return [
        f"{draw_summary(review)}.",
        *_operating_point(review),
        "Have the cases read from the top, without the model's answer or the report.",
        f"The reader fills in the column truth. {review.output.expected_label}",
        "Then save it as CSV, finished or not, and run: mmc-exporter review import FILE --by NAME",
    ]


def figures(result: Result) -> list[tuple[str, str, str]]:
    """Each measure's title, value and interval."""
    output, rows = result.review.output, []

    def text(value: float, places: int) -> str:
        return (rounded(value) if output.kind == "number" else f"{value:z.{places}f}").replace("-", "−")

    for measure, title in _TITLES.items():
        found = result.estimates.get(measure)
        if found and found.value is not None and found.lower is not None and found.upper is not None:
            places = 3 if 0 < found.upper - found.lower < 0.01 else 2
            value = f"{text(found.value, places)} {output.unit or ''}".rstrip()
            rows.append((title, value, f"{text(found.lower, places)} to {text(found.upper, places)}"))
        elif found:
            rows.append((title, "unknown", ""))
    return rows


def notes(result: Result) -> list[str]:
    """What a reader must know beside the figures."""
    review, said = result.review, _operating_point(result.review)
    possible = [m for m in _TITLES if m not in _AT_THE_POINT or review.output.operating_point is not None]
    if any(result.estimates[measure].value is None for measure in possible if measure in result.estimates):
        of_each = f", with {MIN_CASES} of the cases that it is about" if review.output.is_yes_or_no else ""
        said.append(f"A figure is unknown until there are {MIN_READS} reads{of_each}.")
    if result.passed_over > _PASSED_OVER_SHARE * result.reads:
        said.append(
            f"{result.passed_over:,} cases were passed over. The figures hold only if that had nothing to do with "
            "what they show, or with their days."
        )
    return said


def result_lines(result: Result) -> list[str]:
    rows = figures(result)
    width = max(len(title) for title, _, _ in rows)
    table = [f"{title:<{width}}  {value}" + (span and f"  (95% interval: {span})") for title, value, span in rows]
    return [f"{_heading(result.review)}: {_reads(result)}.", "", *table, "", *notes(result)]


def result_json(result: Result) -> dict[str, Any]:
    """Only the measures, so that a script can go through all the keys."""
    return {measure: asdict(result.estimates[measure]) for measure in _TITLES if measure in result.estimates}


def _heading(review: Review) -> str:
    return f"Review {review.name} of {_subject(review)}"


def _subject(review: Review) -> str:
    return f"{review.output.finding} in {Scope.named(review.point_of_care)}, {review.first} to {review.last}"


def _reads(result: Result) -> str:
    return f"{result.reads:,} of {result.review.size:,} cases were read"


def _operating_point(review: Review) -> list[str]:
    output = review.output
    if output.kind != "score":
        return []
    if output.operating_point is None:
        return [
            f"With no operating point for {output.finding}, a review gives AUROC alone. For sensitivity, specificity "
            "and PPV, set one under `operating_points` before the draw."
        ]
    return [f"The operating point is {output.operating_point:g}: an output of that or more counts as yes."]
