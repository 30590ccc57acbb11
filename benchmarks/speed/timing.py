"""Simulated sites on PostgreSQL, and the cost of a command on them."""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from mmc_exporter.config import DatabaseUrl
from mmc_exporter.demo import hospital
from mmc_exporter.demo.mirror import load_postgres
from mmc_exporter.domain.days import DAY
from mmc_exporter.store import Store, models
from tests.services import Postgres
from tests.sites import Site

MODEL = "m"


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.1f} s of CPU, {self.megabytes:,.0f} MB)"


def timed(site: Site, *arguments: object, cores: int | None = None) -> Cost:
    """One run of the installed command, from a cold process."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    started = time.perf_counter()
    process = site.start(*arguments, stdout=subprocess.DEVNULL)
    os.sched_setaffinity(0, allowed)
    # The peak in wait4's own answer would include this process's, from before the exec.
    peak, report = 0, Path(f"/proc/{process.pid}/status")
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", report.read_text()))])
        time.sleep(0.02)
    _, status, usage = ended
    if status:
        raise SystemExit(f"{arguments} failed")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak / 1024)


def stages(site: Site) -> dict[str, float]:
    with Store(site.config.store).read() as connection:
        return dict(models.load(connection, MODEL).durations)


def mirrored(postgres: Postgres, folder: Path, simulated: hospital.SimulatedSite, **settings: object) -> Site:
    mirror = postgres.new_database()
    load_postgres(hospital.simulate(simulated), DatabaseUrl(mirror).url, "mmc_images")
    reference = {"from": simulated.first_day, "to": simulated.first_day + (hospital.REFERENCE_DAYS - 1) * DAY}
    model = {"source": {"url": mirror, "table": "mmc_images"}, "reference": reference} | settings
    site = Site(folder).configure(store=postgres.new_database(), models={MODEL: model})
    site.mirror = mirror
    return site


def show(what: str, figure: object) -> None:
    print(f"{what}: {figure}", flush=True)
