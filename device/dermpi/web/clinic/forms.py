"""Reading what was typed into the clinic's forms."""

from collections.abc import Callable
from typing import Any

from flask import redirect, render_template, request
from flask.typing import ResponseReturnValue

from dermpi.errors import DermpiError
from dermpi.records.keys import check_passphrase
from dermpi.web.clinic.state import doorway
from dermpi.web.language import _


def form_page(template: str, submit: Callable[[], str], /, **context: Any) -> ResponseReturnValue:
    """`submit` acts on a posted form and says where to go. If it refuses, the form comes back saying why."""
    template = f"{template}.html" if "/" in template else f"clinic/{template}.html"
    if request.method != "POST":
        return render_template(template, error=None, **context)
    try:
        return redirect(submit(), 303)
    except DermpiError as error:
        return render_template(template, error=str(error), **context), 422


def typed(name: str) -> str:
    return request.form.get(name, "")


def whole_number(name: str, what: str) -> int:
    if not (text := typed(name).strip()).isdecimal() or len(text) > 6:
        raise DermpiError(_("%(what)s must be a whole number.", what=what))
    return int(text)


def new_pin() -> str:
    """On a hub it is a password."""
    users = doorway().users
    users.check_secret(typed("pin"))
    if typed("pin") != typed("pin_again"):
        raise DermpiError(_("The two PINs differ.") if users.secret == "pin" else _("The passwords differ."))
    return typed("pin")


def new_passphrase() -> str:
    check_passphrase(typed("passphrase"))
    if typed("passphrase") != typed("passphrase_again"):
        raise DermpiError(_("The two passphrases differ."))
    return typed("passphrase")
