"""A chapter's findings as answers to the questions that a committee asks."""

from collections.abc import Iterator

from mmc_exporter.detectors.performance.detector import PERFORMANCE_LOW
from mmc_exporter.detectors.performance.measures import AVERAGES
from mmc_exporter.domain.alerts import Alert
from mmc_exporter.explain.notices import finding_title, listed
from mmc_exporter.report.committee.chapter import Chapter
from mmc_exporter.store.calibrations import CONFIG_ACTOR

BRIEF_DAYS = 7


def answers(chapter: Chapter) -> dict[str, str]:
    questions = {
        "Did the images drift?": _drift,
        "What changed?": _change,
        "Did accuracy suffer?": _accuracy,
        "For some patients more?": _subgroups,
        "Did the model keep working?": _working,
        "What was done?": _actions,
        "What is left to decide?": _open_questions,
    }
    return {question: text for question, answer in questions.items() if (text := " ".join(answer(chapter)))}


def _some(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _days(alert: Alert) -> str:
    return f"on {alert.opened}" if alert.opened == alert.last_raised else f"from {alert.opened} to {alert.last_raised}"


def _drift(chapter: Chapter) -> Iterator[str]:
    scores, peak = chapter.site.scores, chapter.peak
    if whole_site := [drift.alert for drift in chapter.drifts if drift.alert.key.scope.is_whole_site]:
        days = sum(score.drift_active for score in scores)
        since = whole_site[0].opened
        yield f"Yes. The whole site was in drift on {days:,} of {_some(len(scores), 'day')}, from {since}."
    elif peak.mmc_plus is not None:
        yield "Not across the whole site." if chapter.drifts or chapter.record.superseded_alarms else "No."
    if peak.mmc_plus is not None:
        yield f"The score peaked at {peak.mmc_plus:.1f} on {peak.day}; the alarm level is {peak.threshold:g}."
    if places := sorted({drift.peak.scope.name for drift in chapter.drifts if not drift.peak.scope.is_whole_site}):
        yield f"Of the points of care, {listed(places)} drifted."
    if superseded := chapter.record.superseded_alarms:
        days_raised = listed(sorted({crossing.event.details["day"] for crossing in superseded}))
        yield f"An alarm was also raised on {days_raised}, and superseded by new scores: see the record."
    if unscored := sum(score.mmc_plus is None for score in scores):
        yield f"The whole site had no score on {_some(unscored, 'day')}."


def _change(chapter: Chapter) -> Iterator[str]:
    found = max((drift.peak for drift in chapter.drifts), key=lambda found: found.mmc_plus or 0, default=None)
    found = chapter.peak if chapter.peak.drift_since else found
    if found and found.moved:
        yield f"From the reference to the peak{'' if found.scope.is_whole_site else f' in {found.scope}'}:"
        yield from (f"\n• {ranked.title}: {ranked.change}" for ranked in found.moved[:3])
        yield "\n"
        if found.onset:
            yield f"It began {found.onset}."
        if found.origin:
            yield found.origin.text


def _accuracy(chapter: Chapter) -> Iterator[str]:
    if not chapter.findings:
        yield "Unknown. The period has no labels, or too few, so the parts on accuracy are left out."
        return
    low = sorted((f for f in chapter.findings if f.low_days), key=lambda f: -f.low_days)
    if named := [f for f in low if f.name not in AVERAGES] or low:
        days = [f"{finding_title(f.name).lower()} ({_some(f.low_days, 'day')})" for f in named]
        verdict = "Yes." if low[0].low_days > BRIEF_DAYS else "Briefly."
        yield f"{verdict} Accuracy (AUROC) was clearly under its normal range for {listed(days)}."
    elif any(f.latest["auroc"].band_lower is not None for f in chapter.findings):
        yield "Across the whole site, accuracy (AUROC) was never clearly under its normal range, for any finding."
    else:
        yield "Unknown. Accuracy (AUROC) was measured, but the reference has too few labels to say what is normal."
    low_keys = (alert.key for alert, _ in chapter.other_alerts if alert.key.alert == PERFORMANCE_LOW.name)
    if places := sorted({key.scope.name for key in low_keys if not key.scope.is_whole_site}):
        yield f"Some findings were clearly low in {listed(places)}."
    mean = next((finding for finding in chapter.findings if finding.name == "macro"), None)
    if mean and mean.under.days and mean.over.days:
        yield (
            f"The findings' mean AUROC was {mean.under.mean:.2f} under the alarm level and {mean.over.mean:.2f} over "
            f"it (1 is perfect, 0.5 is guessing), and in its normal range on {mean.under.in_band:.0%} and "
            f"{mean.over.in_band:.0%} of those days."
        )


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
    else:
        yield "No group by sex or age had clearly lower accuracy than the other patients."


def _working(chapter: Chapter) -> Iterator[str]:
    faults = [(alert, notice) for alert, notice in chapter.other_alerts if alert.severity == "critical"]
    if faults:
        yield "No."
    for alert, notice in faults:
        place = "" if alert.key.scope.is_whole_site else f" in {alert.key.scope}"
        yield f"{notice.label}{place}, {_days(alert)}."
    if not faults and "predictions" in chapter.groups:
        yield "Yes. It was never found stuck or silent."
    if changes := [str(mark.day) for mark in chapter.site.marks if mark.sign == "V"]:
        yield f"Its version changed on {listed(changes)}."


def _actions(chapter: Chapter) -> Iterator[str]:
    chosen = (c for c in chapter.calibrations if c.made_by != CONFIG_ACTOR and not c.settings.refit_of)
    later = [c for c in chosen if c.effective_from >= chapter.site.first]
    for c in later:
        yield f"{c.made_by} recalibrated {c.made_for} from {c.effective_from}: “{c.reason}”."
    if notes := [entry for entry in chapter.record.entries if entry.kind == "Note"]:
        yield f"The record has {_some(len(notes), 'note')}, and the latest reads “{notes[-1].text}”."
    if not later and not notes:
        yield "No review or recalibration is on record."


def _open_questions(chapter: Chapter) -> Iterator[str]:
    if drifting := [str(scope) for scope, found in chapter.final.items() if found.drift_since]:
        yield (
            f"On {chapter.site.last} drift was still open in {listed(drifting)}. Decide whether the model stays in use "
            "there, and whether to correct the cause or to accept the new images as normal by recalibrating."
        )
    if any(notice.level == "critical" for notice in chapter.final_site.warnings):
        yield "The model was not working on the last day. Decide how its readers work without it."
    if blind := [s.name for s, found in chapter.final.items() if not s.is_whole_site and found.mmc_plus is None]:
        yield f"On the last day {listed(blind)} had no score, and counted only in the whole site."
