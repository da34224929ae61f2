"""How kernels are compiled and spread over cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from dermpi.workers import core_count

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Enough to vectorise sums, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _LeanCache(FunctionCache):
    """numba's cache, but it loads a kernel without first importing the whole compiler and SciPy's BLAS.

    Those cost every process a quarter of a second and 50 MB, and machine code needs only the runtime.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile on first call into numba's persistent cache. Kernels release the GIL and check no bounds.

    The cache watches only the kernel's own file, so a kernel should call no kernel from another one.
    One that every search loads should use `sum(array)`, not NumPy's reductions, which import SciPy's BLAS.
    """
    compiled: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    compiled._cache = _LeanCache(function)
    return cast(Function, compiled)


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(core_count(), thread_name_prefix="kernel")


def across_cores(work: Callable[[int, int], Result], total: int, *, least: int = 1) -> list[Result]:
    """Run `work(start, stop)` over bands of `range(total)`, each at least `least` long, one per core.

    Plain threads stand in for numba's `parallel`, whose default back end aborts when two requests overlap.
    """
    if total < 2 * least or (bands := min(core_count(), total // least)) == 1:
        return [work(0, total)]
    first, *rest = pairwise(total * band // bands for band in range(bands + 1))
    pending = [_pool(os.getpid()).submit(work, *band) for band in rest]
    return [work(*first), *(future.result() for future in pending)]
