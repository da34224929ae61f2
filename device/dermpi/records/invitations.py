"""Links by which a patient sends their own photograph of a lesion. The links themselves are kept nowhere."""

import hashlib
import secrets
import uuid
from base64 import b32encode
from datetime import datetime, timedelta

from msgspec.structs import replace

from dermpi.care import checks
from dermpi.care.entities import Invitation, Lesion
from dermpi.errors import DermpiError
from dermpi.records.lesions import Lesions
from dermpi.records.patients import Patients
from dermpi.records.table import Table, stamped
from dermpi.wording import N_

LONGEST_DAYS = 90
_SWITCH, _LACKING = "self-examination", "may lack links"


def digest_of(token: str) -> str:
    """The invitation's id. The token has 128 random bits, so hashing it need not be slow."""
    return str(uuid.UUID(bytes=hashlib.sha256(token.lower().encode()).digest()[:16]))


class Invitations(Table[Invitation]):
    table, kind = "invitations", Invitation

    @property
    def allowed(self) -> bool:
        return bool(self._ledger.recall(_SWITCH, bool))

    @property
    def may_lack_some(self) -> bool:
        """Whether the store was restored, and no hub has yet named the links given since its backup."""
        return bool(self._ledger.recall(_LACKING, bool))

    @may_lack_some.setter
    def may_lack_some(self, lacking: bool) -> None:
        self._ledger.remember(_LACKING, lacking)

    def allow(self, allowed: bool) -> None:
        """Turn self-examination on or off.

        Turning it off withdraws every link, also one that only a wrong clock shows as expired.
        """
        with self._db.transaction():
            self._ledger.remember(_SWITCH, allowed)
            self._audit.record("self_examination.on" if allowed else "self_examination.off")
            if not allowed:
                for invitation in self._select("NOT withdrawn"):
                    self.withdraw(invitation.id)

    def issue(self, lesion: Lesion, days: int) -> tuple[str, Invitation]:
        """Make a link, and return its token and its record.

        A `lesion` that is new, for a spot not seen yet, is added.
        """
        checks.within(days, 1, LONGEST_DAYS, N_("life of a link, in days,"))
        token = b32encode(secrets.token_bytes(16)).decode().rstrip("=").lower()  # it may have to be typed
        with self._db.transaction():
            if not self.allowed:
                raise DermpiError(
                    N_("Self-examination is off. An administrator turns it on in the settings.")
                )
            if (now := self._ledger.stamp()).clock_doubtful:
                raise DermpiError(
                    N_("The link's last day would be wrong. Check the clock in the settings first.")
                )
            patient = Patients(self._ledger).get(lesion.patient)
            if patient.refuses_photography or patient.refuses_sending:
                raise DermpiError(
                    N_("The patient has refused photography or sending. Record their consent first.")
                )
            lesion = Lesions(self._ledger).add(lesion)
            last_moment = (now.at + timedelta(days)).replace(hour=23, minute=59, second=59)
            invitation = stamped(
                self._ledger, Invitation(id=digest_of(token), lesion=lesion.id, expires=last_moment)
            )
            self._insert(invitation, lesion.patient, lesion=lesion.id)
        return token, invitation

    def recover(self, invitation: Invitation) -> None:
        """File a link that a restore had lost, so that it can be withdrawn."""
        with self._db.transaction():
            if not self.find(invitation.id):
                patient = Lesions(self._ledger).get(invitation.lesion).patient
                self._insert(invitation, patient, lesion=invitation.lesion)
                if not self.allowed:
                    self.withdraw(invitation.id)

    def withdraw(self, id: str) -> Invitation:
        with self._db.transaction():
            if (old := self.get(id)).withdrawn:
                return old
            new = replace(old, withdrawn=self._ledger.stamp())
            patient = Lesions(self._ledger).get(old.lesion).patient
            return self._rewrite(old, new, patient, "withdrawn", withdrawn=True)

    def redate(self, id: str, at: datetime) -> bool:
        """Give a link that a wrong clock dated its true last day. False if it has been erased."""
        if not (old := self.find(id)):
            return False
        expires = old.expires + (at.date() - old.made.at.date())
        new = replace(old, made=old.made.redated(at), expires=expires)
        self._rewrite(old, new, Lesions(self._ledger).get(old.lesion).patient, "corrected")
        return True

    def of_patient(self, patient: str) -> list[Invitation]:
        """A patient's links, newest first."""
        return self._select("lesion IN (SELECT id FROM lesions WHERE patient = ?) ORDER BY seq DESC", patient)

    def count_open(self) -> int:
        now = self._ledger.stamp().at
        return sum(each.open_at(now) for each in self._select("NOT withdrawn"))

    def has_left(self, id: str) -> bool:
        """Whether the archive has all that was said of this link."""
        return not self._db.value("SELECT 1 FROM outbox WHERE record = ? AND NOT done", id)
