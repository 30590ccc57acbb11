"""A look at a source before anything is stored: its volume, its gaps, and what reference it could give."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import compress

import numpy as np

from mmc_exporter.config import ModelConfig
from mmc_exporter.detectors.reference_advice import RECENT_DAYS, Intake
from mmc_exporter.domain.batch import Batch
from mmc_exporter.domain.columns import IMAGE_PATH, LABEL_PREFIX, POINT_OF_CARE, PREDICTION_PREFIX, RESULT_AT
from mmc_exporter.domain.days import DAY
from mmc_exporter.domain.images import MIN_SHOWN_IMAGES
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.inputs.tables import Source
from mmc_exporter.progress import progress
from mmc_exporter.report.check.numbers import Numbers

LONGEST_HISTORY_DAYS = 3 * 366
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
    result_seconds: list[tuple[int, float]] = field(default_factory=list, repr=False)  # each with its day's ordinal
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

    def intake(self, scope: Scope) -> Intake:
        days = np.array(sorted(day.toordinal() for day in self.volume[scope].elements()), np.int64)
        return Intake(days, (self.newest or date.min).toordinal())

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
        times = zip(new.days, new.column(RESULT_AT), strict=True)
        self.result_seconds += [(day.toordinal(), seconds) for day, seconds in times if seconds is not None]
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
    return survey


def reference_problem(survey: Survey, model: ModelConfig, scope: Scope) -> str | None:
    """Why the configured reference would not calibrate this scope."""
    return survey.intake(scope).problem(model.reference.first, model.reference.last, model.window_days)


@dataclass(frozen=True)
class Arrival:
    share: float  # of the images that have had time to get one
    late_days: int  # how many of the source's latest days are still short of that

    @property
    def delay_in_words(self) -> str:
        return f"up to {self.late_days} days late" if self.late_days else "no sign of arriving late"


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
