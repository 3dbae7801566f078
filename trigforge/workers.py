"""Runs one function on many items: in this process, on this machine's cores, or on a Dask cluster."""

import signal
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cloudpickle
import loky

from trigforge.golden.errors import RefusedError

#: How many times in a row the workers may die with nothing finished.
LIVES = 3


@lru_cache(1)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    return cloudpickle.loads(zlib.decompress(packed))


def _call(packed: bytes, item: object) -> object:
    """A worker unpacks the function once, and so keeps what that has built."""
    return _unpacked(packed)(item)


@dataclass(frozen=True)
class Workers:
    #: Processes on this machine. By default there is one for each core.
    jobs: int | None = None
    #: The address of a Dask scheduler, whose workers then serve instead.
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise RefusedError(f"There must be 1 or more jobs, not {self.jobs}.")

    @property
    def count(self) -> int:
        return self.jobs or loky.cpu_count()

    def are_here(self, items: int) -> bool:
        """Whether that many items are done in this process."""
        return not self.scheduler and min(self.count, items) <= 1

    def map[Outcome](
        self, work: Callable[[Any], Outcome], items: Sequence[Any], progress: Callable[[float], None]
    ) -> list[Outcome]:
        """`work` on each item, in their order. What a worker was doing when it died is done again."""
        done: dict[int, Any] = {}
        if self.are_here(len(items)):
            for index, item in enumerate(items):
                progress(index / len(items))
                done[index] = work(item)
            return list(done.values())
        packed, lives = zlib.compress(cloudpickle.dumps(work), 1), LIVES
        while left := [index for index in range(len(items)) if index not in done]:
            if not lives:
                raise RefusedError(f"The workers died {LIVES} times in a row. If memory ran out, use fewer jobs.")
            lives -= 1
            with suppress(BrokenExecutor), self._executor(len(left)) as pool:
                futures = {pool.submit(_call, packed, items[index]): index for index in left}
                waiting = set(futures)
                while waiting:
                    progress(len(done) / len(items))
                    finished, waiting = wait(waiting, 0.5, FIRST_COMPLETED)
                    for future in finished:
                        done[futures[future]], lives = future.result(), LIVES
        return [done[index] for index in range(len(items))]

    @contextmanager
    def _executor(self, most: int) -> Iterator[Executor]:
        if self.scheduler is None:
            with processes(min(self.count, most)) as pool:
                yield pool
            return
        try:
            from distributed import Client, KilledWorker
        except ImportError as error:
            raise RefusedError('A Dask cluster needs the extra `dask`: pip install ".[dask]"') from error
        try:
            client = Client(self.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RefusedError(f"No Dask scheduler answers at {self.scheduler}: {error}") from error
        with client:
            try:
                yield client.get_executor(pure=False)
            except KilledWorker as error:
                raise BrokenExecutor from error


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """New processes, which do not run the user's script again. Ctrl-C is for this one alone, which then ends them."""
    pool = loky.ProcessPoolExecutor(count, initializer=_ignore_interrupts)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


class ShortLived(ExitStack):
    """One process, which is replaced after `uses` calls, or when it has died."""

    def __init__(self, uses: int) -> None:
        super().__init__()
        self._uses = self._used = uses

    def submit[Outcome](self, work: Callable[[Any], Outcome], item: object) -> Future[Outcome]:
        if self._used < self._uses:
            with suppress(BrokenExecutor):
                self._used += 1
                return self._pool.submit(work, item)
        self.close()
        self._pool: Executor = self.enter_context(processes(1))
        self._used = 1
        return self._pool.submit(work, item)
