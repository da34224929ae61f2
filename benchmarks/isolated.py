"""Orthanc runs only where loopback is the sole interface, so its benchmarks run in a second process."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tests.fixtures.archive import ISOLATED, is_isolated


def isolated_rows(module: str) -> Iterator[dict[str, Any]]:
    """From running `module`, whose `__main__` block calls `print_rows`."""
    command = [*ISOLATED, sys.executable, "-m", module]
    yield from map(json.loads, subprocess.check_output(command).splitlines())


def print_rows(measure: Callable[[], Iterable[dict[str, Any]]]) -> None:
    """Started by hand, the module first moves into such a namespace."""
    if not is_isolated():
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, *sys.orig_argv[1:]])
    for row in measure():
        print(json.dumps(row), flush=True)
