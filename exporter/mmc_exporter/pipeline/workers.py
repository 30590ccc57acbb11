"""Where tasks run: on this machine's cores, or on a Dask cluster. Both call the same functions."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from loky import cpu_count
from threadpoolctl import threadpool_limits

from mmc_exporter.detectors.mmc_plus.distances import Distance, DistanceTask, Runner, measure_distances
from mmc_exporter.errors import ExporterError
from mmc_exporter.progress import progress

T = TypeVar("T")


class Workers:
    """Runs tasks on this machine's threads, or on a Dask cluster.

    It starts the threads or connects at first need, so a pass with nothing to do needs neither.
    """

    def __init__(self, scheduler: str | None, cleanup: ExitStack) -> None:
        self._scheduler, self._cleanup = scheduler, cleanup
        self._executor: Executor | None = None

    def measure(
        self, tasks: Sequence[DistanceTask], advance: Callable[[float], object], amount: float
    ) -> list[list[Distance | None]]:
        """Measure the tasks, the longest first, and report `amount` of progress in all."""
        pieces = [(index, piece) for index, task in enumerate(tasks) for piece in task.split()]
        costs = [piece.cost for _, piece in pieces]
        total = sum(costs)
        # The solver holds no lock on the interpreter, so a thread for each task beats threads inside each product.
        with threadpool_limits(1):
            order = sorted(range(len(pieces)), key=costs.__getitem__, reverse=True)
            futures = {self._pool().submit(measure_distances, pieces[number][1]): number for number in order}
            found = {}
            for future in as_completed(futures):
                found[futures[future]] = future.result()
                advance(amount * costs[futures[future]] / total)
        results: list[list[Distance | None]] = [[] for _ in tasks]
        for number, (index, _) in enumerate(pieces):
            results[index] += found[number]
        return results

    def runner(self, title: str) -> Runner:
        """A `Runner` that calls `measure`, with a progress bar for each call."""

        def run(tasks: Sequence[DistanceTask]) -> list[list[Distance | None]]:
            with progress(title, 1) as advance:
                return self.measure(tasks, advance, 1)

        return run

    def each(self, function: Callable[[Any], T], arguments: Sequence[Any]) -> Iterator[T]:
        """Map a function that keeps a whole machine busy by itself over the arguments, with the results in order."""
        return self._pool().map(function, arguments) if self._scheduler else map(function, arguments)

    def _pool(self) -> Executor:
        if self._executor is None:
            self._executor = self._connect(self._scheduler) if self._scheduler else self._threads()
        return self._executor

    def _threads(self) -> Executor:
        threads = ThreadPoolExecutor(cpu_count())  # loky's count respects a container's limit
        self._cleanup.callback(threads.shutdown, cancel_futures=True)
        return threads

    def _connect(self, address: str) -> Executor:
        try:
            from distributed import Client
        except ImportError:
            raise ExporterError("dask_scheduler: Dask is not installed. Install mmc-exporter[dask].") from None
        try:
            client = self._cleanup.enter_context(Client(address, timeout=30, set_as_default=False))
            client.wait_for_workers(1, timeout=120)
        except (OSError, ValueError) as error:
            raise ExporterError(
                f"dask_scheduler: no scheduler with a worker answers at {address} ({type(error).__name__}). "
                "Start the cluster, or remove the setting to work on this machine."
            ) from None
        return client.get_executor(pure=False)


@contextmanager
def open_workers(scheduler: str | None) -> Iterator[Workers]:
    # BLAS counts the host's cores, and not those that a container allows.
    with threadpool_limits(cpu_count()), ExitStack() as cleanup:
        yield Workers(scheduler, cleanup)
