"""From a row of a label file to a case. Publishers' layouts differ mainly in their headings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dermpi.atlas.cases import Case, Confirmation, Modality
from dermpi.atlas.findings import Finding, Kind
from dermpi.atlas.vocabulary import (
    CONFIRMATIONS,
    DIAGNOSES,
    MODALITIES,
    PHOTOTYPES,
    SEXES,
    SITES,
    TRUTHS,
    Vocabulary,
    diagnosis_from,
)
from dermpi.tables import Row, Table, TableError, read_table

Term = TypeVar("Term")

ISIC_ID = re.compile(r"ISIC_\d{7}", re.IGNORECASE)

_LEVELS = ("diagnosis 5", "diagnosis 4", "diagnosis 3", "diagnosis 2", "diagnosis 1")
_ONE_HOT = (
    "mel",
    "nv",
    "bcc",
    "ak",
    "akiec",
    "bkl",
    "df",
    "vasc",
    "scc",
    "unk",
    "melanoma",
    "seborrheic keratosis",
)
_SITE_LEVELS = ("anatom site special", "anatom site 3", "site", "anatom site 1")
_HEADINGS = {
    "image": "isic id | image id | img id | image name | image file | image | file name | file | picture"
    " | photo | photograph | image file name | image path | file path | path | img | id",
    "diagnosis": "final diagnosis | confirmed diagnosis | histological diagnosis"
    " | histopathological diagnosis | diagnosis | dx | diagnostic | label | class",
    "lesion": "lesion id | lesion number | lesion no",
    "patient": "patient id | patient number | patient no",
    "confirmation": "dx type | diagnosis confirm type | confirmed by | confirmed",
    "biopsied": "biopsed | biopsy",
    "age": "age | age approx | age approximate | age years",
    "sex": "sex | gender",
    "site": "localization | localisation | anatom site general | anatom site general challenge | site"
    " | body site | location | region",
    "phototype": "fitzpatrick skin type | fitzpatrick | fitspatrick | skin type",
    "diameter": "clin size long diam mm | diameter mm | size mm | diameter 1",
    "modality": "image type",
    "source": "source | dataset",
    "credit": "attribution",
    "licence": "copyright license | license",
}
_PLAIN = (*_LEVELS, *_ONE_HOT, *_SITE_LEVELS, "benign malignant", "nevus type", "target", "diameter 2")
_COLUMNS = {name: _HEADINGS.get(name, name).split("|") for name in (*_HEADINGS, *_PLAIN)}
_LABELS = ("diagnosis", *_LEVELS, "benign malignant", "mel", "melanoma", "target")


@dataclass(frozen=True)
class Origin:
    """What holds for every picture whose own row does not say."""

    source: str | None = None
    credit: str | None = None
    licence: str | None = None
    modality: Modality | None = None

    def before(self, other: "Origin") -> "Origin":
        return Origin(**{name: value or getattr(other, name) for name, value in vars(self).items()})


HAM10000 = Origin(
    "HAM10000",
    "Tschandl, Rosendahl and Kittler, Sci Data 5:180161 (2018)",
    "CC BY-NC 4.0",
    Modality.DERMOSCOPY,
)
PAD_UFES_20 = Origin("PAD-UFES-20", "Pacheco et al., PAD-UFES-20 (2020)", "CC BY 4.0", Modality.PHOTOGRAPH)
MED_NODE = Origin("MED-NODE", "Giotis et al., Expert Syst Appl 42:6578 (2015)", None, Modality.PHOTOGRAPH)
ISIC = Origin("ISIC", "International Skin Imaging Collaboration")


def read_sheet(path: Path) -> Table:
    return read_table(path, _COLUMNS, required=["image", _LABELS], headerless=_missing_header)


def origin_of(row: Row, given: Origin, otherwise: Origin) -> Origin:
    """The row's own word counts first, then a known publisher's, then the user's."""
    image, credit = row.text("image") or "", row.stated("credit")
    modality = MODALITIES.get(row.stated("modality"))
    own = Origin(row.stated("source") or credit, credit, row.stated("licence"), modality)
    if re.fullmatch(r"HAM_\d{7}", row.text("lesion") or "", re.IGNORECASE):
        return own.before(HAM10000)
    if re.match(r"PAT_\d+_\d+_\d+", image, re.IGNORECASE) and "biopsied" in row.table:
        return own.before(PAD_UFES_20)
    return own.before(given).before(ISIC if ISIC_ID.match(image) else otherwise)


def case_from(row: Row, origin: Origin, report: Callable[[Finding], None]) -> Case | None:
    """None, with a finding, unless both the diagnosis and the kind of picture are beyond doubt."""
    image = row.text("image") or ""

    def note(kind: Kind, detail: str) -> None:
        report(Finding(kind, image, detail, row.line))

    def term(column: str, vocabulary: Vocabulary[Term]) -> Term | None:
        found = vocabulary.get(text := row.stated(column))
        if text and found is None:
            note(Kind.UNKNOWN_VALUE, f"{column} {text!r}")
        return found

    def number(column: str, most: float, *units: str) -> float | None:
        try:
            if (value := row.number(column, units=units)) is None or 0 <= value <= most:
                return value
        except TableError:
            pass
        note(Kind.UNKNOWN_VALUE, f"{column} {row.text(column)!r}")
        return None

    try:
        labels = _labels(row)
        diagnosis = diagnosis_from(labels)
    except ValueError as error:
        note(Kind.CONTRADICTION, str(error))
        return None
    if diagnosis is None:
        note(Kind.UNKNOWN_LABEL, repr(labels[0]) if labels else "no diagnosis")
        return None
    if row.stated("modality") and not MODALITIES.get(row.stated("modality")):
        note(Kind.UNKNOWN_LABEL, f"image type {row.text('modality')!r}")
        return None
    if row.stated("diagnosis") and not row.stated("diagnosis 1"):
        term("diagnosis", DIAGNOSES)  # the case rests on "benign" or "malignant" alone if this is unknown

    confirmation = term("confirmation", CONFIRMATIONS)
    if confirmation is None and (biopsied := term("biopsied", TRUTHS)) is not None:
        unbiopsied = Confirmation.CONSENSUS if origin.source == PAD_UFES_20.source else None
        confirmation = Confirmation.HISTOLOGY if biopsied else unbiopsied
    site_column = next((column for column in _SITE_LEVELS if SITES.get(row.stated(column))), "site")
    diameters = [number(column, 1000, "mm") for column in ("diameter", "diameter 2")]
    return Case(
        id=image,
        lesion=row.code("lesion") or image,
        diagnosis=diagnosis,
        modality=origin.modality or Modality.DERMOSCOPY,
        reported_diagnosis=labels[0],
        confirmation=confirmation,
        patient=row.code("patient"),
        age=number("age", 120, "+", "y", "yr", "yrs", "years"),
        sex=term("sex", SEXES),
        site=term(site_column, SITES),
        reported_site=row.stated(site_column),
        phototype=term("phototype", PHOTOTYPES),
        diameter_mm=max(filter(None, diameters), default=None),
        source=origin.source,
        credit=origin.credit,
        licence=origin.licence,
    )


def _labels(row: Row) -> list[str]:
    """Whatever the row says of the diagnosis, narrowest first."""
    from_isic = ISIC_ID.match(row.text("image") or "")
    labels = [row.stated(column) for column in (*_LEVELS[:3], "diagnosis", *_LEVELS[3:], "benign malignant")]
    if DIAGNOSES.get(kind := f"{row.stated('nevus type')} nevus") and not any(labels[:2]):
        labels.insert(0, kind)
    if not any(labels) and from_isic and (malignant := _mark(row, "target")) is not None:
        return ["malignant" if malignant else "benign"]
    if any(labels) or "diagnosis" in row.table:
        return [label for label in labels if label]
    marks = {column: _mark(row, column) for column in _ONE_HOT if column in row.table}
    marked = [row.table.header[row.table.places[column]] for column, mark in marks.items() if mark]
    if len(marked) > 1:
        raise ValueError(" and ".join(marked))
    # ISIC 2017 has three classes and columns for two. No other table defines "none of these".
    if from_isic and marks == {"melanoma": False, "seborrheic keratosis": False}:
        return ["nevus"]
    return marked


def _mark(row: Row, column: str) -> bool | None:
    """Exactly 0 or 1, however it is spelt. Anything between is a prediction, not a label."""
    try:
        return {0.0: False, 1.0: True, None: None}.get(row.number(column))
    except TableError:
        return TRUTHS.get(row.stated(column))


def _missing_header(cells: Sequence[str]) -> list[str] | None:
    """ISIC 2016's tables start straight away, with an image and a word or a digit."""
    if len(cells) == 2 and DIAGNOSES.get(cells[1]):
        return ["image", "diagnosis"]
    if len(cells) == 2 and ISIC_ID.match(cells[0]) and TRUTHS.get(cells[1]) is not None:
        return ["image", "target"]
    return None
