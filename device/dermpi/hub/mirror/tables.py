"""A hub's encrypted copy of every fact and note in the archive, without pixels. It can be made again."""

import fcntl
import logging
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from dermpi.dicom import facts
from dermpi.dicom.elements import modality_of
from dermpi.dicom.facts import Fact
from dermpi.dicom.instance import resource_id
from dermpi.errors import DermpiError
from dermpi.hub.mirror import notes, queue
from dermpi.hub.mirror.archive import FeedEntry
from dermpi.hub.mirror.history import Filed, MirroredLesion, read_history, record_id, select
from dermpi.hub.mirror.notes import Envelope, Erasure, Note
from dermpi.outcomes import index as outcomes
from dermpi.storage import bodies
from dermpi.storage.database import Database
from dermpi.storage.errors import DamagedError
from dermpi.storage.folders import locked
from dermpi.storage.keys import MasterKey

log = logging.getLogger(__name__)

# It needs no migrations: other tables make another mirror, which is filled from the archive.
_SCHEMA = f"""
-- The last changes that were taken, by which the archive is known to be the same one.
CREATE TABLE trail (changes BLOB NOT NULL);
CREATE TABLE facts (
    seq INTEGER PRIMARY KEY, instance TEXT NOT NULL UNIQUE, uid TEXT NOT NULL, study TEXT NOT NULL,
    device TEXT NOT NULL, patient TEXT NOT NULL, lesion TEXT, kind TEXT NOT NULL, record TEXT NOT NULL,
    replaces TEXT, ordinal INTEGER NOT NULL, from_hub INTEGER NOT NULL, withdrawals INTEGER NOT NULL,
    series TEXT NOT NULL, day TEXT NOT NULL, modality TEXT NOT NULL, arrived INTEGER NOT NULL,
    refuses INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX facts_uid ON facts (uid);
CREATE INDEX facts_study ON facts (study);
CREATE INDEX facts_patient ON facts (patient, ordinal);
CREATE INDEX facts_lesion ON facts (lesion);
CREATE INDEX facts_record ON facts (record);
CREATE INDEX facts_replaces ON facts (replaces) WHERE replaces NOT NULL;
CREATE INDEX facts_device ON facts (device, seq);
CREATE INDEX facts_ordinal ON facts (device, ordinal);
CREATE INDEX facts_news ON facts (device, seq) WHERE from_hub;
CREATE INDEX facts_withdrawals ON facts (device, patient, withdrawals) WHERE withdrawals;
CREATE INDEX facts_refusals ON facts (device, patient) WHERE refuses;
CREATE TABLE notes (
    kind TEXT NOT NULL, key TEXT NOT NULL, seq INTEGER NOT NULL, instance TEXT NOT NULL,
    turn INTEGER NOT NULL, attached INTEGER NOT NULL, body BLOB, PRIMARY KEY (kind, key)) WITHOUT ROWID;
CREATE INDEX notes_seq ON notes (seq);
-- What could not be read, for the administrator to see.
CREATE TABLE left_out (instance TEXT PRIMARY KEY, reason TEXT NOT NULL) WITHOUT ROWID;
-- Objects to delete from the archive: erased, or notes that have been replaced.
CREATE TABLE doomed (instance TEXT PRIMARY KEY, erased INTEGER NOT NULL) WITHOUT ROWID;
{queue.SCHEMA}
-- Uploads under way, which the archive does not have yet. `until` is the place of a piece's end.
CREATE TABLE pieces (
    device TEXT NOT NULL, patient TEXT NOT NULL, digest TEXT NOT NULL, until INTEGER NOT NULL,
    arrived INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (device, digest, until));
CREATE INDEX pieces_arrived ON pieces (arrived);
{outcomes.SCHEMA}
CREATE TABLE previews (
    made INTEGER PRIMARY KEY AUTOINCREMENT,
    instance TEXT NOT NULL UNIQUE REFERENCES facts (instance) ON DELETE CASCADE,
    thumbnail BLOB NOT NULL, preview BLOB NOT NULL);
"""


_TRAIL = 50
_CONDEMNED = "condemned"


class NewerObjectError(DermpiError):
    pass


class _BadObjectError(DermpiError):
    pass


class _Kind(msgspec.Struct):
    version: int
    note: str = ""


def read(body: bytes) -> Fact | Envelope:
    """Decode an object's JSON. It is the one reading, at the gateway as here."""
    try:
        kind = bodies.decode(_Kind, body)
        if kind.version > (notes.VERSION if kind.note else facts.VERSION):
            raise NewerObjectError("It was written by a newer dermpi. Update the hub.")
        return bodies.decode(Envelope, body) if kind.note else facts.decode(body)
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError) as error:
        raise DermpiError(f"The record in this object is damaged: {error}") from error


def _withdrawn(filed: list[Filed]) -> set[str]:
    """The UIDs of the images that any of these facts withdraws."""
    images = (
        image
        for each in filed
        if isinstance(each.fact.record, facts.Withdrawal)
        for image in each.fact.images
    )
    return {uid for each in images for uid in (each.uid, each.reading_copy_uid)}


class Mirror:
    def __init__(self, root: Path, key: MasterKey) -> None:
        """Open the mirror. One that is damaged, half made or of another version gives way to an empty one."""
        made_by = f"{zlib.crc32(_SCHEMA.encode())} {facts.VERSION} {notes.VERSION}"
        self._folder = root / key.derive("mirror", made_by.encode()).hex()[:16]
        root.mkdir(mode=0o700, exist_ok=True)
        with locked(root, fcntl.LOCK_EX):
            for other in root.iterdir():
                if other.is_dir() and (other != self._folder or (other / _CONDEMNED).exists()):
                    shutil.rmtree(other)
            try:
                self._open(key)
            except DamagedError:
                log.warning("The mirror is damaged, so it is being filled again from the archive")
                shutil.rmtree(self._folder)
                self._open(key)

    def _open(self, key: MasterKey) -> None:
        self._folder.mkdir(exist_ok=True)
        path = self._folder / "mirror.db"
        self.database = Database(path, key, [_SCHEMA], create=not path.exists(), retired=True)

    def condemn(self) -> None:
        """Mark the mirror as unfit, so that whoever opens it next starts afresh."""
        (self._folder / _CONDEMNED).touch()

    @property
    def trail(self) -> list[FeedEntry]:
        return bodies.decode(list[FeedEntry], self.database.value("SELECT changes FROM trail") or b"[]")

    @property
    def position(self) -> int:
        """The place in the archive's feed up to which everything has been taken."""
        return max((each.seq for each in self.trail), default=0)

    def left_out(self) -> dict[str, str]:
        """Each of Orthanc's objects, or lesion, that could not be taken, and why."""
        return dict(self.database.rows("SELECT instance, reason FROM left_out"))

    def select(self, condition: str, *values: object) -> list[Filed]:
        return select(self.database, condition, *values)

    def history(self, lesion: str) -> MirroredLesion | None:
        return read_history(self.database, lesion)

    def lesions_of(self, device: str, patient: str, most: int) -> list[MirroredLesion]:
        query = (
            "SELECT DISTINCT lesion FROM facts WHERE patient = ? AND +device = ? AND lesion NOT NULL LIMIT ?"
        )
        return list(filter(None, map(self.history, self.database.column(query, patient, device, most))))

    def history_with(self, capture: str) -> MirroredLesion | None:
        """The history of a capture's lesion.

        A capture is of the device that first named it, whatever another claims.
        """
        query = """SELECT lesion FROM facts WHERE record = ?1 AND kind = 'capture'
            AND +device = (SELECT device FROM facts WHERE record = ?1 ORDER BY seq LIMIT 1)
            ORDER BY ordinal DESC LIMIT 1"""
        lesion = self.database.value(query, capture)
        return self.history(lesion) if lesion else None

    def latest(self, of: Literal["device", "patient", "lesion"], id: str) -> Fact | None:
        return next((each.fact for each in self.select(f"{of} = ? ORDER BY ordinal DESC LIMIT 1", id)), None)

    def devices_of(self, study: str) -> list[str]:
        return self.database.column("SELECT DISTINCT device FROM facts WHERE study = ?", study)

    def patient_of(self, device: str, uids: tuple[str, str, str]) -> str | None:
        query = "SELECT patient FROM facts WHERE +study = ? AND series = ? AND uid = ? AND +device = ?"
        return self.database.value(query, *uids, device)

    def count(self) -> int:
        return self.database.value("SELECT count(*) FROM facts")

    def next_turn(self, kind: type[Note], key: str) -> int:
        """The turn for a new note.

        It comes after the standing note whatever the clocks say, and by the clock after any that was lost.
        """
        last = self.database.value("SELECT turn FROM notes WHERE kind = ? AND key = ?", kind.tag, key)
        return max((last or 0) + 1, time.time_ns() // 10**6)

    def is_erased(self, fact: Fact) -> bool:
        return self.has_tombstone(fact.clinic.device, fact.patient.id, fact.uids[2], *fact.erased_with)

    def is_withdrawn(self, device: str, patient: str, uid: str) -> bool:
        """Whether that image was filed under this patient by mistake."""
        return uid in _withdrawn(
            self.select("patient = ? AND +device = ? AND kind = 'withdrawal'", patient, device)
        )

    def has_tombstone(self, device: str, patient: str, *uids: str) -> bool:
        keys = f"{device}/{patient}", *(f"{device}/{patient}/{uid}" for uid in uids)
        query = f"SELECT 1 FROM notes WHERE kind = ? AND key IN ({', '.join('?' * len(keys))})"
        return bool(self.database.value(query, Erasure.tag, *keys))

    def take(self, since: int, changes: list[FeedEntry], found: Mapping[str, bytes | DermpiError]) -> None:
        """Take in the feed's page that follows `since`, with the JSON of each object in it, or why not."""
        touched: set[str] = set()
        with self.database.transaction():
            position = self.position  # another process may have taken some meanwhile, or cleared it all
            if position < since:
                return
            changes = [each for each in changes if each.seq > position]
            for change in changes:
                if change.is_arrival and (body := found.get(change.id)):
                    with self._or_left_out(change.id):
                        touched |= self._take(change, body)
            for lesion in touched:
                with self._or_left_out(lesion):
                    queue.reckon(self.database, lesion, self.history(lesion))
            trail = bodies.encode((self.trail + changes)[-_TRAIL:])
            self.database.run("INSERT OR REPLACE INTO trail (rowid, changes) VALUES (1, ?)", trail)

    def clear(self) -> None:
        """Empty the mirror of all but the tombstones.

        A restored archive gives an erased patient long before their tombstone.
        """
        tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'notes'"
        with self.database.transaction():
            self.database.run("DELETE FROM notes WHERE kind != ?", Erasure.tag)
            for table in self.database.column(tables):
                self.database.run(f"DELETE FROM {table}")

    @contextmanager
    def _or_left_out(self, name: str) -> Iterator[None]:
        """Note an object that cannot be taken, and go on, since none may hold up the feed.

        The mirror's own trouble is no object's, and does hold it up.
        """
        try:
            with self.database.transaction():
                self.database.run("DELETE FROM left_out WHERE instance = ?", name)
                yield
        except NewerObjectError as error:  # passing over it could lose a referral or a revocation
            raise DermpiError(
                f"The archive's object {name} is from a newer dermpi. Update this hub, or delete the object."
            ) from error
        except Exception as error:
            if isinstance(error, DermpiError) and not isinstance(error, _BadObjectError):
                raise
            reason = str(error) if isinstance(error, DermpiError) else type(error).__name__
            log.error("%s is left out of the mirror: %s", name, reason)
            self.database.run("INSERT OR REPLACE INTO left_out VALUES (?, ?)", name, reason)

    def _take(self, change: FeedEntry, body: bytes | DermpiError) -> set[str]:
        """Take in one object, and return the lesions that it touches.

        An object counts only where its own JSON says that it belongs.
        """
        seq, instance = change.seq, change.id
        if isinstance(body, DermpiError):
            raise _BadObjectError(str(body))
        try:
            said = read(body)
        except NewerObjectError:
            raise
        except DermpiError as error:
            raise _BadObjectError("The record in it is damaged.") from error
        if instance != resource_id(said.patient.id if isinstance(said, Fact) else notes.OWNER, *said.uids):
            raise _BadObjectError("It is not where it says it is.")
        if isinstance(said, Fact):
            return self._take_fact(change, said, body)
        return self._take_note(seq, instance, said)

    def _take_fact(self, change: FeedEntry, fact: Fact, body: bytes) -> set[str]:
        seq, instance = change.seq, change.id
        if self.is_erased(fact):
            self._doom(instance, erased=True)
            return set()
        # It arrives twice only if it was deleted between, and a new mirror would know only this arrival.
        self.database.run("DELETE FROM facts WHERE instance = ?", instance)
        study, series, uid = fact.uids
        replaces = getattr(fact.record, "replaces", None)
        self.database.insert(
            "facts",
            seq=seq,
            instance=instance,
            uid=uid,
            series=series,
            study=study,
            day=fact.day.isoformat().replace("-", ""),
            modality=modality_of(fact),
            device=fact.clinic.device,
            patient=fact.patient.id,
            lesion=fact.lesion and fact.lesion.id,
            kind=fact.kind,
            record=record_id(fact),
            replaces=replaces,
            ordinal=fact.order,
            from_hub=fact.from_hub,
            withdrawals=fact.patient.withdrawals,
            refuses=fact.patient.refuses_sending or fact.patient.refuses_photography,
            arrived=int(datetime.fromisoformat(change.date).replace(tzinfo=UTC).timestamp()),
            body=body,
        )
        if fact.lesion is None:  # a corrected name must find each of the patient's lesions
            return self._lesions("+device = ? AND patient = ?", fact.clinic.device, fact.patient.id)
        touched = self._lesions("record IN (?, ?)", record_id(fact), replaces)
        if fact.is_picture or isinstance(fact.record, facts.Withdrawal):
            self._drop_misfiled(fact)
        return touched

    def _drop_misfiled(self, arrival: Fact) -> None:
        """Delete a withdrawn image, which Orthanc would go on showing, once its successor is there."""
        name = record_id(arrival), arrival.clinic.device
        if not self.database.value("SELECT 1 FROM facts WHERE record = ? AND +kind = 'withdrawal'", name[0]):
            return
        filed = self.select("record = ? AND +device = ?", *name)
        pictures = [each for each in filed if each.fact.is_picture]
        last = max((each.fact.order for each in pictures if not each.fact.reading_copy), default=0)
        withdrawn = _withdrawn(filed)
        for each in pictures:
            if each.fact.order < last and each.fact.uids[2] in withdrawn:
                self._doom(each.instance)
                self.database.run("DELETE FROM facts WHERE seq = ?", each.seq)

    def _take_note(self, seq: int, instance: str, envelope: Envelope) -> set[str]:
        name = envelope.note, envelope.key
        query = "SELECT instance, turn FROM notes WHERE kind = ? AND key = ? AND instance != ?"
        for rival, turn in self.database.rows(query, *name, instance):
            if envelope.turn < turn:
                self._doom(instance)
                return set()
            self._doom(rival)
        body = None if envelope.body is None else bodies.encode(envelope.body)
        row = *name, seq, instance, envelope.turn, envelope.attached, body
        self.database.run("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        return self._erase(*envelope.key.split("/")) if envelope.note == Erasure.tag else set()

    def _erase(self, device: str, patient: str, _uid: str = "") -> set[str]:
        touched: set[str] = set()
        self.database.run("DELETE FROM pieces WHERE device = ? AND patient = ?", device, patient)
        for filed in self.select("+device = ? AND patient = ?", device, patient):
            if self.is_erased(filed.fact):
                touched |= self._lesions("record = ?", record_id(filed.fact))
                self._doom(filed.instance, erased=True)
                self.database.run("DELETE FROM facts WHERE seq = ?", filed.seq)
        return touched

    def _lesions(self, condition: str, *values: object) -> set[str]:
        return set(
            self.database.column(f"SELECT lesion FROM facts WHERE lesion NOT NULL AND {condition}", *values)
        )

    def _doom(self, instance: str, *, erased: bool = False) -> None:
        self.database.run("INSERT OR IGNORE INTO doomed VALUES (?, ?)", instance, erased)
