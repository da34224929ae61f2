"""Reading an atlas: one folder of cases, their pictures and their stored descriptions."""

import hashlib
import secrets
import shlex
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import msgspec
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.atlas.cases import Case
from dermpi.atlas.diagnoses import Diagnosis, Nature
from dermpi.atlas.extents import Committed
from dermpi.atlas.manifest import (
    CODED,
    FACTS,
    AtlasError,
    Manifest,
    damaged,
    facts_add_up,
    picture_path,
    read_manifest,
    write_manifest,
    writing_lock,
)
from dermpi.bounded import read_at_most
from dermpi.errors import DermpiError
from dermpi.progress import Progress, unwatched
from dermpi.wording import N_

Digest: TypeAlias = Literal["lesion_digest", "original_digest"]

_CASE = msgspec.json.Decoder(Case)
_CASES_AT_ONCE = 2000
_MOST_PICTURE_BYTES = 8_000_000


class Layout(Protocol):
    """What an atlas needs to know of a signature."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def columns(self) -> Mapping[str, tuple[str, tuple[int, ...]]]: ...


@dataclass(frozen=True, eq=False)
class Coded:
    """One of a few values for each case: `values[codes[row]]`. Code 0 means that it is not stated."""

    codes: Array
    values: list[str | None]

    def isin(self, *wanted: str | None) -> Mask:
        return np.array([value in wanted for value in self.values]).take(self.codes)

    def array(self) -> Array:
        """Each case's value, as objects."""
        return np.array(self.values, object)[self.codes]

    def counts(self) -> dict[str | None, int]:
        """Cases by value, commonest first."""
        counts = np.bincount(self.codes)
        return {self.values[code]: int(counts[code]) for code in np.argsort(-counts) if counts[code]}


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "little")


class Atlas:
    """The atlas as it was committed when opened, whatever is imported later. Threads may share it."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest
        self._sorted: dict[str, tuple[Array, Array]] = {}
        dtypes = {column.extent.file: column.dtype for column in manifest.columns()}
        self._files = {
            extent.file: Committed(path, extent, dtypes.get(extent.file, "u1"))
            for extent in manifest.extents()
        }

    @classmethod
    def open(cls, path: Path) -> "Atlas":
        atlas = cls(Path(path), read_manifest(Path(path)))
        if not all(file.present for file in atlas._files.values()) and not atlas.is_current():
            return cls.open(path)  # a writer replaced a column between our two steps
        if not facts_add_up(atlas.facts, atlas.manifest):
            raise damaged(atlas.path, atlas.manifest.facts.file)
        return atlas

    def __len__(self) -> int:
        return self.manifest.count

    def __reduce__(self) -> tuple[Any, ...]:
        return Atlas, (self.path, self.manifest)

    @property
    def synthetic(self) -> bool:
        return self.manifest.synthetic

    @property
    def revision(self) -> str:
        """A name for the atlas's contents.

        Changes whenever cases, signatures or tuning do. A copy keeps it.
        """
        return self.manifest.revision

    def is_current(self) -> bool:
        """Whether opening it again would give the same."""
        return read_manifest(self.path) == self.manifest

    def case(self, row: int) -> Case:
        return self._decoded(self._piece(self.manifest.cases.file, "case_end", row))

    def cases(self) -> Iterator[Case]:
        start = 0
        for first in range(0, len(self), _CASES_AT_ONCE):
            ends = (self.facts["case_end"][first : first + _CASES_AT_ONCE].astype(np.int64) - start).tolist()
            lines = self._files[self.manifest.cases.file].read(start, start + ends[-1])
            yield from (self._decoded(lines[begin:end]) for begin, end in pairwise([0, *ends]))
            start += ends[-1]

    def picture_path(self, row: int) -> Path:
        """The file of a case's picture: an upright sRGB JPEG without metadata."""
        return picture_path(self.path, self.manifest.picture_number(self._checked(row)))

    def picture(self, row: int) -> bytes:
        """A case's JPEG, checked against what was stored."""
        path = self.picture_path(row)
        with suppress(OSError, DermpiError):
            jpeg = read_at_most(path, _MOST_PICTURE_BYTES) if path.is_file() else b""
            if jpeg and zlib.crc32(jpeg) == self.facts["picture_crc32"][row]:
                return jpeg
        raise damaged(self.path, str(path.relative_to(self.path)))

    def thumbnail(self, row: int) -> bytes:
        """A small JPEG."""
        return self._piece(self.manifest.thumbnails.file, "thumbnail_end", row)

    @cached_property
    def facts(self) -> Array:
        extent = self.manifest.facts
        return np.frombuffer(self._files[extent.file].read(0, extent.length), FACTS)

    @cached_property
    def coded(self) -> dict[str, Coded]:
        """Every case's `diagnosis`, `modality`, `site`, `confirmation`, `sex` and `source`, by that name."""
        return {name: Coded(self.facts[name], self.manifest.vocabulary[name]) for name in CODED}

    @cached_property
    def malignant(self) -> Mask:
        return self.coded["diagnosis"].isin(*(each for each in Diagnosis if each.nature is Nature.MALIGNANT))

    @cached_property
    def lesions(self) -> Array:
        """Each case's lesion, as an int32 that counts from 0."""
        return self.facts["lesion"].copy()

    @cached_property
    def patients(self) -> Array:
        """Each case's patient, as an int32 that counts from 0, or -1 where the source names none."""
        return self.facts["patient"].copy()

    @property
    def ages(self) -> Array:
        """Each case's age in years, or NaN."""
        return self.facts["age"]

    @property
    def phototypes(self) -> Array:
        """Each case's phototype from 1 to 6, or 0 where it is not stated."""
        return self.facts["phototype"]

    @cached_property
    def ids(self) -> list[str]:
        return [case.id for case in self.cases()]

    def of_lesion(self, lesion: str) -> Mask:
        """The cases whose lesion has this id at its source."""
        return np.isin(self.lesions, self.lesions[self.rows_with("lesion_digest", digest(lesion.encode()))])

    def row_of(self, case: Case) -> int | None:
        """The case's row, if it is here.

        Another atlas may use the same id for another picture, so the whole case must agree.
        """
        rows = self.rows_with("lesion_digest", digest(case.lesion.encode()))
        return next((row for row in rows if self.case(row) == case), None)

    def rows_with(self, fact: Digest, value: int) -> list[int]:
        rows, values = self.sorted_by(fact)
        start, stop = (values.searchsorted(np.uint64(value), side) for side in ("left", "right"))
        return rows[start:stop].tolist()

    def sorted_by(self, fact: Digest) -> tuple[Array, Array]:
        """The rows in order of a column, the earlier of equals first, and their values.

        It is worked out once.
        """
        if fact not in self._sorted:
            rows = np.argsort(self.facts[fact], kind="stable")
            self._sorted[fact] = rows, self.facts[fact][rows]
        return self._sorted[fact]

    @cached_property
    def credits(self) -> list[tuple[tuple[str | None, str | None], int]]:
        """The number of cases under each credit and licence, commonest first."""
        return Counter((case.credit, case.licence) for case in self.cases()).most_common()

    def fault_in(self, signature: Layout, *, thorough: bool = False) -> str | None:
        """Why the signature's stored columns cannot be searched, or None if they can."""
        stored = self.manifest.signatures.get(signature.name)
        if stored is None:
            return N_("has no %(name)s index", name=signature.name)
        shapes = {name: (np.dtype(column.dtype), column.shape) for name, column in stored.columns.items()}
        wanted = {name: (np.dtype(dtype), tuple(shape)) for name, (dtype, shape) in signature.columns.items()}
        if stored.version != signature.version or shapes != wanted:
            return N_("has a %(name)s index from another version or model", name=signature.name)
        files = (self._files[column.extent.file] for column in stored.columns.values())
        if not all(file.is_intact(thorough=thorough) for file in files):
            return N_("has a damaged %(name)s index", name=signature.name)
        return None

    def require(self, signatures: Iterable[Layout]) -> None:
        """Refuse unless these signatures can be searched.

        Ask before each search: a file can be cut or written over while it is mapped.
        """
        for signature in signatures:
            if fault := self.fault_in(signature):
                remedy = f"dermpi atlas index --atlas {shlex.quote(str(self.path))}"
                raise AtlasError(N_("The atlas %(_fault)s. Run: %(command)s", _fault=fault, command=remedy))

    def columns(self, signatures: Iterable[Layout]) -> dict[str, Array]:
        """Read-only, memory-mapped arrays with one row per case."""
        columns = {}
        for signature in signatures:
            self.require([signature])
            for name, column in self.manifest.signatures[signature.name].columns.items():
                flat = self._files[column.extent.file].mapped().view(column.dtype)
                columns[name] = flat.reshape(len(self), *column.shape)
        return columns

    def decayed(self) -> list[str]:
        """Read all but the pictures through, and name what has gone bad. It is refused from then on."""
        return [name for name, file in self._files.items() if not file.is_intact(thorough=True)]

    def verify(self, progress: Progress = unwatched) -> None:
        """Read every byte, pictures included, and raise at the first that is not as it was stored."""
        for name in self.decayed():
            if name.startswith("index/"):
                remedy = f"dermpi atlas index --atlas {shlex.quote(str(self.path))}"
                raise AtlasError(
                    N_(
                        "The atlas has a damaged index (%(name)s). Run: %(command)s",
                        name=name,
                        command=remedy,
                    )
                )
            raise damaged(self.path, name)
        for row in progress(np.flatnonzero(self.facts["picture_crc32"]).tolist(), N_("Checking pictures")):
            self.picture(row)

    @property
    def fitted(self) -> dict[str, Any]:
        return self.manifest.tuned

    def set_fitted(self, name: str, value: Any) -> None:
        """Store a JSON value of the atlas's tuning durably."""
        with writing_lock(self.path):
            manifest = read_manifest(self.path)
            if manifest.revision != self.revision:
                raise AtlasError(
                    N_("The atlas %(path)s changed meanwhile. Run the command again.", path=self.path)
                )
            manifest.tuned[name], manifest.revision = value, secrets.token_hex(8)
            write_manifest(self.path, manifest)
            self.manifest = read_manifest(self.path)

    def _checked(self, row: int) -> int:
        if not 0 <= row < len(self):
            raise AtlasError(N_("The atlas has no case number %(row)s.", row=row))
        return int(row)

    def _piece(self, file: str, ends: str, row: int) -> bytes:
        start = int(self.facts[ends][row - 1]) if self._checked(row) else 0
        return self._files[file].read(start, int(self.facts[ends][row]))

    def _decoded(self, line: bytes) -> Case:
        try:
            return _CASE.decode(line)
        except (ValueError, RecursionError) as error:
            raise damaged(self.path, self.manifest.cases.file) from error
