"""A look at a source before anything is stored: its volume, its gaps, and what reference it could give."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.mmc_plus.calibration import MIN_WINDOW_IMAGES, MIN_WINDOWS, volume_problem
from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import IMAGE_PATH, LABEL_PREFIX, POINT_OF_CARE, PREDICTION_PREFIX
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.inputs.tables import Source
from mmc_exporter.progress import progress
from mmc_exporter.report.check.numbers import Numbers

RECENT_DAYS = 90
LONGEST_HISTORY_DAYS = 3 * 366
WINDOW_CHOICES = (30, 45, 60, 90, 120, 180, 270, 365)
WINDOW_MARGIN = 1.25  # so that a quiet month still has a score
WINDOWS_IN_A_REFERENCE = 3
SETTLED_SHARE = 0.9
SAMPLE_FILES = 20


@dataclass(kw_only=True)
class Survey:
    """Counts of a source's images over the reference and the recent days, each image once."""

    oldest: date | None
    newest: date | None
    images: int = 0
    duplicates: int = 0
    values: Counter[str] = field(default_factory=Counter)  # by column
    results: Counter[date] = field(default_factory=Counter)
    labels: Counter[date] = field(default_factory=Counter)
    volume: dict[Scope, Counter[date]] = field(default_factory=lambda: defaultdict(Counter))
    paths: list[str] = field(default_factory=list, repr=False)  # a few of the latest
    numbers: Numbers = field(default_factory=Numbers)
    days_read: set[date] = field(default_factory=set)
    _ids: set[str] = field(default_factory=set, repr=False)

    def read(self, source: Source, first: date, last: date) -> None:
        """Read and count those of these days that are not yet counted."""
        days = [day for offset in range((last - first).days + 1) if (day := first + offset * DAY) not in self.days_read]
        if days:
            with progress("reading", len(days)) as advance:
                for batch in source.read(days[0], days[-1]):
                    fresh = batch.take([row for row, day in enumerate(batch.days) if day not in self.days_read])
                    self._count(fresh)
                    advance(len(set(fresh.days)))
            self.days_read.update(days)

    def scopes(self) -> list[Scope]:
        return sorted({WHOLE_SITE, *(scope for scope, days in self.volume.items() if days.total() >= MIN_SHOWN_IMAGES)})

    def days(self, scope: Scope) -> NDArray[np.int64]:
        return np.array(sorted(day.toordinal() for day in self.volume[scope].elements()), np.int64)

    def daily_volume(self, scope: Scope) -> float:
        """A scope's mean number of images a day, over the recent days or since it opened."""
        if self.newest is None or not self.volume[scope]:
            return 0
        first = max(self.newest - (RECENT_DAYS - 1) * DAY, min(self.volume[scope]))
        return sum(n for day, n in self.volume[scope].items() if day >= first) / ((self.newest - first).days + 1)

    def _count(self, batch: Batch) -> None:
        first_rows = {image_id: row for row, image_id in reversed(list(enumerate(batch.image_ids)))}
        new = batch.take(sorted(row for image_id, row in first_rows.items() if image_id not in self._ids))
        self.duplicates += len(batch) - len(new)
        self.images += len(new)
        self._ids.update(new.image_ids)
        self.numbers.add(new)
        self.values += Counter(
            {name: sum(value is not None for value in column) for name, column in new.columns.items()}
        )
        self.results.update(compress(new.days, new.findings_by_row(PREDICTION_PREFIX)))
        self.labels.update(compress(new.days, new.findings_by_row(LABEL_PREFIX)))
        self.volume[WHOLE_SITE].update(new.days)
        for (name, day), images in Counter(zip(new.column(POINT_OF_CARE), new.days, strict=True)).items():
            if name:
                self.volume[Scope(name)][day] += images
        self.paths = [*self.paths, *filter(None, new.column(IMAGE_PATH))][-SAMPLE_FILES:]


def take_survey(source: Source, model: ModelConfig, now: datetime) -> Survey:
    survey = Survey(oldest=source.oldest_day(), newest=source.end(now))
    if survey.oldest and survey.newest:
        reference = model.reference
        survey.read(source, max(reference.first, survey.oldest), min(reference.last, survey.newest))
        survey.read(source, max(survey.newest - (RECENT_DAYS - 1) * DAY, survey.oldest), survey.newest)
        if reference_problem(survey, model, WHOLE_SITE):
            survey.read(source, max(survey.newest - LONGEST_HISTORY_DAYS * DAY, survey.oldest), survey.newest)
    source.raise_if_mostly_unreadable()
    return survey


def reference_problem(survey: Survey, model: ModelConfig, scope: Scope) -> str | None:
    """Why the configured reference would not calibrate this scope. Days to come are given the recent volume."""
    first, last = model.reference.first.toordinal(), model.reference.last.toordinal()
    days = survey.days(scope)
    if survey.newest and survey.newest.toordinal() < last and (rate := survey.daily_volume(scope)):
        coming = np.arange(survey.newest.toordinal() + 1, last + 1, 1 / rate).astype(np.int64)
        days = np.concatenate([days, coming])
    return volume_problem(days[(days >= first) & (days <= last)], first, last, model.window_days)


@dataclass(frozen=True)
class Suggestion:
    window_days: int
    first: date
    last: date


def suggest(survey: Survey, scope: Scope, window_days: int, not_before: date | None) -> Suggestion | None:
    """Suggest a window and a reference that would calibrate a scope, or None if it has too few images.

    They are the shortest window, from the configured one up, that it fills, and its earliest long enough reference.
    """
    rate, days = survey.daily_volume(scope), survey.days(scope)
    choices = (window_days, *(choice for choice in WINDOW_CHOICES if choice > window_days))
    window = next((days for days in choices if rate * days >= WINDOW_MARGIN * MIN_WINDOW_IMAGES), None)
    if window is None or survey.newest is None:
        return None
    length, newest = max(WINDOWS_IN_A_REFERENCE * window, window + MIN_WINDOWS), survey.newest.toordinal()
    start = max(int(days[0]), not_before.toordinal() if not_before else 0)
    for first in range(start, newest - length + 2):
        inside = days[(days >= first) & (days < first + length)]
        if len(inside) and inside[0] == first and not volume_problem(inside, first, first + length - 1, window):
            return Suggestion(window, date.fromordinal(first), date.fromordinal(first + length - 1))
    first = max(int(days[0]), newest - min(length, RECENT_DAYS) + 1)
    return Suggestion(window, date.fromordinal(first), date.fromordinal(first + length - 1))


@dataclass(frozen=True)
class Arrival:
    share: float  # of the images that have had time to get one
    late_days: int  # how many of the source's latest days are still short of that


def arrival(survey: Survey, have: Counter[date]) -> Arrival | None:
    """How late results or labels come, judged by how many of the latest days still lack them."""
    volume = survey.volume[WHOLE_SITE]
    if survey.newest is None or not have.total():
        return None
    days = [day for day in sorted(volume) if (survey.newest - day).days < RECENT_DAYS]
    settled = days[: math.ceil(len(days) / 3)]
    share = sum(have[day] for day in settled) / sum(volume[day] for day in settled)
    # Lateness is the run of latest days that together fall furthest short, if that is more than chance.
    shortfall = np.cumsum([SETTLED_SHARE * share * volume[day] - have[day] for day in reversed(days)])
    worst = int(shortfall.argmax())
    images = sum(volume[day] for day in days[-worst - 1 :])
    late = shortfall[worst] > 2 * math.sqrt(images * share * (1 - share))
    return Arrival(share, (survey.newest - days[-worst - 1]).days + 1 if late else 0)
