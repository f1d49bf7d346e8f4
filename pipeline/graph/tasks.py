"""Running pure tasks: in this process, on local workers, or on a Dask cluster."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numba
import psutil
from threadpoolctl import threadpool_limits

from sigfactor.pipeline.keys.code import INSTALLED
from sigfactor.runtime.cache import Cache
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.user_files import offered_folders, refresh_worker

Task = Callable[[], None]
"""Computes results from its own arguments and puts them in the cache. Running it twice does no harm."""

Progress = Callable[[str, int, int], None]
"""A callback that is given the stage, the number of its tasks that are done, and the number in all."""

_MOST_DEFAULT_WORKERS = 8


@dataclass
class Runner:
    """Runs each stage's tasks, and records what the stage cost.

    Attributes
    ----------
    cache
        Where tasks put their results.
    executor, slots
        The workers, and how many tasks they take at once. With no executor, tasks run in this process.
    progress
        Is told of each stage as it goes.
    timings, peak_memory_mb, computed
        By stage: its seconds, its peak memory, and how many results the cache lacked.
    """

    cache: Cache
    executor: Executor | None = None
    slots: int = 1
    progress: Progress | None = None
    timings: dict[str, float] = field(default_factory=dict)
    peak_memory_mb: dict[str, int] = field(default_factory=dict)
    computed: dict[str, int] = field(default_factory=dict)

    @contextmanager
    def working(
        self, workers: int | None = None, scheduler: str | None = None, progress: Progress | None = None
    ) -> Iterator[Self]:
        """Have workers run the tasks, until the block ends.

        Parameters
        ----------
        workers, scheduler, progress
            As in `rebuild`.
        """
        self.progress = progress
        pool = _local(workers) if scheduler is None else _cluster(scheduler)
        with pool as (executor, slots):
            self.executor = executor
            self.slots = slots
            yield self
        self.executor = None

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Record the time of a block, and the peak memory of this process and its workers."""
        self._tell(name, 0, 0)
        finished = threading.Event()
        start = time.perf_counter()

        def watch() -> None:
            while True:
                memory_mb = _memory_mb(with_workers=self.executor is not None)
                self.peak_memory_mb[name] = max(self.peak_memory_mb.get(name, 0), memory_mb)
                if finished.wait(0.25):
                    return

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
            self.timings[name] = round(self.timings.get(name, 0) + time.perf_counter() - start, 3)

    def missing(self, stage: str, keys: Sequence[str]) -> set[str]:
        """The `keys` that are not in the cache. They are counted against `stage`."""
        self.cache.hold(keys)
        absent = {key for key in set(keys) if self.cache.checksum(key) is None}
        self.computed[stage] = self.computed.get(stage, 0) + len(absent)
        return absent

    def run(self, stage: str, makers: Sequence[Callable[[], Task]], *, light: bool = False) -> None:
        """Run some tasks, and wait for them all.

        Parameters
        ----------
        stage
            The name under which their progress is told.
        makers
            Each makes one task. It is called only when a worker is free, since a task's arguments may be large.
        light
            Run them in this process, as a lone task always is: a worker would spend longer on its imports.
        """
        if self.executor is None or light or len(makers) == 1:
            for done, make in enumerate(makers, 1):
                _on_one_thread(make())
                self._tell(stage, done, len(makers))
            return
        waiting = list(reversed(makers))
        running: set[Future[None]] = set()
        try:
            while waiting or running:
                while waiting and len(running) < self.slots:
                    make = waiting.pop()
                    running.add(self.executor.submit(_on_a_worker, make()))
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    future.result()
                self._tell(stage, len(makers) - len(waiting) - len(running), len(makers))
        except BrokenExecutor:
            raise InputError(
                "A worker was killed, perhaps for lack of memory. Run again with fewer --workers to resume."
            ) from None
        finally:
            for future in running:
                future.cancel()

    def _tell(self, stage: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(stage, done, total)


@dataclass
class _SentOnce:
    """Unpickles as its one task, and lets go of that when pickled. The pool would hold it until the worker is done."""

    tasks: list[Task]

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self.tasks.pop(),)


@contextmanager
def _local(workers: int | None) -> Iterator[tuple[Executor | None, int]]:
    import loky

    workers = workers or min(loky.cpu_count(), _MOST_DEFAULT_WORKERS)
    if workers == 1:
        yield None, 1
        return
    # loky would take the import of PyTorch for a memory leak. The time-out ends workers whose parent was killed.
    environment = {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}

    class Pool(loky.ProcessPoolExecutor):  # type: ignore[misc]
        def submit(self, function: Callable[[Task], None], task: Task) -> Future[None]:
            future: Future[None] = super().submit(function, _SentOnce([task]))
            return future

    pool = Pool(workers, timeout=60, env=environment)
    try:
        yield pool, workers
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs Dask: run pip install '.[dask]' in sigfactor's checkout.") from None
    try:
        client = Client(address, set_as_default=False)
        client.wait_for_workers(1, timeout=60)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler with a worker answers at {address}: {error}") from None
    with client, warnings.catch_warnings():
        threads = client.nthreads()
        if max(threads.values()) > 1:
            raise InputError(
                "Tasks in one process would share PyTorch's seed and give other results on every run. "
                "Start the workers with `dask worker --nthreads 1 --nworkers N --memory-limit 0`."
            )
        _prepare_workers(client)
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield client.get_executor(pure=False), len(threads)
        except KilledWorker:
            raise InputError(
                "Dask's workers were killed again and again on one task, perhaps for lack of memory. Start fewer of "
                "them, with `--memory-limit 0`, and run again to resume."
            ) from None


def _prepare_workers(client: Any) -> None:
    """A worker outlives a run, and must not save the results of old code under the keys of the new."""
    for address, installed in client.run(_installed, on_error="return").items():
        if not isinstance(installed, str) or installed != INSTALLED:
            raise InputError(
                f"The Dask worker at {address} does not run the same sigfactor as this process. Install the same "
                "version on every machine, and then start the workers again."
            )
    client.run(refresh_worker, offered_folders())


def _installed() -> str:
    return INSTALLED


def _on_a_worker(task: Task) -> None:
    numba.set_num_threads(1)
    _on_one_thread(task)


def _on_one_thread(task: Task) -> None:
    with threadpool_limits(1):
        task()


def _memory_mb(*, with_workers: bool) -> int:
    """The memory of this process. Adding its workers' is slow, since all the machine's processes are searched."""
    workers = psutil.Process().children(recursive=True) if with_workers else []
    total = 0
    for process in (psutil.Process(), *workers):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total >> 20
