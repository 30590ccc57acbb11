"""The data that every method sees: simulated sites, their incidents, and the NIH stream."""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mmc_exporter.demo.hospital import REFERENCE_DAYS, Site, simulate
from mmc_exporter.demo.incidents import CAUSES, Incident
from mmc_exporter.domain.fields import STANDARD_FIELDS
from mmc_exporter.domain.images import MISSING, Images, code_of
from mmc_exporter.domain.values import category_key

FIRST_DAY = date(2023, 10, 2)
DIMENSIONS = 16
LABEL_DELAY = 30  # the simulator withholds most labels of a site's last days


@dataclass(frozen=True)
class Trouble:
    """An incident, for how many days it is followed, and the kinds of alert or the components that name it."""

    incident: Incident
    named_by: tuple[str, ...]
    days: int = 30


TROUBLES = {
    "changed case mix": Trouble(Incident("case_mix", 0), CAUSES["case_mix"]),
    "new scanner": Trouble(Incident("new_scanner", 0), ("manufacturer", "manufacturer_model_name")),
    "flipped photometric": Trouble(Incident("flipped_photometric", 0), ("photometric_interpretation",)),
    "dose change": Trouble(Incident("dose_change", 0), CAUSES["dose_change"]),
    "new model version": Trouble(Incident("new_model_version", 0), ("version_changed",)),
    "stuck model": Trouble(Incident("stuck_model", 0), ("stuck",)),
    "noisy images": Trouble(Incident("noisy_images", 0), ("rejections", "appearance")),
    "dead field": Trouble(Incident("dead_field", 0), CAUSES["dead_field"]),
    "slow ramp": Trouble(Incident("older_patients", 0, ramp_days=60), CAUSES["older_patients"], days=80),
    "one point of care": Trouble(Incident("dose_change", 0, point_of_care="Emergency"), CAUSES["dose_change"]),
}


@dataclass(frozen=True)
class Stream:
    """Images, and the days on which they are watched. Days are ordinals."""

    name: str
    images: Images
    reference_days: range
    watched: range
    trouble: Trouble | None = None

    @property
    def reference(self) -> Images:
        return self.images.window(self.reference_days[-1], len(self.reference_days))


@dataclass(frozen=True)
class Hospital:
    """A site with weeks and seasons, one month at a fifth of its volume and one at three times."""

    images_per_day: int
    seed: int
    strength: float | None = None  # of its incidents; None plants none
    quiet_days: int = 365
    fields_only: bool = False  # no outputs and no embeddings, which makes a busy site quick to score
    peers: bool = False

    @property
    def name(self) -> str:
        return f"{self.images_per_day} a day, seed {self.seed}"

    def quiet(self) -> Stream:
        return self._stream(self.name, REFERENCE_DAYS, self.quiet_days)

    def troubled(self, name: str) -> Stream:
        """The quiet stream's own patients, until the incident starts. No window then holds a day of the reference."""
        trouble, start = TROUBLES[name], REFERENCE_DAYS + 30 + self.seed % 7
        trouble = replace(trouble, incident=replace(trouble.incident, start=start, strength=self.strength))
        return self._stream(f"{self.name}, {name} at {self.strength}", start, trouble.days, trouble)

    def _stream(self, name: str, start: int, days: int, trouble: Trouble | None = None) -> Stream:
        thin, busy = (220, 340) if self.seed % 2 else (340, 220)
        incidents = [Incident("volume", at, at + 31, strength=factor) for at, factor in ((thin, 0.2), (busy, 3))]
        incidents += [trouble.incident] if trouble else []
        length = start + days + LABEL_DELAY
        dimensions = 0 if self.fields_only else DIMENSIONS
        site = Site(FIRST_DAY, length, self.images_per_day, dimensions, self.seed, tuple(incidents), seasons=1)
        images = as_images(pa.concat_tables(simulate(site)))
        if self.fields_only:
            images = replace(images, predictions={}, labels={})
        first = FIRST_DAY.toordinal()
        reference = range(first, first + REFERENCE_DAYS)
        return Stream(name, images, reference, range(first + start, first + start + days), trouble)


# The rules were chosen on these, and the published figures come from the others.
TUNING = (Hospital(10, 1, 0.5, 120), Hospital(18, 2, 1, 120))
HELD_OUT = (
    Hospital(10, 101, 1, peers=True),
    Hospital(10, 102, 0.5),
    Hospital(18, 103, 1),
    Hospital(18, 104, 0.5, peers=True),
    Hospital(10, 106),
    Hospital(160, 107, fields_only=True),
    *(Hospital(10, seed) for seed in range(108, 121)),
    Hospital(40, 105, 1, peers=True),
)


def nih(data: Path) -> tuple[Stream, Stream]:
    """The NIH stream before its shift, and from the shift on."""
    images = as_images(csv.read_csv(data / "nih-stream.csv.gz").sort_by("acquired_at"))
    first, watched, shift = (day.toordinal() for day in (date(2019, 10, 1), date(2020, 1, 1), date(2020, 3, 10)))
    after = range(shift, int(images.days[-1]) + 1)
    trouble = Trouble(Incident("case_mix", shift - first), ("view_position",), len(after))
    reference = range(first, watched)
    before = Stream("NIH", images, reference, range(watched, shift))
    return before, Stream("NIH, shifted", images, reference, after, trouble)


def as_images(table: pa.Table) -> Images:
    """Clean source rows, in order of time, as the store would give them back."""
    names, count = table.column_names, len(table)
    spellings: dict[str, dict[int, str]] = {}

    def coded(name: str) -> np.ndarray:
        values = table[name].to_pylist() if name in names else [None] * count
        codes = {value: code_of(category_key(str(value))) for value in set(values) - {None}}
        spellings[name] = {code: str(value) for value, code in codes.items()}
        return np.array([codes.get(value, MISSING) for value in values], np.uint64)

    def floats(name: str) -> np.ndarray:
        return table[name].cast(pa.float64()).to_numpy()

    def prefixed(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): floats(name).astype(np.float32) for name in names if name.startswith(prefix)}

    embedded = "embedding" in names
    return Images(
        keys=np.array([code_of(image_id) for image_id in table["image_id"].to_pylist()], np.uint64),
        days=table["acquired_at"].to_numpy().astype("datetime64[D]").astype(np.int64) + date(1970, 1, 1).toordinal(),
        categories={name: coded(name) for name in names if STANDARD_FIELDS.get(name) == "category"},
        numbers={name: floats(name) for name in names if STANDARD_FIELDS.get(name) == "number"},
        predictions=prefixed("pred_"),
        labels=prefixed("label_"),
        versions=coded("model_version"),
        unreadable=np.zeros(count, bool),
        embedding_rows=np.arange(count) if embedded else np.full(count, -1),
        embeddings=pc.list_flatten(table["embedding"]).to_numpy().reshape(count, -1) if embedded else np.empty((0, 0)),
        spellings=spellings,
    )
