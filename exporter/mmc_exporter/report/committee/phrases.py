"""The phrases that a summary's answers share: when and where alerts were open, and what was not watched."""

from collections.abc import Iterable, Sequence

from mmc_exporter.domain.alerts import Alert
from mmc_exporter.domain.signals import AlertKind
from mmc_exporter.explain.notices import listed
from mmc_exporter.report.committee.chapter import Chapter
from mmc_exporter.report.committee.coverage import Stretch

MOST_STRETCHES = 3


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def days_open(alerts: Sequence[Alert]) -> str:
    """When these alerts were open, from the first to the last."""
    opened, last = min(alert.opened for alert in alerts), max(alert.last_raised for alert in alerts)
    return str(Stretch(opened, last if all(alert.closed for alert in alerts) else None))


def alerts_of(chapter: Chapter, kind: AlertKind) -> list[Alert]:
    return [alert for alert, _ in chapter.other_alerts if alert.key.alert == kind.name]


def places_of(alerts: Iterable[Alert]) -> str:
    """The points of care of these alerts, each with its days."""
    own = [alert for alert in alerts if not alert.key.scope.is_whole_site]
    scopes = sorted({alert.key.scope for alert in own})
    return listed([f"{s} ({days_open([a for a in own if a.key.scope == s])})" for s in scopes]) if own else ""


def stretches_in_words(stretches: Sequence[Stretch]) -> str:
    """The latest few in words."""
    earlier = len(stretches) - MOST_STRETCHES
    named = list(map(str, stretches[-MOST_STRETCHES:]))
    return listed([*named, f"at {counted(earlier, 'earlier time')}"] if earlier > 0 else named)


def nothing_found(chapter: Chapter, kinds: Sequence[AlertKind], finding: str) -> str:
    """That no alert of these kinds opened, said only of the days on which one could have."""
    unwatched = chapter.coverage.unwatched(*kinds)
    if not unwatched:
        return f"{finding[0].upper()}{finding[1:]}."
    if unwatched[0] == Stretch(chapter.site.first, None):
        return "Unknown. It could not be judged on any day of the period."
    if unwatched[-1].last is None:
        return f"Unknown since {unwatched[-1].first}. On the earlier days that were watched, {finding}."
    return f"Unknown {stretches_in_words(unwatched)}. On the other days, {finding}."
