"""Timing two implementations in one run."""

import importlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

Input = TypeVar("Input")

DATA = Path(os.environ.get("DERMPI_DATA", "../shared/data"))
BUILD = Path("build")


def rows_of(module: str) -> list[dict[str, Any]]:
    return list(importlib.import_module(f"benchmarks.{module}").rows())


def side_by_side(
    name: str,
    ours: Callable[[Input], object],
    peer_name: str,
    peer: Callable[[Input], object],
    inputs: Sequence[Input],
    **notes: Any,
) -> dict[str, Any]:
    """One row of `bench.json`: median times over `inputs`, taken in turns so that both meet the same load."""
    ours(inputs[0])
    peer(inputs[0])
    pairs = [(milliseconds(ours, each), milliseconds(peer, each)) for each in inputs]
    ours_ms, peer_ms = (round(median(times), 3) for times in zip(*pairs, strict=True))
    return {"name": name, "ours_ms": ours_ms, "peer": peer_name, "peer_ms": peer_ms, **notes}


def limit_row(
    name: str, ours_ms: float, peer: str, peer_ms: float, most: float = 1, **notes: Any
) -> dict[str, Any]:
    """One row of `limits.json`: ours may take `most` times a budget, or times some smaller job."""
    times = {"ours_ms": round(ours_ms, 2), "peer": peer, "peer_ms": round(peer_ms, 2)}
    return {"name": name, **times, "most": most, **notes}


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1000
