"""Getting at the records when their database is damaged, or their card can no longer be written to."""

import fcntl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from dermpi.care.entities import Lesion, Patient
from dermpi.care.events import Capture, Shown
from dermpi.records.loss import LOSS, Loss, notice_loss
from dermpi.records.store import Store
from dermpi.records.upkeep.rebuilding import Lost, rebuild
from dermpi.records.upkeep.succession import discard, successor
from dermpi.records.upkeep.verification import is_forgotten
from dermpi.retrieval.results import Call, Opinion
from dermpi.storage import folders
from dermpi.storage.database import Database
from dermpi.storage.errors import DamagedError, UnusableError
from dermpi.storage.keys import KeyFile, MasterKey
from dermpi.storage.markers import TOMBSTONES
from dermpi.storage.pages import Pages, copy_pages
from dermpi.storage.pictures import Part, Pictures
from dermpi.storage.witness import testimony
from dermpi.wording import N_

Result = TypeVar("Result")

REBUILT = "rebuilt after"
"""The audit log's count when a salvage last lost anything. An older backup may hold that."""
TO_ENTER_AGAIN = "lost in a salvage"
UNIDENTIFIED = "UNIDENTIFIED"
_UNSEARCHED = N_("This picture lost its record. Find out whose it is, and move it there.")


class Salvage(msgspec.Struct, kw_only=True):
    pages_mended: int = 0
    pages_ruined: int = 0
    rebuilt: bool = False  # from its rows, since it could not be mended as it stood
    unidentified: list[str] = []  # captures that had lost their record
    lost: list[Lost] = []
    cause: str = ""  # why the database could not be used where it lies

    @property
    def found_damage(self) -> bool:
        return bool(self.pages_mended or self.rebuilt or self.unidentified or self.lost)


def salvage(data: Path, key: MasterKey, *, by: str) -> Salvage:
    """Replace the live store by a sound one with all that can be saved. Unless mended, it is set aside."""
    with successor(data) as (live, staged):
        KeyFile.read(live).write(staged)
        report = _copy_soundly(live, staged, key, by)
        with Store(staged, key, by=by) as store:
            for id in _account_for_losses(store, live, report):
                _file_unidentified(store, id, report)
            if report.lost:
                store.remember(
                    TO_ENTER_AGAIN, [*(store.recall(TO_ENTER_AGAIN, list[Lost]) or []), *report.lost]
                )
            store.audit.record("records.salvaged")
    if not report.rebuilt:
        discard(live)
    return report


def come_what_may(
    data: Path, key: MasterKey, work: Callable[[Store], Result], *, by: str, scratch: Path | None = None
) -> tuple[Result, Salvage | None]:
    """Do some reading of the live store or, if that cannot be used, of what a salvage would save of it.

    That copy is as encrypted as the store. It is made in `scratch` or the temporary folder, and then deleted.
    """
    try:
        with Store.open(data, key, by=by) as store:
            return work(store), None
    except UnusableError as error:
        with _stand_in(folders.live_folder(data), key, by, scratch) as (store, report):
            report.cause = str(error)
            return work(store), report


def copy_whole(source: Path, target: Path, key: MasterKey) -> bool:
    """Copy a store's database from one folder to another, under this key. False if it cannot be mended."""
    with _paged(source, target, key) as pages:
        return _adopt(pages.path, pages.key, target, key)


@contextmanager
def _stand_in(live: Path, key: MasterKey, by: str, scratch: Path | None) -> Iterator[tuple[Store, Salvage]]:
    with tempfile.TemporaryDirectory(prefix=".dermpi-", dir=scratch) as name:
        with ExitStack() as stack:
            with suppress(OSError):  # then nobody can write
                stack.enter_context(folders.locked(live.parent / folders.WRITERS_LOCK, fcntl.LOCK_EX))
            report = _copy_soundly(live, Path(name), key, by)
        with Store(Path(name), key, by=by) as store:
            store.folder, store.pictures = live, Pictures(live, key, store.pictures.freed)
            if unknown := _account_for_losses(store, live, report):
                report.lost.append(
                    Lost(
                        N_(
                            "The records of %(count)s pictures, which a salvage files",
                            count=format(len(unknown), ","),
                        )
                    )
                )
            yield store, report


@contextmanager
def _paged(source: Path, target: Path, key: MasterKey) -> Iterator[Pages]:
    try:
        yield copy_pages(source / folders.DATABASE, target / "pages.db", key)
    finally:
        for path in target.glob("pages.db*"):
            path.unlink()


def _adopt(copy: Path, its_key: MasterKey, folder: Path, key: MasterKey) -> bool:
    with suppress(DamagedError):
        with closing(Database(copy, its_key, None)) as database:
            database.check_thoroughly()
            if its_key.fingerprint != key.fingerprint:
                database.copy_to(folder / folders.DATABASE, key)
                return True
        copy.rename(folder / folders.DATABASE)
        return True
    return False


def _copy_soundly(live: Path, folder: Path, key: MasterKey, by: str) -> Salvage:
    with _paged(live, folder, key) as pages:
        report = Salvage(pages_mended=len(pages.mended), pages_ruined=len(pages.ruined))
        if not _adopt(pages.path, key, folder, key):
            report.rebuilt, report.lost = True, rebuild(pages, folder, by)
    return report


def _account_for_losses(store: Store, live: Path, report: Salvage) -> list[str]:
    """Report work that the database has lost, and return the pictures that it no longer knows."""
    notice_loss(store, testimony(live, store.key))
    with store.transaction():
        if loss := store.recall(LOSS, Loss):
            report.lost.append(Lost(loss.what))
            store.forget(LOSS)
        if report.rebuilt or loss:
            store.remember(REBUILT, store.audit.head().number)
    unknown = set(store.pictures.ids()) - set(store.captures.ids()) - TOMBSTONES.read(live.parent, store.key)
    return sorted(id for id in unknown if is_forgotten(store, id))


def _file_unidentified(store: Store, id: str, report: Salvage) -> None:
    """File a picture that has no record as a new capture, since the archive may have the old one."""
    from dermpi.storage.codec import decompress

    saved = f"{datetime.fromtimestamp(store.pictures.path(id).stat().st_mtime):%Y-%m-%d %H:%M}"
    try:
        picture = decompress(store.pictures.read(id, Part.PIXELS))
    except DamagedError:
        report.lost.append(
            Lost(N_("A picture of %(time)s that has no record, and is damaged too", time=saved))
        )
    else:
        holder = store.patients.by_number(UNIDENTIFIED) or store.patients.add(
            Patient(number=UNIDENTIFIED, name="Unidentified pictures")
        )
        lesion = Lesion(patient=holder.id, note=f"Saved at {saved}.")
        opinion = Opinion(call=Call.NONE, urgency=None, reason=_UNSEARCHED, risk=None, shares={})
        shown = Shown(method="", model=None, atlas=None, matches=(), opinion=opinion)
        draft = Capture(lesion=lesion.id, imported=True)
        report.unidentified.append(store.captures.add(draft, picture, shown=shown, new_lesion=lesion).id)
    store.pictures.delete(id)
