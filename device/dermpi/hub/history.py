"""A lesion as its facts leave it. The same facts give the same history, in whatever order they came."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from dermpi.records.entities import (
    Acknowledgement,
    Answer,
    Assignment,
    Capture,
    Clinic,
    Decision,
    Histology,
    Lesion,
    Patient,
    Referral,
    Shown,
)
from dermpi.sync.facts import Fact, Withdrawal

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Filed:
    """A fact, with its place in the archive's feed and Orthanc's name for its object."""

    seq: int
    instance: str
    fact: Fact


@dataclass(frozen=True)
class Pictured:
    capture: Capture
    shown: Shown | None
    image: Filed | None  # None until the picture itself has arrived


@dataclass(frozen=True)
class History:
    clinic: Clinic
    patient: Patient
    lesion: Lesion
    facts: list[Filed]  # all that was ever filed under the lesion
    standing: list[Filed]  # the newest of each record that is still the lesion's, oldest record first

    def records(self, kind: type[Kind]) -> list[Kind]:
        return [each.fact.record for each in self.standing if isinstance(each.fact.record, kind)]

    @property
    def pictures(self) -> list[Pictured]:
        images = {each.fact.images: each for each in self.facts if each.fact.is_picture}
        return [
            Pictured(fact.record, fact.shown, images.get(fact.images))
            for fact in (each.fact for each in self.standing)
            if isinstance(fact.record, Capture)
        ]

    @property
    def decisions(self) -> list[Decision]:
        return self.records(Decision)

    @property
    def referrals(self) -> list[Referral]:
        return self.records(Referral)

    @property
    def histology(self) -> list[Histology]:
        return self.records(Histology)

    @property
    def answers(self) -> list[Answer]:
        return self.records(Answer)

    @property
    def acknowledged(self) -> dict[str, Acknowledgement]:
        return {each.subject: each for each in self.records(Acknowledgement)}

    @property
    def specialist(self) -> str:
        given = {each.seq: each.fact.record for each in self.standing}
        names = [record.specialist for _, record in sorted(given.items()) if isinstance(record, Assignment)]
        return names[-1] if names else ""


def record_id(fact: Fact) -> str:
    return fact.record.capture if isinstance(fact.record, Withdrawal) else fact.record.id


def history_of(lesion: str, related: Iterable[Filed], patient: Fact | None) -> History | None:
    """`related` are all facts of any record once filed under the lesion. `patient` is their newest fact."""
    related = sorted(related, key=_turn)
    own = [each for each in related if each.fact.lesion and each.fact.lesion.id == lesion]
    if not own:
        return None
    newest = {record_id(each.fact): each for each in related}
    replaced = {getattr(each.fact.record, "replaces", None) for each in related}
    retracted = {record_id(each.fact) for each in related if each.fact.event == "retracted"}
    standing = [
        each
        for id, each in newest.items()
        if each.fact.lesion and each.fact.lesion.id == lesion
        if id not in replaced | retracted and not isinstance(each.fact.record, Withdrawal)
    ]
    # What a hub wrote has no place in the device's count, so only there does the time decide.
    by_device = [each for each in standing if not _made_on_a_hub(each.fact)]
    by_hubs = [each for each in standing if _made_on_a_hub(each.fact)]
    standing = list(heapq.merge(by_device, by_hubs, key=_moment))
    last = own[-1].fact
    assert last.lesion
    return History((patient or last).clinic, (patient or last).patient, last.lesion, own, standing)


def _turn(filed: Filed) -> tuple[int, int]:
    """A hub's facts have the order 0, so a device's later word on the same record stands."""
    return filed.fact.order, filed.seq


def _made_on_a_hub(fact: Fact) -> bool:
    return not isinstance(fact.record, Withdrawal) and fact.record.made.device != fact.clinic.device


def _moment(filed: Filed) -> float:
    return getattr(filed.fact.record, "made", filed.fact.made).at.timestamp()
