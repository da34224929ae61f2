"""Reading what was typed into a form, and giving a refused form back as it was typed."""

import re
from collections.abc import Callable
from datetime import date
from typing import Any
from urllib.parse import urlsplit

from flask import g, redirect, render_template, request
from flask.typing import ResponseReturnValue

from dermpi.errors import DermpiError, FieldError
from dermpi.storage.keys import check_passphrase
from dermpi.sync.transport import ArchiveError
from dermpi.web.shared.language import _


def submitted(submit: Callable[[], str], page: Callable[[], str]) -> ResponseReturnValue:
    """Act on a posted form, and go where `submit` says.

    If it refuses, `page` is drawn again. The macros of ui.html then fill the form in and mark its fault.
    """
    if request.method != "POST":
        return page()
    try:
        return redirect(submit(), 303)
    except DermpiError as error:
        g.refusal = error
        return page(), 503 if isinstance(error, ArchiveError) and error.passing else 422


def form_page(template: str, submit: Callable[[], str], /, **context: Any) -> ResponseReturnValue:
    """`submitted`, for a page that is one form."""
    return submitted(submit, lambda: render_template(f"{template}.html", **context))


class Refill:
    """What the macros of ui.html ask, while they draw a page on which a form may have been refused."""

    def begin(self, action: str | None) -> bool:
        """Whether the form with this address is the refused one."""
        address = urlsplit(action or request.full_path)
        posted = (address.path, address.query) == (
            request.path,
            request.query_string.decode(errors="replace"),
        )
        g.refilling = posted and "refusal" in g
        g.refilled = g.get("refilled") or g.refilling
        return g.refilling

    def end(self) -> str:
        g.refilling = False
        return ""

    def value(self, name: str, usual: Any) -> Any:
        return request.form.get(name, "") if g.get("refilling") else usual

    def values(self, name: str, usual: list[Any]) -> list[Any]:
        return request.form.getlist(name) if g.get("refilling") else usual

    def is_faulty(self, name: str) -> bool:
        return bool(g.get("refilling")) and getattr(g.refusal, "field", None) == name


def typed(name: str) -> str:
    """A field exactly as it was typed, as a secret must be read."""
    return request.form.get(name, "")


def text(name: str) -> str:
    return typed(name).replace("\r\n", "\n").strip()


def yes_or_no(name: str) -> bool | None:
    """A question's answer, or None if it was not asked."""
    if (given := text(name)) not in ("yes", "no", ""):
        raise FieldError(_("Answer yes, no or not asked."), name)
    return given == "yes" if given else None


def number(name: str, label: str) -> float | None:
    """A posted field's number, or None if it is empty."""
    return as_number(text(name), name, label)


def as_number(given: str, name: str, label: str) -> float | None:
    """Read a number with a decimal point or comma. Three places could be thousands, and are refused."""
    if not given:
        return None
    if not re.fullmatch(r"\d{1,4}([.,]\d{0,2})?|[.,]\d{1,2}", given):
        raise FieldError(_("%(field)s must be a number, such as 6 or 6.5.", field=label), name)
    return float(given.replace(",", "."))


def whole_number(name: str, label: str) -> int | None:
    return required_number(name, label) if text(name) else None


def required_number(name: str, label: str) -> int:
    if not re.fullmatch(r"\d{1,6}", given := text(name)):
        raise FieldError(_("%(field)s must be a whole number.", field=label), name)
    return int(given)


def day(name: str, label: str) -> date | None:
    """A date from three fields, so that day and month are never mistaken for each other."""
    year, month, day_of_month = parts = [text(f"{name}_{part}") for part in ("year", "month", "day")]
    if not any(parts):
        return None
    try:
        if len(year) != 4:
            raise ValueError
        return date(int(year), int(month), int(day_of_month))
    except (ValueError, OverflowError):
        raise FieldError(
            _("%(field)s needs a real day, month and four-digit year.", field=label), name
        ) from None


def new_passphrase() -> str:
    check_passphrase(typed("passphrase"))
    if typed("passphrase") != typed("passphrase_again"):
        raise FieldError(_("The two passphrases differ. Type both again."), "passphrase")
    return typed("passphrase")
