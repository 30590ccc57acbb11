"""Telling apart the values that format 0001 gave one code, such as the rooms 0 and F."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from mmc_exporter.domain.codes import category_code
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.yes_or_no import NO, YES, is_yes_or_no, meaning_code
from mmc_exporter.store import windows
from mmc_exporter.store.calibrations import Calibration
from mmc_exporter.store.rewriting.frozen import column_of
from mmc_exporter.store.rewriting.rows import Survey

log = logging.getLogger(__name__)


def find_merged_values(survey: Survey, frozen: Sequence[Images]) -> list[tuple[str, str]]:
    """The values, each with its category, that shared a code with another and no longer do."""
    values = [
        *survey.texts,
        *((name, value) for images in frozen for name, known in images.spellings.items() for value in known.values()),
    ]
    sharing: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for name, value in values:
        if (meaning := meaning_code(code := category_code(value))) in (YES, NO):
            sharing[name, meaning][value] = code
    clashes = [(name, codes) for (name, _), codes in sharing.items() if len(set(codes.values())) > 1]
    return [(name, value) for name, codes in clashes if not _stays_merged(name, survey, frozen) for value in codes]


def _stays_merged(name: str, survey: Survey, frozen: Sequence[Images]) -> bool:
    counts = {value: count for (category, value), count in survey.texts.items() if category == name}
    stored = np.repeat(np.array(list(map(category_code, counts)), np.uint64), list(counts.values()))
    samples = [stored, *(images.categories[name] for images in frozen if name in images.categories)]
    return all(is_yes_or_no(name, codes) for codes in samples)


def with_values_apart(connection: Connection, origin: Calibration, images: Images, names: Collection[str]) -> Images:
    """The reference with these categories coded afresh, from its rows as they were when it was frozen."""
    if not names:
        return images
    rows = windows.load(connection, origin.model, origin.reference_from, origin.reference_to, origin.recorded_at).images
    _, in_reference, in_rows = np.intersect1d(images.keys, rows.keys, return_indices=True)
    if len(in_reference) < len(images):
        log.warning(
            "%s: values of %s such as 0 and F now differ, but calibration %d has them as one, and its rows are pruned. "
            "Recalibrate if it is still in force.",
            *(origin.model, ", ".join(sorted(names)), origin.id),
        )
    for name in set(names) & images.spellings.keys():
        codes = column_of(images, name).copy()
        codes[in_reference] = column_of(rows, name)[in_rows]
        images = replace(
            images, spellings={**images.spellings, name: {**images.spellings[name], **rows.spellings.get(name, {})}}
        )
        if name == MODEL_VERSION:
            images = replace(images, versions=codes)
        else:
            images = replace(images, categories={**images.categories, name: codes})
    return images
