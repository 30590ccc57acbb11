"""The data that every method sees: simulated sites, their incidents, and the NIH stream."""

from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from benchmarks.storeless import as_images
from mmc_exporter.demo.hospital import REFERENCE_DAYS, SimulatedSite, simulate
from mmc_exporter.demo.incidents import CAUSES, Incident
from mmc_exporter.domain.images import Images

FIRST_DAY = date(2023, 10, 2)
DIMENSIONS = 16
LABEL_DELAY = 30  # the simulator withholds most labels of a site's last days


@dataclass(frozen=True)
class Trouble:
    """An incident, for how many days it is followed, and the alerts or the components that name it."""

    incident: Incident
    named_by: tuple[str, ...]
    days: int = 30


TROUBLES = {
    "changed case mix": Trouble(Incident("case_mix", 0), CAUSES["case_mix"]),
    "new scanner": Trouble(Incident("new_scanner", 0), ("manufacturer", "manufacturer_model_name")),
    "flipped photometric": Trouble(Incident("flipped_photometric", 0), ("photometric_interpretation",)),
    "dose change": Trouble(Incident("dose_change", 0), CAUSES["dose_change"]),
    "new model version": Trouble(Incident("new_model_version", 0), ("MMCModelVersionChanged",)),
    "stuck model": Trouble(Incident("stuck_model", 0), ("MMCResultsStuck",)),
    "noisy images": Trouble(Incident("noisy_images", 0), ("MMCSketchRejectionsHigh", "appearance")),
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
    _: KW_ONLY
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
        site = SimulatedSite(
            first_day=FIRST_DAY,
            days=length,
            images_per_day=self.images_per_day,
            dimensions=dimensions,
            seed=self.seed,
            incidents=tuple(incidents),
            seasons=1,
        )
        images = as_images(pa.concat_tables(simulate(site)))
        if self.fields_only:
            images = replace(images, predictions={}, labels={})
        first = FIRST_DAY.toordinal()
        reference = range(first, first + REFERENCE_DAYS)
        return Stream(name, images, reference, range(first + start, first + start + days), trouble)


def twenty_sites(first_seed: int) -> tuple[Hospital, ...]:
    """Five get every incident, and three of those are also shown to the peers."""
    return (
        Hospital(10, first_seed, strength=1, peers=True),
        Hospital(10, first_seed + 1, strength=0.5),
        Hospital(18, first_seed + 2, strength=1),
        Hospital(18, first_seed + 3, strength=0.5, peers=True),
        Hospital(10, first_seed + 5),
        Hospital(160, first_seed + 6, fields_only=True),
        *(Hospital(10, first_seed + offset) for offset in range(7, 20)),
        Hospital(40, first_seed + 4, strength=1, peers=True),
    )


# Rules may be tuned on these, and the tests hold the code to them.
DEVELOPMENT = twenty_sites(101)
# The published figures come from these. No test may read them: to change code until one passes is tuning too.
HELD_OUT = twenty_sites(301)


def nih(data: Path) -> tuple[Stream, Stream]:
    """The NIH stream before its shift, and from the shift on."""
    images = as_images(csv.read_csv(data / "nih-stream.csv.gz").sort_by("acquired_at"))
    first, watched, shift = (day.toordinal() for day in (date(2019, 10, 1), date(2020, 1, 1), date(2020, 3, 10)))
    after = range(shift, int(images.days[-1]) + 1)
    trouble = Trouble(Incident("case_mix", shift - first), ("view_position",), len(after))
    reference = range(first, watched)
    before = Stream("NIH", images, reference, range(watched, shift))
    return before, Stream("NIH, shifted", images, reference, after, trouble)
