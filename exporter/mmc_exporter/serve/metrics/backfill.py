"""The stored history as OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`."""

import logging
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import BinaryIO

from mmc_exporter.config import Config
from mmc_exporter.domain.days import DAY, day_end
from mmc_exporter.errors import ExporterError
from mmc_exporter.progress import progress
from mmc_exporter.serve.metrics import (
    answers,
    components,
    day_samples,
    drift,
    images,
    performance,
    positive_rate,
    result_times,
)
from mmc_exporter.serve.metrics.metric import Labels, Metric
from mmc_exporter.store import Store
from mmc_exporter.store.status import DayStatus, every_day

log = logging.getLogger(__name__)

HOUR = 3600
HEAD_SECONDS = 3 * HOUR  # Prometheus may still be writing these hours, and a block that overlaps them is unsafe

# A year of one series is over a megabyte, so only what the dashboards plot over time is written.
EVERY_SCOPE = {
    *(drift.MMC_PLUS, drift.LOWER, drift.UPPER, drift.OUTLOOK, drift.GROUP, drift.THRESHOLD),
    *(drift.ACTIVE, drift.SCORED, drift.IMAGES, drift.WINDOW_END, drift.CALIBRATION),
    *(answers.VERSION, answers.MISSING_RATIO, answers.USUAL_RATIO),
    *(images.REJECTED_RATIO, images.USUALLY_REJECTED, images.UNREADABLE_RATIO, images.USUALLY_UNREADABLE),
}
WHOLE_SITE_ONLY = {
    components.FIGURES["contribution"],
    images.KS,
    images.KS_P,
    images.COSINE,
    *(performance.LABELLED, performance.END),
    *(positive_rate.RATIO, positive_rate.USUAL_RATIO, *result_times.TIMES.values()),
}
MEASURES = {performance.VALUE, performance.LOWER, performance.UPPER}
BANDED = {"auroc", "weighted_kappa", "mae"}

OWN_LABELS = {
    *("model", "scope", "point_of_care", "group", "component", "finding", "measure", "model_version"),
    *("calibration_id", "reference_from", "reference_to", "effective_from"),
}


@dataclass(frozen=True)
class _Series:
    """One series, as a value for each day that holds from its start to its end.

    Arrays keep years of it in a few kilobytes.
    """

    starts: array = field(default_factory=lambda: array("q"))
    ends: array = field(default_factory=lambda: array("q"))
    values: array = field(default_factory=lambda: array("d"))


Families = dict[Metric, dict[tuple[tuple[str, str], ...], _Series]]


def parse_labels(pairs: Sequence[str]) -> Labels:
    labels: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not (re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name) and value and value.isprintable()):
            raise ExporterError(f"--label {pair!r}: expected NAME=VALUE, such as job=mmc-exporter.")
        if name in OWN_LABELS:
            raise ExporterError(f"--label {name}: the series have a label of that name. Choose another.")
        if name in labels:
            raise ExporterError(f"--label {name}: it is given twice. Give it once.")
        labels[name] = value
    return labels


def write_openmetrics(
    store: Store, config: Config, labels: Labels, first: date, last: date, now: datetime, out: BinaryIO
) -> None:
    """Write hourly samples for the days from `first` to `last`."""
    families: Families = {}
    cutoff = int(now.timestamp()) - HEAD_SECONDS
    # Read it all first: the format wants each series in one piece, and a slow reader must not hold the store.
    with store.read() as connection:
        for name, model in config.models.items():
            days = every_day(connection, name, first, last)
            for status, start, end in spans(days, model.result_delay_hours, cutoff, hold_last=last == date.max):
                _add(families, status, start, end)
    if not families:
        log.warning("no scored day to write: choose other days, or run `mmc-exporter run` first")

    with progress("writing history", sum(map(len, families.values()))) as advance:
        for metric in sorted(families, key=lambda metric: metric.name):
            out.write(f"# HELP {metric.name} {_escape(metric.help)}\n# TYPE {metric.name} {metric.type}\n".encode())
            for own, series in families[metric].items():
                pairs = ",".join(f'{name}="{_escape(value)}"' for name, value in sorted((*own, *labels.items())))
                for start, end, value in zip(series.starts, series.ends, series.values, strict=True):
                    lead = f"{metric.name}{{{pairs}}} {value!r}"
                    out.write("".join([f"{lead} {moment}\n" for moment in range(start, end, HOUR)]).encode())
                advance(1)
    out.write(b"# EOF\n")


def spans(
    days: Iterable[DayStatus], delay_hours: float, cutoff: int, hold_last: bool
) -> Iterator[tuple[DayStatus, int, int]]:
    """Each day, with the Unix times between which a scrape would have shown it.

    That is from when it is due until the next one is, and never past `cutoff`.
    """
    delay, status, end = round(delay_hours * HOUR), None, None
    for status in days:
        due, next_due = (int(day_end(day, status.zone).timestamp()) + delay for day in (status.day, status.day + DAY))
        # After a recalibration in another time zone, two days could overlap.
        start, end = due if end is None else max(due, end), min(next_due, cutoff)
        if start < end:
            yield status, start, end
    # Until the morning's pass, scrapes still show the last day. History must reach up to them.
    if hold_last and status and end and end < cutoff <= end + 24 * HOUR:
        yield status, end, cutoff


def _add(families: Families, status: DayStatus, start: int, end: int) -> None:
    for metric, labels, value in day_samples(status):
        if value is not None and _plotted(metric, labels):
            family, key = families.setdefault(metric, {}), tuple(labels.items())
            series = family.get(key) or family.setdefault(key, _Series())
            series.starts.append(start)
            series.ends.append(end)
            series.values.append(value)


def _plotted(metric: Metric, labels: Labels) -> bool:
    whole_site = "point_of_care" not in labels
    if metric in MEASURES:
        wanted = metric is performance.VALUE or labels["measure"] in BANDED
        return wanted and (whole_site or labels["finding"] == "macro")
    return metric in EVERY_SCOPE or (whole_site and metric in WHOLE_SITE_ONLY)


def _escape(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
