"""The tables from which the outcomes of any dates are read at once. A device and a hub keep the same."""

import json
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dermpi.atlas.cases import Modality
from dermpi.care.state import LesionState
from dermpi.errors import FieldError
from dermpi.outcomes.drift import KEPT, MEASURES, Drift, Series, apart_from_the_fleet, readings_of
from dermpi.outcomes.lesions import Cell, Outcome, Source, Stepped, outcome_of
from dermpi.storage.bodies import decode, encode
from dermpi.storage.database import Database
from dermpi.wording import N_

# A device's sixth migration holds this, so a change needs another migration there.
SCHEMA = """
-- `model` is set where its thresholds can be judged. `answer`, `told` and `report` are waits in days.
CREATE TABLE outcomes (
    lesion TEXT PRIMARY KEY, day INTEGER NOT NULL, device TEXT NOT NULL, source BLOB NOT NULL,
    cell BLOB NOT NULL, model TEXT, step INTEGER NOT NULL, missed INTEGER NOT NULL,
    answer INTEGER, told INTEGER, report INTEGER, body BLOB NOT NULL);
CREATE INDEX outcomes_kinds ON outcomes (cell, device, source, day);
CREATE INDEX outcomes_steps ON outcomes (model, cell, step) WHERE model NOT NULL;
CREATE INDEX outcomes_missed ON outcomes (day, device) WHERE missed;
CREATE INDEX outcomes_waits ON outcomes (answer, told, report, day, device)
    WHERE answer NOT NULL OR report NOT NULL;
-- `body` is a reading's row, as little-endian doubles.
CREATE TABLE readings (
    device TEXT NOT NULL, ordinal INTEGER NOT NULL, lesion TEXT NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (device, ordinal, lesion)) WITHOUT ROWID;
CREATE INDEX readings_lesion ON readings (lesion);
"""

_READING = struct.Struct(f"<{2 + len(MEASURES)}d")


@dataclass(frozen=True)
class Scope:
    """The lesions whose first picture was taken on these days, both included, and by these devices."""

    first: date | None = None
    last: date | None = None
    devices: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise FieldError(N_("The first day is after the last. Swap them."), "from")


class Counted(NamedTuple):
    device: str
    source: Source
    cell: Cell
    lesions: int


def reckon(database: Database, lesion: str, state: LesionState | None) -> None:
    """Bring the outcomes' index up to date for one lesion, in the transaction of every change to it.

    It has no state once it is erased.
    """
    outcome = outcome_of(state) if state else None
    if (outcome and encode(outcome)) != database.value("SELECT body FROM outcomes WHERE lesion = ?", lesion):
        database.run("DELETE FROM outcomes WHERE lesion = ?", lesion)
        if outcome:
            _enter(database, outcome)
    readings = (
        {(state.clinic.device, each.order, _READING.pack(*each.row)) for each in readings_of(state)}
        if state
        else set()
    )
    if readings != {*database.rows("SELECT device, ordinal, body FROM readings WHERE lesion = ?", lesion)}:
        database.run("DELETE FROM readings WHERE lesion = ?", lesion)
        for reading in readings:
            database.run(
                "INSERT OR REPLACE INTO readings (device, ordinal, body, lesion) VALUES (?, ?, ?, ?)",
                *reading,
                lesion,
            )


def _enter(database: Database, outcome: Outcome) -> None:
    database.insert(
        "outcomes",
        lesion=outcome.lesion,
        day=outcome.day.toordinal(),
        device=outcome.device,
        source=encode(outcome.source),
        cell=encode(outcome.cell),
        model=outcome.basis.model if outcome.basis and outcome.modality is Modality.DERMOSCOPY else None,
        step=outcome.step,
        missed=outcome.cell.missed,
        **dict(zip(("answer", "told", "report"), outcome.days, strict=True)),
        body=encode(outcome),
    )


class Outcomes:
    """The queries behind the outcomes' pages.

    Each query but `all` reads one narrow index, in its own order, and so never sorts the lesions.
    """

    def __init__(self, database: Database) -> None:
        self._db = database

    def counted(self, scope: Scope) -> list[Counted]:
        source, values = _within("kinds", scope)
        rows = self._db.rows(
            f"SELECT device, source, cell, count(*) {source} GROUP BY cell, device, source", *values
        )
        return [Counted(device, _source(source), _cell(cell), count) for device, source, cell, count in rows]

    def stepped(self, model: str) -> Stepped:
        """All dermoscopy that the model has judged. No dates can be picked, since they could flatter it."""
        query = "SELECT cell, step, count(*) FROM outcomes WHERE model = ? GROUP BY cell, step"
        return {(_cell(cell), step): count for cell, step, count in self._db.rows(query, model)}

    def waits(self, scope: Scope) -> list[list[int]]:
        """The days to an answer, to telling the patient, and to histology."""
        source, values = _within("waits", scope, "(answer NOT NULL OR report NOT NULL)")
        rows = self._db.rows(f"SELECT answer, told, report, count(*) {source} GROUP BY 1, 2, 3", *values)
        days: list[Counter[int]] = [Counter(), Counter(), Counter()]
        for *waits, count in rows:
            for tally, wait in zip(days, waits, strict=True):
                if wait is not None:
                    tally[wait] += count
        return [list(each.elements()) for each in days]

    def count_missed(self, scope: Scope) -> int:
        source, values = _within("missed", scope, "missed")
        return self._db.value(f"SELECT count(*) {source}", *values)

    def missed(self, scope: Scope, page: slice) -> list[Outcome]:
        """The cancers that were not flagged, newest first."""
        source, values = _within("missed", scope, "missed")
        query = f"SELECT body {source} ORDER BY day DESC LIMIT ? OFFSET ?"
        return [
            decode(Outcome, each)
            for each in self._db.column(query, *values, page.stop - page.start, page.start)
        ]

    def all(self, scope: Scope) -> Iterator[Outcome]:
        """Every outcome, by day and then by random id, which tells nothing of who came first."""
        source, values = _within("kinds", scope)
        return (
            decode(Outcome, each)
            for each in self._db.column(f"SELECT body {source} ORDER BY day, lesion", *values)
        )

    def drifts(self, devices: Sequence[str]) -> dict[str, list[Drift]]:
        """The drifts of each device that has any: from its own past, and from the others."""
        each_own = {
            each: watched(
                self._db, each, self._db.value("SELECT max(ordinal) FROM readings WHERE device = ?", each)
            )
            for each in devices
        }
        fleet = {name: series for name, (series, _) in each_own.items()}
        found = {name: sorted(own | apart_from_the_fleet(fleet, name)) for name, (_, own) in each_own.items()}
        return {name: drifts for name, drifts in found.items() if drifts}


@lru_cache(1000)
def watched(database: Database, device: str, newest: int | None) -> tuple[Series, set[Drift]]:
    """`newest` has it worked out again with each new picture."""
    query = f"SELECT body FROM readings WHERE device = ? ORDER BY ordinal DESC LIMIT {KEPT}"
    rows = np.frombuffer(b"".join(database.column(query, device)), "<f8").reshape(-1, _READING.size // 8)
    series = Series.of(rows[::-1])
    return series, series.drifts()


@lru_cache(10_000)
def _cell(body: bytes) -> Cell:
    return decode(Cell, body)


@lru_cache(1000)
def _source(body: bytes) -> Source:
    return decode(Source, body)


def _within(index: str, scope: Scope, condition: str = "1") -> tuple[str, list[object]]:
    source = f"FROM outcomes INDEXED BY outcomes_{index} WHERE {condition} AND day BETWEEN ? AND ?"
    days: list[object] = [(scope.first or date.min).toordinal(), (scope.last or date.max).toordinal()]
    if scope.devices is None:
        return source, days
    return f"{source} AND +device IN (SELECT value FROM json_each(?))", [*days, json.dumps(scope.devices)]
