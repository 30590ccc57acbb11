"""A seeded hospital's chest X-rays, day by day, as the rows of a source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mmc_exporter.demo.exams import NORMAL_DRAWS, TRAITS, UNIFORM_DRAWS, Floats, examine
from mmc_exporter.demo.incidents import POINTS_OF_CARE, Incident, levels, volume_factors

REFERENCE_DAYS = 92

# By point of care.
_SHARE = np.array([0.34, 0.20, 0.28, 0.18])
_WEEKEND = np.array([0.95, 1.0, 0.2, 0.35])
_WINTER_GROWTH = np.array([0.15, 0.12, 0.05, 0.0])
_OPENS = np.array([0, 0, 8, 7]) * 3600
_OPEN_FOR = np.array([24, 24, 10, 12]) * 3600

_CHUNK_ROWS = 8192
_EMBEDDING_NOISE = 0.8
# Each use of the seed has a stream of its own, so that none disturbs another.
_VOLUME, _EXAMS, _NOISE = range(3)


@dataclass(frozen=True, kw_only=True)
class SimulatedSite:
    """The settings of a simulated hospital.

    Its weeks and seasons follow the day's index, so moving `first_day` changes only the dates.
    """

    first_day: date
    days: int
    images_per_day: float  # the mean over a week with no incident
    dimensions: int  # of the embedding; 0 leaves it out
    seed: int
    incidents: tuple[Incident, ...] = ()
    seasons: float = 0  # 1 is an ordinary year: a tenth more images in winter, of slightly sicker patients
    images_by_day: tuple[int, ...] = ()  # each day's exact count, in place of a random one


def simulate(site: SimulatedSite) -> Iterator[pa.Table]:
    """The site's rows, oldest first, in tables of whole days.

    A day's rows depend only on the seed, the day's index and the incidents active on it, except that the labels of the
    site's last days have mostly not arrived.
    """
    counts, level, winter = _counts(site), levels(site.incidents, site.days), _winter(site)
    encoder = np.random.default_rng(0).standard_normal((TRAITS + 1, site.dimensions), np.float32)  # one for all sites
    chunk_of_day = np.cumsum(counts.sum(axis=1)) // _CHUNK_ROWS
    for chunk in np.unique(chunk_of_day):
        shifts = [
            (day, room, counts[day, room])
            for day in np.flatnonzero(chunk_of_day == chunk).tolist()
            for room in range(len(POINTS_OF_CARE))
        ]
        days, rooms, sizes = np.array(shifts).T
        day, room = np.repeat(days, sizes), np.repeat(rooms, sizes)
        streams = [(_random(site, _EXAMS, d, r), size) for d, r, size in shifts]
        uniforms = np.concatenate([stream.random((size, 1 + UNIFORM_DRAWS)) for stream, size in streams])
        normals = np.concatenate([stream.standard_normal((size, NORMAL_DRAWS)) for stream, size in streams])
        seconds = day * 86400 + _OPENS[room] + (_OPEN_FOR[room] * uniforms[:, 0]).astype(np.int64)
        exam_level = {kind: by_day[day, room] for kind, by_day in level.items()}
        columns, traits = examine(room, exam_level, winter[day], site.days - day, uniforms[:, 1:], normals)
        if site.dimensions:
            columns["embedding"] = _embed(site, shifts, traits, encoder)
        # 2.999 is the root that is set aside for examples.
        ids = [f"2.999.{site.seed}.{d}.{r}.{i}" for d, r, size in shifts for i in range(size)]
        times = pa.array(np.datetime64(site.first_day, "us") + seconds.astype("timedelta64[s]"))
        table = pa.table({"image_id": pa.array(ids, pa.string()), "acquired_at": times, **columns})
        yield table.sort_by("acquired_at")


def demo_site(scale: Literal["small", "paper"], last_day: date) -> SimulatedSite:
    """The demo's hospital, in which a pandemic fills Emergency and is not over on `last_day`.

    The Operating Room closes for some weeks.
    """
    if scale == "small":
        days, per_day, dimensions, outbreak, strength = 230, 40, 32, 150, 0.9
    else:
        days, per_day, dimensions, outbreak, strength = REFERENCE_DAYS + 548, 162, 1024, 161, 0.45
    incidents = (
        Incident("case_mix", outbreak, point_of_care="Emergency", strength=strength, ramp_days=10),
        Incident("point_of_care_mix", outbreak, strength=0.35, ramp_days=10),
        Incident("closure", outbreak + 5, outbreak + 40, point_of_care="Operating Room"),
    )
    site = SimulatedSite(
        first_day=last_day - timedelta(days - 1),
        days=days,
        images_per_day=per_day,
        dimensions=dimensions,
        seed=0,
        incidents=incidents,
    )
    if scale == "small":
        return site
    expected, random = _expected_images(site).sum(axis=1), _random(site, _VOLUME)
    periods = zip((14_936, 78_181), np.split(expected, [REFERENCE_DAYS]), strict=True)
    counts = np.concatenate([random.multinomial(images, period / period.sum()) for images, period in periods])
    return replace(site, images_by_day=tuple(counts.tolist()))


def _random(site: SimulatedSite, *stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(site.seed, spawn_key=stream))


def _winter(site: SimulatedSite) -> Floats:
    """The season by day, from `seasons` in midwinter to its negative in midsummer. Day 0 is in early autumn."""
    return site.seasons * np.sin(2 * np.pi * np.arange(site.days) / 365.25)


def _expected_images(site: SimulatedSite) -> Floats:
    """The expected number of images, by day and point of care."""
    weekend = np.arange(site.days)[:, None] % 7 >= 5
    week = np.where(weekend, _WEEKEND, 1) * 7 / (5 + 2 * _WEEKEND)
    year = np.exp(np.outer(_winter(site), _WINTER_GROWTH))
    return site.images_per_day * _SHARE * week * year * volume_factors(site.incidents, site.days)


def _counts(site: SimulatedSite) -> NDArray[np.int64]:
    """The number of images, drawn at random, by day and point of care."""
    expected = _expected_images(site)
    counts = np.zeros(expected.shape, np.int64)
    for day, means in enumerate(expected):
        if site.images_by_day:
            counts[day] = _random(site, _VOLUME, day).multinomial(site.images_by_day[day], means / means.sum())
        else:
            counts[day] = [_random(site, _VOLUME, day, room).poisson(mean) for room, mean in enumerate(means)]
    return counts


def _embed(site: SimulatedSite, shifts: list[tuple], traits: Floats, encoder: NDArray[np.float32]) -> pa.Array:
    """Simulate embeddings: a large common part, a few directions that hold the clusters, and noise in all."""
    vectors = np.empty((len(traits), site.dimensions), np.float32)
    start = 0
    # One product for each shift: its rounding depends on its shape, which the chunk's must not reach.
    for day, room, size in shifts:
        noise = _random(site, _NOISE, day, room).standard_normal((size, site.dimensions), dtype=np.float32)
        seen = traits[start : start + size].astype(np.float32) @ encoder[1:]
        vectors[start : start + size] = 5 * encoder[0] + seen + _EMBEDDING_NOISE * noise
        start += size
    offsets = np.arange(len(vectors) + 1, dtype=np.int32) * site.dimensions
    return pa.ListArray.from_arrays(offsets, vectors.ravel())
