"""What `check` says of the outputs' and number fields' values: their error codes, and how outputs are scaled."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.config import ModelConfig
from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import PREDICTION_PREFIX, is_field
from mmc_exporter.domain.error_codes import TOLERATED_SHARE, is_round, is_well_known, without_codes
from mmc_exporter.domain.fields import kinds_of
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.domain.usual_values import usual_values

MOST_NAMED = 5
LEAST_REFERENCE = 250  # while the reference has fewer images, all that were read stand in for it


@dataclass
class Numbers:
    """The values of the columns that hold numbers, batch by batch."""

    days: list[int] = field(default_factory=list)
    parts: list[tuple[int, Mapping[str, NDArray[np.float64]]]] = field(default_factory=list, repr=False)

    def add(self, batch: Batch) -> None:
        self.days += [day.toordinal() for day in batch.days]
        columns = {
            name: np.array(column, np.float64)
            for name, column in batch.columns.items()
            if name.startswith(PREDICTION_PREFIX) or (is_field(name) and not any(isinstance(v, str) for v in column))
        }
        self.parts.append((len(batch), columns))

    def columns(self) -> dict[str, NDArray[np.float64]]:
        names = dict.fromkeys(name for _, part in self.parts for name in part)
        return {n: np.concatenate([part.get(n, np.full(size, np.nan)) for size, part in self.parts]) for n in names}


def number_lines(numbers: Numbers, model: ModelConfig) -> Iterator[str]:
    columns, days = numbers.columns(), np.array(numbers.days, np.int64)
    outputs = {name: column for name, column in columns.items() if name.startswith(PREDICTION_PREFIX)}
    images = Images.from_columns(
        keys=np.arange(len(days), dtype=np.uint64),
        days=days,
        fields={name: column.tolist() for name, column in columns.items() if name not in outputs},
        predictions={name.removeprefix(PREDICTION_PREFIX): column.tolist() for name, column in outputs.items()},
        labels={},
    )
    reference = images.take((days >= model.reference.first.toordinal()) & (days <= model.reference.last.toordinal()))
    usual = usual_values(
        reference if len(reference) >= LEAST_REFERENCE else images,
        kinds_of(model.watched_fields),
        model.declared_outputs,
    )
    for name, coded in without_codes(images, usual).coded.items():
        yield f"  Error codes or placeholders in {name}, which are left out: {_listed(columns[name][coded])}."
    for name, answers in outputs.items():
        output = model.output(name.removeprefix(PREDICTION_PREFIX))
        if output.kind == "score" and name in usual and (scale := usual[name].scale):
            whose = "its declared range" if output.range else "the reference's range, unless `outputs` declares one"
            yield f"  {name} is no probability, so it is scaled by {whose}: {scale[0]:.3g} to {scale[1]:.3g}."
        if output.range and len(answers):
            outside = ((answers < output.range[0]) | (answers > output.range[1])).mean()
            if outside > 2 * TOLERATED_SHARE:
                yield f"  {name} is outside its declared range on {outside:.0%} of images. Correct `outputs`."
        point, given = output.configured_operating_point, answers[~np.isnan(answers)]
        if point is not None and len(given) >= LEAST_REFERENCE and 0 < point < 1 < np.quantile(given, 0.25):
            yield f"  The operating point of {output.finding} is under most answers. Give it on the scale of {name}."
    for finding in model.outputs:
        if PREDICTION_PREFIX + finding not in outputs:
            yield f"  {finding} is listed under `outputs`, but there is no column pred_{finding}."


def _listed(codes: NDArray[np.float64]) -> str:
    """The commonest codes with their counts. A rare one is named only if it cannot be a patient's number."""
    counts = Counter(codes.tolist())
    harmless = set(codes[is_well_known(codes) | is_round(codes)].tolist())
    named = [code for code, count in counts.most_common() if count >= MIN_SHOWN_IMAGES or code in harmless][:MOST_NAMED]
    parts = [f"{code:.15g} on {counts[code]:,}" for code in named]
    if others := len(codes) - sum(counts[code] for code in named):
        parts.append(f"{'others' if named else 'rare values'} on {others:,}")
    return f"{len(codes):,} {'image' if len(codes) == 1 else 'images'} ({', '.join(parts)})"
