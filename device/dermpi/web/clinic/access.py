"""The one guard before every route. A route is a nurse's unless it says otherwise, and never public."""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import abort, current_app, g, redirect, request, session, url_for
from flask.typing import ResponseReturnValue

from dermpi.records import clock
from dermpi.records.entities import Role, User
from dermpi.records.store import Store
from dermpi.records.users import Users
from dermpi.records.vault import State, Vault
from dermpi.web.clinic.state import clinic_state, doorway
from dermpi.web.language import _
from dermpi.web.services import services

View = TypeVar("View", bound=Callable[..., Any])

PUBLIC = frozenset(
    {
        "static",
        "health",
        "setup.step",  # only while there are no records
        "entry.unlock",
        "entry.recover",
        "entry.first_administrator",
        "entry.log_in",
        "entry.forgotten_pin",
        "news.strip",  # only a count
        "backups.rescue",  # only while there are no records, or they cannot be opened
        "backups.job",  # only for the browser that started it
    }
)
"""Everything that can be reached without a login. None of it shows anything about a patient."""

# For the pages that also run without records, and so cannot use the decorators below.
_STUDENTS = {"home", "status", "atlas"}
_PASSIVE = {"capture.preview", "status.bar"}


def requires(role: Role) -> Callable[[View], View]:
    def mark(view: View) -> View:
        view.required_role = role  # type: ignore[attr-defined]
        return view

    return mark


def passive(view: View) -> View:
    """For what a page fetches by itself, which must not hold off the idle lock."""
    view.passive = True  # type: ignore[attr-defined]
    return view


def current_vault() -> Vault:
    return doorway().vault


def current_store() -> Store:
    """It acts in the name of whoever is logged in. It may be handed to another thread."""
    return g.store


def current_users() -> Users:
    """With PINs on a device, and with passwords on a hub."""
    return doorway().users(current_store())


def current_user() -> User:
    return g.user


def logged_in_as(role: Role) -> bool:
    return "user" in g and current_user().role.includes(role)


def required_role(endpoint: str) -> Role:
    default = Role.STUDENT if endpoint.partition(".")[0] in _STUDENTS else Role.NURSE
    return getattr(current_app.view_functions[endpoint], "required_role", default)


def way_in() -> str:
    """The page that leads on from the state that the records are in."""
    vault = current_vault()
    if (state := vault.state) is State.OPEN:
        return url_for(
            "entry.log_in" if vault.store.users.has_administrator() else "entry.first_administrator"
        )
    pages = {State.NEW: "setup.step", State.LOCKED: "entry.unlock", State.DAMAGED: "backups.rescue"}
    return url_for(pages[state])


def guard() -> ResponseReturnValue | None:
    endpoint = request.endpoint
    if endpoint is None or endpoint in ("static", "health"):
        return None
    if current_vault().state is State.OPEN:
        _notice_changes(current_vault().store)
    if endpoint in PUBLIC:
        return None
    if refusal := admit(endpoint, way_in):
        return refusal
    clinic_state().own_cases.refresh(g.store)
    return None


def admit(endpoint: str, way_in: Callable[[], str]) -> ResponseReturnValue | None:
    """None if whoever is logged in may open the endpoint."""
    if not _recognise(endpoint):
        if request.path.startswith("/api/") or request.accept_mimetypes.best == "application/json":
            abort(401, _("The screen is locked. Log in again."))
        return redirect(way_in(), 303)
    if not logged_in_as(required_role(endpoint)):
        if endpoint == services().home:
            return redirect(url_for("atlas.browse"), 303)
        abort(403, _("Your role does not allow this. Ask an administrator."))
    return None


def _notice_changes(store: Store) -> None:
    """A restore or an erasure, here or from the command line, must leave nothing behind in memory."""
    state, erasures = clinic_state(), store.fact("erasures", int)
    if state.folder not in (None, store.folder):
        state.logins.end_all()
    if (state.folder, state.erasures) != (store.folder, erasures):
        services().examinations.clear()
    state.folder, state.erasures = store.folder, erasures


def _recognise(endpoint: str) -> bool:
    state = doorway()
    login = state.logins.find(session.get("login"))
    if not login or state.logins.seconds_left(login) <= 0 or state.vault.state is not State.OPEN:
        return False
    store = state.vault.store
    user = store.users.find(login.user)
    if not user or not user.active or store.users.pin_version(user.id) != login.pin_version:
        return False
    if endpoint not in _PASSIVE and not getattr(current_app.view_functions[endpoint], "passive", False):
        login.touched = clock.uptime()
        if request.method == "GET" and request.accept_mimetypes.best == "text/html":
            login.page = request.full_path.rstrip("?")
    g.user, g.store = user, store.acting_as(user.name)
    return True
