"""How a day's pass grows with the volume, and with the stored history."""

from dataclasses import replace
from datetime import date
from pathlib import Path

from benchmarks.speed.timing import MODEL, Cost, mirrored, show, stages, timed
from mmc_exporter.demo import hospital
from mmc_exporter.demo.hospital import SimulatedSite
from mmc_exporter.domain.days import DAY
from mmc_exporter.store import Store, calibrations
from tests.services import Postgres

FIRST_DAY = date(2015, 1, 1)
PAPER_IMAGES_PER_DAY = 162


def volume(postgres: Postgres, folder: Path) -> None:
    """A calibration with 20 draws takes most of an hour at ten times the volume, so this one is made with one draw.

    The days that are timed have all 20: only their z is off, and that costs the same.
    """
    days = {}
    for factor in (1, 10):
        simulated = SimulatedSite(
            first_day=FIRST_DAY,
            days=hospital.REFERENCE_DAYS + 2,
            images_per_day=factor * PAPER_IMAGES_PER_DAY,
            dimensions=1024,
            seed=78,
        )
        site = mirrored(postgres, folder / str(factor), simulated, draws=1)
        last = FIRST_DAY + (hospital.REFERENCE_DAYS - 1) * DAY
        show(f"{factor} times the volume, the first pass", f"{timed(site, 'run', '--until', last)}; {stages(site)}")
        with Store(site.config.store).write() as connection:
            (first,) = calibrations.load(connection, MODEL)
            settings = replace(first.settings, method=replace(first.settings.method, draws=20))
            calibrations.add(connection, replace(first, settings=settings, effective_from=last + DAY), None)
        # A new calibration's first day has the gate judge a whole window again, so the second day is the ordinary one.
        site.edit(MODEL, draws=20).run("run", "--until", last + DAY)
        days[factor] = timed(site, "run")
        show(f"{factor} times the volume, one new day", f"{days[factor]}; {stages(site)}")
        show(f"{factor} times the volume, nothing new", timed(site, "run"))
    show("Ten times the volume", f"{days[10].wall / days[1].wall:.1f} times the cost")


def history(postgres: Postgres, folder: Path) -> None:
    """With one draw and few images, so that whatever grows with the history is not hidden by transport."""
    site = mirrored(
        postgres,
        folder,
        SimulatedSite(first_day=FIRST_DAY, days=2003, images_per_day=15, dimensions=16, seed=79),
        draws=1,
    )
    days: dict[int, Cost] = {}
    for stored in (200, 2000):
        site.run("run", "--until", FIRST_DAY + (stored - 1) * DAY)
        costs = [timed(site, "run", "--until", FIRST_DAY + (stored + offset) * DAY) for offset in range(3)]
        days[stored] = min(costs, key=lambda cost: cost.wall)
        show(f"One new day after {stored} days", days[stored])
    show("Ten times the history", f"{days[2000].wall / days[200].wall:.2f} times the cost")
