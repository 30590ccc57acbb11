"""The label-free AUROC estimate's error on the NIH stream: python -m benchmarks.estimated_auroc [DATA_FOLDER]"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.detection.streams import nih
from benchmarks.detection.tables import table
from mmc_exporter.detectors.performance.measures import AVERAGES, fit_bands, measure_window
from mmc_exporter.domain.outputs import outputs_of

WINDOW_DAYS = 30


def errors(data: Path) -> dict[tuple[str, str], tuple[float, float]]:
    """By period and average, the mean absolute error of the estimate and of the reference's own AUROC.

    Each day's window lies wholly after the reference and on one side of the shift.
    """
    before, after = nih(data)
    bands = fit_bands(before.reference, outputs_of(before.reference, before.reference.findings(), {}), [], WINDOW_DAYS)
    usual = {m.finding: m.value for m in measure_window(before.reference, bands) if m.measure == "auroc"}
    found = {}
    for period, stream in {"before the shift": before, "after the shift": after}.items():
        gaps = defaultdict(list)
        for day in stream.watched[WINDOW_DAYS - 1 :]:
            measures = measure_window(stream.images.window(day, WINDOW_DAYS), bands)
            estimates = {m.finding: m.value for m in measures if m.measure == "estimated_auroc"}
            for m in measures:
                if m.measure == "auroc" and m.finding in estimates:
                    gaps[m.finding].append((estimates[m.finding] - m.value, usual[m.finding] - m.value))
        means = {finding: np.abs(pairs).mean(axis=0) for finding, pairs in gaps.items()}
        found |= {(period, average): tuple(means.pop(average)) for average in AVERAGES}
        found[period, "mean over findings"] = tuple(np.mean(list(means.values()), axis=0))
    return found


if __name__ == "__main__":
    measured = errors(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"))
    rows = ((*key, *(f"{error:.4f}" for error in pair)) for key, pair in measured.items())
    print(table(("Period", "AUROC", "Estimate", "Assuming no change"), rows))
