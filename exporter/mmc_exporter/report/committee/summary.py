"""A chapter's findings as answers to the questions that a committee asks.

An answer reassures only for the days on which the stored signals were clear, and names the days on which they were not.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from mmc_exporter.detectors.answers import RESULTS_MISSING
from mmc_exporter.detectors.mmc_plus.components import component_title
from mmc_exporter.detectors.mmc_plus.detector import (
    COMPONENT_DRIFTED,
    COMPONENT_HAS_NO_VALUE,
    POINT_OF_CARE_DRIFT,
    SITE_DRIFT,
)
from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.detectors.performance.measures import AVERAGES
from mmc_exporter.detectors.positive_rate import POSITIVE_RATE_CHANGED
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.detectors.result_times import RESULTS_SLOW
from mmc_exporter.detectors.stuck import RESULTS_STUCK
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.domain.signals import AlertKind
from mmc_exporter.domain.verdict import Verdict, VerdictLevel
from mmc_exporter.explain.notices import finding_title, listed
from mmc_exporter.report.committee.chapter import Chapter
from mmc_exporter.report.committee.coverage import Stretch
from mmc_exporter.store.calibrations import CONFIG_ACTOR
from mmc_exporter.store.reviews import Import

MOST_STRETCHES = 3
MOST_FINDINGS = 4


def answers(chapter: Chapter, verdict: Verdict, reviews: Sequence[Import]) -> dict[str, str]:
    questions = {
        "Did the images drift?": _drift(chapter),
        "What changed?": _change(chapter),
        "Did accuracy suffer?": _accuracy(chapter),
        "What are its newest figures?": _newest_figures(chapter),
        "For some patients more?": _subgroups(chapter),
        "Did the model keep working?": _working(chapter, verdict),
        "What was not watched?": _blind_spots(chapter, verdict),
        "What was done?": _actions(chapter, reviews),
        "What is left to decide?": _open_questions(chapter),
    }
    return {question: text for question, answer in questions.items() if (text := " ".join(answer).strip())}


def _some(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _days(alerts: Sequence[Alert]) -> str:
    """When these alerts were open, from the first to the last."""
    opened, last = min(alert.opened for alert in alerts), max(alert.last_raised for alert in alerts)
    return str(Stretch(opened, last if all(alert.closed for alert in alerts) else None))


def _alerts_of(chapter: Chapter, kind: AlertKind) -> list[Alert]:
    return [alert for alert, _ in chapter.other_alerts if alert.key.alert == kind.name]


def _places(alerts: Iterable[Alert]) -> str:
    """The points of care of these alerts, each with its days."""
    own = [alert for alert in alerts if not alert.key.scope.is_whole_site]
    scopes = sorted({alert.key.scope for alert in own})
    return listed([f"{s} ({_days([a for a in own if a.key.scope == s])})" for s in scopes]) if own else ""


def _stretches(stretches: Sequence[Stretch]) -> str:
    """The latest few in words."""
    earlier = len(stretches) - MOST_STRETCHES
    named = list(map(str, stretches[-MOST_STRETCHES:]))
    return listed([*named, f"at {_some(earlier, 'earlier time')}"] if earlier > 0 else named)


def _nothing_found(chapter: Chapter, kinds: Sequence[AlertKind], finding: str) -> str:
    """That no alert of these kinds opened, said only of the days on which one could have."""
    unwatched = chapter.coverage.unwatched(*kinds)
    if not unwatched:
        return f"{finding[0].upper()}{finding[1:]}."
    if unwatched[0] == Stretch(chapter.site.first, None):
        return "Unknown. It could not be judged on any day of the period."
    if unwatched[-1].last is None:
        return f"Unknown since {unwatched[-1].first}. On the earlier days that were watched, {finding}."
    return f"Unknown {_stretches(unwatched)}. On the other days, {finding}."


def _drift(chapter: Chapter) -> Iterator[str]:
    scores, peak, superseded = chapter.site.scores, chapter.peak, chapter.record.superseded_alarms
    alerts = [drift.alert for drift in chapter.drifts]
    if whole_site := [alert for alert in alerts if alert.key.scope.is_whole_site]:
        days = sum(score.drift_active for score in scores)
        since = whole_site[0].opened
        yield f"Yes. The whole site was in drift on {days:,} of {_some(len(scores), 'day')}, from {since}."
        if places := _places(alerts):
            yield f"Of the points of care, {places} drifted."
    elif alerts:
        yield f"Yes, in {_places(alerts)}."
    elif not superseded:
        yield from _no_drift_alarm(chapter)
    if superseded:
        raised = listed(sorted({crossing.event.details["day"] for crossing in superseded}))
        # What became of it may be a later event, which a past period's summary leaves to the record.
        outcome = "" if chapter.record.ended else ", and superseded by new scores"
        yield f"An alarm was {'also ' if alerts else ''}raised on {raised}{outcome}: see the record."
    if peak.mmc_plus is not None:
        yield f"The whole site's score peaked at {peak.mmc_plus:z.1f} on {peak.day};"
        yield f"the alarm level is {peak.threshold:g}."
    if (alerts or superseded) and (since_when := chapter.coverage.unknown_since(SITE_DRIFT)):
        yield f"Nothing is known of drift since {since_when}."


def _no_drift_alarm(chapter: Chapter) -> Iterator[str]:
    scored = [score for score in chapter.site.scores if score.mmc_plus is not None]
    always = [group for group in chapter.groups if all(getattr(score, group) is not None for score in scored)]
    compared = listed([component_title(group).lower() for group in always] or ["what could be compared"])
    if changed := _alerts_of(chapter, COMPONENT_DRIFTED):
        subjects = listed(sorted({COMPONENT_DRIFTED.subject_title(alert.key.subject) for alert in changed}))
        yield _nothing_found(chapter, [SITE_DRIFT], "the drift score stayed under the alarm level")
        yield f"But there were warnings of a large change in {subjects}, {_days(changed)}."
    elif "predictions" in always or chapter.coverage.unwatched(SITE_DRIFT):
        yield _nothing_found(chapter, [SITE_DRIFT], f"no drift was found in {compared}")
    else:
        yield f"Unknown for the model's answers. No drift was found in {compared}."


def _change(chapter: Chapter) -> Iterator[str]:
    peaks = (drift.peak for drift in chapter.drifts if drift.peak)
    found = chapter.peak if chapter.peak.drift_since else max(peaks, key=lambda p: p.mmc_plus or 0, default=None)
    if found is None and _alerts_of(chapter, COMPONENT_DRIFTED):
        found = chapter.peak
    if found and found.moved:
        yield f"From the reference to the peak{'' if found.scope.is_whole_site else f' in {found.scope}'}:"
        yield from (f"\n• {ranked.title}: {ranked.change}" for ranked in found.moved[:3])
        yield "\n"
        if found.onset:
            yield f"It began {found.onset}."
        if found.origin:
            yield found.origin.text


def _accuracy(chapter: Chapter) -> Iterator[str]:
    coverage, alerts = chapter.coverage, _accuracy_alerts(chapter)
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
        yield _nothing_found(chapter, [PERFORMANCE_DROPPED], "no clear fall in accuracy was found")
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


def _accuracy_alerts(chapter: Chapter) -> list[Alert]:
    return [*_alerts_of(chapter, PERFORMANCE_DROPPED), *_alerts_of(chapter, PERFORMANCE_LOW)]


def _last_labelled(chapter: Chapter) -> date | None:
    return chapter.images.last_labelled if chapter.images else None


def _low_accuracy(chapter: Chapter, alerts: Sequence[Alert]) -> Iterator[str]:
    if pages := [(alert, notice) for alert, notice in chapter.other_alerts if notice.alert == PERFORMANCE_DROPPED.name]:
        yield "Yes."
        for alert, notice in pages:
            place = "" if alert.key.scope.is_whole_site else f" in {alert.key.scope}"
            yield f"{notice.text} Its alert was open{place} {_days([alert])}."
        return
    low = sorted((f for f in chapter.findings if f.low_days), key=lambda f: -f.low_days)
    if named := [f for f in low if f.name not in AVERAGES] or low:
        days = [f"{finding_title(f.name).lower()} ({_some(f.low_days, 'day')})" for f in named]
        yield f"Yes. Across the whole site, accuracy (AUROC) was clearly under its normal range for {listed(days)}."
    elif whole_site := [alert for alert in alerts if alert.key.scope.is_whole_site]:
        yield f"Yes. An alert on the whole site's accuracy (AUROC) was open {_days(whole_site)}."
    else:
        yield "Yes."
    if places := _places(alerts):
        yield f"Accuracy was clearly low in {places}."
        own = chapter.accuracy_by_place.items()
        lowest = [(f.lowest, s, f.latest.finding) for s, place in own if place for f in place.findings if f.low_days]
        for auroc, scope, finding in sorted(lowest)[:1]:
            yield f"The lowest AUROC was {auroc:.2f}, in {scope}: {finding_title(finding).lower()}."
    yield "An AUROC of 1 is perfect, and 0.5 is guessing."


def _newest_figures(chapter: Chapter) -> Iterator[str]:
    """The worst few findings, each with its two leading measures and any that has a target."""
    measured = [f for f in chapter.newest[WHOLE_SITE].findings if f.measures and f.finding not in AVERAGES]
    for finding in measured[:MOST_FINDINGS]:
        leading = [str(r) for place, r in enumerate(finding.measures) if place < 2 or r.target is not None]
        yield f"• {finding.title}, {finding.labelled_from} to {finding.labelled_through}: {'. '.join(leading)}.\n"
    if len(measured) > MOST_FINDINGS:
        yield "The other findings are under Accuracy."
    yield chapter.labels_from_reports or ""


def _subgroups(chapter: Chapter) -> Iterator[str]:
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


def _working(chapter: Chapter, verdict: Verdict) -> Iterator[str]:
    kinds = [RESULTS_MISSING, RESULTS_STUCK]
    if faults := [(alert, notice) for alert, notice in chapter.other_alerts if alert.severity == "critical"]:
        yield "No."
        for alert, notice in faults:
            place = "" if alert.key.scope.is_whole_site else f" in {alert.key.scope}"
            yield f"{notice.label}{place}, {_days([alert])}."
    elif not chapter.coverage.ever_watched(RESULTS_MISSING):
        yield "Unknown. The monitor saw none of the model's answers, or too few."
    else:
        if _accuracy_alerts(chapter):
            yield "Not as it should: its accuracy fell."
        elif not chapter.coverage.unwatched(*kinds):
            yield _doubt(chapter, verdict) or "Yes."
        yield _nothing_found(chapter, kinds, "it gave answers, and was not stuck on one")
    if slow := _alerts_of(chapter, RESULTS_SLOW):
        yield f"Its results were far slower than usual {_days(slow)}."
    if rates := _alerts_of(chapter, POSITIVE_RATE_CHANGED):
        findings = listed(sorted({finding_title(alert.key.subject).lower() for alert in rates}))
        yield f"It said yes far more or less often than usual for {findings}, {_days(rates)}."
    if changes := [str(mark.day) for mark in chapter.site.marks if mark.sign == "V"]:
        yield f"Its version changed on {listed(changes)}."


def _doubt(chapter: Chapter, verdict: Verdict) -> str | None:
    """Why a model that answered on every day still cannot be said to have worked."""
    if chapter.drifts or chapter.record.superseded_alarms:
        return "That is in doubt, because of the drift."
    if chapter.coverage.unwatched(PERFORMANCE_DROPPED):
        return "Whether its answers stayed right is unknown."
    return None if verdict.level is VerdictLevel.FINE else "That is in doubt: see the verdict."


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


def _blind_spots(chapter: Chapter, verdict: Verdict) -> Iterator[str]:
    items = [str(gap) for gap in verdict.gaps]
    for kind in ALERT_KINDS.values():
        if kind.question and (ended := [run for run in chapter.coverage.unwatched(kind) if run.last]):
            items.append(f"It could not be said whether {kind.question} {_stretches(ended)}.")
    for alert in _alerts_of(chapter, COMPONENT_HAS_NO_VALUE):
        if alert.key.scope.is_whole_site:
            items.append(f"{component_title(alert.key.subject)} could not be compared {_days([alert])}.")
    for scope in chapter.points_of_care:
        unwatched = chapter.coverage.unwatched(POINT_OF_CARE_DRIFT, scope=scope)
        if unscored := [run for run in unwatched if run.first <= chapter.site.last]:
            items.append(f"{scope} had no drift score of its own {_stretches(unscored)}.")
    yield "\n".join(f"• {item}" if len(items) > 1 else item for item in items)


def _actions(chapter: Chapter, reviews: Sequence[Import]) -> Iterator[str]:
    record = chapter.record
    decided = [c for c in chapter.calibrations if c.made_by != CONFIG_ACTOR and not record.is_later(c.recorded_at)]
    decided = [c for c in decided if c.effective_from >= chapter.site.first and not c.settings.refit_of]
    for c in decided:
        yield f"{c.made_by} recalibrated {c.made_for} from {c.effective_from}: “{c.reason}”."
    if notes := [entry for entry in record.entries_of_the_time if entry.kind == "Note"]:
        yield f"The record has {_some(len(notes), 'note')}, and the latest reads “{notes[-1].text}”."
    if reviewed := sum(not record.is_later(review.recorded_at) for review in reviews):
        yield f"Cases were re-read in {_some(reviewed, 'review')}: see Reviews, below."
    if not (decided or notes or reviewed):
        yield f"No review or recalibration {f'was on record by {record.ended}' if record.ended else 'is on record'}."


def _open_questions(chapter: Chapter) -> Iterator[str]:
    if drifting := [str(drift.alert.key.scope) for drift in chapter.drifts if not drift.alert.closed]:
        yield (
            f"On {chapter.site.last} drift was still open in {listed(drifting)}. Decide whether the model stays in use "
            "there, and whether to correct the cause or to accept the new images as normal by recalibrating."
        )
    pages = [alert.key for alert, _ in chapter.other_alerts if alert.severity == "critical" and not alert.closed]
    if worse := sorted({finding_title(key.subject).lower() for key in pages if key.alert == PERFORMANCE_DROPPED.name}):
        yield f"The model was still worse for {listed(worse)} on the last day. Decide whether it stays in use for that."
    if any(key.alert != PERFORMANCE_DROPPED.name for key in pages):
        yield "The model was not working on the last day. Decide how its readers work without it."
    if chapter.coverage.cut_short:
        yield "Decide whether the model stays in use while nothing watches it."
