"""What `check` says of a source's reports. It shows counts, and never a word of their text."""

import random
from collections import Counter
from collections.abc import Iterator
from datetime import date

from mmc_exporter.config import ModelConfig
from mmc_exporter.domain.columns import REPORT_TEXT
from mmc_exporter.domain.days import day_ranges
from mmc_exporter.inputs.reports.labeller import Labeller
from mmc_exporter.inputs.reports.setup import set_up_labeller
from mmc_exporter.inputs.tables import Source
from mmc_exporter.report.check.survey import Survey, arrival

SAMPLE_SIZES = {"rules": 2000, "endpoint": 8}  # a language model may take seconds for each


def report_lines(source: Source, survey: Survey, model: ModelConfig) -> Iterator[str]:
    layout = source.layout
    if model.reports is None:
        if layout.report_column:
            yield f"  Column {layout.report_column} is never read. To take labels from it, set `reports: {{}}`."
        return
    labeller, remarks = set_up_labeller(model, layout, [output.finding for output in layout.outputs])
    yield from (f"  Reports: {remark}" for remark in remarks)
    if labeller is None:
        return
    reports, sample = _read(source, survey, SAMPLE_SIZES[model.reports.labeller])
    found = arrival(survey, reports)
    if found is None:
        yield f"  Reports: none, since column {layout.report_column} is empty."
        return
    yield f"  Reports: on {found.share:.0%} of images; {found.delay_in_words}."
    yield from _coverage_lines(labeller, sample, model)


def _read(source: Source, survey: Survey, size: int) -> tuple[Counter[date], list[str]]:
    """How many of each surveyed day's images have a report, and a random sample of those reports."""
    reports: Counter[date] = Counter()
    sample: list[tuple[float, str]] = []
    chance = random.Random(0)
    for first, last in day_ranges(survey.days_read):
        for batch in source.read_labels(first, last, own=False, reports=True):
            rows = zip(batch.image_ids, batch.days, batch.column(REPORT_TEXT), strict=True)
            texts = {(image_id, day): text for image_id, day, text in rows if text}
            reports.update(day for _, day in texts)
            sample = sorted([*sample, *((chance.random(), text) for text in texts.values())])[:size]
    return reports, [text for _, text in sample]


def _coverage_lines(labeller: Labeller, sample: list[str], model: ModelConfig) -> Iterator[str]:
    answers = [labels for labels in labeller.label(sample) if labels is not None]
    if failed := len(sample) - len(answers):
        yield f"    {failed:,} of {len(sample):,} reports could not be labelled: {labeller.failure}"
    if not answers:
        return
    yield f"    A program labelled {len(answers):,} of them:"
    width = max(map(len, labeller.findings))
    for finding in labeller.findings:
        given = [labels[finding] for labels in answers if finding in labels]
        yes = f", and {given.count(1) / len(answers):.1%} positive" if model.output(finding).is_yes_or_no else ""
        yield f"      {finding:<{width}}  {len(given) / len(answers):6.1%} get a label{yes}"
    if silent := answers.count({}):
        yield f"    {silent:,} gave no label at all, as a report does that is not in English, or only hedges."
