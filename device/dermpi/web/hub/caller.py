"""The hub, and the device that asks, for any view of the devices' app."""

from flask import current_app, g, request

from dermpi.hub.fleet import Device, Fleet
from dermpi.hub.hub import Hub
from dermpi.settings import Settings


def hub() -> Hub:
    return current_app.extensions["hub"]


def settings() -> Settings:
    return current_app.extensions["settings"]


def device() -> Device:
    return g.device


def authenticate() -> None:
    """Against all that the archive holds now, so that a revocation counts at once on every hub."""
    given = request.authorization or {}
    hub().catch_up()
    g.device = Fleet(hub()).authenticate(given.get("username") or "", given.get("password") or "")
