"""Finding, adding, correcting and erasing patients."""

from datetime import date
from typing import Any

from flask import Blueprint, abort, flash, make_response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dermpi.atlas.cases import Sex
from dermpi.care.entities import Patient, Risk, Role, born_at_age, new_id
from dermpi.clinic import examining
from dermpi.errors import FieldError
from dermpi.web.device.filing import filings
from dermpi.web.device.patients.carrying import current_placing, placing_arguments
from dermpi.web.device.patients.questions import typed_answers, typed_consents
from dermpi.web.device.settings.backups import uncleaned_note
from dermpi.web.shared import forms
from dermpi.web.shared.choices import chosen, options
from dermpi.web.shared.language import _
from dermpi.web.shared.services import services
from dermpi.web.shared.staff.access import current_store, requires

blueprint = Blueprint("patients", __name__, url_prefix="/patients")

_TEXTS = ("name", "number", "phone", "email", "address", "note")
_LONGEST_SEARCH = 100


@blueprint.route("", methods=["GET", "POST"])
def find() -> ResponseReturnValue:
    """The page that finds patients.

    What is typed is posted, so that no name gets into an address or the browser's history.
    """
    store, typed = current_store(), forms.text("search")[:_LONGEST_SEARCH]
    as_typed = "typing" in request.form
    if typed and not as_typed and (scanned := store.patients.by_number(typed)):
        return redirect(_address(scanned), 303)
    return render_template(
        "patients/found.html" if as_typed else "patients/find.html",
        typed=typed,
        found=store.patients.search(typed),
        placing=current_placing(),
        screening=store.screenings.current(),
    )


@blueprint.route("/new", methods=["GET", "POST"])
def add() -> ResponseReturnValue:
    store = current_store()
    if "id" not in request.form:
        typed = forms.text("search")[:_LONGEST_SEARCH]
        return _form(None, {"id": new_id(), "number" if any(map(str.isdigit, typed)) else "name": typed})
    if scanned := store.patients.by_number(forms.text("name")[:_LONGEST_SEARCH]):
        return redirect(_address(scanned), 303)

    def submit() -> str:
        draft = store.patients.tidied(Patient(id=forms.text("id"), **_details(None)))
        likely = store.patients.likely_duplicates(draft)
        # The warning is passed only for the very people whom it showed.
        if {each.id for each in likely} - set(forms.text("not_these").split()):
            abort(make_response(_form(None, request.form, similar=likely)))
        return _address(store.patients.add(draft))

    return forms.submitted(submit, lambda: _form(None, request.form))


@blueprint.get("/<id>")
def page(id: str) -> str:
    store = current_store()
    patient = store.patients.get(id)
    store.audit.record("patient.viewed", id)
    states = [each for each in store.states.of_patient(id) if not each.is_blank]
    return render_template(
        "patients/patient.html",
        patient=patient,
        states=states,
        placing=current_placing(),
        screening=store.screenings.current(),
        unsaved=[each for each in filings().failed() if each.lesion.patient == id],
    )


@blueprint.route("/<id>/details", methods=["GET", "POST"])
def edit(id: str) -> ResponseReturnValue:
    store = current_store()
    old = store.patients.get(id)
    if request.method != "POST":
        store.audit.record("patient.viewed", id)
        return _form(old, _as_typed(old, store.today()))

    def submit() -> str:
        before = store.states.of_patient(id)
        new = store.patients.update(id, **_details(old))
        matters = (new.born, new.phototype, new.risks) != (old.born, old.phototype, old.risks)
        stale = examining.current_captures(store, id) if matters else []
        changed = examining.reassess(store, services().searcher, stale)
        if examining.heed_risks(store, before):
            flash(_("A lesion now calls for an urgent referral. Decide on it again."), "warning")
        elif changed:
            flash(_("The details are saved, and the opinion on a lesion has changed."), "warning")
        else:
            flash(_("The details are saved."), "good")
        return _address(new)

    return forms.submitted(submit, lambda: _form(old, request.form))


@blueprint.route("/<id>/contact", methods=["GET", "POST"])
def contact(id: str) -> ResponseReturnValue:
    store = current_store()
    patient = store.patients.get(id)
    onward = url_for(".add") if "next" in request.args else _address(patient)

    def submit() -> str:
        given = {name: typed for name in ("phone", "email", "address") if (typed := forms.text(name))}
        if not store.patients.update(id, **given).reachable:
            raise FieldError(_("Enter at least one way to reach the patient, or tap Skip."), "phone")
        return onward

    return forms.form_page("patients/contact", submit, patient=patient, onward=onward)


@blueprint.route("/<id>/erase", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def erase(id: str) -> ResponseReturnValue:
    store = current_store()
    patient = store.patients.get(id)

    def submit() -> str:
        if store.patients.by_number(forms.text("number")) != patient:
            raise FieldError(_("That is not this patient's number. Nothing was erased."), "number")
        uncleaned = store.erase(id)
        for filing in filings().failed():
            if filing.lesion.patient == id:
                filings().discard(filing)
        flash(
            _("The patient has been erased.") + uncleaned_note(uncleaned), "warning" if uncleaned else "good"
        )
        return url_for(".find")

    waiting = any(each.outstanding for each in store.states.of_patient(id))
    return forms.form_page("patients/erase", submit, patient=patient, waiting=waiting)


def _address(patient: Patient) -> str:
    return url_for(".page", id=patient.id, **placing_arguments())


def _form(patient: Patient | None, values: Any, **context: Any) -> str:
    return render_template(
        "patients/details.html",
        patient=patient,
        values=values,
        sexes=options(_("Not stated"), Sex),
        carried=placing_arguments(),
        screening=current_store().screenings.current(),
        **context,
    )


def _details(old: Patient | None) -> dict[str, Any]:
    born, age = forms.day("born", _("The date of birth")), forms.whole_number("age", _("The age"))
    estimated = born is None and age is not None
    if born is None and age is not None:
        same = old and old.born_estimated and old.age_on(current_store().today()) == age
        born = old.born if old and same else born_at_age(age, current_store().today())
    return {
        **{name: forms.text(name) for name in _TEXTS},
        "born": born,
        "born_estimated": estimated,
        **({"age_given": current_store().today()} if estimated and born != (old and old.born) else {}),
        "sex": chosen(Sex, request.form.get("sex")),
        "phototype": forms.whole_number("phototype", _("The phototype")),
        "teaching_consent": "teaching_consent" in request.form,
        "risks": typed_answers(Risk, old.risks if old else {}),
        **typed_consents(),
    }


def _as_typed(patient: Patient, today: date) -> dict[str, Any]:
    values = {
        name: getattr(patient, name) or "" for name in (*_TEXTS, "sex", "phototype", "teaching_consent")
    }
    values |= {risk.value: "yes" if answer else "no" for risk, answer in patient.risks.items()}
    if patient.born_estimated:
        values["age"] = patient.age_on(today)
    elif born := patient.born:
        values.update(born_day=born.day, born_month=born.month, born_year=born.year)
    return values
