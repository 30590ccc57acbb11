"""Prints the figures of docs/evidence/detection.md: make detection"""

import argparse
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.detection import rivals, tables
from benchmarks.detection.cache import Cache
from benchmarks.detection.streams import DEVELOPMENT, HELD_OUT
from benchmarks.detection.study import Study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path(".detection_cache/results.db"))
    parser.add_argument("--peers", type=Path, help="the Python of a virtualenv that has peers.lock installed")
    parser.add_argument("--nih", action="store_true", help="also replay the NIH stream")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of nih-stream.csv.gz")
    parser.add_argument("--development", action="store_true", help="use the sites that rules may be tuned on")
    options = parser.parse_args()
    options.cache.parent.mkdir(exist_ok=True)
    cache = Cache(options.cache)

    with threadpool_limits(1), rivals.peers(options.peers.absolute()) if options.peers else nullcontext() as peers:
        study = Study(cache, peers)
        for hospital in DEVELOPMENT if options.development else HELD_OUT:
            print(f"{time.process_time():.0f} s: {hospital.name}", file=sys.stderr)
            study.add_hospital(hospital)
        for section in (tables.targets, tables.methods, tables.incidents, tables.rivals_by_incident, tables.details):
            print(section(study), flush=True)
        if options.nih:
            study = Study(cache, peers)
            study.add_nih(options.data)
            print("The NIH stream\n", tables.methods(study), tables.incidents(study), tables.details(study), sep="\n")


if __name__ == "__main__":
    main()
