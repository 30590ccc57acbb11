"""The figures of docs/evidence/speed.md: python -m benchmarks [NAME...]

Each feature is timed through the installed command or over HTTP, on PostgreSQL. All of it takes about an hour.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed import growth, ingest, late_labels, real_vectors, scrapes, study
from tests.services import Postgres


def _script(module: str, *_: object) -> None:
    subprocess.run([sys.executable, "-m", module], check=True)


BENCHMARKS = {
    "small": partial(study.run, "small"),
    "paper": partial(study.run, "paper"),
    "ingest": ingest.run,
    "labels": late_labels.run,
    "tenfold": growth.volume,
    "history": growth.history,
    "scrapes": scrapes.run,
    "real": real_vectors.run,
    **{name: partial(_script, f"benchmarks.{name}") for name in ("transport", "sketch", "embedding")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS), metavar="NAME", help=", ".join(BENCHMARKS))
    chosen = {name: BENCHMARKS[name] for name in parser.parse_args().names}
    postgres = Postgres(in_memory=False)
    try:
        postgres.start()
        for name, benchmark in chosen.items():
            print(f"\n## {name}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                benchmark(postgres, Path(folder))
    finally:
        postgres.remove()


if __name__ == "__main__":
    main()
