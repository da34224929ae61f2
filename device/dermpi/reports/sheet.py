"""The sheet that the patient takes home. It holds no opinion, and never says that a mark is safe."""

from datetime import date

from dermpi.care.events import Action
from dermpi.care.state import Duty, LesionState, Task
from dermpi.records.store import Store
from dermpi.reports.document import ALARM, GAP, INK, MUTED, Document
from dermpi.reports.words import Words
from dermpi.retrieval.results import Urgency
from dermpi.wording import N_

_SIGNS = (
    N_("gets bigger, or becomes raised or firm"),
    N_("changes shape, or its edge becomes ragged or blurred"),
    N_("changes colour, darkens, or has several colours"),
    N_("bleeds, weeps, crusts, itches or hurts"),
    N_("has not healed after four weeks"),
    N_("is new, or looks unlike your others, also on a palm or sole or under a nail"),
)


def patient_sheet(store: Store, patient_id: str, words: Words) -> bytes:
    _ = words._
    patient = store.patients.get(patient_id)
    page = Document(_("After your skin check"), store.clinic, patient, words, words.day(store.today()))
    page.ln(GAP)
    page.put(patient.name, size=14)
    page.heading(_("Watch for any mole or mark that"))
    for sign in _SIGNS:
        page.put(f"•  {_(sign)}", size=11.5)
    page.ln(2)
    page.put(
        _("If you notice one, do not wait for your next visit: contact us or your doctor at once."),
        size=11.5,
        bold=True,
    )
    if store.clinic.phone:
        page.put(_("Our phone number is %(phone)s.", phone=store.clinic.phone), size=11.5)
    page.ln(2)
    page.put(
        _("No check can rule out skin cancer. Look over your skin each month, and protect it from the sun."),
        size=10.5,
        colour=MUTED,
    )
    states = [each for each in store.states.of_patient(patient.id) if not each.is_blank]
    if states:
        page.heading(_("What we looked at, and what happens next"), keep=42)
    for state in states:
        _lesion(page, store, state)
    return bytes(page.output())


def _lesion(page: Document, store: Store, state: LesionState) -> None:
    words, lesion = page.words, state.lesion
    page.need(48)
    top = page.y
    if latest := state.latest:
        page.capture(store, latest, words.day(latest.made.at), 46)
    bottom = page.y
    if lesion.position:
        page.body_map(lesion.position, page.w - page.r_margin - 27, top, 34)
        bottom = max(bottom, page.y)
    page.set_xy(page.l_margin + 52, top)
    page.put(words.lesion(lesion), size=11.5, bold=True, width=94)
    plan, pressing = _plan(state, store.today(), words)
    page.put(plan, size=11.5, width=94, colour=ALARM if pressing else INK)
    page.set_y(max(bottom, page.y) + GAP)


def _plan(state: LesionState, today: date, words: Words) -> tuple[str, bool]:
    """What the patient is to do, and whether it is pressing. Results are told in person, never here."""
    _ = words._
    if state.duty(Task.CORRECT):
        return _("We must correct something that we told you about this. Please contact us."), True
    if state.duty(Task.TELL):
        return _("The answer has come. Please contact us to hear it."), True
    by_letter = state.patient.refuses_sending
    if state.duty(Task.RETAKE) and not by_letter:
        return _("The specialist needs another picture. Please come back as soon as you can."), True
    if state.duty(Task.TREAT, Task.RESULT):
        return _(
            "The specialist advises further care for this. Please ask us if you have no appointment."
        ), True
    if (waiting := state.referral or state.duty(Task.RETAKE)) and by_letter and not state.hastened:
        return _by_letter(waiting, today, words), True
    if (referral := state.referral) and not state.hastened:
        if referral.action is Action.EXCISE:
            step = _("We have asked for this to be removed and examined.")
        elif referral.urgency is Urgency.PHOTO_REVIEW:
            step = _(
                "We have asked a specialist to look at the pictures, and to say whether you must be seen."
            )
        else:
            step = _("We have asked a specialist to look at this.")
        if referral.overdue(today):
            return f"{step} " + _("This is taking too long. Please contact us now."), True
        chase = _("If you have heard nothing by %(day)s, contact us.", day=words.day(referral.due))
        return f"{step} {chase}", True
    if state.undecided:
        return _("Nothing has been decided yet. Please ask us what happens next."), True
    if review := state.review:
        if review.overdue(today):
            return _("Another picture is overdue. Please come back now."), True
        return _("Come back by %(day)s for another picture.", day=words.day(review.due)), False
    if state.answers or state.reports:
        return _("Follow the advice that came with your result. Ask us if anything is unclear."), False
    return _("No visit is planned. Keep watching it, and come back if it changes."), False


def _by_letter(waiting: Duty, today: date, words: Words) -> str:
    """What a patient who refuses sending is to do, since no specialist will come to them."""
    _ = words._
    need = _("This should be removed and examined.") if waiting.action is Action.EXCISE else ""
    letter = _("You asked us not to send your pictures, so ask us for a letter to take to a specialist.")
    if waiting.due <= today:
        when = _("Go as soon as you can.")
    else:
        when = _("Be seen by %(day)s.", day=words.day(waiting.due))
    return f"{need} {letter} {when}".strip()
