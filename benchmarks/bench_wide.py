"""Every feature on inputs from very small to very large, each against a budget. It prints a Markdown table.

`WIDE="pictures records"` picks some parts. A screen's time is the server's, from request to finished page.
The budgets are what seems reasonable to wait on a desktop's core. The first run needs 6 GB under `build/`.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import limit_row
from benchmarks.wide import atlases, inputs, pictures, records
from benchmarks.wide.meter import command, table

PARTS = {"pictures": pictures, "atlases": atlases, "records": records}


def rows() -> Iterator[dict[str, Any]]:
    command("compile")
    inputs.CACHE.mkdir(exist_ok=True)
    lines = []
    for part in os.environ.get("WIDE", "").split() or PARTS:
        with tempfile.TemporaryDirectory(dir=inputs.CACHE) as scratch:  # on a real disk, as records are
            for line in PARTS[part].lines(Path(scratch)):
                lines.append(line)
                slowest = max(line.readings, key=lambda each: line.readings[each].seconds)
                reading = line.readings[slowest]
                yield limit_row(
                    f"{line.feature} ({line.interface}): {slowest}",
                    reading.seconds * 1000,
                    "budget",
                    line.budget * 1000,
                    processor_ms=round(reading.processor_seconds * 1000, 1),
                    megabytes=round(max(each.megabytes for each in line.readings.values())),
                )
    print(table(lines))
