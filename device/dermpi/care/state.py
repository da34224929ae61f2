"""What a lesion's history leaves to be done, by whom and when. Every list, letter and queue reads this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import cached_property

import msgspec
from dateutil.relativedelta import relativedelta
from msgspec.structs import replace

from dermpi.care.checklist import signs_in
from dermpi.care.entities import Risk, Stamp
from dermpi.care.events import (
    AWAITING_A_RESULT,
    REFERRING,
    Action,
    Answer,
    Capture,
    Decision,
    Deed,
    Event,
    Histology,
    Observation,
    Signs,
    Slot,
    Step,
    Symptom,
)
from dermpi.care.history import History, alarms_of, day_of
from dermpi.care.standing import flag_of, is_cancer, most_pressing, rank, urgency_of
from dermpi.retrieval.results import Urgency

LONGEST_MONTHS, LONGEST_DAYS = 60, 365
EARLIEST_FOLLOW_UP = timedelta(21)  # before its day


class Task(StrEnum):
    """A kind of thing that can be owed, in the order in which they are shown."""

    READ = "read"  # news from a hub
    CORRECT = "correct"  # the patient was told something that was then retracted, or was not about them
    TELL = "tell"  # the patient has not heard a result
    RETAKE = "retake"  # a specialist cannot answer without another picture
    TREAT = "treat"  # a cancer's treatment, or one that was advised, is not recorded
    RESULT = "result"  # a specialist advised a biopsy, excision or referral, and its outcome is not in
    ANSWER = "answer"  # the clinic's referral waits for a specialist
    DECIDE = "decide"
    REVIEW = "review"


OUTSTANDING = (Task.CORRECT, Task.TELL, Task.RETAKE, Task.TREAT, Task.RESULT, Task.ANSWER)
"""The tasks that keep a lesion among the referrals."""


class Duty(msgspec.Struct, frozen=True):
    """One thing that is owed. `subjects` are the events that call for it, and `made` is the first's stamp."""

    task: Task
    urgency: Urgency | None
    due: date
    subjects: tuple[str, ...]
    made: Stamp
    action: Action | None = None

    def overdue(self, today: date) -> bool:
        return self.due < today


@dataclass(frozen=True)
class LesionState(History):
    @cached_property
    def duties(self) -> list[Duty]:
        found = (
            *self._to_read(),
            *self._to_tell(),
            *self._to_retake(),
            *self._to_treat(),
            *self._outstanding(),
            *self._to_decide(),
            *self._to_review(),
        )
        return sorted(
            found, key=lambda each: (list(Task).index(each.task), rank(each.urgency), each.due, each.subjects)
        )

    def duty(self, *tasks: Task) -> Duty | None:
        """The first duty that is one of these tasks, if any."""
        return next((each for each in self.duties if each.task in tasks), None)

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing to show or to do, as when its only picture was moved away."""
        return not (self.latest or self.decisions or self.reports or self.duties)

    @property
    def outstanding(self) -> list[Duty]:
        return [each for each in self.duties if each.task in OUTSTANDING]

    @property
    def referral(self) -> Duty | None:
        return self.duty(Task.ANSWER)

    @property
    def most_pressing_referral(self) -> str | None:
        """The id of the decision that sets the open referral's urgency."""
        return min(self.unanswered, key=lambda each: rank(each.urgency)).id if self.unanswered else None

    @property
    def undecided(self) -> Duty | None:
        return self.duty(Task.DECIDE)

    @property
    def hastened(self) -> Urgency | None:
        """The urgency that something undecided calls for, if the open referral has less."""
        referral, undecided = self.referral, self.undecided
        graver = referral and undecided and rank(undecided.urgency) < rank(referral.urgency)
        return undecided.urgency if undecided and graver else None

    @property
    def review(self) -> Duty | None:
        return self.duty(Task.REVIEW)

    @cached_property
    def unanswered(self) -> list[Decision]:
        """The decisions to refer or excise that no answer or report has seen."""
        seen = _seen_by([*self.answers, *self.reports])
        return [each for each in self.decisions if each.action in REFERRING and not each.ids & seen]

    @cached_property
    def unjudged(self) -> list[Capture | Observation]:
        """The pictures and symptoms that no decision has seen, nor any answer that the patient has heard.

        A report that they have heard settles only its own picture: a later one may show a recurrence.
        """
        seen = _seen_by([*self.decisions, *filter(self._was_told, self.answers)])
        for report in filter(self._was_told, self.reports):
            seen |= {id for id in report.seen if id.partition("/")[0] == report.capture}
        unseen = (each for each in self.captures if not seen >= {each.id, *alarms_of(each)})
        pictures = [each for each in unseen if not self._adds_nothing(each)]
        return [*pictures, *(each for each in self.all(Observation) if each.worrying and not each.ids & seen)]

    @cached_property
    def withdrawal(self) -> Step | None:
        """The withdrawal of a referral or of advice, if nothing has been decided since."""
        seen = _seen_by(self.decisions)
        plans: list[Event] = [*self.all(Decision), *self.stands.answers]
        steps = filter(None, (self.step(Deed.WITHDRAWN, each) for each in plans))
        return next((each for each in steps if not each.ids & seen), None)

    @property
    def plan(self) -> Decision | None:
        """The clinic's decision in force. An open referral outweighs any later one, and keeps its urgency."""
        if referral := self.referral:
            return replace(self.unanswered[-1], action=referral.action, urgency=referral.urgency)
        return None if self.undecided or not self.decisions else self.decisions[-1]

    def plan_for(self, capture: Capture) -> Decision | None:
        """The decision in force that was made with this picture in view."""
        if capture in self.unjudged:
            return None
        if any(capture.id in each.seen for each in self.unanswered):
            return self.plan
        made = [each for each in self.decisions if capture.id in each.seen]
        return next(reversed([each for each in made if each.capture == capture.id] or made[:1]), None)

    @property
    def findings(self) -> list[Event]:
        """The answers and reports that stand, and whatever else is unread. The gravest first."""
        found = {
            each.id: each for each in (*self.reports[::-1], *self.stands.answers, *self.retakes, *self.unread)
        }
        return sorted(found.values(), key=lambda each: self.urgency_of(each) is not Urgency.URGENT)

    def urgency_of(self, news: Event) -> Urgency:
        """How pressing a piece of news is. A request to retake is as pressing as all that it holds up."""
        if not (isinstance(news, Answer) and news.action is Action.RETAKE):
            return urgency_of(news)
        held_up = [each.urgency for each in self._outstanding()] + list(map(flag_of, self.unjudged))
        return min(filter(None, [urgency_of(news), *held_up]), key=rank)

    @property
    def wanted(self) -> list[Slot]:
        """The slots that a specialist has asked to have retaken, and that still are to be."""
        return [slot for slot in Slot if any(slot in self.to_retake(each) for each in self.retakes)]

    @property
    def is_complete(self) -> bool:
        """Whether a referral has all the pictures, history and consent that a specialist needs."""
        patient = self.patient
        asked = patient.photography and patient.sending and len(patient.risks) == len(Risk)
        return bool(asked) and not (self.missing or self.checklist.unasked)

    @property
    def excuse(self) -> Step | None:
        """Why the open referral is not complete."""
        return next(filter(None, (self.step(Deed.SKIPPED, each) for each in self.unanswered[::-1])), None)

    def fresh(self, today: date) -> tuple[tuple[Symptom, ...], Signs]:
        """The history that a new picture's opinion must know of: today's, and any that nobody has judged."""
        told = (each for each in self.all(Event) if isinstance(each, Capture | Observation))
        fresh = [each for each in told if day_of(each) == today or each in self.unjudged]
        if any(isinstance(each, Observation) and each.warning for each in fresh):
            fresh = [*self.checklist.told, *fresh]  # the warning rests on the last visit's signs too
        symptoms = tuple(each for each in Symptom if any(each in event.symptoms for event in fresh))
        return symptoms, signs_in(fresh)

    @property
    def _results(self) -> list[Answer | Histology]:
        return [*self.answers, *self.reports]

    def _adds_nothing(self, picture: Capture) -> bool:
        """Whether it, or the history told with it since, only completes a referral that is as pressing."""
        referrals = (each for each in self.decisions if each.action in REFERRING)
        completed = (each for each in referrals if picture.completes in each.ids or picture.id in each.seen)
        unheard = {picture.id, *alarms_of(picture)} - _seen_by(self.answers)
        return any(
            rank(each.urgency) <= rank(flag_of(picture)) and (each in self.unanswered or not unheard)
            for each in completed
        )

    def _was_told(self, result: Event) -> bool:
        """Whether the patient was told of this result, and has not since been told that it was a mistake."""
        return bool((told := self.step(Deed.TOLD, result)) and not self.step(Deed.TOLD, told))

    def _to_read(self) -> Iterator[Duty]:
        for each in self.unread:
            yield _duty(Task.READ, [each], self.urgency_of(each), day_of(each))

    def _to_tell(self) -> Iterator[Duty]:
        current: list[Event] = [*self.stands.answers, *self.reports]
        if untold := [each for each in current if not self._was_told(each)]:
            yield _duty(Task.TELL, untold, most_pressing(map(urgency_of, untold)), min(map(day_of, untold)))
        steps = self.all(Step)
        known = {id for each in (*self._results, *steps) for id in each.ids}
        told = (each for each in steps if each.deed is Deed.TOLD and each.subject not in known)
        if wrong := [each for each in told if not self.step(Deed.TOLD, each)]:
            yield _duty(Task.CORRECT, wrong, Urgency.URGENT, day_of(wrong[0]))

    def _to_retake(self) -> Iterator[Duty]:
        """The duty to retake pictures, if any. It is due at once."""
        if asked := [each for each in self.retakes if self.to_retake(each)]:
            urgency = most_pressing(map(self.urgency_of, asked))
            yield _duty(Task.RETAKE, asked, urgency, min(map(day_of, asked)))

    def _to_treat(self) -> Iterator[Duty]:
        """What is owed by way of treatment.

        A suspected cancer that is to be removed waits for its result. Any other needs treating.
        """
        answers = [each for each in self.stands.answers if each.action not in AWAITING_A_RESULT]
        said: list[Answer | Histology] = [
            *filter(is_cancer, self.reports),
            *(each for each in answers if is_cancer(each) or each.action is Action.TREAT),
        ]
        if owed := [each for each in said if not self.step(Deed.TREATED, each)]:
            due = min(day_of(each) + timedelta(self.clinic.days_for(urgency_of(each))) for each in owed)
            yield _duty(Task.TREAT, owed, most_pressing(map(urgency_of, owed)), due)

    def _outstanding(self) -> Iterator[Duty]:
        reported = _seen_by(self.reports)
        answers = [each for each in self.stands.answers if not self.step(Deed.WITHDRAWN, each)]
        advice = [each for each in answers if each.action in AWAITING_A_RESULT and each.id not in reported]
        waiting: dict[Task, Sequence[Decision | Answer]] = {Task.RESULT: advice, Task.ANSWER: self.unanswered}
        for task, asked in waiting.items():
            if asked:  # asking again can hasten it, and never puts it back
                action = max((each.action for each in asked if each.action), key=list(Action).index)
                urgency = most_pressing(each.urgency for each in asked)
                yield _duty(task, asked, urgency, min(map(self._deadline, asked)), action)

    def _to_decide(self) -> Iterator[Duty]:
        unjudged = sorted(self.unjudged, key=lambda each: (rank(flag_of(each)), -each.order))
        if subjects := [*unjudged, *filter(None, [self.withdrawal])]:
            yield _duty(
                Task.DECIDE, subjects, most_pressing(map(flag_of, unjudged)), min(map(day_of, subjects))
            )

    def _to_review(self) -> Iterator[Duty]:
        """The soonest review that no decision has ended: planned, advised, or set after a treatment."""
        treatments = filter(None, (self.step(Deed.TREATED, each) for each in self._results))
        plans: list[Decision | Answer | Step] = [*self.decisions, *self.stands.answers, *treatments]
        due = [
            (_review_day(each), each.id, each)
            for each in plans
            if each.months is not None
            and not any(each.ids & {*made.seen} and _can_end(each, day_of(made)) for made in self.decisions)
        ]
        if due:
            day, _, plan = min(due, key=lambda each: each[:2])
            yield _duty(Task.REVIEW, [plan], None, day)

    def deciding_ends_review(self, today: date) -> bool:
        plan = self.review and self.event(self.review.subjects[0])
        return isinstance(plan, Decision | Answer | Step) and _can_end(plan, today)

    def _deadline(self, asked: Decision | Answer) -> date:
        days = getattr(asked, "days", None) or self.clinic.days_for(asked.urgency)
        return day_of(asked) + timedelta(min(max(days, 0), LONGEST_DAYS))


def _review_day(plan: Decision | Answer | Step) -> date:
    return day_of(plan) + relativedelta(months=min(max(plan.months or 0, 0), LONGEST_MONTHS))


def _can_end(plan: Decision | Answer | Step, day: date) -> bool:
    """Whether a decision on that day ends a review. The follow-up of a treatment must be nearly due."""
    return not isinstance(plan, Step) or day >= _review_day(plan) - EARLIEST_FOLLOW_UP


def _duty(
    task: Task, events: Sequence[Event], urgency: Urgency | None, due: date, action: Action | None = None
) -> Duty:
    return Duty(task, urgency, due, tuple(each.id for each in events), events[0].made, action)


def _seen_by(events: Iterable[Decision | Answer | Histology]) -> set[str]:
    return {id for each in events for id in (*each.seen, *getattr(each, "captures", ()))}
