"""Whether a clear signal is evidence of recovery, or only of thinner data.

While an alert is raised, the monitor notes how many images a day showed it: in all, with each column that it rests on,
and outside the points of care that were sound. A clear signal counts only if about as many are still seen.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, TypedDict

import numpy as np

from mmc_exporter.detectors.detector import Day
from mmc_exporter.detectors.reference import Reference
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.domain.codes import MISSING
from mmc_exporter.domain.columns import EMBEDDING, LABEL_PREFIX, POINT_OF_CARE, PREDICTION_PREFIX
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import ANY_IMAGE, ORDINARY_DIP, AlertKey, Signal, SignalState

MOST_THINNING = 3  # with this many times fewer images, no signal is evidence
FEWEST_NOTED = 20  # a smaller count comes and goes by chance
FEWEST_DARK = 5  # of a device's images
DEVICE_FIELDS = ("manufacturer", "manufacturer_model_name")
LEAST_SUSPECT_SHARE = 0.05  # fewer of the site's images than this did not raise its alert


class Sample(NamedTuple):
    """Some recent images of a scope, which are counted."""

    column: str  # only those with a value in it
    days: int
    suspects_only: bool  # only those outside the sound points of care


class Evidence(TypedDict):
    """What showed one open alert. It is stored as JSON."""

    sound: list[str]  # the points of care that were clear when it opened, and have not been raised since
    seen: list[tuple[str, int, bool, float]]  # each `Sample`, with the most images that it has held
    devices: list[tuple[str, str, int]]  # each column, with a field and the code of a device that filled it


def weigh(
    signals: Mapping[AlertKey, Signal], day: Day, reference: Reference, remembered: Mapping[str, Evidence]
) -> tuple[dict[AlertKey, Signal], dict[str, Evidence]]:
    """The signals, with "unknown" for each clear one that has too little behind it, and what to remember tomorrow."""
    weighed, evidence = dict(signals), {}
    for key in {*day.open_keys, *(key for key, signal in signals.items() if signal.state is SignalState.RAISED)}:
        name, signal = f"{key.alert}/{key.scope.code}/{key.subject}", signals.get(key)
        known = remembered.get(name) if key in day.open_keys else None
        if signal and not ALERT_KINDS[key.alert].about_absence and key.scope in day.windows:
            if signal.state is SignalState.RAISED:
                known = _note(signal, signals, day, reference, known)
            elif signal.state is SignalState.CLEAR:
                weighed[key] = _unless_thin(signal, day, known or _as_in_reference(key, reference))
        if known:
            evidence[name] = known
    return weighed, evidence


def _note(
    signal: Signal, signals: Mapping[AlertKey, Signal], day: Day, reference: Reference, known: Evidence | None
) -> Evidence:
    """Add what shows a raised signal today. More than the reference had is never asked for later."""
    key = signal.key
    there = ALERT_KINDS[key.alert].name_in_point_of_care or key.alert
    rooms = (AlertKey(there, scope, key.subject) for scope in day.scopes[1:] if key.scope.is_whole_site)
    states = {room.scope.name: signals[room].state for room in rooms if room in signals}
    candidates = known["sound"] if known else [name for name, state in states.items() if state is SignalState.CLEAR]
    sound = sorted(name for name in candidates if states.get(name) is not SignalState.RAISED)

    seen = {Sample(column, days, only): count for column, days, only, count in known["seen"]} if known else {}
    usual = reference.images_of(key.scope)
    for sample in _samples(signal, reference.method.window_days, has_suspects=bool(sound)):
        recent = day.last(sample.days, key.scope)
        counted = recent.take(_suspects(recent, sound)) if sample.suspects_only else recent
        if len(counted) < max(1, LEAST_SUSPECT_SHARE * len(recent)):
            continue
        count = float(has_value(counted, sample.column).sum())
        if len(usual):
            count = min(count, len(counted) * has_value(usual, sample.column).mean())
            count *= min(1, _usual_count(key, sample.days, reference) / len(recent))
        if count >= FEWEST_NOTED or (sample.column == ANY_IMAGE and not sample.suspects_only):
            seen[sample] = max(seen.get(sample, 0), round(float(count), 1))
    devices = {(column, field, code) for column, field, code in known["devices"]} if known else set()
    devices.update(_devices(day.windows[key.scope], signal.columns))
    return Evidence(sound=sound, seen=[(*s, count) for s, count in sorted(seen.items())], devices=sorted(devices))


def _devices(window: Images, columns: Collection[str]) -> Iterator[tuple[str, str, int]]:
    """For each column, the devices that fill it."""
    for field in DEVICE_FIELDS if columns else ():
        codes, which, images = np.unique(window.category(field), return_inverse=True, return_counts=True)
        for column in columns:
            filled = np.bincount(which, has_value(window, column), len(codes))
            filling = codes[(filled >= FEWEST_NOTED) & (filled > images / 2) & (codes != MISSING)]
            yield from ((column, field, code) for code in filling.tolist())


def _has_gone_dark(images: Images, column: str, field: str, code: int) -> bool:
    """Whether a device's rows still come, and mostly lack a column."""
    filled = has_value(images, column)[images.category(field) == np.uint64(code)]
    return len(filled) >= FEWEST_DARK and bool(filled.mean() < 1 / MOST_THINNING)


def _samples(signal: Signal, window_days: int, *, has_suspects: bool) -> Iterator[Sample]:
    for column in (ANY_IMAGE, *signal.columns):
        for days in {min(WEEK_DAYS, window_days), window_days}:
            yield from (Sample(column, days, suspects_only) for suspects_only in {False, has_suspects})


def _as_in_reference(key: AlertKey, reference: Reference) -> Evidence:
    """For an alert that an earlier release raised, and so noted nothing of."""
    days = reference.method.window_days
    return Evidence(sound=[], seen=[(ANY_IMAGE, days, False, _usual_count(key, days, reference))], devices=[])


def _usual_count(key: AlertKey, days: int, reference: Reference) -> float:
    own = reference.of(key.scope)
    return len(reference.images_of(key.scope)) * days / ((own.last - own.first).days + 1)


def _unless_thin(signal: Signal, day: Day, evidence: Evidence) -> Signal:
    """Fewer images give a lower and noisier score. So with half of them, it must be under a quarter of its bar."""
    thinning: dict[str, float] = {}
    for column, days, suspects_only, then in evidence["seen"]:
        recent = day.last(days, signal.key.scope)
        counted = has_value(recent, column) & (_suspects(recent, evidence["sound"]) if suspects_only else True)
        thinning[column] = max(thinning.get(column, 0), ORDINARY_DIP * then / max(int(counted.sum()), 0.1))
    level = max(signal.level, 1 / MOST_THINNING**2)
    lacking = [column for column, times in thinning.items() if times > 1 and level * times**2 >= 1]
    # Labels may come weeks late, so only a whole window shows that they have stopped.
    window, week = day.windows[signal.key.scope], day.week(signal.key.scope)
    for column, field, code in evidence["devices"]:
        if _has_gone_dark(window if column.startswith(LABEL_PREFIX) else week, column, field, code):
            lacking.append(column)
    return signal.for_lack_of(ANY_IMAGE if ANY_IMAGE in lacking else lacking[0]) if lacking else signal


def _suspects(images: Images, sound: list[str]) -> np.ndarray:
    """The images that are not from a sound point of care. One that names none may well be, if those have gone."""
    places = images.category(POINT_OF_CARE)
    is_sound = np.isin(places, np.array([Scope(name).code for name in sound], np.uint64))
    return ~is_sound & ((places != MISSING) | is_sound.any())


def has_value(images: Images, column: str) -> np.ndarray:
    """Which images have a value in this column of the source."""
    if column == ANY_IMAGE:
        return np.ones(len(images), bool)
    if column == EMBEDDING:
        return images.embedding_rows >= 0
    if column.startswith(PREDICTION_PREFIX):
        return ~np.isnan(images.outputs((column.removeprefix(PREDICTION_PREFIX),))[:, 0])
    if column.startswith(LABEL_PREFIX):
        return ~np.isnan(images.truths((column.removeprefix(LABEL_PREFIX),))[:, 0])
    return ~np.isnan(images.number(column)) | (images.category(column) != MISSING)
