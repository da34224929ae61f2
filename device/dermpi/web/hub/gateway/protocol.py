"""The routes of `sync.protocol`: enrolling, checking in and erasing."""

import re
from typing import TypeVar

import msgspec
from flask import Blueprint, Response, abort, request
from msgspec.structs import replace

from dermpi.hub.fleet.members import Fleet
from dermpi.hub.gateway.news import hello_for, news_for
from dermpi.hub.packs import publishing, signing
from dermpi.storage import bodies
from dermpi.sync import protocol
from dermpi.sync.protocol import Application, Report, Welcome
from dermpi.web.hub.gateway import caller

Message = TypeVar("Message")

MAX_MESSAGE_BYTES = 16_000

blueprint = Blueprint("protocol", __name__)


@blueprint.post(protocol.ENROL)
def enrol() -> Response:
    caller.rates().spend(caller.TRIES, "codes", request.remote_addr or "")
    device = Fleet(caller.hub()).enrol(_read(Application))
    signing.make_key(caller.hub())  # for a hub that was never given `init`
    return _reply(Welcome(clinic=device.clinic, pack_key=signing.public_key(caller.hub())))


@blueprint.get(protocol.HELLO)
def hello() -> Response:
    return _reply(hello_for(caller.hub(), caller.device().id))


@blueprint.post(protocol.CHECK_IN)
def check_in() -> Response:
    hub, device, report = caller.hub(), caller.device(), _read(Report)
    Fleet(hub).heard(device, report)
    news = news_for(hub, device.id, report.bookmark, report.reads, links=report.lacks_links)
    (pack, digest), address = publishing.newest_head(hub), caller.settings().hub.public_address
    return _reply(replace(news, pack=pack, pack_digest=digest, public_address=address))


@blueprint.delete(f"{protocol.PATIENTS}/<uuid:patient>")
@blueprint.delete(f"{protocol.PATIENTS}/<uuid:patient>/objects/<uid>")
def erase(patient: object, uid: str | None = None) -> tuple[str, int]:
    if uid is not None and not re.fullmatch("[0-9.]{1,64}", uid):
        abort(400, "That is not a UID.")
    caller.hub().erase(caller.device().id, str(patient), uid)
    return "", 204


def _read(kind: type[Message]) -> Message:
    request.max_content_length = MAX_MESSAGE_BYTES
    try:
        return bodies.decode(kind, request.get_data())
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError) as error:
        abort(400, f"The hub cannot read the request: {error}")


def _reply(message: object) -> Response:
    return Response(bodies.encode(message), mimetype="application/json")
