"""A hub's encrypted copy of every fact and note in the archive, without pixels. It can be made again."""

import fcntl
import logging
import shutil
import zlib
from pathlib import Path

import msgspec

from dermpi.archive.orthanc import resource_id
from dermpi.errors import DermpiError
from dermpi.hub import notes, queue
from dermpi.hub.history import Filed, History, history_of, record_id
from dermpi.hub.notes import Envelope, Erasure
from dermpi.records import bodies
from dermpi.records.database import Database
from dermpi.records.folders import locked
from dermpi.records.keys import MasterKey
from dermpi.sync import facts
from dermpi.sync.facts import Fact

log = logging.getLogger(__name__)

# It needs no migrations: other tables make another mirror, which is filled from the archive.
_SCHEMA = f"""
CREATE TABLE position (seq INTEGER NOT NULL);
INSERT INTO position VALUES (0);
CREATE TABLE facts (
    seq INTEGER PRIMARY KEY, instance TEXT NOT NULL UNIQUE, uid TEXT NOT NULL, study TEXT NOT NULL,
    device TEXT NOT NULL, patient TEXT NOT NULL, lesion TEXT, kind TEXT NOT NULL, record TEXT NOT NULL,
    replaces TEXT, turn INTEGER NOT NULL, from_hub INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX facts_uid ON facts (uid);
CREATE INDEX facts_study ON facts (study);
CREATE INDEX facts_patient ON facts (patient, turn);
CREATE INDEX facts_lesion ON facts (lesion);
CREATE INDEX facts_record ON facts (record);
CREATE INDEX facts_replaces ON facts (replaces) WHERE replaces NOT NULL;
CREATE INDEX facts_news ON facts (device, seq) WHERE from_hub;
CREATE TABLE notes (
    kind TEXT NOT NULL, key TEXT NOT NULL, seq INTEGER NOT NULL, instance TEXT NOT NULL, body BLOB,
    PRIMARY KEY (kind, key)) WITHOUT ROWID;
-- Objects to delete from the archive: erased, or notes that have been replaced.
CREATE TABLE doomed (instance TEXT PRIMARY KEY) WITHOUT ROWID;
{queue.SCHEMA}
"""


class _Kind(msgspec.Struct):
    version: int
    note: str = ""


class Mirror:
    def __init__(self, root: Path, key: MasterKey) -> None:
        name = key.derive("mirror", f"{zlib.crc32(_SCHEMA.encode())}".encode()).hex()[:16]
        root.mkdir(mode=0o700, exist_ok=True)
        path = root / name / "mirror.db"
        with locked(root, fcntl.LOCK_EX):
            for other in root.iterdir():
                if other.is_dir() and other.name != name:
                    shutil.rmtree(other)
            path.parent.mkdir(exist_ok=True)
            self.database = Database(path, key, create=not path.exists(), retired=True, migrations=[_SCHEMA])

    @property
    def position(self) -> int:
        """Everything in the archive's feed up to here has been taken."""
        return self.database.value("SELECT seq FROM position")

    def select(self, condition: str, *values: object) -> list[Filed]:
        rows = self.database.rows(f"SELECT seq, instance, body FROM facts WHERE {condition}", *values)
        return [Filed(seq, instance, facts.decode(body)) for seq, instance, body in rows]

    def history(self, lesion: str) -> History | None:
        first = self.database.rows(
            "SELECT device, patient FROM facts WHERE lesion = ? ORDER BY seq LIMIT 1", lesion
        )
        if not first:
            return None
        records = "(SELECT record FROM facts WHERE lesion = ?1)"
        related = self.select(
            f"(record IN {records} OR replaces IN {records}) AND +device = ?2", lesion, first[0][0]
        )
        newest = self.select("+device = ? AND patient = ? ORDER BY turn DESC, seq DESC LIMIT 1", *first[0])
        return history_of(lesion, related, newest[0].fact if newest else None)

    def is_erased(self, fact: Fact) -> bool:
        patient = f"{fact.clinic.device}/{fact.patient.id}"
        query = "SELECT 1 FROM notes WHERE kind = ? AND key IN (?, ?)"
        return bool(self.database.value(query, Erasure.__name__, patient, f"{patient}/{fact.uids[2]}"))

    def take(self, objects: list[tuple[int, str, bytes]], last: int) -> None:
        """A page of the feed: each object's place, name and JSON."""
        touched: set[str] = set()
        with self.database.transaction():
            position = self.position  # another process may have taken some of it meanwhile
            for seq, instance, body in objects:
                if seq > position:
                    touched |= self._take(seq, instance, body)
            for lesion in touched:
                queue.reckon(self.database, lesion, self.history(lesion))
            self.database.run("UPDATE position SET seq = max(seq, ?)", last)

    def clear(self) -> None:
        with self.database.transaction():
            for table in self.database.column("SELECT name FROM sqlite_schema WHERE type = 'table'"):
                self.database.run(f"DELETE FROM {table}")
            self.database.insert("position", seq=0)

    def _take(self, seq: int, instance: str, body: bytes) -> set[str]:
        """The lesions that it touches. An object counts only where its own JSON says that it belongs."""
        try:
            kind = bodies.decode(_Kind, body)
            newer = kind.version > (notes.VERSION if kind.note else facts.VERSION)
            said = None if newer else bodies.decode(Envelope, body) if kind.note else facts.decode(body)
        except (msgspec.MsgspecError, RecursionError, DermpiError) as error:
            log.warning("The archive's object %s is left out: %s", instance, error)
            return set()
        if said is None:  # passing over it could lose a referral or a revocation
            raise DermpiError("The archive holds an object from a newer dermpi. Update this hub.")
        if instance != resource_id(said.patient.id if isinstance(said, Fact) else notes.OWNER, *said.uids):
            log.warning("The archive's object %s is left out: it is not where it says it is", instance)
            return set()
        if isinstance(said, Fact):
            return self._take_fact(seq, instance, said, body)
        return self._take_note(seq, instance, said)

    def _take_fact(self, seq: int, instance: str, fact: Fact, body: bytes) -> set[str]:
        if self.is_erased(fact):
            self._doom(instance)
            return set()
        if self.database.value("SELECT 1 FROM facts WHERE instance = ?", instance):
            return set()
        replaces = getattr(fact.record, "replaces", None)
        self.database.insert(
            "facts",
            seq=seq,
            instance=instance,
            uid=fact.uids[2],
            study=fact.uids[0],
            device=fact.clinic.device,
            patient=fact.patient.id,
            lesion=fact.lesion and fact.lesion.id,
            kind=fact.kind,
            record=record_id(fact),
            replaces=replaces,
            turn=fact.order,
            from_hub=fact.from_hub,
            body=body,
        )
        return self._lesions("record IN (?, ?)", record_id(fact), replaces)

    def _take_note(self, seq: int, instance: str, envelope: Envelope) -> set[str]:
        name = envelope.note, envelope.key
        earlier = self.database.value("SELECT instance FROM notes WHERE kind = ? AND key = ?", *name)
        if earlier and earlier != instance:
            self._doom(instance if envelope.first else earlier)
        if not (earlier and envelope.first):
            body = None if envelope.body is None else bodies.encode(envelope.body)
            self.database.run(
                "INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?)", *name, seq, instance, body
            )
        return self._erase(*envelope.key.split("/")) if envelope.note == Erasure.__name__ else set()

    def _erase(self, device: str, patient: str, uid: str | None = None) -> set[str]:
        condition, values = "+device = ? AND patient = ? AND uid = coalesce(?, uid)", (device, patient, uid)
        touched = self._lesions(condition, *values)
        self.database.run(
            f"INSERT OR IGNORE INTO doomed SELECT instance FROM facts WHERE {condition}", *values
        )
        self.database.run(f"DELETE FROM facts WHERE {condition}", *values)
        return touched

    def _lesions(self, condition: str, *values: object) -> set[str]:
        return set(
            self.database.column(f"SELECT lesion FROM facts WHERE lesion NOT NULL AND {condition}", *values)
        )

    def _doom(self, instance: str) -> None:
        self.database.run("INSERT OR IGNORE INTO doomed VALUES (?)", instance)
