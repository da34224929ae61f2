"""Cold processes, with the kernels compiled: the help, one search, and the clinic's service until ready."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.bench_capture import large_atlas
from benchmarks.timing import DATA, limit_row
from tests.fixtures.clinic import open_vault
from tests.running import DERMPI

RUNS = 5


def rows() -> Iterator[dict[str, Any]]:
    atlas, picture = large_atlas(), min((DATA / "isic/full_size").glob("*.jpg"))
    _run("compile")
    yield _row("cold_help", 300, lambda: _run("--help"))
    yield _row("cold_search", 2000, lambda: _run("search", picture, "--atlas", atlas.path), cases=len(atlas))
    with tempfile.TemporaryDirectory() as folder:
        open_vault(Path(folder, "records")).close()
        yield _row("service_start", 5000, lambda: _until_ready(atlas.path, Path(folder)), cases=len(atlas))


def _row(name: str, budget_ms: int, seconds: Callable[[], float], **notes: Any) -> dict[str, Any]:
    times = [1000 * seconds() for _ in range(RUNS)]
    return limit_row(name, median(times), "the budget", budget_ms, slowest_ms=round(max(times), 1), **notes)


def _run(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([DERMPI, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _until_ready(atlas: Path, state: Path) -> float:
    """Until the health check passes, with the camera open."""
    command = [DERMPI, "serve", "--simulate", "--port", "0", "--atlas", atlas, "--data", state / "records"]
    environment, start = os.environ | {"STATE_DIRECTORY": str(state)}, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as service:
        try:
            assert service.stdout
            url = f"{service.stdout.readline().split()[-1]}/health"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while (health := json.load(direct.open(url)))["camera"] == "starting":
                time.sleep(0.01)
            assert (health["status"], health["camera"]) == ("ok", "ready"), health
            return time.perf_counter() - start
        finally:
            service.terminate()
