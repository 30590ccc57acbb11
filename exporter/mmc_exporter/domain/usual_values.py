"""Learning each output's and number's real values from a reference that may itself hold error codes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.error_codes import (
    MANY_VALUES,
    UsualByColumn,
    UsualValues,
    is_round,
    is_well_known,
    is_whole,
    looks_typed,
)
from mmc_exporter.domain.fields import FieldKind
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.values import MAX_MAGNITUDE

Floats = NDArray[np.float64]

MOST_CODES = 0.08  # of a column, on either side of its real values: 5%, and room for chance
ROUNDING = 0.01  # of a range. A probability of 1.0000001 is no code
FINE_VALUES = 50  # a column with fewer different values is tied, and its real values are often round
DETACHED = 30  # times the reach of the real values. Beyond such a gap, even a value that is no code sets no range
ROBUST_RANGE = (0.01, 0.99)
_NEGATIVE = -0.5  # where "far" begins under a column without negative values

# Its parser already refuses what is no age, and an infant among adults is real.
_NEVER_CODED = ("patient_age",)


def usual_values(reference: Images, fields: Mapping[str, FieldKind], declared: Mapping[str, Output]) -> UsualByColumn:
    """The usual values of each number field, and of each output that the reference has or the config declares."""
    usual = {
        name: _unbounded(_given(reference.number(name)), is_output=False)
        for name, kind in fields.items()
        if kind == "number" and name not in _NEVER_CODED
    }
    for finding in sorted({*reference.predictions, *declared}):
        output = declared.get(finding, Output(finding=finding))
        usual[output.column] = _of_output(output, _given(reference.outputs((finding,))[:, 0]))
        if output.kind == "number":
            # A label far above every answer may be just what the model misses, so being round makes it no code.
            usual[output.label_column] = replace(usual[output.column], far_over=MAX_MAGNITUDE, listed=(), scale=None)
    return usual


def _of_output(output: Output, answers: Floats) -> UsualValues:
    if output.kind == "class":
        return replace(_bounded(0, len(output.values) - 1), closed=True)
    if output.range or output.kind == "flag" or (output.kind == "score" and _are_probabilities(answers)):
        return _bounded(*output.range or (0, 1))
    return _unbounded(answers, is_output=True)


def _given(values: NDArray) -> Floats:
    return values[~np.isnan(values)].astype(np.float64)


def _are_probabilities(answers: Floats) -> bool:
    """Whether the answers outside 0 to 1 are codes, and not the tail of a size or a count that is mostly small."""
    answers = answers[~is_well_known(answers)]
    inside = (answers >= -ROUNDING) & (answers <= 1 + ROUNDING)
    others = np.unique(answers[~inside])
    few = (~inside).sum() <= MOST_CODES * len(answers)
    if len(np.unique(answers[inside])) < MANY_VALUES:
        return bool(few and len(others) <= MANY_VALUES and ((others < 0) | (others >= 9)).all())
    adjoining = others[(others > -1) & (others < 2)]
    return len(adjoining) < 3 and bool(few or (len(others) <= MANY_VALUES and inside.mean() > 0.5))


def _bounded(low: float, high: float) -> UsualValues:
    slack = min(ROUNDING * (high - low), 0.5)
    return UsualValues(
        low=low,
        high=high,
        far_under=low - slack,
        far_over=high + slack,
        round_is_code=True,
        whole_is_code=True,
        scale=None if (low, high) == (0, 1) else (low, high),
    )


def _unbounded(given: Floats, *, is_output: bool) -> UsualValues:
    values = given[~is_well_known(given)]
    if signless := _negatives_are_codes(values):
        values = values[values >= 0]
    if not len(values):
        return UsualValues(low=0, high=0, far_under=_NEGATIVE, far_over=MAX_MAGNITUDE)

    levels, counts = np.unique(values, return_counts=True)
    nonzero = values[values != 0]
    fine = len(levels) >= FINE_VALUES and bool(is_round(nonzero).mean() < 0.5)
    whole = bool(is_whole(nonzero).sum() > len(nonzero) / 2)
    round_is_code, whole_is_code = fine or is_output, is_output and not whole
    repeated = fine & (counts >= 3)
    typed = repeated | looks_typed(levels, round_too=round_is_code, whole_too=whole_is_code)

    core = np.quantile(values, [MOST_CODES, 1 - MOST_CODES], method="nearest")
    if not core.any() and len(nonzero):
        core = np.append(0, np.quantile(nonzero, [MOST_CODES, 1 - MOST_CODES], method="nearest"))
    # Devices write 0 for "unknown". It is that if the real values keep well clear of it.
    zero_is_code = fine and signless and bool(np.quantile(nonzero, 0.001) > np.ptp(core))
    levels, repeated, typed = (array[(levels != 0) | (not zero_is_code)] for array in (levels, repeated, typed))
    low, high = _real_range(levels, typed, core, whole)

    reach, margin = _reach(low, high, whole), ROUNDING * (high - low)
    listed = {
        *levels[repeated & ((levels < low) | (levels > high))].tolist(),
        *_nines_within(given, float(core.max()), high, fine),
    }
    real = given[(given >= low) & (given <= high) & ~np.isin(given, list(listed))]
    return UsualValues(
        low=max(low - margin, _NEGATIVE) if signless else low - margin,
        high=high + margin,
        far_under=_NEGATIVE if signless else low - reach,
        far_over=high + reach,
        round_is_code=round_is_code,
        whole_is_code=whole_is_code,
        listed=tuple(sorted(listed | ({0.0} if zero_is_code else set()))),
        scale=_robust_range(real) if is_output else None,
    )


def _negatives_are_codes(values: Floats) -> bool:
    """Whether the negative values, if any, are a few typed ones. Whole numbers that run on through 0 are real."""
    negatives = np.unique(values[values < 0])
    return bool(
        (values < 0).sum() <= MOST_CODES * len(values)
        and len(negatives) <= 2 * MANY_VALUES
        and ((negatives <= _NEGATIVE) & looks_typed(negatives, round_too=True, whole_too=True)).all()
        and not np.isin([-2, -1, 0, 1, 2], values).all()
    )


def _reach(low: float, high: float, whole: bool) -> float:
    """How far beyond a range its real values may plausibly go: to twice their size, or a count by five."""
    return max(high - low, abs(low), abs(high), 5 if whole else 0)


def _real_range(levels: Floats, typed: NDArray[np.bool_], core: Floats, whole: bool) -> tuple[float, float]:
    """Grow the range of the middle values outwards, one distinct value at a time, so that a long tail is kept.

    A typed value beyond its reach is passed over, unless there are too many of them to be codes.
    """
    low, high = float(core.min()), float(core.max())
    gaps = np.maximum(low - levels, levels - high)
    outer = np.argsort(gaps)[np.count_nonzero(gaps <= 0) :]
    passed = []
    for level, is_typed in zip(levels[outer].tolist(), typed[outer].tolist(), strict=True):
        gap, reach = max(low - level, level - high), _reach(low, high, whole)
        if gap <= (1 if is_typed else DETACHED) * reach:
            low, high = min(low, level), max(high, level)
        elif gap <= DETACHED * reach:
            passed.append(level)
    return (min(low, *passed), max(high, *passed)) if len(passed) >= 3 * MANY_VALUES else (low, high)


def _nines_within(values: Floats, tail_from: float, high: float, fine: bool) -> list[float]:
    """Those of 999, 9999 and so on that the real range reaches past, and that are no ordinary values of it."""
    found = []
    for nines in (10.0**length - 1 for length in range(3, 10) if 10**length - 1 <= high):
        count, beside = (values == nines).sum(), (np.abs(values - nines) <= 5).sum() - (values == nines).sum()
        by_chance = fine and (0 < count <= 1 + beside or nines < tail_from)
        if count >= max(5, beside) or (nines >= 9999 and not by_chance):
            found.append(nines)
    return found


def _robust_range(real: Floats) -> tuple[float, float]:
    for low, high in (np.quantile(real, ROBUST_RANGE).tolist(), (float(real.min()), float(real.max()))):
        if low < high:
            return low, high
    return low, low + max(1, abs(low))
