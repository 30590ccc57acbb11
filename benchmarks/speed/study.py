"""A whole study through `run`, and then each daily feature on its store."""

import statistics
import time
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Literal

from benchmarks.speed import plain_method
from benchmarks.speed.timing import MODEL, mirrored, show, stages, timed
from mmc_exporter.demo.hospital import REFERENCE_DAYS, demo_site
from mmc_exporter.domain.days import DAY
from tests.services import Postgres, execute
from tests.sites import Site

LAST_DAY = date(2021, 7, 1)
NEW_DAYS, BACKFILL_DAYS = 3, 16
SHUFFLED_WINDOWS = 100


def run(scale: Literal["small", "paper"], postgres: Postgres, folder: Path) -> None:
    simulated = demo_site(scale, LAST_DAY)
    scored_days, further = simulated.days - 29, NEW_DAYS + BACKFILL_DAYS
    counts = simulated.images_by_day + simulated.images_by_day[-28:][:further]
    # Another seed than the demo's, which the code was written against.
    site = mirrored(postgres, folder, replace(simulated, seed=77, days=simulated.days + further, images_by_day=counts))

    whole = timed(site, "run", "--until", LAST_DAY)
    taken = stages(site)
    show("The whole study", f"{whole}; " + ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in taken.items()))
    store = site.config.store.url.database
    show("The store", execute(postgres.url(), "SELECT pg_size_pretty(pg_database_size(%s))", [store])[0][0])

    days = [timed(site, "run", "--until", LAST_DAY + (1 + offset) * DAY) for offset in range(NEW_DAYS)]
    day, today = sorted(days, key=lambda cost: cost.wall)[NEW_DAYS // 2], LAST_DAY + NEW_DAYS * DAY
    show("One new day", f"{day}, the median of {[round(cost.wall, 1) for cost in days]}; {stages(site)}")
    show("A pass with nothing new", timed(site, "run", "--until", today))
    for command in ("--help", "explain", "check", "export scores", "export components", "audit verify", "report"):
        show(command, timed(site, *command.split()))

    execute(postgres.url(), f"CREATE DATABASE {store}_twin TEMPLATE {store}")
    two = timed(site, "run", cores=2)
    one = timed(site.edit(store=postgres.url(f"{store}_twin")), "run", cores=1)
    show(f"{BACKFILL_DAYS} more days", f"{one.wall / two.wall:.2f} times as fast on two cores, {two}, as on one, {one}")
    serving(site, simulated.first_day + 200 * DAY)

    after = plain_method.run(site, today)
    before = plain_method.run(site, simulated.first_day + (REFERENCE_DAYS + 40) * DAY, sampled_draws=2)
    show("The plain method's day", f"{after.seconds:.0f} s after the shift, and {before.seconds:.0f} s before it")
    show("Agreement", f"distances {max(after.worst_distance, before.worst_distance):.0e}, MMC+ {after.worst_score:.0e}")
    show(
        "One new day",
        f"{after.seconds / day.wall:.0f} times the plain method ({after.seconds / day.cpu:.0f} in CPU time)",
    )
    windows, plain = scored_days + SHUFFLED_WINDOWS, min(after.seconds, before.seconds)
    each = (taken["calibrate"] + taken["score"]) / windows
    show(
        "Calibration and backfill",
        f"{each:.2f} s for each of {windows} windows, {plain / each:.0f} times the plain method's cheaper day "
        f"({plain * windows / whole.cpu:.0f} in CPU time)",
    )


def serving(site: Site, old_day: date) -> None:
    with site.serve() as exporter:
        exporter.wait_for_log("up to date")
        time.sleep(1)
        seconds = []
        for query in ("", *(f"?model={MODEL}&{rest}" for rest in ("point_of_care=Emergency", f"day={old_day}"))) * 2:
            started = time.perf_counter()
            exporter.get(f"/{query}")
            seconds.append(time.perf_counter() - started)
        show("A page", f"at most {max(seconds[:3]):.2f} s at first, and {statistics.median(seconds[3:]):.3f} s again")
        show("serve between passes", f"{exporter.value('process_resident_memory_bytes') / 2**20:.0f} MB")
