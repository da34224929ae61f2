"""Adding, correcting and finding patients."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from dermpi.care import checks
from dermpi.care.entities import CONSENTS, UNSAVED, Consent, Patient
from dermpi.errors import DermpiError, FieldError
from dermpi.records import names
from dermpi.records.journal import Journal
from dermpi.records.states import States
from dermpi.records.table import Table, readable, stamped
from dermpi.storage.bodies import plain
from dermpi.storage.markers import REFUSALS
from dermpi.storage.paging import PAGE, Page, counted, paged, position
from dermpi.wording import N_

_EDITABLE = set(Patient.__struct_fields__) - {"id", "made", "withdrawals"}
_NEXT_SEEN = "SELECT coalesce(max(seen), 0) + 1 FROM patients"
_STARTING = "words WHERE word >= ?1 AND word < ?1 || '~'"
_CANDIDATES = 40
_REFUSAL = re.compile(rf"([0-9a-f-]{{36}})_({'|'.join(CONSENTS)})_(-?[0-9]{{1,10}})")


class Patients(Table[Patient]):
    table, kind = "patients", Patient

    def add(self, draft: Patient) -> Patient:
        with self._db.transaction():
            if known := self.find(draft.id):
                return known
            patient = stamped(self._ledger, self._dated(self._checked(draft), Patient()))
            if not patient.number:
                patient = replace(patient, number=self._new_number())
            self._insert(patient, patient.id, seen=self._db.value(_NEXT_SEEN), **_columns(patient))
            self._index(patient)
        return patient

    def update(self, id: str, /, **fields: Any) -> Patient:
        with self._db.transaction():
            old = self.get(id)
            new = self._dated(self._checked(self._edited(old, fields, _EDITABLE)), old)
            if new.born != old.born and "age_given" not in fields:
                new = replace(new, age_given=None)
            withdrawals = old.withdrawals + (old.teaching_consent and not new.teaching_consent)
            new = readable(replace(new, number=new.number or old.number, withdrawals=withdrawals))
            REFUSALS.lay(self._ledger.folder.parent, self._ledger.key, new.refusals)
            self._rewrite(old, new, id, "corrected", **_columns(new))
            self._index(new)
            for lesion in self._db.column("SELECT id FROM lesions WHERE patient = ?", id):
                States(self._ledger).reckon(lesion)  # the outcomes go by age, sex and phototype
            if old.teaching_consent or new.teaching_consent:
                States(self._ledger).note_teaching_change(id)
        REFUSALS.lift(self._ledger.folder.parent, old.refusals - new.refusals)
        return new

    def heed_refusals(self, told: Iterable[str] = ()) -> None:
        """Apply each refusal, kept beside the store or `told` by a stick or hub, that it has never known.

        A restored store may have missed some. One that it has known may have been taken back since.
        """
        root, key = self._ledger.folder.parent, self._ledger.key
        with self._db.transaction():
            for found in filter(None, map(_REFUSAL.fullmatch, sorted({*told, *REFUSALS.read(root, key)}))):
                name, id, consent, second = found.group(0, 1, 2, 3)
                old = self.find(id)
                if self._ledger.is_erased(id) or (old and name in self._refusals_ever(old)):
                    continue
                REFUSALS.lay(root, key, [name])  # even of a stranger, whom a hub's answer may bring back
                if old:
                    made = replace(self._ledger.stamp(), at=datetime.fromtimestamp(int(second)).astimezone())
                    self._rewrite(old, replace(old, **{consent: Consent(False, made)}), id, "corrected")

    def heed_withdrawals(self, id: str, withdrawals: int, *, given_again: bool = False) -> None:
        """Apply the withdrawals of consent that a hub or an earlier store has counted.

        A restored store may have missed the last.
        """
        with self._db.transaction():
            if (old := self.find(id)) and old.withdrawals < withdrawals:
                consent = old.teaching_consent and given_again
                new = replace(old, teaching_consent=consent, withdrawals=withdrawals)
                self._rewrite(old, new, id, "corrected")
                States(self._ledger).note_teaching_change(id)

    def who_have_withdrawn(self) -> list[Patient]:
        return self._select("json_extract(CAST(body AS TEXT), '$.withdrawals')")

    def by_number(self, number: str) -> Patient | None:
        """The patient with this number, as a barcode scanner types it."""
        return self._first("number = ?", names.number_key(checks.line(number, N_("patient number"))))

    def named(self, name: str) -> list[Patient]:
        return self._select("name = ? ORDER BY seq", names.name_key(name))

    def mark_seen(self, id: str) -> None:
        self._db.run(f"UPDATE patients SET seen = ({_NEXT_SEEN}) WHERE id = ?", id)

    def search(self, text: str = "", *, after: str | None = None, limit: int = PAGE) -> Page[Patient]:
        """The patients for whom each typed word begins a name, the number, the phone or the birth date.

        With no text, the newest.
        """
        if not text.strip():
            source, keys = "patients WHERE 1", ["seen"]
            return paged(
                self._db, self._decode, "body", source, keys=keys, backwards=True, after=after, limit=limit
            )
        if not (words := names.typed_words(text)):
            return Page([])
        (skip,) = position(after, 1) if after else (0,)
        if not isinstance(skip, int):
            raise DermpiError(N_("That page of the list does not exist."))
        if len(words) > 1:
            words.sort(key=lambda word: (counted(self._db, _STARTING, word), -len(word)))
        rarest, *others = words
        matching = f"SELECT DISTINCT patient FROM {_STARTING}{' AND instr(others, ?)' * len(others)}"
        found = self._db.column(
            f"{matching} ORDER BY word LIMIT ? OFFSET ?", rarest, *(f" {w}" for w in others), limit + 1, skip
        )
        shown = found[:limit]
        query = f"SELECT seq, body FROM patients WHERE seq IN ({', '.join('?' * len(shown))})"
        bodies = {row[0]: row[1] for row in self._db.rows(query, *shown)}
        patients = [self._decode(bodies[seq]) for seq in shown if seq in bodies]
        return Page(patients, str(skip + limit) if len(found) > limit else None)

    def likely_duplicates(self, draft: Patient) -> list[Patient]:
        """The patients who may be this person.

        They have the same number, or the same birthday or phone and a like name, or the same name and a like
        birthday.
        """
        key, found = names.name_key(draft.name), []
        if draft.number and (holder := self.by_number(draft.number)):
            found.append(holder)
        near = []
        if draft.born and not draft.born_estimated:
            near += self._select(f"born = ? LIMIT {_CANDIDATES}", draft.born.isoformat())
        if len(phone := names.folded(draft.phone)) >= 6:
            near += self._select(
                f"seq IN (SELECT patient FROM words WHERE word = ? LIMIT {_CANDIDATES})", phone
            )
        found += (each for each in near if names.alike(key, names.name_key(each.name)))
        if key:
            namesakes = self._select(f"name = ? ORDER BY seq DESC LIMIT {_CANDIDATES}", key)
            found += (each for each in namesakes if _could_share_a_birthday(draft, each))
        return list({each.id: each for each in found if each.id != draft.id}.values())[:5]

    def tidied(self, patient: Patient) -> Patient:
        """The patient as they would be stored. Details that may not be are refused."""
        patient = replace(
            patient,
            number=checks.line(patient.number, N_("patient number")),
            name=checks.line(patient.name, N_("name")),
            phone=checks.line(patient.phone, N_("phone number")),
            email=checks.line(patient.email, N_("email address")),
            address=checks.note(patient.address, N_("address"), 500),
            note=checks.note(patient.note),
        )
        if not (patient.name or patient.number):
            raise FieldError(N_("A patient needs a name or a number."), "name")
        checks.within(patient.phototype, 1, 6, N_("phototype"))
        if patient.born and patient.born.year < 1900:
            raise FieldError(N_("The date of birth is before 1900. Check the year."), "born")
        if patient.born and patient.born > self._ledger.today() and not self._ledger.clock_doubtful():
            raise FieldError(
                N_("The date of birth is in the future. Check it, and the device's clock."), "born"
            )
        return patient

    def index_afresh(self) -> None:
        for patient in self._select("1"):
            self._db.update(self.table, patient.id, **_columns(patient))
            self._index(patient)

    def _refusals_ever(self, patient: Patient) -> set[str]:
        changes = Journal(self._ledger).about(patient.id)
        earlier = (msgspec.convert(plain(patient) | each.before, Patient) for each in changes)
        return patient.refusals.union(*(each.refusals for each in earlier))

    def _checked(self, patient: Patient) -> Patient:
        patient = self.tidied(patient)
        if (holder := self.by_number(patient.number)) and holder.id != patient.id:
            raise FieldError(
                N_("Another patient has that number already. Find them, or use another."), "number"
            )
        return patient

    def _dated(self, new: Patient, old: Patient) -> Patient:
        """Stamp a patient's consents.

        A consent keeps its stamp until its answer changes, and a recovered one keeps its own.
        """
        for name in CONSENTS:
            now, before = getattr(new, name), getattr(old, name)
            if now and now.made == UNSAVED:
                same = before and before.given == now.given
                new = replace(new, **{name: before if same else replace(now, made=self._ledger.stamp())})
        return new

    def _new_number(self) -> str:
        """A new patient number.

        It is led by part of the device's id, to be unlike the clinic's own numbers and other devices'.
        """
        count = self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'patients'") or 0
        while self.by_number(number := f"D{self._ledger.device[:3].upper()}-{count + 1:04}"):
            count += 1
        return number

    def _index(self, patient: Patient) -> None:
        seq = self._db.value("SELECT seq FROM patients WHERE id = ?", patient.id)
        words = names.search_words(patient)
        self._db.run("DELETE FROM words WHERE patient = ?", seq)
        for word in words:
            self._db.insert("words", word=word, patient=seq, others=" " + " ".join(sorted(words)))


def _columns(patient: Patient) -> dict[str, Any]:
    return {
        "number": names.number_key(patient.number),
        "name": names.name_key(patient.name),
        "born": patient.born.isoformat() if patient.born else None,
    }


def _could_share_a_birthday(first: Patient, second: Patient) -> bool:
    if first.born is None or second.born is None:
        return True
    if first.born_estimated or second.born_estimated:
        return abs(first.born - second.born) < timedelta(days=2 * 366)
    return _one_slip_apart(first.born, second.born)


def _one_slip_apart(a: date, b: date) -> bool:
    swapped = (a.year, a.month, a.day) == (b.year, b.day, b.month)
    return swapped or (a.year != b.year) + (a.month != b.month) + (a.day != b.day) <= 1
