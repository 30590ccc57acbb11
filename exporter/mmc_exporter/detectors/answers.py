"""Faults that are not drift: a model that has stopped answering or is stuck, and rates far above their reference."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.detectors.mmc_plus.components import findings_of
from mmc_exporter.detectors.mmc_plus.distances import MIN_SAMPLE
from mmc_exporter.detectors.mmc_plus.score import MAX_RECENT_DAYS, RECENT_DAYS, recent_days
from mmc_exporter.domain.images import MISSING, Images

RATE_CHANCE = 1e-6
IMAGE_MARGIN = 0.08  # for rejected and unreadable images
# Checked once a day, this gives about one false page in a century.
STUCK_CHANCE = 3e-5
MIN_STUCK_RUN = 20
# One stuck server among several: an answer that the reference hardly knew fills a quarter of the latest hundred.
LATEST_ANSWERS, PARTLY_STUCK, RARE_ANSWER = 100, 25, 0.01


@dataclass(frozen=True)
class Rate:
    """The share of recent images that something happened to, beside its share in the reference."""

    recent: float
    reference: float
    high: bool


@dataclass(frozen=True)
class GateMeasures:
    """What the sketch gate saw. The last three compare the window's accepted images with the reference's."""

    threshold: float
    set_by_hand: float | None  # the config's threshold, if it has one
    rejections: Rate | None = None
    ks_statistic: float | None = None
    ks_p_value: float | None = None
    cosine: float | None = None


@dataclass(frozen=True)
class Checks:
    """One scope on one day. The checks of the model itself are made for the whole site alone."""

    recent_images: int = 0  # in the last week
    week_score: float | None = None  # MMC+ of the outlook's window by itself
    results_missing: Rate | None = None
    stuck: bool | None = None
    version_changed: bool | None = None
    new_findings: tuple[str, ...] = ()  # the model answers them, but the reference had none
    unreadable: Rate | None = None
    gate: GateMeasures | None = None


def check(window: Images, day: int, reference: Images, *, whole_site: bool) -> Checks:
    """Every check but the sketch gate's."""
    week = window.window(day, RECENT_DAYS)
    recent = window.window(day, recent_days(window, day, MAX_RECENT_DAYS))
    checks = Checks(len(week), unreadable=rate(week.unreadable, reference.unreadable, IMAGE_MARGIN))
    if not whole_site:
        return checks
    findings = findings_of(reference)
    version = latest_version(window)
    return replace(
        checks,
        results_missing=missing_results(recent, reference) if findings else None,
        stuck=stuck(window, reference, findings),
        version_changed=None if version is None else _is_new_version(version, reference),
        new_findings=tuple(name for name in findings_of(week) if name not in findings),
    )


def _is_new_version(version: int, reference: Images) -> bool:
    """A site may run two versions side by side, so one that the reference's last week had is not new."""
    known = reference.take(reference.versions != MISSING)
    return bool(len(known)) and np.uint64(version) not in known.window(int(known.days[-1]), RECENT_DAYS).versions


def rate(recent: NDArray[np.bool_], reference: NDArray[np.bool_], margin: float) -> Rate | None:
    """A rate is high when it is `margin` of the way from the reference's to 100%, and chance cannot explain it."""
    if not len(recent) or not len(reference):
        return None
    usual = float(reference.mean())
    return Rate(float(recent.mean()), usual, _far_above(recent, (reference.sum() + 1) / (len(reference) + 2), margin))


def _far_above(events: NDArray[np.bool_], usual: float, margin: float) -> bool:
    from scipy.special import bdtrc

    if events.mean() < usual + margin * (1 - usual):
        return False
    return bool(bdtrc(int(events.sum()) - 1, len(events), usual) < RATE_CHANCE)


def missing_results(recent: Images, reference: Images) -> Rate | None:
    """The share of the last week's images without a result or, if only that is high, without one finding's."""
    findings = findings_of(reference)
    lacking, lacked = np.isnan(recent.outputs(findings)), np.isnan(reference.outputs(findings))
    none, had_none = (absent.sum(axis=1) == len(findings) for absent in (lacking, lacked))
    whole = _missing(none, had_none, recent, reference)
    alone = np.flatnonzero(lacking.sum(axis=0) > none.sum())
    rates = (whole, *(_missing(lacking[:, index], lacked[:, index], recent, reference) for index in alone))
    return next((found for found in rates if found and found.high), whole)


def _missing(lacking: NDArray, lacked: NDArray, recent: Images, reference: Images) -> Rate | None:
    """The week's rate. It is also high when most of the latest days lack one, so a busy site hears the next morning.

    The reference's own bad days set that bar: a model that never runs on Sundays does not page every Monday.
    """
    week = rate(lacking, lacked, margin=0.25)
    if week is None or week.high:
        return week
    bad_day = float(np.quantile([lacked[_latest(reference, day)].mean() for day in np.unique(reference.days)], 0.9))
    latest = lacking[_latest(recent, int(recent.days[-1]))]
    return Rate(week.recent, week.reference, bad_day < 0.5 and _far_above(latest, max(bad_day, 0.01), margin=0.5))


def _latest(images: Images, day: int) -> slice:
    """The fewest whole days up to `day` that hold 50 images, or all there are."""
    stop = images.span(day, 1).stop
    return images.span(day, day - int(images.days[max(0, stop - MIN_SAMPLE)]) + 1)


def stuck(window: Images, reference: Images, findings: tuple[str, ...]) -> bool | None:
    """Whether the latest outputs have been the same for longer than chance allows, or far too many of them are."""
    outputs, usual = (_answers(images, findings) for images in (window, reference))
    if not len(outputs) or not len(usual):
        return None
    if _partly_stuck(outputs[-LATEST_ANSWERS:], usual):
        return True
    run = _runs(outputs)[-1]
    if run < MIN_STUCK_RUN:
        return False
    same = (usual == outputs[-1]).all(axis=1)
    # Runs that the reference itself had are not a fault, however unlikely: its cases may come in batches.
    runs = _runs(usual)
    longest = runs[same[np.cumsum(runs) - 1]].max(initial=0)
    return bool(run > longest and run * math.log((same.sum() + 1) / (len(usual) + 2)) < math.log(STUCK_CHANCE))


def _partly_stuck(latest: NDArray[np.float32], usual: NDArray[np.float32]) -> bool:
    """The answer must still be coming, so that the page ends soon after the repair."""
    for answer in latest[-10:]:
        if (latest == answer).all(axis=1).sum() >= PARTLY_STUCK and (usual == answer).all(axis=1).mean() < RARE_ANSWER:
            return True
    return False


def _answers(images: Images, findings: tuple[str, ...]) -> NDArray[np.float32]:
    outputs = images.outputs(findings)
    return np.nan_to_num(outputs[~np.isnan(outputs).all(axis=1)], nan=np.inf)


def _runs(rows: NDArray[np.float32]) -> NDArray[np.int64]:
    """The lengths of the runs of equal rows."""
    changes = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1
    return np.diff(changes, prepend=0, append=len(rows))


def latest_version(images: Images) -> int | None:
    """The code of the commonest `model_version` on the last day that has one."""
    known = images.versions != MISSING
    if not known.any():
        return None
    codes, counts = np.unique(images.versions[known & (images.days == images.days[known][-1])], return_counts=True)
    return int(codes[counts.argmax()])
