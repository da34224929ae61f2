"""From items on the card to packs in force: describing, checking, switching and rolling back.

Each step commits by itself, so after a kill `install` simply goes on.
"""

from collections.abc import Collection
from itertools import islice

import numpy as np

from dermpi.atlas.cases import Case
from dermpi.atlas.pictures import thumbnail_of
from dermpi.atlas.store import Atlas
from dermpi.imaging.loader import ImageError, load_for_search
from dermpi.imaging.view import UnusablePicture
from dermpi.packs.columns import Columns, checksum, is_intact
from dermpi.packs.format import PackError
from dermpi.packs.in_force import shelf_of
from dermpi.packs.library import Fit, Ledger, Library, Pack, Verdict
from dermpi.packs.quality import Yardstick
from dermpi.progress import Progress, unwatched
from dermpi.retrieval.indexing import stored_description
from dermpi.retrieval.learned.rankers import FUSED
from dermpi.retrieval.method import Description

_CASES_PER_COMMIT = 100


def install(library: Library, progress: Progress = unwatched) -> None:
    """Do whatever is left to do, for the atlas and the model as they now are."""
    if not library.ledger_path.exists():
        return
    with library.installing():
        atlas = Atlas.open(library.atlas)
        _forget_what_is_unusable(library, atlas)
        _describe(library, progress)
        while not _judge(library, atlas, progress):
            pass


def has_work(library: Library, revision: str) -> bool:
    ledger = library.read()
    left = ledger.stale_rows or _undescribed(library, ledger) or _complete(ledger)
    return bool(left) or not ledger.is_fitted(revision)


def roll_back(library: Library, number: int | None = None) -> int:
    """Take a pack out of force at once: by default the newest that added a case. Then `install` refits."""
    with library.changing() as ledger:
        adding = {held.pack for held in ledger.described(ledger.numbers(Verdict.ACCEPTED)).values()}
        if not (number := number or max(adding, default=0)):
            raise PackError("No pack has added a case here, so there is nothing to roll back.")
        if number not in adding:
            raise PackError(f"No case of pack {number} is in force here.")
        pack = ledger.packs[number - 1]
        pack.verdict = Verdict.ROLLED_BACK
        ledger.rolled_back.add(pack.digest)
    return number


def try_again(library: Library, number: int) -> None:
    """A pack that was rolled back or refused waits for `install` to check it afresh."""
    with library.changing() as ledger:
        if number not in ledger.numbers(Verdict.ROLLED_BACK) + ledger.numbers(Verdict.REFUSED):
            raise PackError(f"Pack {number} has not been rolled back or refused here.")
        pack = ledger.packs[number - 1]
        pack.verdict, pack.reason = Verdict.WAITING, ""
        ledger.rolled_back.discard(pack.digest)


def _forget_what_is_unusable(library: Library, atlas: Atlas) -> None:
    with library.changing() as ledger:
        if ledger.synthetic != atlas.synthetic:
            ledger.start_again()
        if ledger.model != Columns.MODEL:
            ledger.model, ledger.rows, ledger.stale_rows = Columns.MODEL, 0, []
        columns = library.columns.mapped(ledger.rows)
        for held in ledger.items.values():
            if held.case and not is_intact(columns, held.row, held.crc32):
                ledger.stale_rows += [held.row] * (held.row < ledger.rows)
                held.case, ledger.fit = None, None
    library.columns.delete_other_models()


def _undescribed(library: Library, ledger: Ledger) -> list[str]:
    present = library.present()
    return [digest for digest, held in ledger.items.items() if not held.case and digest in present]


def _complete(ledger: Ledger) -> list[int]:
    """The waiting packs whose every case is described."""
    lacking = {held.pack for held in ledger.items.values() if not held.case}
    return [number for number in ledger.numbers(Verdict.WAITING) if number not in lacking]


def _describe(library: Library, progress: Progress) -> None:
    digests = _undescribed(library, library.read())
    remaining = iter(progress(digests, "Describing the pictures", len(digests)))
    while batch := {digest: _described(library, digest) for digest in islice(remaining, _CASES_PER_COMMIT)}:
        described = {digest: outcome for digest, outcome in batch.items() if outcome}
        first = library.read().rows
        library.columns.append(first, [description for _, description in described.values()])
        present = library.present()
        with library.changing() as ledger:
            ledger.rows = first + len(described)
            for row, (digest, (case, description)) in enumerate(described.items(), first):
                if held := ledger.items.get(digest):
                    held.case, held.row, held.crc32 = case, row, checksum(description)
                else:  # withdrawn meanwhile
                    ledger.stale_rows.append(row)
            for digest in (batch.keys() - described.keys()) & present:  # intact, yet no picture of a lesion
                ledger.drop(digest)


def _described(library: Library, digest: str) -> tuple[Case, Description] | None:
    try:
        case, jpeg = library.item(digest)
        picture = load_for_search(jpeg)
        description = stored_description(FUSED.signatures, picture)
    except (PackError, ImageError, UnusablePicture):
        return None
    library.keep_thumbnail(digest, thumbnail_of(picture))
    return case, description


def _judge(library: Library, atlas: Atlas, progress: Progress) -> bool:
    """False if the packs changed meanwhile, so that the verdict no longer applies."""
    seen = library.read()
    accepted, waiting = seen.numbers(Verdict.ACCEPTED), _complete(seen)
    if not waiting and seen.is_fitted(atlas.revision):
        return True
    try:
        fit, refusals = _Examiner(library, seen, atlas, progress).choose(accepted, waiting)
    except PackError:
        if library.read().items == seen.items:
            raise
        return False  # a withdrawal has wiped a row
    judged = accepted + waiting
    with library.changing() as ledger:
        if ledger.packs[: len(seen.packs)] != seen.packs or ledger.described(judged) != seen.described(
            judged
        ):
            return False
        ledger.fit = fit
        for number in judged:
            pack: Pack = ledger.packs[number - 1]
            pack.verdict = Verdict.REFUSED if number in refusals else Verdict.ACCEPTED
            pack.reason = refusals.get(number, "")
    return True


class _Examiner:
    def __init__(self, library: Library, ledger: Ledger, atlas: Atlas, progress: Progress) -> None:
        self._library, self._ledger, self._atlas, self._progress = library, ledger, atlas, progress
        self._made: Yardstick | None = None

    def choose(self, accepted: list[int], waiting: list[int]) -> tuple[Fit | None, dict[int, str]]:
        """The fit of those that pass, and why the others do not. One bad pack holds up no other."""
        ledger = self._ledger
        adding = {held.pack for held in ledger.described(accepted + waiting).values()}
        accepted, waiting = ([each for each in numbers if each in adding] for numbers in (accepted, waiting))
        fit = ledger.fit if accepted and ledger.is_fitted(self._atlas.revision) else None
        refusals = self._mislabelled(waiting)
        waiting = [number for number in waiting if number not in refusals]
        if accepted and not fit:
            groups = [accepted + waiting, accepted, *([each] for each in accepted + waiting)]
            accepted = []
        else:
            groups = [waiting, *([each] for each in waiting)]
        # All together is the usual outcome, and costs one fit. Failing that, they are tried one by one.
        tried = set()
        for group in groups:
            together = frozenset(accepted + group)
            if together == set(accepted) or together in tried:
                continue
            tried.add(together)
            if isinstance(outcome := self._fit(together, fit), Fit):
                fit, accepted = outcome, sorted(together)
            else:
                refusals |= dict.fromkeys(group, outcome)
        return fit, {number: reason for number, reason in refusals.items() if number not in accepted}

    @property
    def _yardstick(self) -> Yardstick:
        self._made = self._made or Yardstick(self._atlas, self._progress)
        return self._made

    def _mislabelled(self, numbers: list[int]) -> dict[int, str]:
        if not (items := self._ledger.described(numbers)):
            return {}
        shelf = shelf_of(self._library, self._ledger, items, self._atlas)
        rows = {number: [held.row for held in items.values() if held.pack == number] for number in numbers}
        reasons = {number: self._yardstick.mislabelling(shelf, np.array(rows[number])) for number in numbers}
        return {number: reason for number, reason in reasons.items() if reason}

    def _fit(self, numbers: Collection[int], before: Fit | None) -> Fit | str:
        ledger, yardstick = self._ledger, self._yardstick
        shelf = shelf_of(self._library, ledger, ledger.described(numbers), self._atlas)
        if isinstance(outcome := yardstick.judge(shelf, before.together if before else None), str):
            return outcome
        of = ledger.fingerprint(self._atlas.revision, numbers)
        return Fit(of=of, coverage=outcome[0], alone=yardstick.alone, together=outcome[1])
