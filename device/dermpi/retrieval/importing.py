"""Adding a labelled collection to an atlas. Running it again finishes what a kill cut short."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec

from dermpi.atlas.cases import Case, Modality
from dermpi.atlas.collection import Collection
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.atlas.findings import Finding, Kind
from dermpi.atlas.pictures import KeptPicture, keep
from dermpi.atlas.sheets import ISIC_ID
from dermpi.errors import DermpiError
from dermpi.imaging.loader import ImageError
from dermpi.progress import Progress, unwatched
from dermpi.retrieval.indexing import extending, prepare, refitted
from dermpi.retrieval.learned.signature import PHOTOGRAPH, SIGNATURE
from dermpi.retrieval.method import Description, Signature
from dermpi.retrieval.methods import all_signatures
from dermpi.retrieval.opinion.rules import ANOTHER_MODALITY_ODDS
from dermpi.workers import in_workers

_LOOKED_AT = 15


class Imported(msgspec.Struct):
    added: int = 0
    already_there: int = 0
    total: int = 0
    modality_assumed: Modality | None = None  # for the pictures whose labels state none
    findings: list[Finding] = []


class _Known(NamedTuple):
    id: str
    source: str | None
    diagnosis: Diagnosis
    modality: Modality
    digest: int

    @classmethod
    def of(cls, case: Case, digest: int) -> "_Known":
        return cls(case.id, case.source, case.diagnosis, case.modality, digest)


def import_collection(collection: Collection, folder: Path, progress: Progress = unwatched) -> Imported:
    signatures = all_signatures()
    report = Imported(findings=list(collection.findings))
    if unstated := set(collection.of_unstated_modality):
        report.modality_assumed = _modality_by_looks(sorted(unstated))
    with extending(folder, signatures, progress=progress) as writer:
        namesakes: dict[str, list[_Known]] = defaultdict(list)
        first_with: dict[int, _Known] = {}
        before, offered = writer.before, {case.id for case, _ in collection.cases}
        for row, case in enumerate(before.cases()):
            if case.id in offered:
                namesakes[case.id].append(_Known.of(case, int(before.facts["original_digest"][row])))
        jobs = (
            (file, [each.digest for each in namesakes.get(case.id, ())]) for case, file in collection.cases
        )
        outcomes = progress(
            in_workers(partial(_prepare_if_new, signatures), jobs), "Importing", len(collection.cases)
        )
        for (case, file), outcome in zip(collection.cases, outcomes, strict=True):
            if file in unstated:
                case = msgspec.structs.replace(case, modality=report.modality_assumed)
            if isinstance(outcome, DermpiError):
                report.findings.append(Finding(Kind.UNREADABLE_FILE, case.id, str(outcome)))
                continue
            picture, description = outcome
            digest = picture.original_digest
            if earlier := _earlier(case, digest, namesakes.get(case.id, [])):
                if objection := _objection(case, digest, earlier):
                    report.findings.append(Finding(Kind.ID_TAKEN, case.id, objection))
                else:
                    report.already_there += 1
                continue
            if copies := before.rows_with("original_digest", digest):
                first_with[digest] = _Known.of(before.case(copies[0]), digest)
            if twin := first_with.get(digest):
                differs = (
                    "" if twin.diagnosis is case.diagnosis else f", which is {twin.diagnosis.label.lower()}"
                )
                report.findings.append(
                    Finding(Kind.DUPLICATE_PICTURE, case.id, f"same as {twin.id}{differs}")
                )
            first_with.setdefault(digest, _Known.of(case, digest))
            writer.add(case, picture, description)
            report.added += 1
    report.total = len(refitted(folder, progress))
    return report


def _modality_by_looks(files: Sequence[Path]) -> Modality:
    """Photographs filed as dermoscopy would set the threshold for pictures that they say nothing about."""
    outcomes = in_workers(partial(prepare, [SIGNATURE]), files[:: max(1, len(files) // _LOOKED_AT)])
    odds = [float(each[1][PHOTOGRAPH]) for each in outcomes if not isinstance(each, DermpiError)]
    return Modality.PHOTOGRAPH if odds and median(odds) > ANOTHER_MODALITY_ODDS else Modality.DERMOSCOPY


def _prepare_if_new(
    signatures: Sequence[Signature], job: tuple[Path, list[int]]
) -> tuple[KeptPicture, Description] | DermpiError:
    """Describing is the costly part, so a picture that the atlas holds under this id is spared it."""
    file, digests = job
    try:
        if digests and (kept := keep(file)).original_digest in digests:
            return KeptPicture(original_digest=kept.original_digest), {}
    except ImageError as error:
        return error
    return prepare(signatures, file)


def _earlier(case: Case, digest: int, namesakes: list[_Known]) -> _Known | None:
    """An id is unique within its source, and ISIC's everywhere. A renamed folder is known by its pictures."""
    rivals = [each for each in namesakes if each.digest == digest]
    rivals += [each for each in namesakes if each.source == case.source or ISIC_ID.match(case.id)]
    return next(iter(rivals), None)


def _objection(case: Case, digest: int, earlier: _Known) -> str | None:
    if earlier.digest != digest and not ISIC_ID.match(case.id):  # ISIC's come in several sizes
        return "its picture differs; if these are other cases, give them their own --source"
    for stored, offered in ((earlier.diagnosis, case.diagnosis), (earlier.modality, case.modality)):
        if stored != offered:
            return f"it is {stored.replace('_', ' ')} there; to change that, import into a new atlas"
    return None
