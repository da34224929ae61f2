"""Which lesions wait for a specialist and in what order, and finding a patient, reckoned from the facts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from dermpi.care.concerns import Concern, Reason, unacknowledged
from dermpi.care.events import Answer, Capture
from dermpi.care.standing import most_pressing, rank
from dermpi.hub.mirror.history import MirroredLesion, read_history
from dermpi.outcomes import index as outcomes
from dermpi.records import names
from dermpi.retrieval.results import Urgency
from dermpi.storage.database import Database
from dermpi.storage.paging import Page, paged

PAGE = 25
COUNT_LIMIT = 1000
UNREAD_SECONDS = 4 * 3600  # that an urgent answer may lie unread before anyone is sent a message

SCHEMA = """
-- Rules 5. Count up when the rules in care/ change, so that every hub reckons afresh.
CREATE TABLE queue (
    lesion TEXT NOT NULL, tray INTEGER NOT NULL, rank INTEGER NOT NULL, since INTEGER NOT NULL,
    first INTEGER NOT NULL, device TEXT NOT NULL, specialist TEXT NOT NULL, reasons INTEGER NOT NULL,
    due INTEGER, PRIMARY KEY (lesion, tray)) WITHOUT ROWID;
CREATE INDEX queue_due ON queue (tray, due, device) WHERE due NOT NULL;
CREATE INDEX queue_order ON queue (tray, rank, since, first, reasons);
CREATE INDEX queue_specialist ON queue (tray, specialist, rank, since, first, reasons);
CREATE INDEX queue_device ON queue (tray, device, rank, since, first, reasons, specialist);
CREATE TABLE patient_words (
    word TEXT NOT NULL, lesion TEXT NOT NULL, others TEXT NOT NULL, PRIMARY KEY (word, lesion)) WITHOUT ROWID;
CREATE INDEX patient_words_lesion ON patient_words (lesion);
"""


class Tray(IntEnum):
    WAITING = 0
    UNACKNOWLEDGED = 1
    ANSWERED = 2


@dataclass(frozen=True)
class Wanted:
    tray: Tray = Tray.WAITING
    specialists: Sequence[str] | None = None  # an empty name is nobody's
    devices: Sequence[str] | None = None
    reason: Reason | None = None
    urgent_only: bool = False
    unless: Reason | None = None


@dataclass(frozen=True)
class Entry:
    lesion: str
    rank: int  # of its urgency
    since: int
    first: int  # the place in the feed of its first fact, which settles a tie


def reckon(database: Database, lesion: str, history: MirroredLesion | None) -> None:
    """Bring the queue's index up to date for one lesion, in the transaction of every change to it.

    It has no history once it is erased.
    """
    _enter(database, lesion, history)
    _index(database, lesion, history)
    outcomes.reckon(database, lesion, history)
    # An answer may arrive after its picture has moved on, and must be reconsidered there too.
    answered = {id for each in history.all(Answer) for id in each.captures} if history else set()
    for capture in answered - {each.id for each in history.all(Capture)} if history else ():
        for other in _lesions_of(database, capture) - {lesion}:
            _enter(database, other, theirs := read_history(database, other))
            outcomes.reckon(database, other, theirs)


def _enter(database: Database, lesion: str, history: MirroredLesion | None) -> None:
    database.run("DELETE FROM queue WHERE lesion = ?", lesion)
    if not history:
        return

    def put(
        tray: Tray, urgency: Urgency | None, since: int, found: Sequence[Concern] = (), due: int | None = None
    ) -> None:
        database.insert(
            "queue",
            lesion=lesion,
            tray=int(tray),
            rank=rank(urgency),
            since=since,
            first=min(each.seq for each in history.facts),
            device=history.clinic.device,
            specialist=names.number_key(history.specialist),
            reasons=sum({_bit(each.reason) for each in found}),
            due=due,
        )

    if found := history.concerns:
        put(Tray.WAITING, found[0].urgency, min(map(history.waiting_since, found)), found, history.due)
    if unread := unacknowledged(history):
        urgent = (each for each in unread if history.urgency_of(each) is Urgency.URGENT)
        put(
            Tray.UNACKNOWLEDGED,
            most_pressing(map(history.urgency_of, unread)),
            min(history.since(each.id) for each in unread),
            due=min((history.since(each.id) + UNREAD_SECONDS for each in urgent), default=None),
        )
    if answers := [each for each in history.replies if not each.typed]:
        put(Tray.ANSWERED, None, max(history.since(each.id) for each in answers))


def _lesions_of(database: Database, capture: str) -> set[str]:
    return set(database.column("SELECT lesion FROM facts WHERE record = ? AND lesion NOT NULL", capture))


def _index(database: Database, lesion: str, history: MirroredLesion | None) -> None:
    words = sorted(names.search_words(history.patient)) if history else []
    others = "".join(f" {word}" for word in words)
    if database.value("SELECT others FROM patient_words WHERE lesion = ? LIMIT 1", lesion) != others:
        database.run("DELETE FROM patient_words WHERE lesion = ?", lesion)
        statement = "INSERT INTO patient_words SELECT value, ?, ? FROM json_each(?)"
        database.run(statement, lesion, others, json.dumps(words))


def _bit(reason: Reason) -> int:
    return 1 << list(Reason).index(reason)


class Queue:
    def __init__(self, database: Database) -> None:
        self._db = database

    def page(self, wanted: Wanted, *, after: str | None = None, limit: int = PAGE) -> Page[Entry]:
        """One page of cases: the most pressing tier first, and then the longest waiting.

        Of the answered, the latest come first.
        """

        source, values = _source(wanted)
        return paged(
            self._db,
            Entry,
            "lesion, rank, since, first",
            source,
            values,
            keys=("rank", "since", "first"),
            backwards=wanted.tray is Tray.ANSWERED,
            after=after,
            limit=limit,
        )

    def count(self, wanted: Wanted) -> int:
        """How many cases there are, up to `COUNT_LIMIT`."""
        source, values = _source(wanted)
        return self._db.value(f"SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT {COUNT_LIMIT})", *values)

    def place_of(self, lesion: str) -> str | None:
        """The `after` of the page that follows a case, if that case waits."""
        query = "SELECT rank || '_' || since || '_' || first FROM queue WHERE lesion = ? AND tray = ?"
        return self._db.value(query, lesion, int(Tray.WAITING))

    def devices_with_urgent_unread(self) -> set[str]:
        source, values = _source(Wanted(Tray.UNACKNOWLEDGED, urgent_only=True))
        return set(self._db.column(f"SELECT device FROM {source}", *values))

    def find(self, text: str, limit: int) -> list[str]:
        """The lesions of patients whose name, number, phone or birth date each typed word begins."""
        if not (words := names.typed_words(text)):
            return []
        starting = "FROM patient_words WHERE word >= ?1 AND word < ?1 || '~'"
        counting = f"SELECT count(*) FROM (SELECT 1 {starting} LIMIT {COUNT_LIMIT})"
        rarest, *others = sorted(words, key=lambda word: (self._db.value(counting, word), -len(word)))
        query = f"SELECT DISTINCT lesion {starting}{' AND instr(others, ?)' * len(others)} LIMIT ?"
        return self._db.column(query, rarest, *(f" {word}" for word in others), limit)


def _source(wanted: Wanted) -> tuple[str, list[object]]:
    """The SQL that chooses a tray's cases.

    It names the index: with no statistics, SQLite would read the whole tray for a small clinic.
    """
    index, conditions = "order", dict[str, object]({"tray = ?": int(wanted.tray)})
    if wanted.specialists is not None:
        keys = json.dumps(list(map(names.number_key, wanted.specialists)))
        index, conditions["specialist IN (SELECT value FROM json_each(?))"] = "specialist", keys
    if wanted.devices is not None:
        index, conditions["device IN (SELECT value FROM json_each(?))"] = "device", json.dumps(wanted.devices)
    if wanted.reason:
        conditions["reasons & ?"] = _bit(wanted.reason)
    if wanted.unless:
        conditions["NOT reasons & ?"] = _bit(wanted.unless)
    if wanted.urgent_only:
        conditions["rank = ?"] = 0
    return f"queue INDEXED BY queue_{index} WHERE {' AND '.join(conditions)}", [*conditions.values()]
