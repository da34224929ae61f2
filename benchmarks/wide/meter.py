"""Measuring a command from a cold start, or a call in this process, and laying the readings out."""

import gc
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.running import DERMPI

_MOST_CALLS, _ENOUGH_SECONDS = 9, 0.3
# A child starts with its parent's peak memory as its own, so a small process stands between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(bool(status))
"""


class Reading(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float  # a command's peak, or what a call added to this process's; mapped files count


class Line(NamedTuple):
    """One feature through one interface. No input may take more than `budget` seconds."""

    feature: str
    interface: str
    budget: float
    readings: dict[str, Reading]


def command(*arguments: object) -> Reading:
    launch = [sys.executable, "-S", "-c", _LAUNCHER, DERMPI, *map(str, arguments)]
    return Reading(*map(float, subprocess.run(launch, stdout=subprocess.PIPE, check=True).stdout.split()))


def once(work: Callable[[], object]) -> Reading:
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    resident, start, processor_start = _peak(), time.perf_counter(), time.process_time()
    outcome = work()
    seconds, processor_seconds = time.perf_counter() - start, time.process_time() - processor_start
    if (status := getattr(outcome, "status_code", 200)) != 200:
        raise RuntimeError(f"{outcome.request.path} answered {status}.")
    return Reading(seconds, processor_seconds, _peak() - resident)


def call(work: Callable[[], object]) -> Reading:
    """The median of several, after a first that sets things up and counts only for its memory."""
    gc.collect()
    first, later = once(work), [once(work)]
    while len(later) < _MOST_CALLS and sum(each.seconds for each in later) < _ENOUGH_SECONDS:
        later.append(once(work))
    seconds, processor_seconds, megabytes = zip(*later, strict=True)
    return Reading(median(seconds), median(processor_seconds), max(first.megabytes, *megabytes))


def table(lines: Iterable[Line]) -> str:
    """Markdown, with a new heading wherever the inputs change. Memory is that of the hungriest input."""
    rows, inputs = [], None
    for line in lines:
        if inputs is None or not line.readings.keys() <= set(inputs):
            inputs = list(line.readings)
            rows += [
                "",
                f"| Feature | Through | {' | '.join(inputs)} | MB |",
                "|---" * (len(inputs) + 3) + "|",
            ]
        times = (_spelt(line.readings[each].seconds) if each in line.readings else "" for each in inputs)
        megabytes = max(each.megabytes for each in line.readings.values())
        memory = f"{megabytes:,.0f}" if line.interface == "command" else f"+{megabytes:,.0f}"
        rows.append(f"| {line.feature} | {line.interface} | {' | '.join(times)} | {memory} |")
    return "\n".join(rows)


def _spelt(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
