"""The outcomes of this device, and its warning of drift."""

from contextlib import suppress

from flask import Flask, url_for
from flask.typing import ResponseReturnValue

from dermpi.clinic.operating_point import choose_point, is_set_by_a_hub
from dermpi.errors import DermpiError
from dermpi.outcomes.index import Outcomes
from dermpi.outcomes.lesions import Stepped
from dermpi.web.device.patients.delivery import deliver
from dermpi.web.shared import outcomes
from dermpi.web.shared.language import _
from dermpi.web.shared.services import Status, services
from dermpi.web.shared.staff.access import current_store


class ThisDevice(outcomes.Overseen):
    def __init__(self) -> None:
        self._store = store = current_store()
        self.outcomes, self.point = Outcomes(store.database), store.programme.point
        self.may_choose = not is_set_by_a_hub(store)

    def devices(self) -> dict[str, tuple[str, str]]:
        return {self._store.device: (self._store.clinic.name, "")}

    def choose(self, lesions: Stepped, shift: float) -> None:
        choose_point(self._store, lesions, shift)

    def deliver(self, title: str, content: bytes) -> ResponseReturnValue:
        return deliver(title, ".csv", content)


def install_outcomes(app: Flask) -> None:
    app.extensions["outcomes"] = ThisDevice
    app.register_blueprint(outcomes.blueprint)
    services().status.append(_drift)


def _drift() -> Status | None:
    """The status bar's entry for drift. It must not fail, since the error page shows it too."""
    with suppress(DermpiError):
        if services().signed_in() and (
            found := Outcomes(current_store().database).drifts([current_store().device])
        ):
            detail = " ".join(outcomes.drift_words(each) for drifts in found.values() for each in drifts)
            return Status(
                _("Pictures"), _("Changed"), "warning", "warning", detail, url_for("calibration.page")
            )
    return None
