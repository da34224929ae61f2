"""Long batches of independent work, spread over the cores."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from dermpi.errors import DermpiError
from dermpi.wording import N_

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_STARTING = 200  # items; fewer go to threads, since a process takes seconds to load its kernels
_BATCH = 8
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


def in_workers(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(work, items)` in one single-threaded process per core, with a few batches in memory at a time."""
    remaining = iter(items)
    first = list(islice(remaining, WORTH_STARTING))
    yield from map(work, first[:1])  # any kernel that is not yet cached compiles once, here
    if len(first) < WORTH_STARTING or core_count() == 1:
        yield from in_threads(work, chain(first[1:], remaining))
        return

    # Unlike the standard library's, these workers neither fork a threaded process nor re-run `__main__`.
    from joblib.externals.loky import ProcessPoolExecutor

    remaining = chain(first[1:], remaining)
    pool = ProcessPoolExecutor(core_count(), initializer=_settle, initargs=(os.getpid(),), env=_ONE_THREAD)
    try:
        yield from _in_order(pool, work, remaining, _BATCH, ahead=6 * core_count())
    except BrokenExecutor as error:
        raise DermpiError(
            N_("A worker process was killed, perhaps for lack of memory. Try again.")
        ) from error


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], batch: int = 1) -> Iterator[Result]:
    """`map(work, items)` in threads, for work that is mostly done outside Python.

    Each holds one `batch` at a time.
    """
    yield from _in_order(ThreadPoolExecutor(core_count()), work, iter(items), batch, ahead=core_count())


def give_way(niceness: int) -> None:
    """Lower the priority of this thread, and of those that it starts, by up to 19 steps."""
    thread = os.PRIO_PROCESS, threading.get_native_id()
    os.setpriority(*thread, os.getpriority(*thread) + niceness)


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_order(
    pool: Executor, work: Callable[[Item], Result], items: Iterator[Item], size: int, ahead: int
) -> Iterator[Result]:
    pending: deque[Any] = deque()
    try:
        while batch := list(islice(items, size)):
            pending.append(pool.submit(_run, work, batch))
            if len(pending) > ahead:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown()


def _run(work: Callable[[Item], Result], batch: list[Item]) -> list[Result]:
    return [work(item) for item in batch]


def _settle(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
