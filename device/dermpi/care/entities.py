"""What a clinic records. Each is stored as JSON: add fields with defaults, and never rename one.

A caller builds a draft; the store fills in `made` and whatever else is marked as its own.
"""

import uuid
from datetime import date, datetime
from enum import StrEnum
from typing import Any, ClassVar

import msgspec
from dateutil.relativedelta import relativedelta
from msgspec import UNSET, UnsetType

from dermpi.atlas.cases import Sex, Site
from dermpi.errors import FieldError
from dermpi.retrieval.results import Urgency
from dermpi.wording import N_

OWN_SOURCE, PACK_SOURCE = "this clinic", "atlas pack"
"""`Case.source` of the clinic's own cases, whose `Case.id` is a capture's."""


def new_id() -> str:
    return str(uuid.uuid4())


class Stamp(msgspec.Struct, frozen=True):
    """Who did something, where and when. The time is for people to read: counters give the order."""

    at: datetime
    by: str
    device: str
    clock_doubtful: bool = False
    said: datetime | UnsetType = UNSET  # by the clock at the time, if `at` has been mended since

    def redated(self, at: datetime) -> "Stamp":
        return Stamp(at, self.by, self.device, said=self.said or self.at)


UNSAVED = Stamp(datetime.min, "", "")


class Entity(msgspec.Struct, frozen=True, kw_only=True):
    tag: ClassVar[str]  # its stored name, which must never change
    id: str = msgspec.field(default_factory=new_id)
    made: Stamp = UNSAVED


class Risk(StrEnum):
    """What a specialist must know of a patient. The last two matter to surgery alone."""

    IMMUNOSUPPRESSION = "immunosuppression"
    EARLIER_CANCER = "earlier_skin_cancer"
    FAMILY_MELANOMA = "family_melanoma"
    ANTICOAGULANTS = "anticoagulants"
    PACEMAKER = "pacemaker"


class Consent(msgspec.Struct, frozen=True):
    """A patient's yes or no. The store stamps it when the answer changes."""

    given: bool
    made: Stamp = UNSAVED


CONSENTS = ("photography", "sending")


class Patient(Entity, frozen=True, kw_only=True):
    """A person whom the clinic sees.

    `number` is what the clinic types or scans; the store makes one up if it is empty.
    """

    tag = "patient"
    number: str = ""
    name: str = ""
    born: date | None = None
    born_estimated: bool = False  # worked out from a stated age
    age_given: date | None = None  # the day from which it was, so that it is mended with the clock
    sex: Sex | None = None
    phototype: int | None = None
    phone: str = ""
    email: str = ""
    address: str = ""
    teaching_consent: bool = False
    withdrawals: int = 0  # the store's count of that consent's, by which one from an old backup is known
    note: str = ""
    risks: dict[Risk, bool] = msgspec.field(default_factory=dict)  # without those that were not asked
    photography: Consent | None = None  # None if not asked
    sending: Consent | None = None  # to the archive and its specialists

    @property
    def refuses_photography(self) -> bool:
        return bool(self.photography and not self.photography.given)

    @property
    def refuses_sending(self) -> bool:
        return bool(self.sending and not self.sending.given)

    @property
    def refusals(self) -> set[str]:
        """A name for each refusal that stands: the patient, the consent, and the second at which it was."""
        answers = ((name, getattr(self, name)) for name in CONSENTS)
        return {
            f"{self.id}_{name}_{(each.made.said or each.made.at).timestamp():.0f}"
            for name, each in answers
            if each and not each.given
        }

    @property
    def reachable(self) -> bool:
        return bool(self.phone or self.email or self.address)

    def age_on(self, day: date) -> int | None:
        return relativedelta(day, self.born).years if self.born and self.born <= day else None


def born_at_age(age: int, today: date) -> date:
    """The likeliest date of birth of someone who knows only their age."""
    if not 0 <= age <= 125:
        raise FieldError(N_("%(age)s is not an age. Enter it in years.", age=age), "age")
    return today - relativedelta(years=age, months=6)


class Position(msgspec.Struct, frozen=True):
    """A point on one drawing of the body map, as fractions of its width and height."""

    view: str
    x: float
    y: float


class Lesion(Entity, frozen=True, kw_only=True):
    tag = "lesion"
    patient: str
    number: int = 0  # the store's: 1, 2, ... within the patient
    site: Site | None = None
    place: str = ""  # the body map's name for the region, with its side
    position: Position | None = None
    duration_months: float | None = None
    diameter_mm: float | None = None
    note: str = ""


class Invitation(Entity, frozen=True, kw_only=True):
    """A link by which the patient may send photographs of one lesion. Its id is the digest of the token."""

    tag = "invitation"
    lesion: str
    expires: datetime
    withdrawn: Stamp | None = None

    def open_at(self, moment: datetime) -> bool:
        return not self.withdrawn and moment <= self.expires


class Screening(Entity, frozen=True, kw_only=True):
    tag = "screening"
    name: str
    ended: Stamp | None = None

    def runs_on(self, day: date) -> bool:
        """Whether the screening day runs on that day. One that nobody ends is over at midnight."""
        return not self.ended and self.made.at.date() == day


class JournalEntry(Entity, frozen=True, kw_only=True):
    """One line of the append-only journal: `before` and `after` hold the fields that differ."""

    tag = "change"
    kind: str
    subject: str
    before: dict[str, Any] = {}
    after: dict[str, Any] = {}
    reason: str = ""


class Role(StrEnum):
    """What a user may do. Each role may do all that the ones before it may."""

    STUDENT = "student"  # the atlas and the quiz, and no patient
    NURSE = "nurse"  # visits, decisions, lists and letters
    CLINICIAN = "clinician"  # histology and exports
    ADMINISTRATOR = "administrator"  # users, backups, erasure and the device

    def includes(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)


class User(Entity, frozen=True, kw_only=True):
    tag = "user"
    name: str
    role: Role
    active: bool = True


class Clinic(msgspec.Struct, frozen=True, kw_only=True):
    id: str = msgspec.field(default_factory=new_id)
    device: str = msgspec.field(default_factory=new_id)
    name: str = ""
    address: str = ""
    phone: str = ""
    urgent_days: int = 14  # until a referral is overdue
    routine_days: int = 42

    def days_for(self, urgency: Urgency | None) -> int:
        """The longest wait for this urgency, in days.

        Pictures are to be read as soon as an urgent patient is to be seen.
        """
        return self.urgent_days if urgency in (Urgency.URGENT, Urgency.PHOTO_REVIEW) else self.routine_days
