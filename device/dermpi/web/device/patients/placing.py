"""Filing a quick look under a lesion, and moving a capture to the right one."""

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dermpi.care.entering import require_consent_to_photography
from dermpi.care.entities import Lesion
from dermpi.clinic import examining, moving
from dermpi.web.device.filing import filings
from dermpi.web.device.patients.captures import bring_back
from dermpi.web.device.patients.carrying import current_placing, held_look
from dermpi.web.device.patients.destinations import lesion_at
from dermpi.web.device.patients.purposes import Visit
from dermpi.web.shared import forms
from dermpi.web.shared.language import _
from dermpi.web.shared.search.searching import exploration_of, reconsider
from dermpi.web.shared.services import services
from dermpi.web.shared.staff.access import current_store

blueprint = Blueprint("placing", __name__, url_prefix="/patients/<patient>")


@blueprint.route("/file", methods=["GET", "POST"])
def file_look(patient: str) -> ResponseReturnValue:
    examination, lesion = held_look(request.args["look"]), _target(patient)
    if not isinstance(examination.purpose, Visit):  # a second tap files nothing twice
        if request.method != "POST":
            return _confirmation(lesion)
        require_consent_to_photography(current_store().patients.get(patient))
        filings().require_room(current_store())
        wishes = exploration_of(examination).wishes
        marks = {} if wishes.box else wishes.relevance
        visit = Visit(lesion, modality=examination.circumstances.modality)
        reconsider(examination, visit.circumstances(examination.shot))
        examination.purpose = visit
        visit.file(examination)
        for row, relevant in marks.items():
            if services().searcher.holds(row):
                visit.keep_mark(examination, services().searcher.case(row), relevant)
    return redirect(url_for("results.page", id=examination.id), 303)


@blueprint.route("/move", methods=["GET", "POST"])
def move(patient: str) -> ResponseReturnValue:
    store = current_store()
    capture, lesion = store.captures.get(request.args["move"]), _target(patient)

    def submit() -> str:
        for each in store.states.of(capture.lesion).pictures_with(capture):
            bring_back(each.id)
        risks, before = store.patients.get(patient).risks, store.states.of_patient(patient)
        leave_risks = bool(forms.text("leave_risks"))
        moved = moving.move(store, capture.id, lesion, forms.text("reason"), leave_risks=leave_risks)
        stale = examining.affected_by_a_move(store, moved, capture.lesion) if moved.judged else []
        if store.patients.get(patient).risks != risks:
            stale += examining.current_captures(store, patient)
        examining.reassess(store, services().searcher, stale)
        flash(_("The picture has been moved."), "good")
        if examining.heed_risks(store, before):
            flash(_("A lesion now calls for an urgent referral. Decide on it again."), "warning")
        left = store.patients.get(capture.patient)
        if left.id != patient and (left.risks or left.photography or left.sending):
            flash(_("Check the risks and consent under Details, for both patients."), "warning")
        return url_for("lesions.page", id=lesion.id)

    return forms.submitted(submit, lambda: _confirmation(lesion, source=store.lesions.get(capture.lesion)))


def _target(patient: str) -> Lesion:
    store = current_store()
    if "lesion" not in request.args:
        return lesion_at(store.patients.get(patient))
    lesion = store.lesions.get(request.args["lesion"])
    return lesion if lesion.patient == patient else abort(404)


def _confirmation(lesion: Lesion, source: Lesion | None = None) -> str:
    store = current_store()
    patient, left = store.patients.get(lesion.patient), source and store.patients.get(source.patient)
    return render_template(
        "visit/placing.html",
        placing=current_placing(),
        patient=patient,
        lesion=lesion,
        latest=examining.state_of(store, lesion).latest,
        source=source,
        source_patient=left,
        risks=moving.risks_that_go(left, patient) if left else [],
    )
