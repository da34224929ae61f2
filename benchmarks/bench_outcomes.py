"""A hub's outcomes at 100,000 lesions from 50 devices. `OUTCOMES_LESIONS` gives another number."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from flask import Flask

from benchmarks.kept_hub import kept_hub
from benchmarks.timing import limit_row, milliseconds
from dermpi.care.entities import Role
from dermpi.demo import synthetic_atlas
from dermpi.outcomes import index
from dermpi.records.upkeep.vault import Vault
from dermpi.retrieval.search import Searcher
from dermpi.settings import Settings
from dermpi.web.hub.staff.app import create_staff
from tests.fixtures.staff import logged_in

LESIONS = int(os.environ.get("OUTCOMES_LESIONS", 100_000))
BUDGET_MS, REPEATS = 300, 7
PAGES = {
    "outcomes page": "/outcomes",
    "outcomes page, by device": "/outcomes?by=device",
    "outcomes page, one clinic": "/outcomes?clinic=Clinic+3&by=phototype",
    "missed cancers page": "/outcomes/missed",
    "threshold page": "/outcomes/threshold",
}


@contextmanager
def crowded_screens(lesions: int) -> Iterator[Flask]:
    with TemporaryDirectory() as folder, kept_hub(lesions) as hub, closing(Vault(hub.data)) as vault:
        atlas = synthetic_atlas(Path(folder, "atlas"), 7)
        vault.open_with(hub.store.key)
        yield create_staff(hub, vault, Searcher(atlas), Settings())


def rows() -> Iterator[dict[str, Any]]:
    with crowded_screens(LESIONS) as app:
        client = logged_in(app, Role.ADMINISTRATOR)

        def fetch(path: str) -> None:
            index.watched.cache_clear()  # as if every device had sent a picture since the last look
            assert client.get(path).status_code == 200

        for name, path in PAGES.items():
            fetch(path)
            times = [milliseconds(fetch, path) for _ in range(REPEATS)]
            notes = {"lesions": LESIONS, "slowest_ms": round(max(times))}
            yield limit_row(f"hub's {name}", median(times), "budget", BUDGET_MS, **notes)
