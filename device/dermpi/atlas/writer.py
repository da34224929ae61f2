"""Changing an atlas. Everything is appended and synced first; replacing the manifest then commits it."""

import os
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import msgspec
import numpy as np

from dermpi.arrays import Array
from dermpi.atlas.cases import Case
from dermpi.atlas.extents import Appender
from dermpi.atlas.manifest import (
    CODED,
    FACTS,
    LOCK,
    MANIFEST,
    AtlasError,
    Column,
    Extent,
    Manifest,
    StoredSignature,
    picture_path,
    read_manifest,
    write_manifest,
    writing_lock,
)
from dermpi.atlas.pictures import KeptPicture
from dermpi.atlas.store import Atlas, Layout, digest
from dermpi.durable import sync_folder

CASES_PER_COMMIT = 500

Name: TypeAlias = tuple[str | None, ...]
_PUBLIC_ID = re.compile(r"(HAM|IL|IP)_\d{7}")  # the same lesion or patient whoever is credited


class Writer:
    """Get one from `writing`. After an exception, nothing more may be committed through it."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder, self._cleanup = folder, cleanup
        self.before = Atlas.open(folder)
        self._manifest = read_manifest(folder)
        self._appenders: dict[str, Appender] = {}
        self._unsynced: list[Path] = []
        self._changed = False
        self._lesions: dict[Name, int] = {}
        self._originals: dict[tuple[int, str], int] = {}
        self._lesion_count = int(self.before.lesions.max(initial=-1)) + 1

    def replace_signatures(
        self, signatures: Sequence[Layout], descriptions: Iterable[Mapping[str, Array]]
    ) -> None:
        """Store these signatures afresh from one description per case, in new files."""
        fresh = {signature.name: _empty_columns(signature) for signature in signatures}
        for description in descriptions:
            self._append_description(fresh.values(), description)
        self._manifest.signatures |= fresh
        self._changed |= bool(fresh)

    def keep_signatures(self, signatures: Sequence[Layout]) -> None:
        """Drop every other, since new cases will have no description under it."""
        kept = {signature.name: self._manifest.signatures[signature.name] for signature in signatures}
        self._changed |= kept.keys() != self._manifest.signatures.keys()
        self._manifest.signatures = kept

    def add(self, case: Case, picture: KeptPicture, description: Mapping[str, Array]) -> None:
        manifest = self._manifest
        self._append_description(manifest.signatures.values(), description)
        self._append(manifest.cases, msgspec.json.encode(case) + b"\n")
        self._append(manifest.thumbnails, picture.thumbnail)
        self._append(manifest.facts, self._facts(case, picture).tobytes())
        path = picture_path(self._folder, manifest.count)
        path.unlink(missing_ok=True)  # left by a writer that was killed
        if picture.jpeg:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(picture.jpeg)
            self._unsynced.append(path)
        manifest.count += 1
        self._changed = True
        if len(self._unsynced) >= CASES_PER_COMMIT:
            self.commit()

    def commit(self) -> None:
        if self._changed:
            for appender in self._appenders.values():
                appender.sync()
            for path in self._unsynced:
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            folders = {self._folder, self._folder / "index", self._folder / "pictures"}
            for folder in folders | {path.parent for path in self._unsynced}:
                sync_folder(folder)
            self._manifest.revision, self._manifest.derived = secrets.token_hex(8), {}
            write_manifest(self._folder, self._manifest)
            self._unsynced, self._changed = [], False
        in_use = {self._folder / extent.file for extent in self._manifest.extents()}
        for path in {*self._folder.glob("index/*.bin"), *self._folder.glob(".*.partial")} - in_use:
            path.unlink(missing_ok=True)

    def _append(self, extent: Extent, data: bytes) -> None:
        if extent.file not in self._appenders:
            self._appenders[extent.file] = self._cleanup.enter_context(
                closing(Appender(self._folder, extent))
            )
        self._appenders[extent.file].append(data)

    def _append_description(
        self, stored: Iterable[StoredSignature], description: Mapping[str, Array]
    ) -> None:
        for signature in stored:
            for name, column in signature.columns.items():
                row = np.asarray(description[name], column.dtype).reshape(column.shape)
                self._append(column.extent, row.tobytes())

    @cached_property
    def _patients(self) -> dict[Name, int]:
        numbers, rows = (each.tolist() for each in np.unique(self.before.patients, return_index=True))
        pairs = zip(numbers, rows, strict=True)
        return {_patient_name(self.before.case(row)): number for number, row in pairs if number >= 0}

    def _earlier_lesions(self, case: Case, original: int) -> Iterator[int]:
        """What the case may be a picture of, the surest first: by its lesion's name, then by its pixels."""
        before, name = self.before, _lesion_name(case)
        for row in before.rows_with("lesion_digest", digest(case.lesion.encode())):
            if _lesion_name(before.case(row)) == name:
                yield int(before.lesions[row])
        if name in self._lesions:
            yield self._lesions[name]
        for row in before.rows_with("original_digest", original) if original else ():
            if before.case(row).diagnosis is case.diagnosis:
                yield int(before.lesions[row])

    def _note_lesion(self, case: Case, original: int) -> int:
        """The lesion's number. A copy of a picture, with the same diagnosis, shows the same lesion."""
        name, copy = _lesion_name(case), (original, case.diagnosis)
        lesion = next(self._earlier_lesions(case, original), self._originals.get(copy, self._lesion_count))
        self._lesions[name] = lesion
        if original:
            self._originals.setdefault(copy, lesion)
        self._lesion_count = max(self._lesion_count, lesion + 1)
        return lesion

    def _facts(self, case: Case, picture: KeptPicture) -> Array:
        facts = np.zeros((), FACTS)
        facts["case_end"] = self._manifest.cases.length
        facts["thumbnail_end"] = self._manifest.thumbnails.length
        facts["original_digest"] = picture.original_digest
        facts["lesion_digest"] = digest(case.lesion.encode())
        facts["picture_crc32"] = zlib.crc32(picture.jpeg)
        facts["lesion"] = self._note_lesion(case, picture.original_digest)
        facts["patient"] = -1
        if case.patient is not None:
            facts["patient"] = self._patients.setdefault(_patient_name(case), len(self._patients))
        facts["age"] = np.nan if case.age is None else case.age
        facts["phototype"] = case.phototype or 0
        for name in CODED:
            values, value = self._manifest.vocabulary[name], getattr(case, name)
            if value not in values:
                if len(values) > np.iinfo(FACTS[name]).max:
                    raise AtlasError(f"An atlas holds at most {len(values) - 1} different values of {name}.")
                values.append(value)
            facts[name] = values.index(value)
        return facts


@contextmanager
def writing(folder: Path, *, synthetic: bool = False) -> Iterator[Writer]:
    """Lock the atlas, making it if there is none, and commit at the end unless something is raised."""
    if not (folder / MANIFEST).exists():
        strangers = folder.exists() and (
            not folder.is_dir() or any(each.name != LOCK and each.name[0] != "." for each in folder.iterdir())
        )
        if strangers:
            raise AtlasError(f"{folder} is not an atlas and is not an empty folder. Name a new one.")
        folder.mkdir(parents=True, exist_ok=True)
        sync_folder(folder.absolute().parent)
    with writing_lock(folder), ExitStack() as cleanup:
        if not (folder / MANIFEST).exists():
            write_manifest(folder, Manifest(revision=secrets.token_hex(8), synthetic=synthetic))
        writer = Writer(folder, cleanup)
        if writer.before.synthetic != synthetic:
            kind = "synthetic" if writer.before.synthetic else "real"
            raise AtlasError(
                f"The atlas {folder} is {kind}, and drawn and real cases never mix. Name another."
            )
        for part in ("index", "pictures"):
            (folder / part).mkdir(exist_ok=True)
        yield writer
        writer.commit()


def _empty_columns(signature: Layout) -> StoredSignature:
    token = secrets.token_hex(4)  # a reader may still have the old file mapped
    columns = {
        name: Column(np.dtype(dtype).str, tuple(shape), Extent(f"index/{signature.name}.{name}.{token}.bin"))
        for name, (dtype, shape) in signature.columns.items()
    }
    return StoredSignature(signature.version, columns)


def _lesion_name(case: Case) -> Name:
    """Clinics number lesions from 1, some of them afresh for each patient."""
    return (case.lesion,) if _PUBLIC_ID.fullmatch(case.lesion) else (case.source, case.patient, case.lesion)


def _patient_name(case: Case) -> Name:
    return (case.patient,) if _PUBLIC_ID.fullmatch(case.patient or "") else (case.source, case.patient)
