"""A summary's answers on the model's accuracy."""

from collections.abc import Iterator, Sequence
from datetime import date

from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.detectors.performance.measures import AVERAGES
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.explain.notices import finding_title, listed
from mmc_exporter.report.committee.chapter import Chapter
from mmc_exporter.report.committee.phrases import (
    alerts_of,
    counted,
    days_open,
    nothing_found,
    places_of,
)

MOST_FINDINGS = 4


def did_accuracy_suffer(chapter: Chapter) -> Iterator[str]:
    coverage, alerts = chapter.coverage, accuracy_alerts(chapter)
    if alerts:
        yield from _low_accuracy(chapter, alerts)
        if since := coverage.unknown_since(PERFORMANCE_DROPPED):
            yield f"Nothing is known of accuracy since {since}."
    elif not (chapter.findings or chapter.measure_charts):
        yield "Unknown. The period has no labels, or too few, so the parts on accuracy are left out."
        return
    elif not coverage.ever_watched(PERFORMANCE_DROPPED):
        yield "Unknown. Accuracy was measured, but the reference has too few labels to say what is normal."
        return
    else:
        yield nothing_found(chapter, [PERFORMANCE_DROPPED], "no clear fall in accuracy was found")
    mean = chapter.findings[0] if chapter.findings else None
    if mean and mean.under.days and mean.over.days:
        yield (
            f"{finding_title(mean.name)}: AUROC averaged {mean.under.mean:.2f} while the drift score was under the "
            f"alarm level, and {mean.over.mean:.2f} while it was over."
        )
    if (labelled := _last_labelled(chapter)) and labelled < chapter.site.last:
        yield f"The latest image with a label is of {labelled}."
    if not alerts and not coverage.unknown_since(PERFORMANCE_DROPPED) and (blind := _places_without_accuracy(chapter)):
        yield f"It could not be judged in {blind}."


def accuracy_alerts(chapter: Chapter) -> list[Alert]:
    return [*alerts_of(chapter, PERFORMANCE_DROPPED), *alerts_of(chapter, PERFORMANCE_LOW)]


def _last_labelled(chapter: Chapter) -> date | None:
    return chapter.images.last_labelled if chapter.images else None


def _low_accuracy(chapter: Chapter, alerts: Sequence[Alert]) -> Iterator[str]:
    if pages := [(alert, notice) for alert, notice in chapter.other_alerts if notice.alert == PERFORMANCE_DROPPED.name]:
        yield "Yes."
        for alert, notice in pages:
            place = "" if alert.key.scope.is_whole_site else f" in {alert.key.scope}"
            yield f"{notice.text} Its alert was open{place} {days_open([alert])}."
        return
    low = sorted((f for f in chapter.findings if f.low_days), key=lambda f: -f.low_days)
    if named := [f for f in low if f.name not in AVERAGES] or low:
        days = [f"{finding_title(f.name).lower()} ({counted(f.low_days, 'day')})" for f in named]
        yield f"Yes. Across the whole site, accuracy (AUROC) was clearly under its normal range for {listed(days)}."
    elif whole_site := [alert for alert in alerts if alert.key.scope.is_whole_site]:
        yield f"Yes. An alert on the whole site's accuracy (AUROC) was open {days_open(whole_site)}."
    else:
        yield "Yes."
    if places := places_of(alerts):
        yield f"Accuracy was clearly low in {places}."
        own = chapter.accuracy_by_place.items()
        lowest = [(f.lowest, s, f.latest.finding) for s, place in own if place for f in place.findings if f.low_days]
        for auroc, scope, finding in sorted(lowest)[:1]:
            yield f"The lowest AUROC was {auroc:.2f}, in {scope}: {finding_title(finding).lower()}."
    yield "An AUROC of 1 is perfect, and 0.5 is guessing."


def _places_without_accuracy(chapter: Chapter) -> str:
    """The points of care whose accuracy was unknown when the period ended, each with since when."""
    since = {
        scope: chapter.coverage.unknown_since(PERFORMANCE_DROPPED, scope=scope) for scope in chapter.points_of_care
    }
    named = [
        f"{scope} (since {day})" if day > chapter.site.first else str(scope)
        for scope, day in since.items()
        if day and day <= chapter.site.last
    ]
    return listed(named) if named else ""


def newest_figures(chapter: Chapter) -> Iterator[str]:
    """The worst few findings, each with its two leading measures and any that has a target."""
    measured = [f for f in chapter.newest[WHOLE_SITE].findings if f.measures and f.finding not in AVERAGES]
    for finding in measured[:MOST_FINDINGS]:
        leading = [str(r) for place, r in enumerate(finding.measures) if place < 2 or r.target is not None]
        yield f"• {finding.title}, {finding.labelled_from} to {finding.labelled_through}: {'. '.join(leading)}.\n"
    if len(measured) > MOST_FINDINGS:
        yield "The other findings are under Accuracy."
    yield chapter.labels_from_reports or ""


def subgroups(chapter: Chapter) -> Iterator[str]:
    table = chapter.images.subgroups if chapter.images else {}
    if len(table) < 2:
        return
    lower = {
        group: [finding_title(name).lower() for name, cell in cells.items() if cell and cell.lower_than_rest]
        for group, cells in table.items()
    }
    if named := [f"{group}: {listed(names)}." for group, names in lower.items() if names]:
        yield "Accuracy was clearly lower in some groups than for the other patients."
        yield from named
    elif chapter.coverage.unknown_since(PERFORMANCE_DROPPED):
        yield "Unknown, like accuracy as a whole."
    else:
        yield "Of the groups by sex and age with enough labels, none had clearly lower accuracy than the rest."
