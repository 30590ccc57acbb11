"""Adding up each day's evidence of a change, in every scope, and deciding where to raise its one alert.

Evidence is a log-likelihood ratio of "it has changed" to "it is as usual". Its running sum is Page's CUSUM.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.detector import Day
from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.domain.signals import AlertKind

Floats = NDArray[np.float64]

RAISED_AT = 10.0
STAYS_RAISED_AT = 4.0
CEILING = 15.0  # so that a long fault ends as soon after its repair as a short one
MOST_A_DAY = 6.0  # so that one odd day, such as a holiday, raises nothing
SOUND_UNDER = -4.0  # the evidence of images that surely do not share a change


def add_day(sums: Floats, evidence: Floats) -> Floats:
    """The sums after one more day. They are rounded, since they are stored with every day."""
    return np.clip(sums + np.minimum(evidence, MOST_A_DAY), 0, CEILING).round(2)


def settle(
    kind: AlertKind, subject: str, day: Day, sums: Mapping[Scope, Floats], weigh_window: Callable[[], Floats]
) -> set[Scope]:
    """Where the alert is raised today: in the points of care that have changed if the rest is sound, else site-wide.

    A scope has one sum for each change that is looked for. `weigh_window` gives the evidence of each image in the
    whole site's window, as (images, changes). The sums that another scope's alert accounts for are set back to 0,
    so that they open no second alert when that one ends.
    """
    is_open = {scope for scope in sums if kind.key(scope, subject) in day.open_keys}
    raised = _raised(day, is_open, sums, weigh_window)
    for scope in sums.keys() - raised - is_open if raised else ():
        if WHOLE_SITE in raised or (scope.is_whole_site and sums[scope].max() >= RAISED_AT):
            sums[scope][:] = 0
    return raised


def _raised(
    day: Day, is_open: set[Scope], sums: Mapping[Scope, Floats], weigh_window: Callable[[], Floats]
) -> set[Scope]:
    raised = {scope for scope in is_open if sums[scope].max() >= STAYS_RAISED_AT}
    due = {scope for scope in sums if sums[scope].max() >= RAISED_AT} - raised
    if not due or WHOLE_SITE in raised or not len(day.windows[WHOLE_SITE]):
        return raised
    if WHOLE_SITE in is_open:
        return raised | {WHOLE_SITE}

    leader = max(sorted(due), key=lambda scope: sums[scope].max())
    changes, window = sums[leader] >= STAYS_RAISED_AT, day.windows[WHOLE_SITE]
    evidence = weigh_window()
    from_each_image = np.cumsum((evidence[:, sums[leader].argmax()] * window.in_scope(leader))[::-1])[::-1]
    since_change = window.days >= window.days[from_each_image.argmax()]

    def evidence_outside(rooms: set[Scope]) -> float:
        """The most that the other images say for any of the changes that the leader shows."""
        inside = np.any([window.in_scope(room) for room in rooms], axis=0)
        return float(evidence[since_change & ~inside].sum(axis=0)[changes].max())

    shown = {scope: sums[scope][changes].max() for scope in sorted(sums.keys() - {WHOLE_SITE})}
    suspects = [scope for scope in shown if shown[scope] >= STAYS_RAISED_AT]
    has_spread = not is_open or evidence_outside(is_open) >= RAISED_AT
    in_most = len(suspects) > max(1, len(shown) / 2)
    if has_spread and (in_most or evidence_outside({*suspects, *is_open}) > SOUND_UNDER):
        return raised | {WHOLE_SITE}
    if is_open or not suspects:
        return raised | (due - {WHOLE_SITE})
    return (due - {WHOLE_SITE}) or {max(suspects, key=shown.__getitem__)}
