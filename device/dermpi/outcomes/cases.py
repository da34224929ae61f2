"""The `cases.csv` that `evaluate` writes, as the evidence for an operating point."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from dermpi.atlas.cases import Modality
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.bounded import read_at_most
from dermpi.errors import DermpiError
from dermpi.outcomes.lesions import Cell, Stepped, Tier, step_of, truth_of
from dermpi.retrieval.results import Basis

_MOST_BYTES = 200_000_000


class Tested(msgspec.Struct, frozen=True, kw_only=True):
    """A row: one labelled picture that the model never saw."""

    image: str
    lesion: str
    diagnosis: Diagnosis
    modality: Modality
    model: str
    opinion: Tier
    risk: float | None = None
    cancer_log_odds: float | None = None
    urgent_log_odds: float | None = None
    margin: float | None = None


def stepped_of(pictures: Iterable[Tested]) -> Stepped:
    """The tested lesions, counted by the step at which they are flagged.

    Each lesion counts once, by its first picture.
    """
    first = {each.lesion: each for each in reversed([*pictures])}
    return Counter(
        (Cell(each.opinion, truth_of(each.diagnosis)), step_of(Basis(model=each.model, margin=each.margin)))
        for each in first.values()
    )


def read_cases(path: Path, model: str) -> Stepped:
    try:
        rows = csv.DictReader(
            io.StringIO(read_at_most(path, _MOST_BYTES).decode("utf-8-sig"), newline=""), restval="cut short"
        )
        # A missing margin means "flagged at any threshold", so a missing column must not pass for one.
        if {*Tested.__struct_fields__} - {*(rows.fieldnames or ())}:
            raise ValueError("it lacks some columns")
        filled = ({name: None if value == "" else value for name, value in row.items()} for row in rows)
        pictures = [msgspec.convert(each, Tested, strict=False) for each in filled]
        if any(each.margin is not None and not math.isfinite(each.margin) for each in pictures):
            raise ValueError("a margin is no number")
    except (ValueError, csv.Error) as error:
        raise DermpiError(f"{path} is not a cases.csv as `dermpi evaluate` wrote it: {error}.") from error
    if {(each.model, each.modality) for each in pictures} != {(model, Modality.DERMOSCOPY)}:
        raise DermpiError(f"{path} is not of dermoscopy judged by this model, {model}. Evaluate again.")
    return stepped_of(pictures)
