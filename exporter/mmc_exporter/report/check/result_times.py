"""What `check` says of `result_at`: how long results take, or why that cannot be told."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.result_times import FEWEST_DAYS, QUANTILES, in_words, knows_usual_times, live_seconds
from mmc_exporter.domain.columns import ACQUIRED_AT, RESULT_AT
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES, Images
from mmc_exporter.inputs.tables import Layout
from mmc_exporter.report.check.survey import Survey


def result_time_lines(layout: Layout, survey: Survey, problems: Counter[str], model: ModelConfig) -> Iterator[str]:
    if RESULT_AT not in layout.used:
        yield f"  No {RESULT_AT} column: the time to a result will not be watched."
        return
    if problems[f"early_{RESULT_AT}"]:
        yield f"  Results that precede their image are left out. Check the time zones of {RESULT_AT} and {ACQUIRED_AT}."
    if not survey.result_seconds:
        yield f"  The time to a result cannot be told. It needs a time of day in both {ACQUIRED_AT} and {RESULT_AT}."
        return
    days, seconds = np.array(sorted(survey.result_seconds)).T
    timed = Images.from_columns(
        keys=np.arange(len(days), dtype=np.uint64),
        days=days.astype(np.int64),
        fields={},
        predictions={},
        labels={},
        result_seconds=seconds.tolist(),
    )
    first, last = model.reference.first.toordinal(), model.reference.last.toordinal()
    reference, latest = timed.window(last, last - first + 1), timed.window(int(days[-1]), WEEK_DAYS)
    for when, images in (("in the reference", reference), ("in the last week", latest)):
        live = live_seconds(images)
        if len(live := live[~np.isnan(live)]) >= MIN_SHOWN_IMAGES:
            yield f"  Time to a result {when}: {in_words(*np.quantile(live, list(QUANTILES.values())))}."
    if reprocessed := int(np.isnan(live_seconds(timed)).sum()):
        yield f"    {reprocessed:,} results came long after their images, as reprocessed ones do, and are left out."
    if days[-1] > last and not knows_usual_times(reference):
        yield f"    The reference has too few, so the first {FEWEST_DAYS} days with enough will say what is usual."
