"""Learning from the atlas. The clinic's own cases are patients' records, and never appear here."""

import random

import numpy as np
from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dermpi.arrays import Array
from dermpi.atlas.cases import Case, Confirmation
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.atlas.store import Atlas, Coded
from dermpi.errors import DermpiError
from dermpi.retrieval.results import Filters
from dermpi.retrieval.shelves import passing
from dermpi.web.shared.choices import FILTER_NAMES, chosen, filters_from, options, page_asked_for
from dermpi.web.shared.language import _
from dermpi.web.shared.pictures import jpeg_response
from dermpi.web.shared.services import services

blueprint = Blueprint("atlas", __name__, url_prefix="/atlas")

PAGE = 24
QUIZ_LENGTH, QUIZ_CHOICES = 10, 5


def _atlas() -> Atlas:
    return services().searcher.atlas


def _case(row: int) -> Case:
    return _atlas().case(row) if row < len(_atlas()) else abort(404, _("The atlas has no such case."))


def _diagnoses() -> list[Diagnosis]:
    present = _atlas().coded["diagnosis"].counts()
    return [each for each in Diagnosis if each in present]


def _one_per_lesion(diagnosis: Diagnosis | None, filters: Filters) -> Array:
    atlas = _atlas()
    wanted = passing(atlas, filters)
    if diagnosis:
        wanted &= atlas.coded["diagnosis"].isin(diagnosis)
    # In the order of their digests, which mixes the diagnoses and is the same on every visit.
    rows, digests = atlas.sorted_by("lesion_digest")
    places = np.flatnonzero(wanted[rows])
    digests = digests[places]
    return rows[np.delete(places, np.flatnonzero(digests[1:] == digests[:-1]) + 1)]


def _like(row: int, filters: Filters) -> list[tuple[int, Case]]:
    matches = services().searcher.like(row, k=2 * PAGE, filters=filters)
    return [(match.row, match.case) for match in matches if match.row < len(_atlas())][:PAGE]


@blueprint.get("")
def browse() -> str:
    rows = _one_per_lesion(chosen(Diagnosis, request.args.get("diagnosis")), filters_from(request.args))
    shown, page, pages = page_asked_for(len(rows), PAGE)
    return render_template(
        "atlas.html",
        cases=[(row, _case(row)) for row in rows[shown].tolist()],
        total=len(rows),
        page=page,
        pages=pages,
        fields={name: request.args[name] for name in ("diagnosis", *FILTER_NAMES) if request.args.get(name)},
        diagnoses=options(_("Any diagnosis"), _diagnoses()),
    )


@blueprint.get("/case/<int:row>")
def case(row: int) -> str:
    return render_template("atlas_case.html", row=row, case=_case(row))


@blueprint.get("/case/<int:row>/picture")
def picture(row: int) -> Response:
    _case(row)
    return jpeg_response(_atlas().picture(row))


@blueprint.get("/case/<int:row>/like")
def like(row: int) -> str:
    return render_template(
        "atlas_like.html", row=row, case=_case(row), cases=_like(row, filters_from(request.args))
    )


@blueprint.get("/about")
def about() -> str:
    return render_template(
        "atlas_about.html",
        counts=[
            (Diagnosis(str(name)), count) for name, count in _atlas().coded["diagnosis"].counts().items()
        ],
        credits=_atlas().credits[:20],
    )


def _quiz_diagnoses() -> list[Diagnosis]:
    """Kinds of naevus are asked as one, since "naevus" and "blue naevus" could both be right."""
    vague = (Diagnosis.INDETERMINATE, Diagnosis.OTHER_BENIGN, Diagnosis.OTHER_MALIGNANT)
    families = list(dict.fromkeys(each.family for each in _diagnoses() if each not in vague))
    if len(families) < 2:
        raise DermpiError(_("A quiz needs an atlas with at least two diagnoses."))
    return families


def _quiz_rows(seed: int) -> list[int]:
    """A round of different lesions. Each diagnosis is as likely, or answering "naevus" would score well."""
    chance, coded, rows = random.Random(seed), _atlas().coded, _one_per_lesion(None, Filters())
    diagnoses = Coded(coded["diagnosis"].codes[rows], coded["diagnosis"].values)
    biopsied, decks = coded["confirmation"].isin(Confirmation.HISTOLOGY)[rows], []
    for family in _quiz_diagnoses():
        deck = np.flatnonzero(diagnoses.isin(*(each for each in Diagnosis if each.family is family)))
        deck = deck[biopsied[deck]] if biopsied[deck].sum() >= PAGE else deck
        decks.append(rows[deck[chance.sample(range(len(deck)), min(len(deck), QUIZ_LENGTH))]].tolist())
    dealt: list[int] = []
    while len(dealt) < QUIZ_LENGTH and any(decks):
        dealt.append(chance.choice(list(filter(None, decks))).pop())
    return dealt


def _score() -> dict[str, int]:
    return {name: max(request.args.get(name, 0, type=int), 0) for name in ("round", "right", "asked")}


@blueprint.get("/quiz")
def quiz() -> ResponseReturnValue:
    """The round's next question, or its result."""
    score = _score()
    score["round"] = score["round"] or random.randrange(1, 10**9)
    rows = _quiz_rows(score["round"])
    if score["asked"] >= len(rows):
        return render_template("quiz_result.html", **score)
    return redirect(url_for(".question", row=rows[score["asked"]], **score))  # type: ignore[arg-type]


@blueprint.get("/quiz/<int:row>")
def question(row: int) -> str:
    case = _case(row)
    others = [each for each in _quiz_diagnoses() if each is not case.diagnosis.family]
    offered = {case.diagnosis.family, *random.Random(row).sample(others, min(len(others), QUIZ_CHOICES - 1))}
    return render_template(
        "quiz.html",
        row=row,
        case=case,
        offered=[each for each in Diagnosis if each in offered],
        answer=chosen(Diagnosis, request.args.get("answer")),
        length=len(_quiz_rows(_score()["round"])),
        **_score(),
    )
