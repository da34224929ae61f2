"""The outcomes' pages, which a device and a hub share."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import cache

from babel import numbers
from flask import Blueprint, current_app, flash, g, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.care.entities import Role
from dermpi.errors import FieldError
from dermpi.outcomes.drift import Drift, Sign
from dermpi.outcomes.figures import Figures, wait_of
from dermpi.outcomes.index import Counted, Outcomes, Scope
from dermpi.outcomes.lesions import Cell, Stepped
from dermpi.outcomes.thresholds import LEAST_CANCERS, accuracy_at, options_of, shift_of
from dermpi.reports.outcomes import outcomes_csv
from dermpi.reports.words import PHOTOTYPES
from dermpi.retrieval.learned.models import current_model
from dermpi.retrieval.results import OperatingPoint
from dermpi.web.shared import forms
from dermpi.web.shared.choices import page_asked_for
from dermpi.web.shared.language import _
from dermpi.web.shared.services import services
from dermpi.web.shared.staff.access import current_store, requires
from dermpi.wording import N_

blueprint = Blueprint("outcomes", __name__, url_prefix="/outcomes")

PAGE = 24
_FILTERS = ("from", "to", "clinic")
_FILES = {"dermoscopy": N_("Dermoscopy from a file"), "photograph": N_("Photograph from a file")}
_SIGNS = {
    Sign.COLOUR: (N_("Colours"), N_("Check the ring, and calibrate.")),
    Sign.SHARPNESS: (N_("Sharpness"), N_("Clean the glass, and check the focus.")),
    Sign.RISK: (N_("Risks"), N_("Clean and calibrate, unless other patients are being seen.")),
    Sign.REFUSALS: (N_("Refused pictures"), N_("Clean the glass, and check how the pictures are taken.")),
}


class Overseen:
    """What the pages are about. A device and a hub each put their own in `extensions["outcomes"]`."""

    outcomes: Outcomes
    point: OperatingPoint | None
    may_choose = True

    def devices(self) -> dict[str, tuple[str, str]]:
        """Each one's clinic and name, by its id."""
        raise NotImplementedError

    def drifts(self) -> dict[str, list[Drift]]:
        return self.outcomes.drifts(list(self.devices()))

    def choose(self, lesions: Stepped, shift: float) -> None:
        raise NotImplementedError

    def deliver(self, title: str, content: bytes) -> ResponseReturnValue:
        raise NotImplementedError


def overseen() -> Overseen:
    return current_app.extensions["outcomes"]()


@blueprint.app_template_filter()
def tenths(share: float) -> str:
    """A percentage, with one decimal place."""
    return _percent(round(1000 * share), services().settings.screen.language)


@cache
def _percent(thousandths: int, language: str) -> str:
    return numbers.format_percent(thousandths / 1000, "#0.0%", language)


@blueprint.app_template_global()
def drift_words(drift: Drift) -> str:
    what, remedy = map(_, _SIGNS[drift.sign])
    if drift.from_the_fleet:
        return _("%(what)s: unlike the rest of the fleet. %(remedy)s", what=what, remedy=remedy)
    return _("%(what)s: changed of late. %(remedy)s", what=what, remedy=remedy)


@blueprint.get("")
@requires(Role.CLINICIAN)
def figures() -> ResponseReturnValue:
    here = overseen()
    devices, breakdowns = here.devices(), _breakdowns(here)
    by = asked if (asked := request.args.get("by", "")) in breakdowns else next(iter(breakdowns))

    def context(scope: Scope) -> dict[str, object]:
        groups: dict[str, Counter[Cell]] = defaultdict(Counter)
        names: dict[object, str] = {}
        for each in here.outcomes.counted(scope):
            if (key := (each.device, each.source)) not in names:
                names[key] = breakdowns[by][1](each) or _("Not known")
            groups[names[key]][each.cell] += each.lesions
        only = asked if (asked := request.args.get("only")) in groups else None
        return {
            "only": only,
            "whole": Figures(groups[only] if only else sum(groups.values(), Counter())),
            "groups": {name: Figures(groups[name]) for name in sorted(groups)},
            "waits": list(map(wait_of, here.outcomes.waits(scope))),
            "drifts": [
                (devices[id], found)
                for id, found in here.drifts().items()
                if id in (scope.devices or devices)
            ],
        }

    return _scoped("figures", here, context, by=by, breakdowns=breakdowns, diagnosis=Diagnosis)


@blueprint.get("/missed")
@requires(Role.CLINICIAN)
def missed() -> ResponseReturnValue:
    here = overseen()

    def context(scope: Scope) -> dict[str, object]:
        page, number, pages = page_asked_for(here.outcomes.count_missed(scope), PAGE)
        return {"lesions": here.outcomes.missed(scope, page), "number": number, "pages": pages}

    current_store().audit.record("outcomes.misses_viewed")
    return _scoped("missed", here, context, devices=here.devices())


@blueprint.post("/csv")
@requires(Role.CLINICIAN)
def sheet() -> ResponseReturnValue:
    here = overseen()
    clinics = {id: clinic for id, (clinic, _name) in here.devices().items()}
    content, _count = outcomes_csv(here.outcomes, _scope(here), clinics)
    current_store().audit.record("export.outcomes")
    return here.deliver("outcomes", content)


@blueprint.route("/threshold", methods=["GET", "POST"])
@requires(Role.CLINICIAN)
def threshold() -> ResponseReturnValue:
    here, model = overseen(), current_model().id
    lesions = here.outcomes.stepped(model)

    def submit() -> str:
        if (shift := request.form.get("shift", type=float)) is None:
            raise FieldError(_("Choose a threshold."), "shift")
        here.choose(lesions, shift)
        flash(_("The threshold is saved. It holds for new pictures."), "good")
        return url_for(".threshold")

    def page() -> str:
        own = accuracy_at(lesions, 0).prevalence().value
        return render_template(
            "outcomes/threshold.html",
            here=here,
            model=model,
            lesions=sum(lesions.values()),
            options=options_of(lesions, here.point),
            in_force=shift_of(here.point),
            own=own,
            prevalence=_supposed_prevalence() or own,
            least=LEAST_CANCERS,
            filters={},
        )

    return forms.submitted(submit, page)


def _supposed_prevalence() -> float | None:
    """The share of cancers that the user asks to suppose. They are told if it cannot be used."""
    if not (given := request.args.get("cancers", "").strip()):
        return None
    with suppress(FieldError):
        if (cancers := forms.as_number(given, "cancers", "")) and cancers < 1000:
            return cancers / 1000
    flash(_("The cancers in 1,000 lesions must be a number between 0 and 1,000."), "danger")
    return None


def _scoped(
    name: str, here: Overseen, context: Callable[[Scope], dict[str, object]], **more: object
) -> ResponseReturnValue:
    """A page for the dates and the clinic in the address. With a bad date, it is the form and the reason."""
    try:
        found = context(_scope(here))
    except FieldError as error:
        g.refusal, found = error, {}
    filters = {each: request.args[each] for each in _FILTERS if request.args.get(each)}
    clinics = sorted({clinic for clinic, _name in here.devices().values()})
    page = render_template(f"outcomes/{name}.html", filters=filters, clinics=clinics, **found, **more)
    return page, 200 if found else 422


def _scope(here: Overseen) -> Scope:
    days = {name: request.values.get(name, type=date.fromisoformat) for name in ("from", "to")}
    for name, day in days.items():
        if request.values.get(name) and not day:
            raise FieldError(_("That is not a day. Write it like 2030-12-31."), name)
    clinic = request.values.get("clinic")
    devices = [id for id, (its, _name) in here.devices().items() if its == clinic] if clinic else None
    return Scope(days["from"], days["to"], devices)


def _breakdowns(here: Overseen) -> dict[str, tuple[str, Callable[[Counted], str]]]:
    """The label of each, and the group that it puts a lesion in."""
    devices = here.devices()
    of_a_fleet: dict[str, tuple[str, Callable[[Counted], str]]] = {
        "clinic": (_("Clinic"), lambda each: devices.get(each.device, [""])[0]),
        "device": (_("Device"), lambda each: " · ".join([*devices.get(each.device, []), each.device[:4]])),
    }
    return {
        **(of_a_fleet if services().is_hub else {}),
        "camera": (_("Camera"), lambda each: _(_FILES.get(each.source.camera, each.source.camera or "?"))),
        "phototype": (_("Phototype"), lambda each: PHOTOTYPES.get(each.source.phototype, "")),
        "model": (_("Model"), lambda each: each.source.model),
    }
