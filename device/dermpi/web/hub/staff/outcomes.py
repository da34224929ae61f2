"""The outcomes of the whole fleet, and the share of audits."""

import io

from flask import Blueprint, Flask, flash, send_file, url_for
from flask.typing import ResponseReturnValue

from dermpi.care.entities import Role
from dermpi.hub.fleet import programme
from dermpi.hub.fleet.members import Fleet
from dermpi.outcomes.drift import Drift
from dermpi.outcomes.index import Outcomes
from dermpi.outcomes.lesions import Stepped
from dermpi.web.hub.state import current_hub
from dermpi.web.shared import forms, outcomes
from dermpi.web.shared.language import _
from dermpi.web.shared.services import Destination, services
from dermpi.web.shared.staff.access import current_store, current_user, requires
from dermpi.wording import N_

blueprint = Blueprint("audits", __name__, url_prefix="/outcomes/audits")


class TheFleet(outcomes.Overseen):
    def __init__(self) -> None:
        self._hub = hub = current_hub()
        self.outcomes, self.point = Outcomes(hub.mirror.database), programme.fleet_point(hub)
        self._devices = Fleet(hub).devices()

    def devices(self) -> dict[str, tuple[str, str]]:
        return {each.id: (each.clinic, each.name) for each in self._devices}

    def drifts(self) -> dict[str, list[Drift]]:
        return self.outcomes.drifts([each.id for each in self._devices if not each.revoked])

    @property
    def uptake(self) -> tuple[int, int]:
        """How many devices last reported the point and no other model, and how many are in use."""
        in_use = [each for each in self._devices if not each.revoked]
        point, reports = self.point, (each.contact.report for each in in_use if each.contact)
        held = [
            each
            for each in reports
            if point and each.point == point.number and each.model in ("", point.model)
        ]
        return len(held), len(in_use)

    def choose(self, lesions: Stepped, shift: float) -> None:
        programme.choose_point(self._hub, lesions, shift, current_user().name)

    def deliver(self, title: str, content: bytes) -> ResponseReturnValue:
        name = f"dermpi_{title}_{current_store().today()}.csv"
        return send_file(io.BytesIO(content), as_attachment=True, download_name=name)


def install_outcomes(app: Flask) -> None:
    app.extensions["outcomes"] = TheFleet
    app.register_blueprint(outcomes.blueprint)
    app.register_blueprint(blueprint)
    services().navigation.append(
        Destination(N_("Outcomes"), "chart", "outcomes.figures", 45, ("outcomes", "audits"))
    )


def fleet_drifts() -> dict[str, list[Drift]]:
    return TheFleet().drifts()


@blueprint.route("", methods=["GET", "POST"])
@requires(Role.CLINICIAN)
def page() -> ResponseReturnValue:
    def submit() -> str:
        percent = forms.required_number("percent", _("The share"))
        programme.set_audit_percent(current_hub(), percent, current_user().name)
        flash(_("Saved. Each device takes it when it next makes contact."), "good")
        return url_for(".page")

    return forms.form_page(
        "outcomes/audits", submit, percent=programme.audit_percent(current_hub()), filters={}
    )
