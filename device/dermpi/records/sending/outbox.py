"""What has to reach the archive.

An entry is written in the transaction of whatever it tells of. It is kept once the archive has stored it,
since an erasure has to know what went there.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from dermpi.care.entities import Entity, JournalEntry
from dermpi.care.events import Capture, Shown
from dermpi.care.standing import rank
from dermpi.records.sending.deletions import Deletions
from dermpi.records.sending.freed import Freed
from dermpi.records.sending.inbox import Inbox
from dermpi.records.sending.messages import MOVE, PICTURES, WITHDRAWAL, Message, message_of
from dermpi.records.sending.retries import CONSENTED, DUE, Queue
from dermpi.storage import clock
from dermpi.storage.bodies import decode, encode
from dermpi.storage.paging import counted

_ORDERS_SINCE_A_BACKUP = 2**24  # more than a device gives out in its life
LARGE_PIXELS = 500_000  # the original of a smaller picture is hardly larger than a reading copy

_REFERRED = "duties CROSS JOIN outbox item USING (lesion) WHERE list = 'referrals' AND {} ORDER BY urgency"
# A patient may use a new link at once.
_LINKS = (
    "(SELECT id AS record FROM invitations ORDER BY seq DESC LIMIT 50) CROSS JOIN outbox item USING (record)"
    " WHERE {} ORDER BY item.seq"
)
_FLAGGED = (
    f"duties CROSS JOIN outbox item USING (lesion) WHERE list = 'undecided' AND place < {rank(None)} AND {{}}"
    " ORDER BY urgency, item.seq"
)
_OLDEST = "outbox item WHERE {} ORDER BY item.seq"
_LIGHT = f"pixels <= {LARGE_PIXELS} AND {{}}"
_PRIORITIES = (f"{_REFERRED}, item.seq", _LINKS, _FLAGGED, _OLDEST)
# A picture that was refused in either form is tried as the original, so its copy cannot hold it up.
_FOR_THE_SPECIALIST = (
    _REFERRED.format(f"(pixels <= {LARGE_PIXELS} OR NOT copied AND refused IS NULL) AND {{}}")
    + f", pixels > {LARGE_PIXELS}, item.seq"
)
_ORIGINALS_LAST = (_FOR_THE_SPECIALIST, _LINKS, _FLAGGED.format(_LIGHT), _OLDEST.format(_LIGHT), *_PRIORITIES)
_AGAIN = "UPDATE outbox SET done = 0, copied = 0 WHERE (done OR copied)"


class ArchiveAccount(msgspec.Struct, frozen=True):
    address: str
    user: str = ""
    password: str = ""
    code: str = ""  # the one that it was enrolled with

    @property
    def secret(self) -> str:
        """What seals a bundle. Nobody is ever shown the password that an enrolled device has made."""
        return self.code or self.password


class Contact(msgspec.Struct, frozen=True):
    """How the last attempt went."""

    address: str
    answered: datetime | None = None
    trouble: str = ""
    needs_a_person: bool = False


@dataclass(frozen=True)
class Entry:
    seq: int
    message: Message
    pixels: int  # 0 unless it is a picture
    tries: int
    refused: str | None
    as_reading_copy: bool = False


@dataclass(frozen=True)
class Backlog:
    waiting: int  # the refused ones too
    refused: int
    deletions: int


class Outbox(Queue):
    table = "outbox"

    def queue(self, entry: JournalEntry, record: Entity, owner: str) -> None:
        if message := message_of(self._ledger, entry, record, owner):
            self._add(message)
            if message.kind == MOVE:
                self.withdraw_misfiled(message.record_id)

    def withdraw_misfiled(self, capture: str) -> None:
        """Send a moved picture only where it now is, and have the old image deleted, unless a hub will."""
        present, *earlier = self._entries("capture = ? AND pixels ORDER BY seq DESC", capture)
        sending = present.message.patient.sending
        for entry in earlier:
            if not Inbox(self._ledger).hub or (sending and not sending.given):  # no hub will get the new one
                Deletions(self._ledger).add(
                    entry.message.patient.id, entry.message.id, entry.message.placement
                )
            self._db.run("DELETE FROM outbox WHERE seq = ?", entry.seq)

    def due(self, now: tuple[str, float], most: int = 50, *, reading_copies: bool = False) -> Iterator[Entry]:
        """The entries to send next.

        Referred lesions first, the urgent ones before the rest; then links; flagged lesions; the oldest.

        With `reading_copies`, a referral's large pictures come as copies, and all large originals last.
        It ends after `most` of each. Ask again, so that a new referral goes next.
        """
        seen: set[int] = set()
        for source in _ORIGINALS_LAST if reading_copies else _PRIORITIES:
            query = f"SELECT item.seq FROM {source.format(f'NOT done AND {DUE} AND {CONSENTED}')} LIMIT ?3"
            for seq in self._db.column(query, *now, len(seen) + most):
                if seq not in seen:
                    seen.add(seq)
                    for entry in self._entries("seq = ?", seq):
                        copy = source is _FOR_THE_SPECIALIST and entry.pixels > LARGE_PIXELS
                        yield replace(entry, as_reading_copy=copy)

    def find(self, id: str) -> Entry | None:
        return next(iter(self._entries("id = ?", id)), None)

    def picture_of(self, capture: str) -> Entry | None:
        """The entry of a capture's picture, under the lesion where it is filed now."""
        return next(iter(self._entries("capture = ? AND pixels ORDER BY seq DESC LIMIT 1", capture)), None)

    def is_held_up(self, lesion: str) -> bool:
        """Whether something of a lesion has not reached the archive, and is not simply on its way."""
        query = (
            "SELECT refused FROM outbox WHERE lesion = ? AND done = 0 AND (NOT copied OR refused NOT NULL)"
        )
        refusals = self._db.column(query, lesion)
        contact = self.contact
        return bool(refusals and contact and (contact.trouble or not self.account or any(refusals)))

    def holds(self, id: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM outbox WHERE id = ?", id))

    def shown(self, message: Message) -> Shown | None:
        body = self._db.value("SELECT body FROM results WHERE seq = ?", message.result)
        return decode(Shown, body) if body else None

    def went_as_photograph(self, entry: Entry) -> bool | None:
        """Whether the picture that it is, or is about, went in that class. None if it has yet to go."""
        query = """SELECT iif(done OR copied, as_photograph, NULL) FROM outbox
            WHERE capture = ? AND pixels AND +seq <= ? ORDER BY +seq DESC LIMIT 1"""
        placement = entry.message.placement
        went = self._db.value(query, placement and placement.capture, entry.seq)
        return None if went is None else bool(went)

    def takes_dermoscopy(self, address: str) -> bool | None:
        """Whether that archive takes the Dermoscopic Photography class. None until it is offered one."""
        return (self._ledger.recall("takes dermoscopy", dict[str, bool]) or {}).get(address)

    def note_dermoscopy(self, address: str, taken: bool) -> None:
        known = self._ledger.recall("takes dermoscopy", dict[str, bool]) or {}
        self._ledger.remember("takes dermoscopy", known | {address: taken})

    def note_progress(self, id: str) -> None:
        """Forget an entry's earlier failures, since a piece of it has got through."""
        self._db.update("outbox", id, tries=0)

    def confirm(
        self, id: str, address: str | None = None, *, reading_copy: bool = False, as_photograph: bool = False
    ) -> None:
        """Mark an entry as sent, once the archive at `address` has named it as stored.

        After a copy, the original waits.
        """
        with self._db.transaction():
            sent = {"done": not reading_copy, "copied": reading_copy, "as_photograph": as_photograph}
            self._db.update("outbox", id, tries=0, boot=None, refused=None, **sent)
            seq, earliest = self._db.value("SELECT seq FROM outbox WHERE id = ?", id), self.destinations
            if address and seq and seq < earliest.get(address, seq + 1):
                self._ledger.remember("sent to", earliest | {address: seq})
                Deletions(self._ledger).note_present(address)

    @property
    def destinations(self) -> dict[str, int]:
        """Each address that has confirmed anything, and the first entry that went there."""
        return self._ledger.recall("sent to", dict[str, int]) or {}

    def reclaim(self, address: str) -> None:
        """Queue for the device's own archive whatever went only to another."""
        with self._db.transaction():
            if others := [seq for each, seq in self.destinations.items() if each != address]:
                self._db.run(f"{_AGAIN} AND seq >= ?", min(others))
                own = {each: seq for each, seq in self.destinations.items() if each == address}
                Deletions(self._ledger).note_former(self.destinations.keys() - {address}, self.last_order)
                self._ledger.remember("sent to", own)
                self._audit.record("archive.sent_again")

    def refusals(self, limit: int = 50) -> list[Entry]:
        return self._entries("NOT done AND refused NOT NULL ORDER BY seq LIMIT ?", limit)

    def queue_again(self) -> None:
        """Queue all once more, for an archive that is new or has lost what it was sent.

        The deletions are repeated too.
        """
        with self._db.transaction():
            self._db.run(_AGAIN)
            Deletions(self._ledger).tell_again()
            Deletions(self._ledger).note_former(self.destinations, self.last_order)
            self._ledger.forget("sent to")
            self._audit.record("archive.sent_again")

    def queue_entries_again(self, ids: list[str]) -> None:
        with self._db.transaction():
            for id in ids:
                self._db.run(f"{_AGAIN} AND id = ?", id)

    def sent_of(self, patient: str) -> list[Entry]:
        return self._entries("patient = ? AND +done", patient)

    def recent(self, count: int) -> int:
        """The place from which there are that many entries, and all that are on their way."""
        latest = "SELECT * FROM (SELECT seq FROM outbox ORDER BY seq DESC LIMIT ?)"
        waiting = "SELECT seq FROM outbox item INDEXED BY outbox_waiting WHERE NOT done AND refused IS NULL"
        return (
            self._db.value(f"SELECT min(seq) FROM ({latest} UNION ALL {waiting} AND {CONSENTED})", count) or 0
        )

    def patients_since(self, seq: int) -> set[str]:
        return set(self._db.column("SELECT patient FROM outbox WHERE seq >= ? AND +done", seq))

    def patients_after(self, id: str, most: int) -> list[str]:
        query = "SELECT DISTINCT patient FROM outbox WHERE patient > ? ORDER BY patient LIMIT ?"
        return self._db.column(query, id, most)

    def queue_capture_again(self, capture: str) -> None:
        self._db.run("UPDATE outbox SET done = 0 WHERE capture = ?", capture)

    @property
    def last_order(self) -> int:
        """The highest order given out so far.

        An entry's `seq` is its fact's order, by which a hub tells the later of two.
        """
        query = "SELECT max(seq) FROM (SELECT seq FROM sqlite_sequence WHERE name = 'outbox' UNION ALL {})"
        return self._db.value(query.format("SELECT max(seq) FROM outbox")) or 0

    @property
    def order_in_doubt(self) -> bool:
        return self._ledger.recall("restored after", int) is not None

    def skip_ahead(self, *earlier: int) -> None:
        """After a restore, move the count past every order that may have been given out since the backup."""
        with self._db.transaction():
            last = self.last_order
            self._count_from(max(last + _ORDERS_SINCE_A_BACKUP, int(clock.now().timestamp()), *earlier))
            if not self.order_in_doubt:  # or it was restored before, and has met no hub since
                self._ledger.remember("backed up at", last)
            self._ledger.remember("restored after", last)

    def seen_since_a_restore(self, patient: str) -> bool:
        query = "SELECT 1 FROM outbox WHERE patient = ? AND lesion NOT NULL AND +seq > ?"
        return bool(self._db.value(query, patient, self._ledger.recall("backed up at", int) or 0))

    def overtake(self, order: int) -> None:
        """Move the count past an order that a hub has already.

        The same backup was restored before, and the clock was no help.
        """
        with self._db.transaction():
            if (restored := self._ledger.recall("restored after", int)) is None:
                return
            first = self._db.value("SELECT min(seq) FROM outbox WHERE seq > ? AND NOT done", restored)
            if first and first <= order:
                step = max(order, self.last_order) + 1 - first
                self._db.run("UPDATE outbox SET seq = seq + ? WHERE seq >= ? AND NOT done", step, first)
            self._count_from(max(order, self.last_order))
            self._ledger.forget("restored after")

    def backlog(self, *, exact: bool = True) -> Backlog:
        """How much waits to be sent. Unless it is exact, counting stops at a hundred."""
        sources = (
            # Without the index SQLite reads the sent ones too.
            f"outbox item INDEXED BY outbox_waiting WHERE NOT done AND {CONSENTED}",
            "outbox WHERE refused NOT NULL",
            "deletions WHERE NOT done",
        )
        waiting, refused, deletions = (
            self._db.value(f"SELECT count(*) FROM {source}") if exact else counted(self._db, source)
            for source in sources
        )
        return Backlog(waiting + self.left_behind, refused, deletions)

    @property
    def left_behind(self) -> int:
        """Entries that wait in the stores which a restore set aside."""
        return self._ledger.recall("left behind", int) or 0

    @left_behind.setter
    def left_behind(self, count: int) -> None:
        self._ledger.remember("left behind", count)

    def leave_to(self, successor: "Outbox") -> None:
        """Keep only what the restored store knows nothing of.

        The rest gets a `done` of 2, since the archive may never have had it.
        """
        with self._db.transaction():
            self.left_behind = 0
            for id in filter(successor.holds, self._db.column("SELECT id FROM outbox WHERE NOT done")):
                self._db.update("outbox", id, done=2, refused=None)

    def forget(self, column: str, id: str, *, erasing: str | None = None) -> None:
        """Drop what tells of a capture or referral. What lies under another patient goes one by one."""
        for entry in self._entries(f"{column} = ? AND patient IS NOT ?", id, erasing):
            message = entry.message
            if not entry.pixels:
                Deletions(self._ledger).add(message.patient.id, message.id)
            if entry.pixels or message.kind == WITHDRAWAL:  # with the picture goes what a hub said of it
                Deletions(self._ledger).add(message.patient.id, message.id, message.placement)
        self._db.run(f"DELETE FROM outbox WHERE {column} = ?", id)

    @property
    def account(self) -> ArchiveAccount | None:
        account = self._ledger.recall("archive", ArchiveAccount)
        return account if account and account.address else None

    def set_account(self, account: ArchiveAccount) -> None:
        """Set the archive to send to.

        An empty address stops the sending. Another archive is sent everything.
        """
        with self._db.transaction():
            old = self.account
            if old and old.address != account.address and Freed(self._ledger).count():
                others = [each for each in self.former_accounts if each.address != old.address]
                self._ledger.remember("former archives", [old, *others])
            if account.address:
                self.reclaim(account.address)
                last = self.contact
                self.note(
                    Contact(
                        account.address, last.answered if last and last.address == account.address else None
                    )
                )
            if account.user != self._ledger.device:
                Inbox(self._ledger).forget_hub()
            self._ledger.forget("takes dermoscopy")  # the archive may have been updated
            self._ledger.remember("archive", account)
            self._audit.record("archive.set" if account.address else "archive.unset")

    @property
    def former_accounts(self) -> list[ArchiveAccount]:
        """The earlier archives, where freed pictures may still be, the latest first."""
        return self._ledger.recall("former archives", list[ArchiveAccount]) or []

    @property
    def contact(self) -> Contact | None:
        return self._ledger.recall("archive contact", Contact)

    def note(self, contact: Contact) -> None:
        if contact != self.contact:
            self._ledger.remember("archive contact", contact)

    def begin_sending(self) -> None:
        """Note that something is about to leave the device.

        Whoever was erased before anything had left the device need not be erased anywhere else.
        """
        with self._db.transaction():
            if not self._ledger.recall("may have sent", bool):
                self._db.run("DELETE FROM deletions")
                self.assume_sent()

    def assume_sent(self) -> None:
        """Assume that something has left the device.

        A restored store must, since it cannot know what was sent after its backup.
        """
        self._ledger.remember("may have sent", True)

    def _count_from(self, order: int) -> None:
        self._db.run("DELETE FROM sqlite_sequence WHERE name = 'outbox'")
        self._db.run("INSERT INTO sqlite_sequence VALUES ('outbox', ?)", order)

    def _add(self, message: Message) -> None:
        record = message.record
        self._db.insert(
            "outbox",
            id=message.id,
            body=encode(message),
            patient=message.patient.id,
            lesion=message.lesion and message.lesion.id,
            capture=message.placement and message.placement.capture,
            record=message.record_id,
            pixels=record.width * record.height
            if isinstance(record, Capture) and message.kind in PICTURES
            else 0,
        )

    def _entries(self, condition: str, *values: object) -> list[Entry]:
        rows = self._db.rows(
            f"SELECT seq, body, pixels, tries, refused FROM outbox WHERE {condition}", *values
        )
        return [Entry(seq, decode(Message, body), *rest) for seq, body, *rest in rows]
