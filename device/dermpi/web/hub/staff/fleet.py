"""The devices: what needs attention first, enrolling one, and revoking one."""

from importlib.metadata import version

from flask import Blueprint, abort, flash, make_response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dermpi.care.entities import Role
from dermpi.hub.fleet.attention import Checked, Fault, check
from dermpi.hub.fleet.members import Device, Fleet
from dermpi.records import names
from dermpi.storage import clock
from dermpi.web.hub.review.queue import current_queue
from dermpi.web.hub.staff.outcomes import fleet_drifts
from dermpi.web.hub.state import current_hub, staff_state
from dermpi.web.shared.choices import page_asked_for
from dermpi.web.shared.forms import form_page, typed
from dermpi.web.shared.language import _
from dermpi.web.shared.services import services
from dermpi.web.shared.staff.access import current_store, current_user, requires
from dermpi.wording import N_

blueprint = Blueprint("fleet", __name__, url_prefix="/fleet")

PAGE = 50

# A badge's few words, and what to do about it.
_FAULTS = {
    Fault.URGENT_UNREAD: (N_("Urgent answer unread"), N_("If it is not read soon, telephone the clinic.")),
    Fault.REFUSED: (N_("Records refused"), N_("The device's Archive page gives the reason for each.")),
    Fault.SILENT: (N_("Silent"), N_("Referrals may be waiting on it. Ask the clinic to connect it.")),
    Fault.CALIBRATION_FAILED: (
        N_("Calibration failed"),
        N_("Ask the clinic to calibrate before it is used."),
    ),
    Fault.DRIFT: (N_("Drift"), N_("Its pictures or opinions have moved.")),
    Fault.LITTLE_ROOM: (N_("Little room"), N_("Under 1 GB is free for new captures.")),
    Fault.BACKLOG: (N_("Long backlog"), N_("Its link may be too slow for what it captures.")),
    Fault.QUIET: (N_("Quiet"), N_("It has made no contact for over three days.")),
    Fault.NEVER_HEARD: (N_("Never heard from"), N_("It was enrolled, and has not reported since.")),
    Fault.UNCALIBRATED: (N_("Calibration due"), N_("Ask the clinic to check it against the slide.")),
    Fault.PACK_REFUSED: (N_("Pack refused"), N_("It keeps the atlas that it had.")),
    Fault.OTHER_VERSION: (N_("Other version"), N_("Its software differs from this hub's.")),
}


@blueprint.get("")
def page() -> str:
    fleet, words = Fleet(current_hub()), names.name_words(request.args.get("text", "")[:200])
    checked = _checked(fleet.devices(request.args.get("clinic") or None))
    found = [each for each in checked if all(word in _searched(each.device) for word in words)]
    found.sort(key=lambda each: each.order)
    shown, number, pages = page_asked_for(len(found), PAGE)
    return render_template(
        "fleet/devices.html",
        shown=found[shown],
        number=number,
        pages=pages,
        in_use=sum(not each.device.revoked for each in checked),
        grave=sum(any(fault.grave for fault in each.faults) for each in checked),
        faulty=sum(bool(each.faults) for each in checked),
        clinics=fleet.clinics(),
        filters={name: request.args[name] for name in ("clinic", "text") if request.args.get(name)},
        faults=_FAULTS,
    )


@blueprint.get("/devices/<id>")
def device(id: str) -> str:
    hub = current_hub()
    (checked,) = _checked([Fleet(hub).device(id) or abort(404)])
    newest = hub.mirror.latest("device", id)
    letterhead = newest.clinic if newest else None
    drifts = fleet_drifts().get(id, [])
    return render_template(
        "fleet/device.html", checked=checked, letterhead=letterhead, faults=_FAULTS, drifts=drifts
    )


@blueprint.post("/devices/<id>/revoke")
@requires(Role.ADMINISTRATOR)
def revoke(id: str) -> ResponseReturnValue:
    Fleet(current_hub()).revoke(id, current_user().name)
    flash(_("The device is revoked, on every hub."), "good")
    return redirect(url_for(".device", id=id), 303)


@blueprint.route("/enrol", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def enrol() -> ResponseReturnValue:
    """Make a one-time code.

    The code is in this one reply, and nowhere else. The same form, sent again, makes no second one.
    """
    fleet, used = Fleet(current_hub()), staff_state().enrolment_forms

    def submit() -> str:
        if typed("form") and typed("form") in used:
            flash(_("That code was shown once. If it is lost, cancel it below and make another."), "warning")
            return url_for(".enrol")
        code, issued = fleet.issue_code(typed("clinic") or typed("new_clinic"), current_user().name)
        used.append(typed("form"))
        return abort(
            make_response(render_template("fleet/code.html", code=code, issued=issued, address=_address()))
        )

    return form_page("fleet/enrol", submit, clinics=fleet.clinics(), codes=fleet.codes())


@blueprint.post("/codes/<key>/cancel")
@requires(Role.ADMINISTRATOR)
def cancel(key: str) -> ResponseReturnValue:
    Fleet(current_hub()).cancel_code(key)
    current_store().audit.record("device.code_cancelled", key[:12])
    flash(_("The code can no longer be used."), "good")
    return redirect(url_for(".enrol"), 303)


def _checked(devices: list[Device]) -> list[Checked]:
    now, software, unread = clock.now(), version("dermpi"), current_queue().devices_with_urgent_unread()
    drifting = fleet_drifts()
    return [
        check(each, now, software, urgent_unread=each.id in unread, drifts=each.id in drifting)
        for each in devices
    ]


def _searched(device: Device) -> str:
    return " ".join(names.name_words(f"{device.name} {device.clinic} {device.id}"))


def _address() -> str:
    """The address that a device is to be given. A proxy in front always speaks TLS."""
    scheme = "https" if request.host.partition(":")[0] in services().settings.server.names else request.scheme
    return f"{scheme}://{request.host}/dicom-web"
