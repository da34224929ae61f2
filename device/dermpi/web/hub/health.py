"""Whether this hub is abreast of its archive. One that is not shows nobody a queue with gaps in it."""

import json
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any
from wsgiref.types import WSGIApplication

from werkzeug import Response

from dermpi.errors import DermpiError
from dermpi.hub.feed import PATIENCE_SECONDS
from dermpi.hub.hub import Hub

STALE_SECONDS = 5.0
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def health_of(hub: Hub) -> WSGIApplication:
    """For a proxy or a monitor. It needs no login, so it names no host and no reason."""
    software = version("dermpi")

    def health(*call: Any) -> Iterable[bytes]:
        if hub.feed.age < STALE_SECONDS:
            said, code = {"status": "ok", "left_out": len(hub.mirror.left_out())}, 200
        else:
            said, code = {"status": "behind"}, 503
        body = json.dumps(said | {"version": software})
        return Response(body, code, _HEADERS, mimetype="application/json")(*call)

    return health


def only_while_current(app: WSGIApplication, hub: Hub) -> WSGIApplication:
    def guarded(*call: Any) -> Iterable[bytes]:
        try:
            if hub.feed.age >= STALE_SECONDS:
                hub.feed.catch_up(PATIENCE_SECONDS)
        except DermpiError:
            words = (
                "This hub is not up to date with the archive, so it shows nothing. Try again shortly.\n"
                "If it goes on, its administrator can learn why with: dermpi hub status\n"
            )
            return Response(words, 503, _HEADERS | {"Retry-After": "10"}, mimetype="text/plain")(*call)
        return app(*call)

    return guarded
