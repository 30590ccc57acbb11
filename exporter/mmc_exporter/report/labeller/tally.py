"""Counting a labeller's answers against a site's own labels of the same reports."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mmc_exporter.domain.outputs import Output

Figures = dict[str, float | None]  # a measure of no cases is None


@dataclass
class Tally:
    """How often each pair of labels came up: the site's, then the labeller's, which is None if it is empty."""

    outputs: Sequence[Output]  # those that are scored
    unknown: Sequence[str] = ()  # findings that the site has labelled, and the labeller does not know
    reports: int = 0
    failed: int = 0
    _pairs: dict[str, Counter[tuple[float, float | None]]] = field(init=False)

    def __post_init__(self) -> None:
        self._pairs = {output.finding: Counter() for output in self.outputs}

    def add(self, truths: Mapping[str, float], labels: Mapping[str, float] | None) -> None:
        """Count one report. One that the labeller failed on is in no finding's figures."""
        self.reports += 1
        if labels is None:
            self.failed += 1
            return
        for finding in self._pairs.keys() & truths:
            self._pairs[finding][truths[finding], labels.get(finding)] += 1

    def figures(self, output: Output) -> Figures:
        """One finding's counts and measures. The measures leave out the empty labels, as the monitor does."""
        pairs = self._pairs[output.finding]
        if output.is_yes_or_no:
            return _yes_or_no_figures(pairs)
        errors = [(label - truth, times) for (truth, label), times in pairs.items() if label is not None]
        answered = sum(times for _, times in errors)
        counts: Figures = {"reports": pairs.total(), "empty": pairs.total() - answered}
        if output.kind == "class":
            return counts | {"agreement": _ratio(sum(times for error, times in errors if not error), answered)}
        return counts | {
            "mae": _ratio(sum(abs(error) * times for error, times in errors), answered),
            "bias": _ratio(sum(error * times for error, times in errors), answered),
        }

    def pooled(self) -> Figures:
        """The figures of all yes-or-no findings together. Its F1 is the micro F1."""
        return _yes_or_no_figures(sum((self._pairs[o.finding] for o in self.outputs if o.is_yes_or_no), Counter()))


def _yes_or_no_figures(pairs: Counter[tuple[float, float | None]]) -> Figures:
    found, false_alarms, missed, cleared = pairs[1, 1], pairs[0, 1], pairs[1, 0], pairs[0, 0]
    return {
        "reports": pairs.total(),
        "empty": pairs[1, None] + pairs[0, None],
        "empty_positives": pairs[1, None],
        "true_positives": found,
        "false_positives": false_alarms,
        "false_negatives": missed,
        "true_negatives": cleared,
        "sensitivity": _ratio(found, found + missed),
        "specificity": _ratio(cleared, cleared + false_alarms),
        "ppv": _ratio(found, found + false_alarms),
        "f1": _ratio(2 * found, 2 * found + false_alarms + missed),
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
