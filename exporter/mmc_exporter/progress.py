"""Progress and time left on long work."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 10


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], object]]:
    """Yield a function that adds finished work. A terminal gets a bar; a log gets a line now and then."""
    if sys.stderr.isatty():
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
        with tqdm(desc=title, total=total, bar_format=layout, delay=1, smoothing=0) as bar:
            yield bar.update
        return

    started = logged = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        now = time.monotonic()
        if now - logged >= LOG_EVERY_SECONDS and 0 < done < total:
            logged = now
            left = tqdm.format_interval((now - started) * (total - done) / done)
            log.info("%s: %.0f%%, %s left", title, 100 * done / total, left)

    yield advance
