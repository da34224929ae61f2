"""Adding to a lesion's history, and taking from it what was retracted or has moved."""

from typing import TypeVar

from msgspec.structs import replace

from dermpi.care.entities import Stamp, new_id
from dermpi.care.events import Answer, Event, Histology
from dermpi.care.released import Referral
from dermpi.records.journal import Journal
from dermpi.records.lesions import Lesions
from dermpi.records.section import Section
from dermpi.records.sending.outbox import Outbox
from dermpi.records.states import States
from dermpi.records.table import stamped
from dermpi.storage.bodies import decode, encode, plain

Kind = TypeVar("Kind", bound=Event)


class Events(Section):
    """The store's events. It checks nothing that is clinical: that is for `dermpi.clinic`."""

    def add(self, draft: Kind) -> Kind:
        """Stamp an event, file it and queue it for the archive."""
        with self._db.transaction():
            event = stamped(self._ledger, draft, order=Outbox(self._ledger).last_order + 1)
            self._file(event, event.lesion)
        return event

    def receive(self, event: Event, lesion: str) -> None:
        """File an event that was made on a hub or under another lesion, as it is. It is not sent."""
        self._file(event, lesion, received=event.made)

    def move(self, event: Event, lesion: str) -> None:
        """State an event again under another lesion, keeping its author, time and order."""
        self.drop(event, event.lesion)
        formerly = tuple(sorted(event.ids - {event.id}))
        self._file(replace(event, id=new_id(), lesion=lesion, replaces=event.id, formerly=formerly), lesion)

    def copy(self, event: Event, lesion: str) -> None:
        """State an event under a second lesion too. Whatever has seen it has seen the copy."""
        formerly = tuple(sorted(event.ids))
        self._file(replace(event, id=new_id(), lesion=lesion, replaces=None, formerly=formerly), lesion)

    def retract(self, report: Histology, reason: str, received: Stamp | None = None) -> None:
        """Take an event out of its lesion's history. The journal keeps it whole."""
        owner, details = self._owner(report.lesion), {"before": plain(report), "reason": reason}
        States(self._ledger).note_teaching_change(owner)
        Journal(self._ledger).record(
            report, "retracted", owner, subject=report.lesion, received=received, **details
        )
        self.drop(report, report.lesion)

    def drop(self, event: Event, lesion: str) -> None:
        self._db.run("DELETE FROM events WHERE id = ? AND lesion = ?", event.id, lesion)
        States(self._ledger).reckon(lesion)

    def lesion_of(self, id: str) -> str | None:
        return self._db.value("SELECT lesion FROM events WHERE id = ?", id)

    def released_referrals(self, lesion: str) -> list[Referral]:
        """The referrals as release 0.1.0 left them. What they say is among the lesion's events too."""
        bodies = self._db.column(
            "SELECT body FROM events WHERE lesion = ? AND kind = ? ORDER BY seq", lesion, Referral.tag
        )
        return [decode(Referral, body) for body in bodies]

    def insert(self, event: Event, lesion: str) -> None:
        """Write an event's row, and do nothing else."""
        capture = None if isinstance(event, Answer | Histology) else getattr(event, "capture", None)
        self._db.insert(
            "events", id=event.id, kind=event.tag, body=encode(event), lesion=lesion, capture=capture
        )

    def _file(self, event: Event, lesion: str, received: Stamp | None = None) -> None:
        owner, states = self._owner(lesion), States(self._ledger)
        self.insert(event, lesion)
        Journal(self._ledger).record(event, "added", owner, received=received)
        states.reckon(lesion)
        if event.tag in ("histology", "observation"):
            states.note_teaching_change(owner)

    def _owner(self, lesion: str) -> str:
        return Lesions(self._ledger).get(lesion).patient
