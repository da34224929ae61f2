"""The routes of `sync.protocol`: enrolling, checking in and erasing."""

from typing import TypeVar

import msgspec
from flask import Blueprint, Response, abort, request

from dermpi.hub.fleet import Fleet
from dermpi.records import bodies
from dermpi.sync import protocol
from dermpi.sync.protocol import Application, News, Report, Welcome
from dermpi.web.hub import caller

Message = TypeVar("Message")

blueprint = Blueprint("protocol", __name__)


@blueprint.post(protocol.ENROL)
def enrol() -> Response:
    device = Fleet(caller.hub()).enrol(_read(Application))
    return _reply(Welcome(clinic=device.clinic))


@blueprint.post(protocol.CHECK_IN)
def check_in() -> Response:
    hub, device, report = caller.hub(), caller.device(), _read(Report)
    Fleet(hub).heard(device, report)
    query = "SELECT body FROM facts WHERE from_hub AND device = ? ORDER BY seq"
    news = News(facts=[msgspec.Raw(each) for each in hub.mirror.database.column(query, device.id)])
    return _reply(news)


@blueprint.delete(f"{protocol.PATIENTS}/<uuid:patient>")
@blueprint.delete(f"{protocol.PATIENTS}/<uuid:patient>/objects/<uid>")
def erase(patient: object, uid: str | None = None) -> tuple[str, int]:
    caller.hub().erase(caller.device().id, str(patient), uid)
    return "", 204


def _read(kind: type[Message]) -> Message:
    try:
        return bodies.decode(kind, request.get_data())
    except (msgspec.MsgspecError, RecursionError) as error:
        abort(400, f"The hub cannot read the request: {error}")


def _reply(message: object) -> Response:
    return Response(bodies.encode(message), mimetype="application/json")
