"""A chapter's findings as answers to the questions that a committee asks.

An answer reassures only for the days on which the stored signals were clear, and names the days on which they were not.
"""

from collections.abc import Iterator, Sequence

from mmc_exporter.detectors.answers import RESULTS_MISSING
from mmc_exporter.detectors.mmc_plus.components import component_title
from mmc_exporter.detectors.mmc_plus.detector import (
    COMPONENT_DRIFTED,
    COMPONENT_HAS_NO_VALUE,
    POINT_OF_CARE_DRIFT,
    SITE_DRIFT,
)
from mmc_exporter.detectors.performance.harm import PERFORMANCE_DROPPED
from mmc_exporter.detectors.positive_rate import POSITIVE_RATE_CHANGED
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.detectors.result_times import RESULTS_SLOW
from mmc_exporter.detectors.stuck import RESULTS_STUCK
from mmc_exporter.domain.verdict import Verdict, VerdictLevel
from mmc_exporter.explain.notices import finding_title, listed
from mmc_exporter.report.committee.accuracy_summary import (
    accuracy_alerts,
    did_accuracy_suffer,
    newest_figures,
    subgroups,
)
from mmc_exporter.report.committee.chapter import Chapter
from mmc_exporter.report.committee.phrases import (
    alerts_of,
    counted,
    days_open,
    nothing_found,
    places_of,
    stretches_in_words,
)
from mmc_exporter.store.calibrations import CONFIG_ACTOR
from mmc_exporter.store.reviews import Import


def answers(chapter: Chapter, verdict: Verdict, reviews: Sequence[Import]) -> dict[str, str]:
    questions = {
        "Did the images drift?": _drift(chapter),
        "What changed?": _change(chapter),
        "Did accuracy suffer?": did_accuracy_suffer(chapter),
        "What are its newest figures?": newest_figures(chapter),
        "For some patients more?": subgroups(chapter),
        "Did the model keep working?": _working(chapter, verdict),
        "What was not watched?": _blind_spots(chapter, verdict),
        "What was done?": _actions(chapter, reviews),
        "What is left to decide?": _open_questions(chapter),
    }
    return {question: text for question, answer in questions.items() if (text := " ".join(answer).strip())}


def _drift(chapter: Chapter) -> Iterator[str]:
    scores, peak, superseded = chapter.site.scores, chapter.peak, chapter.record.superseded_alarms
    alerts = [drift.alert for drift in chapter.drifts]
    if whole_site := [alert for alert in alerts if alert.key.scope.is_whole_site]:
        days = sum(score.drift_active for score in scores)
        since = whole_site[0].opened
        yield f"Yes. The whole site was in drift on {days:,} of {counted(len(scores), 'day')}, from {since}."
        if places := places_of(alerts):
            yield f"Of the points of care, {places} drifted."
    elif alerts:
        yield f"Yes, in {places_of(alerts)}."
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
    if changed := alerts_of(chapter, COMPONENT_DRIFTED):
        subjects = listed(sorted({COMPONENT_DRIFTED.subject_title(alert.key.subject) for alert in changed}))
        yield nothing_found(chapter, [SITE_DRIFT], "the drift score stayed under the alarm level")
        yield f"But there were warnings of a large change in {subjects}, {days_open(changed)}."
    elif "predictions" in always or chapter.coverage.unwatched(SITE_DRIFT):
        yield nothing_found(chapter, [SITE_DRIFT], f"no drift was found in {compared}")
    else:
        yield f"Unknown for the model's answers. No drift was found in {compared}."


def _change(chapter: Chapter) -> Iterator[str]:
    peaks = (drift.peak for drift in chapter.drifts if drift.peak)
    found = chapter.peak if chapter.peak.drift_since else max(peaks, key=lambda p: p.mmc_plus or 0, default=None)
    if found is None and alerts_of(chapter, COMPONENT_DRIFTED):
        found = chapter.peak
    if found and found.moved:
        yield f"From the reference to the peak{'' if found.scope.is_whole_site else f' in {found.scope}'}:"
        yield from (f"\n• {ranked.title}: {ranked.change}" for ranked in found.moved[:3])
        yield "\n"
        if found.onset:
            yield f"It began {found.onset}."
        if found.origin:
            yield found.origin.text


def _working(chapter: Chapter, verdict: Verdict) -> Iterator[str]:
    kinds = [RESULTS_MISSING, RESULTS_STUCK]
    if faults := [(alert, notice) for alert, notice in chapter.other_alerts if alert.severity == "critical"]:
        yield "No."
        for alert, notice in faults:
            place = "" if alert.key.scope.is_whole_site else f" in {alert.key.scope}"
            yield f"{notice.label}{place}, {days_open([alert])}."
    elif not chapter.coverage.ever_watched(RESULTS_MISSING):
        yield "Unknown. The monitor saw none of the model's answers, or too few."
    else:
        if accuracy_alerts(chapter):
            yield "Not as it should: its accuracy fell."
        elif not chapter.coverage.unwatched(*kinds):
            yield _doubt(chapter, verdict) or "Yes."
        yield nothing_found(chapter, kinds, "it gave answers, and was not stuck on one")
    if slow := alerts_of(chapter, RESULTS_SLOW):
        yield f"Its results were far slower than usual {days_open(slow)}."
    if rates := alerts_of(chapter, POSITIVE_RATE_CHANGED):
        findings = listed(sorted({finding_title(alert.key.subject).lower() for alert in rates}))
        yield f"It said yes far more or less often than usual for {findings}, {days_open(rates)}."
    if changes := [str(mark.day) for mark in chapter.site.marks if mark.sign == "V"]:
        yield f"Its version changed on {listed(changes)}."


def _doubt(chapter: Chapter, verdict: Verdict) -> str | None:
    """Why a model that answered on every day still cannot be said to have worked."""
    if chapter.drifts or chapter.record.superseded_alarms:
        return "That is in doubt, because of the drift."
    if chapter.coverage.unwatched(PERFORMANCE_DROPPED):
        return "Whether its answers stayed right is unknown."
    return None if verdict.level is VerdictLevel.FINE else "That is in doubt: see the verdict."


def _blind_spots(chapter: Chapter, verdict: Verdict) -> Iterator[str]:
    items = [str(gap) for gap in verdict.gaps]
    for kind in ALERT_KINDS.values():
        if kind.question and (ended := [run for run in chapter.coverage.unwatched(kind) if run.last]):
            items.append(f"It could not be said whether {kind.question} {stretches_in_words(ended)}.")
    for alert in alerts_of(chapter, COMPONENT_HAS_NO_VALUE):
        if alert.key.scope.is_whole_site:
            items.append(f"{component_title(alert.key.subject)} could not be compared {days_open([alert])}.")
    for scope in chapter.points_of_care:
        unwatched = chapter.coverage.unwatched(POINT_OF_CARE_DRIFT, scope=scope)
        if unscored := [run for run in unwatched if run.first <= chapter.site.last]:
            items.append(f"{scope} had no drift score of its own {stretches_in_words(unscored)}.")
    yield "\n".join(f"• {item}" if len(items) > 1 else item for item in items)


def _actions(chapter: Chapter, reviews: Sequence[Import]) -> Iterator[str]:
    record = chapter.record
    decided = [c for c in chapter.calibrations if c.made_by != CONFIG_ACTOR and not record.is_later(c.recorded_at)]
    decided = [c for c in decided if c.effective_from >= chapter.site.first and not c.settings.refit_of]
    for c in decided:
        yield f"{c.made_by} recalibrated {c.made_for} from {c.effective_from}: “{c.reason}”."
    if notes := [entry for entry in record.entries_of_the_time if entry.kind == "Note"]:
        yield f"The record has {counted(len(notes), 'note')}, and the latest reads “{notes[-1].text}”."
    if reviewed := sum(not record.is_later(review.recorded_at) for review in reviews):
        yield f"Cases were re-read in {counted(reviewed, 'review')}: see Reviews, below."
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
