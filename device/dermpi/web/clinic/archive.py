"""The archive's address, and how the sending goes."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from dermpi.errors import DermpiError
from dermpi.records import checks
from dermpi.records.entities import Role
from dermpi.records.outbox import ArchiveAccount
from dermpi.records.paging import COUNT_LIMIT
from dermpi.records.store import Store
from dermpi.records.vault import State
from dermpi.sync.carrying import pack
from dermpi.sync.translation import object_of
from dermpi.sync.transport import connect
from dermpi.web.clinic.access import current_store, current_vault, requires
from dermpi.web.clinic.backups import start_job, sticks_in
from dermpi.web.clinic.forms import form_page, typed
from dermpi.web.clinic.jobs import Job
from dermpi.web.clinic.state import clinic_state
from dermpi.web.language import _
from dermpi.web.services import Status, Tone
from dermpi.wording import N_

blueprint = Blueprint("archive", __name__, url_prefix="/settings/archive")

_NOUNS = {
    "patient": N_("Patient details"),
    "lesion": N_("Lesion details"),
    "capture": N_("Capture"),
    "decision": N_("Decision"),
    "referral": N_("Referral"),
    "histology": N_("Histology"),
    "invitation": N_("Patient's link"),
}


@blueprint.get("")
def page() -> str:
    store = current_store()
    outbox = store.outbox
    return render_template(
        "clinic/archive.html",
        account=outbox.account,
        contact=outbox.contact,
        backlog=outbox.backlog(),
        refusals=outbox.refusals(),
        deletions=[(each, object_of(each), why) for each, why in store.deletions.waiting()],
        nouns=_NOUNS,
        sticks=sticks_in(),
    )


@blueprint.post("/now")
def now() -> ResponseReturnValue:
    clinic_state().courier.hurry()
    flash(_("Sending. You can carry on meanwhile."), "good")
    return redirect(url_for(".page"), 303)


@blueprint.post("/bundle")
def bundle() -> ResponseReturnValue:
    store = current_store()
    if not (stick := next((each for each in sticks_in() if each.name == typed("stick")), None)):
        raise DermpiError(_("That stick is no longer in the device."))

    def work(job: Job) -> str:
        account = store.outbox.account
        outcome = pack(store, stick, account.password if account else "", job.progress)
        said = _("Confirmed by the archive: %(confirmed)d. On the stick now: %(packed)d.", **vars(outcome))
        if outcome.left_out:
            raise DermpiError(f"{said} " + _("Left out: %(left_out)d. %(why)s", **vars(outcome)))
        advice = _("Have it delivered to the archive, then pack it here again to take in the receipts.")
        return f"{said} {advice}" if outcome.packed else said

    return redirect(start_job(_("Packing the stick"), work), 303)


@blueprint.route("/account", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def account() -> ResponseReturnValue:
    outbox, courier = current_store().outbox, clinic_state().courier
    old = outbox.account

    def submit() -> str:
        if typed("action") == "stop":
            outbox.set_account(ArchiveAccount(""))
        elif typed("action") == "again":
            outbox.queue_again()
        else:
            address = checks.line(typed("address"), "address", needed=True)
            user, password = checks.line(typed("user"), "user"), typed("password")
            if not password and old and (old.address, old.user) == (address, user):
                password = old.password
            connect(address, user, password, ca=courier.certificates).close()
            outbox.set_account(ArchiveAccount(address, user, password))
        courier.hurry()
        return url_for(".page")

    return form_page("archive_account", submit, address=old and old.address, name=old and old.user)


@blueprint.post("/deleted")
@requires(Role.ADMINISTRATOR)
def deleted() -> ResponseReturnValue:
    current_store().deletions.done_by_hand(typed("id"))
    return redirect(url_for(".page"), 303)


def sync_status() -> Status:
    """It must not fail, since the error page shows it too."""
    vault = current_vault()
    try:
        if (state := vault.state) is State.OPEN:
            return _status_of(vault.store)
    except DermpiError as error:
        return Status(_("Sync"), _("Fault"), "cloud-off", "danger", str(error))
    return Status(_("Sync"), _("Device only") if state is State.NEW else _("Paused"), "cloud-off")


def _status_of(store: Store) -> Status:
    def status(value: str, detail: str, icon: str = "upload", tone: Tone = "plain") -> Status:
        return Status(_("Sync"), value, icon, tone, detail, url_for("archive.page"))

    account, contact = store.outbox.account, store.outbox.contact
    if not account and not contact:
        detail = _("Records are on this device only and are sent nowhere. Back them up to a USB stick.")
        return status(_("Device only"), detail, "cloud-off")
    left = store.outbox.backlog(exact=False)
    if not (count := left.waiting + left.deletions):
        return status(_("All sent"), _("The archive has confirmed everything."), tone="good")
    if not account:
        return status(_("Off"), _("No archive is set, so new records stay on this device."), "cloud-off")
    waiting = _("%(count)s waiting", count=count if count < COUNT_LIMIT else f"{COUNT_LIMIT - 1}+")
    if contact and contact.needs_a_person:
        return status(_("Stopped"), contact.trouble, tone="warning")
    if contact and contact.trouble:
        return status(waiting, contact.trouble, "cloud-off")
    if left.refused or any(why for _deletion, why in store.deletions.waiting()):
        return status(_("Refused"), _("The archive has refused something. The rest is sent."), tone="warning")
    return status(waiting, _("Records are sent in the background, referrals first."))
