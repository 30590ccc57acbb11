"""A labeller's score as text for a terminal, and as JSON. Neither holds a word of any report."""

import json
from collections.abc import Iterator, Mapping

from mmc_exporter.report.labeller.tally import Figures, Tally

_HEADINGS = {
    "reports": "Reports",
    "empty": "Empty",
    "true_positives": "TP",
    "false_positives": "FP",
    "false_negatives": "FN",
    "true_negatives": "TN",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "f1": "F1",
    "agreement": "Agreement",
    "mae": "Mean absolute error",
    "bias": "Bias",
}


def as_json(model: str, labeller: str, tally: Tally) -> str:
    score = {
        "model": model,
        "labeller": labeller,
        "reports": tally.reports,
        "failed": tally.failed,
        "micro_f1": tally.pooled()["f1"],
        "findings": {output.finding: tally.figures(output) for output in tally.outputs},
        "unknown_findings": list(tally.unknown),
    }
    return json.dumps(score, indent=2, ensure_ascii=False)


def as_text(model: str, labeller: str, tally: Tally) -> str:
    return "\n".join(_lines(model, labeller, tally))


def _lines(model: str, labeller: str, tally: Tally) -> Iterator[str]:
    yield f"Model {model}: `labeller: {labeller}` against your own labels of {tally.reports - tally.failed:,} reports"
    yield from _table("Finding", {o.finding: tally.figures(o) for o in tally.outputs if o.is_yes_or_no})
    yield from _table("Class", {o.finding: tally.figures(o) for o in tally.outputs if o.kind == "class"})
    numbers = (output for output in tally.outputs if output.kind == "number")
    yield from _table("Number", {o.finding + (f" ({o.unit})" if o.unit else ""): tally.figures(o) for o in numbers})
    yield ""
    pooled = tally.pooled()
    if pooled["reports"]:
        yield f"Micro F1: {_cell(pooled['f1'])}"
    if any(tally.figures(output)["empty"] for output in tally.outputs):
        yield "The measures leave out the labels that the labeller left empty, as it does a hedge."
    if pooled["empty"]:
        yield f"You have {pooled['empty_positives']:,} of the {pooled['empty']:,} empty yes-or-no labels as positive."
    if tally.unknown:
        yield f"Not scored, since the labeller does not know them: {', '.join(tally.unknown)}. See reports.findings."


def _table(subject: str, rows: Mapping[str, Figures]) -> Iterator[str]:
    if not rows:
        return
    keys = [key for key in _HEADINGS if key in next(iter(rows.values()))]
    cells = [[subject, *(_HEADINGS[key] for key in keys)]]
    cells += [[name, *(_cell(figures[key]) for key in keys)] for name, figures in rows.items()]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    yield ""
    for name, *figures in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, figures, widths)])


def _cell(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:,}" if isinstance(figure, int) else f"{figure:,.3f}"
