"""`python -m benchmarks [NAME...]` runs `rows()` of each `bench_NAME` module.

`bench.json` gets the rows that time us against an alternative. A row with `most` has none: it may take
at most that many times a budget, or its own time on a small input, and goes to `limits.json`.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.timing import BUILD, rows_of

# One core for both sides, set before any library sizes its thread pool.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["OMP_NUM_THREADS"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A pinned OpenBLAS core type would hold the peers back.
for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(pinned, None)

modules = [f"bench_{name}" for name in sys.argv[1:]]
every = sorted(path.stem for path in Path(__file__).parent.glob("bench_*.py"))
modules = modules or sorted(every, key="bench_slow_link".__ne__)  # first, as it alone needs no idle cores
BUILD.mkdir(exist_ok=True)
tables: dict[str, list[dict[str, object]]] = {"bench": [], "limits": []}
for module in modules:
    # A process each, so that none is timed with what another has left in memory.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        found = process.submit(rows_of, module).result()
    for row in found:
        share = row["ours_ms"] / row["peer_ms"]
        verdict = f"{share:.2f} of at most {row['most']}" if "most" in row else f"{1 / share:.1f}x faster"
        print(f"{verdict:20} {json.dumps(row)}", flush=True)
        tables["limits" if "most" in row else "bench"].append(row)
    for name, rows in tables.items():  # after each module, so that a later failure loses no row
        (BUILD / f"{name}.json").write_text(json.dumps(rows, indent=2) + "\n")
