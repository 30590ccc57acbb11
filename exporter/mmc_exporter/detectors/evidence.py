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
from mmc_exporter.domain.columns import EMBEDDING, LABEL_PREFIX, POINT_OF_CARE, PREDICTION_PREFIX, RESULT_AT
from mmc_exporter.domain.days import WEEK_DAYS
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import Scope
from mmc_exporter.domain.signals import ANY_IMAGE, ORDINARY_DIP, AlertKey, Signal, SignalState

MOST_THINNING = 3  # with this many times fewer images, no signal is evidence
FEWEST_NOTED = 20  # a smaller count comes and goes by chance
STOPPED_ROOM_MARGIN = 1.5  # times its usual share, since the volume of the others varies too
FEWEST_DARK = 5  # of a device's images
DEVICE_FIELDS = ("manufacturer", "manufacturer_model_name")
LEAST_SUSPECT_SHARE = 0.05  # fewer of the site's images than this did not raise its alert


class Sample(NamedTuple):
    """Some recent images of a scope, which are counted."""

    column: str  # only those with a value in it
    days: int
    suspects_only: bool  # only those outside the sound points of care


class Device(NamedTuple):
    """A scanner maker or model that fills a column."""

    column: str
    field: str
    code: int


class Evidence(TypedDict):
    """What showed one open alert. It is stored as JSON."""

    sound: list[str]  # the points of care that were clear when it opened, and have not been raised since
    seen: list[tuple[str, int, bool, float]]  # each `Sample`, with the most images that it has held
    devices: list[tuple[str, str, int, float]]  # each `Device`, with the largest share of the images that it has had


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
                weighed[key] = _unless_thin(signal, day, reference, known or _as_in_reference(key, reference))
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
    shares = {Device(column, field, code): share for column, field, code, share in known["devices"]} if known else {}
    for device, share in _devices(day.windows[key.scope], (ANY_IMAGE, *signal.columns)):
        shares[device] = max(shares.get(device, 0), share)
    return Evidence(
        sound=sound,
        seen=[(*sample, count) for sample, count in sorted(seen.items())],
        devices=[(*device, share) for device, share in sorted(shares.items())],
    )


def _devices(window: Images, columns: Collection[str]) -> Iterator[tuple[Device, float]]:
    """For each column, the devices that fill it, with their share of the images."""
    for field in DEVICE_FIELDS:
        codes, which, images = np.unique(window.category(field), return_inverse=True, return_counts=True)
        for column in columns:
            filled = np.bincount(which, has_value(window, column), len(codes))
            for at in np.flatnonzero((filled >= FEWEST_NOTED) & (filled > images / 2) & (codes != MISSING)):
                yield Device(column, field, int(codes[at])), round(int(images[at]) / len(window), 3)


def _is_lost(device: Device, share: float, day: Day, scope: Scope, lost_volume: float) -> bool:
    """Whether a device's rows now lack a column, or have stopped. If others took its work, it was replaced."""
    # Labels may come weeks late, so only a whole window shows that they have stopped.
    images = day.windows[scope] if device.column.startswith(LABEL_PREFIX) else day.week(scope)
    own = images.category(device.field) == np.uint64(device.code)
    if device.column == ANY_IMAGE:
        has_stopped = share >= LEAST_SUSPECT_SHARE and own.sum() < share * len(images) / MOST_THINNING
        return bool(has_stopped and lost_volume > share / MOST_THINNING)
    return bool(own.sum() >= FEWEST_DARK and has_value(images, device.column)[own].mean() < 1 / MOST_THINNING)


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


def _unless_thin(signal: Signal, day: Day, reference: Reference, evidence: Evidence) -> Signal:
    """Fewer images give a lower and noisier score. So with half of them, it must be under a quarter of its bar."""
    thinning: dict[str, float] = {}
    for column, days, suspects_only, then in evidence["seen"]:
        recent = day.last(days, signal.key.scope)
        counted = has_value(recent, column) & (_suspects(recent, evidence["sound"]) if suspects_only else True)
        thinning[column] = max(thinning.get(column, 0), ORDINARY_DIP * then / max(int(counted.sum()), 0.1))
    lacking = []
    for column, times in thinning.items():
        # MMC+ gives the reference the same gaps in a finding, so they dilute its change twice.
        gaps = max(1, times / max(thinning.get(ANY_IMAGE, 1), 0.1)) if column.startswith(PREDICTION_PREFIX) else 1
        if times >= MOST_THINNING or (times > 1 and signal.level * (times * gaps) ** 2 >= 1):
            lacking.append(column)
    scope = signal.key.scope
    full_window = max((then for column, _, _, then in evidence["seen"] if column == ANY_IMAGE), default=0)
    lost_volume = 1 - len(day.windows[scope]) / max(1, full_window)
    # A point of care that stops takes its scanners with it, and the counts above have already judged that.
    stopped = (room for room in day.scopes[1:] if scope.is_whole_site and not len(day.week(room)))
    lost_volume -= sum(reference.images.in_scope(room).mean() for room in stopped) * STOPPED_ROOM_MARGIN
    for column, field, code, share in evidence["devices"]:
        if _is_lost(Device(column, field, code), share, day, scope, lost_volume):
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
    if column == RESULT_AT:
        return ~np.isnan(images.result_seconds)
    if column.startswith(PREDICTION_PREFIX):
        return ~np.isnan(images.outputs((column.removeprefix(PREDICTION_PREFIX),))[:, 0])
    if column.startswith(LABEL_PREFIX):
        return ~np.isnan(images.truths((column.removeprefix(LABEL_PREFIX),))[:, 0])
    return ~np.isnan(images.number(column)) | (images.category(column) != MISSING)
