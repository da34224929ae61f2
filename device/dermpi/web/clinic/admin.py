"""Settings: the clinic, its users, its keys and the audit log."""

from collections.abc import Callable
from datetime import datetime

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dermpi.errors import DermpiError
from dermpi.records.audit import AuditEntry
from dermpi.records.entities import Role
from dermpi.web.clinic.access import current_store, current_user, current_users, current_vault, requires
from dermpi.web.clinic.entry import begin_login
from dermpi.web.clinic.forms import form_page, new_passphrase, new_pin, typed, whole_number
from dermpi.web.clinic.setup import check_copy, new_draft, own_draft
from dermpi.web.clinic.state import clinic_state
from dermpi.web.language import _

blueprint = Blueprint("admin", __name__, url_prefix="/settings")


@blueprint.get("")
@requires(Role.STUDENT)
def index() -> str:
    store = current_store()
    return render_template(
        "clinic/settings.html", now=store.stamp(), backed_up=store.fact("backup", datetime)
    )


@blueprint.route("/pin", methods=["GET", "POST"])
@requires(Role.STUDENT)
def own_pin() -> ResponseReturnValue:
    def submit() -> str:
        pin, users, user = new_pin(), current_store().users, current_user()
        users.log_in(user.id, typed("present_pin"))
        users.set_pin(user.id, pin)
        begin_login(user)
        return _saved(_("Your PIN is changed."), "admin.index")

    return form_page("own_pin", submit)


@blueprint.route("/clinic", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def clinic() -> ResponseReturnValue:
    def submit() -> str:
        urgent, routine = (
            whole_number(name, _("A wait in days")) for name in ("urgent_days", "routine_days")
        )
        current_store().describe_clinic(typed("name"), typed("address"), typed("phone"), urgent, routine)
        return _saved(_("Saved."), "admin.index")

    return form_page("clinic", submit, clinic=current_store().clinic)


@blueprint.get("/users")
@requires(Role.ADMINISTRATOR)
def users() -> str:
    return render_template("clinic/users.html", users=current_store().users.all())


@blueprint.route("/users/new", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def new_user() -> ResponseReturnValue:
    def submit() -> str:
        current_users().add(typed("name"), _role(), new_pin())
        return _saved(_("Added."), "admin.users")

    return form_page("user", submit, person=None)


@blueprint.route("/users/<id>", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def user(id: str) -> ResponseReturnValue:
    store = current_store()
    person = store.users.find(id) or abort(404)

    def submit() -> str:
        with store.transaction():
            store.users.change(id, role=_role(), active="active" in request.form)
            if typed("pin") or typed("pin_again"):
                current_users().set_pin(id, new_pin())
        return _saved(_("Saved."), "admin.index" if id == current_user().id else "admin.users")

    return form_page("user", submit, person=person)


@blueprint.route("/passphrase", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def passphrase() -> ResponseReturnValue:
    def submit() -> str:
        current_vault().change_passphrase(typed("present"), new_passphrase())
        current_store().audit.record("records.passphrase_changed")
        return _saved(
            _("Changed. Each stick keeps the old passphrase until you back up to it."), "admin.index"
        )

    return form_page("passphrase", submit)


@blueprint.route("/recovery-key", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def recovery_key() -> ResponseReturnValue:
    """The old key works until the new one has been copied correctly."""

    def submit() -> str:
        current_vault().prove(typed("passphrase"))
        new_draft()
        return url_for("admin.new_recovery_key", step="key")

    return form_page("recovery_key_start", submit)


@blueprint.route("/recovery-key/<any(key, copy):step>", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def new_recovery_key(step: str) -> ResponseReturnValue:
    if not (draft := own_draft()):
        return redirect(url_for("admin.recovery_key"), 303)
    if step == "key":
        links = {"back": url_for("admin.index"), "onward": url_for("admin.new_recovery_key", step="copy")}
        return render_template(
            "clinic/recovery_key.html", draft=draft, clinic_name=current_store().clinic.name, **links
        )

    def submit() -> str:
        check_copy(draft)
        current_vault().change_recovery_key(draft.recovery_key)
        current_store().audit.record("records.recovery_key_changed")
        clinic_state().draft = None
        return _saved(_("Changed. Each stick keeps the old key until you back up to it."), "admin.index")

    return form_page("recovery_key_copy", submit, back=url_for("admin.new_recovery_key", step="key"))


@blueprint.get("/audit")
@requires(Role.ADMINISTRATOR)
def audit() -> str:
    return audit_page(_about)


def audit_page(about: Callable[[AuditEntry], str]) -> str:
    page = current_store().audit.entries(after=request.args.get("after"))
    return render_template("clinic/audit.html", page=page, about=about)


def _about(entry: AuditEntry) -> str:
    """The log holds only ids. They are put into words here, for as long as what they name exists."""
    store, id = current_store(), entry.subject
    if not id:
        return ""
    if person := store.users.find(id):
        return person.name
    owner = store.database.value(
        "SELECT patient FROM journal WHERE subject = ? ORDER BY seq DESC LIMIT 1", id
    )
    return store.patients.get(owner).number if owner else id[:8]


def _role() -> Role:
    if typed("role") not in list(Role):
        raise DermpiError(_("Choose a role."))
    return Role(typed("role"))


def _saved(message: str, endpoint: str) -> str:
    flash(message, "good")
    return url_for(endpoint)
