"""The clinic's records, open. Everything is reached through the sections of one `Store`."""

import copy
import logging
import os
import secrets
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from dermpi.care import checks
from dermpi.care.entities import Clinic
from dermpi.errors import DermpiError
from dermpi.records import schema
from dermpi.records.audit import Audit
from dermpi.records.captures import Captures
from dermpi.records.descriptions import Descriptions, Marks
from dermpi.records.erasure import honour_tombstones
from dermpi.records.events import Events
from dermpi.records.invitations import Invitations
from dermpi.records.journal import Journal
from dermpi.records.ledger import Ledger
from dermpi.records.lesions import Lesions
from dermpi.records.loss import notice_loss
from dermpi.records.own_cases import OwnCases
from dermpi.records.patients import Patients
from dermpi.records.redating import Redating
from dermpi.records.screenings import Screenings
from dermpi.records.sending.deletions import Deletions
from dermpi.records.sending.freed import Freed
from dermpi.records.sending.inbox import Inbox
from dermpi.records.sending.outbox import Outbox
from dermpi.records.states import States
from dermpi.records.upgrade import upgrade
from dermpi.records.users import Users
from dermpi.records.worklists import Worklist, Worklists
from dermpi.storage import folders
from dermpi.storage.bodies import encode
from dermpi.storage.database import Database
from dermpi.storage.errors import DiskFullError, UnusableError
from dermpi.storage.keys import KeyFile, MasterKey, new_master_key
from dermpi.storage.markers import TOMBSTONES
from dermpi.storage.pictures import Pictures
from dermpi.storage.room import naming_a_full_disk
from dermpi.storage.witness import testimony
from dermpi.wording import N_

log = logging.getLogger(__name__)

SPARE_BYTES = 100_000  # SQLite needs a little room even to read


class Store(Ledger):
    """The clinic's records, open.

    Safe to share between threads, and to open from several processes at once.
    """

    def __init__(self, folder: Path, key: MasterKey, *, by: str = "system", retired: bool = False) -> None:
        """Open one store's folder as it stands. `open` finds the live one and checks it."""
        super().__init__(folder, key, by=by, retired=retired)
        self._open_sections()
        try:
            upgrade(self)
        except BaseException:
            self.close()
            raise

    def _open_sections(self) -> None:
        self.patients = Patients(self)
        self.lesions = Lesions(self)
        self.captures = Captures(self)
        self.events = Events(self)
        self.states = States(self)
        self.lists = Worklists(self)
        self.own_cases = OwnCases(self)
        self.freed = Freed(self)
        self.descriptions = Descriptions(self)
        self.marks = Marks(self)
        self.screenings = Screenings(self)
        self.invitations = Invitations(self)
        self.journal = Journal(self)
        self.outbox = Outbox(self)
        self.inbox = Inbox(self)
        self.deletions = Deletions(self)
        self.users = Users(self)
        self.audit = Audit(self)
        self.redating = Redating(self)

    @classmethod
    def create(cls, data: Path, passphrase: str, recovery_key: str, *, clinic_name: str = "") -> Self:
        key = new_master_key()
        with naming_a_full_disk(), folders.staging(folders.root_of(data)) as folder:
            if folders.stores_in(folder.parent):
                raise DermpiError(
                    N_("There are records in %(data)s already. They were left as they are.", data=data)
                )
            KeyFile.of(key, passphrase, recovery_key).write(folder)
            with closing(
                Database(folder / folders.DATABASE, key, schema.MIGRATIONS, create=True)
            ) as database:
                clinic = Clinic(name=checks.line(clinic_name, N_("clinic's name")))
                database.insert("facts", name="clinic", body=encode(clinic))
            with cls(folder, key) as store:
                store.audit.record("records.created", clinic.id)
                store.database.rows("VACUUM")  # of the tables that the migrations made and dropped
            folders.promote(folder)
        return cls.open(data, key)

    @classmethod
    def unlock(cls, data: Path, passphrase: str, *, by: str = "command line") -> Self:
        return cls.open(data, KeyFile.read(folders.live_folder(data)).unlock(passphrase), by=by)

    @classmethod
    def open(cls, data: Path, key: MasterKey, *, by: str = "system") -> Self:
        """Open the live store: migrate it, check it, and finish whatever a power cut interrupted."""
        folder = folders.live_folder(data)
        if not os.access(folder, os.W_OK):
            raise UnusableError(
                N_(
                    "%(folder)s cannot be written to. If the card has gone read-only, back up,"
                    " and restore on a new one.",
                    folder=folder,
                )
            )
        spare, witnessed = folder.parent / "spare", testimony(folder, key)
        try:
            store = cls(folder, key, by=by)
        except DiskFullError:
            spare.unlink(missing_ok=True)
            store = cls(folder, key, by=by)
        try:
            store.database.check_quickly()
            notice_loss(store, witnessed)
            with suppress(DiskFullError), naming_a_full_disk():
                store.finish_erasures()
                store.captures.sweep()
                store.redating.notice_a_correction()
                if not spare.exists() and store.storage().free_bytes > SPARE_BYTES:
                    spare.write_bytes(secrets.token_bytes(SPARE_BYTES))
        except BaseException:
            store.close()
            raise
        return store

    def acting_as(self, name: str) -> Self:
        """The same store, with `name` in what it stamps and audits."""
        other = copy.copy(self)
        other.by = name
        other._open_sections()
        return other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def describe_clinic(
        self, name: str, address: str, phone: str, urgent_days: int, routine_days: int
    ) -> None:
        checks.within(urgent_days, 1, 60, N_("wait for an urgent referral, in days,"), "urgent_days")
        checks.within(
            routine_days, urgent_days, 365, N_("wait for a routine referral, in days,"), "routine_days"
        )
        with self.transaction():
            clinic = replace(
                self.clinic,
                name=checks.line(name, N_("clinic's name"), needed=True),
                address=checks.note(address, N_("address"), 500),
                phone=checks.line(phone, N_("phone number")),
                urgent_days=urgent_days,
                routine_days=routine_days,
            )
            self.remember("clinic", clinic)
            self.audit.record("clinic.described", clinic.id)
            for lesion in self.lists.lesions_on(Worklist.REFERRALS):
                self.states.reckon(lesion)

    def confirm_clock(self) -> int:
        """Record that a person has seen that the time is right.

        Returns how many records had their dates mended.
        """
        return self.redating.confirm()

    def erase(self, patient: str) -> list[Path]:
        """Erase all of a patient: here at once, and from the archive and each backup when next used.

        Returns the stores that a restore set aside and that could not be cleaned.
        """
        with naming_a_full_disk():
            TOMBSTONES.lay(self.folder.parent, self.key, [self.patients.get(patient).id])
            return self.finish_erasures()

    def finish_erasures(self) -> list[Path]:
        if not honour_tombstones(self):
            return []
        return self.erase_from(each for each in folders.stores_in(self.folder.parent) if each != self.folder)

    def erase_from(self, copies: Iterable[Path]) -> list[Path]:
        """Honour the tombstones in backups, or in stores that a restore set aside. Returns the failures."""
        uncleaned = []
        for folder in copies:
            try:
                if key := self.key.as_of(KeyFile.read(folder).fingerprint):
                    _erase_from(folder, key, self.by)
            except DermpiError as error:
                log.warning("Erased patients may remain in %s: %s", folder, error)
                uncleaned.append(folder)
        return uncleaned


def _erase_from(folder: Path, key: MasterKey, by: str) -> None:
    pictures = Pictures(folder, key)
    for id in TOMBSTONES.read(folder.parent, key):  # first, because the copy's database may be damaged
        pictures.delete(id)
    with Store(folder, key, by=by, retired=True) as copy:
        honour_tombstones(copy)
