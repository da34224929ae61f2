"""Backups. One is a copy of the encrypted store, and opens with the passphrase or the recovery key alone."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from dermpi.bounded import TooLargeError, read_at_most
from dermpi.durable import sync_folder, write_durably
from dermpi.errors import DermpiError
from dermpi.progress import Progress, unwatched
from dermpi.records.audit import Head
from dermpi.records.erasure import honour_tombstones
from dermpi.records.store import Store
from dermpi.records.upkeep.patrol import Patrol
from dermpi.records.upkeep.salvage import REBUILT, copy_whole
from dermpi.records.upkeep.set_aside import carry_on, set_aside
from dermpi.storage import folders
from dermpi.storage.bodies import encode
from dermpi.storage.errors import DamagedError, DiskFullError, NewerFormatError, WrongSecretError
from dermpi.storage.keys import KeyFile, MasterKey
from dermpi.storage.markers import REFUSALS, TOMBSTONES
from dermpi.storage.pictures import Pictures
from dermpi.storage.room import naming_a_full_disk, storage_of
from dermpi.wording import N_

VERSION = 1
BACKUPS = "dermpi-backups"
LABEL = "backup.json"


class Label(msgspec.Struct, frozen=True, kw_only=True):
    """All that can be read of a backup without its key."""

    version: int = VERSION
    made: datetime
    captures: int
    fingerprint: str
    head: Head


@dataclass(frozen=True)
class Backup:
    folder: Path
    label: Label


@dataclass(frozen=True)
class Outcome:
    folder: Path
    captures: int
    copied: int
    damaged: list[str]  # captures of which there is no sound picture on either side
    previews: int  # captures that it holds without their pixels, which were left to the archive
    uncleaned: list[Path]  # other copies that are damaged, and may still hold erased patients
    checked: int = 0  # older pictures that were read back from the stick
    decayed: int = 0  # those of them that were damaged there


def backups_at(place: Path) -> list[Backup]:
    """The backups on a stick or in its backups' folder, or the one that `place` is. Newest first."""
    found = []
    for path in (place / LABEL, *place.glob(f"*/{LABEL}"), *place.glob(f"{BACKUPS}/*/{LABEL}")):
        with suppress(OSError, ValueError, RecursionError, TooLargeError):
            found.append(Backup(path.parent, msgspec.json.decode(read_at_most(path, 100_000), type=Label)))
    return sorted(found, key=lambda backup: backup.label.made.timestamp(), reverse=True)


def back_up(store: Store, stick: Path, progress: Progress = unwatched) -> Outcome:
    """Bring a backup up to date, copying only new pictures.

    It reads back all that it writes, and the older ones that are due.

    The database goes last, by a rename, so a stick pulled out early still holds the backup before.
    """
    if not stick.is_dir():
        raise DermpiError(N_("%(stick)s is not a folder. Is the stick in?", stick=stick))
    root = stick.absolute() / BACKUPS
    try:
        with naming_a_full_disk():
            folders.make_folder(root)
            with folders.locked(root, fcntl.LOCK_EX), ExitStack() as stack:
                if store.pictures.folder.exists():  # none is freed meanwhile
                    stack.enter_context(folders.locked(store.pictures.folder, fcntl.LOCK_SH))
                outcome = _back_up(store, root, progress)
    except DiskFullError:
        raise DermpiError(
            N_("There is not enough room on %(stick)s. Any earlier backup on it is kept.", stick=stick)
        ) from None
    store.remember("backup", store.audit.record("records.backed_up").at)
    return outcome


def restore(
    backup: Backup,
    secret: str,
    data: Path,
    *,
    replace: bool = False,
    present: MasterKey | None = None,
    by: str = "command line",
    progress: Progress = unwatched,
) -> tuple[Outcome, MasterKey]:
    """Build and check a new store from a backup, then switch to it.

    Any store that was there is set aside, whole.
    """
    if backup.label.version > VERSION:
        raise NewerFormatError(backup.folder)
    (keys, key), root = keys_for(backup, secret, data, present), folders.root_of(data)
    with naming_a_full_disk(), folders.staging(root) as folder:
        earlier = folders.stores_in(root)
        if earlier and not replace:
            raise DermpiError(
                N_("There are records in %(data)s already. To set them aside, use --replace.", data=data)
            )
        keys.write(folder)
        complaint = N_("The backup in %(folder)s is damaged.", folder=backup.folder)
        if not copy_whole(backup.folder, folder, key):
            raise DamagedError(complaint)
        with _checked_copy(folder, key, by, complaint) as store:
            store.outbox.assume_sent()
            store.invitations.may_lack_some = True
            TOMBSTONES.lay(root, key, TOMBSTONES.read(backup.folder.parent, key) | _erased_in(store))
            honour_tombstones(store)
            ids = store.captures.ids()
            if earlier:
                _share(Pictures(earlier[-1], key), store.pictures, ids)
            checked = progress(store.pictures.checked(ids), N_("Checking pictures"), len(ids))
            doubtful = [id for id, intact in checked if not intact]
            source = Pictures(backup.folder, key, store.pictures.freed)
            damaged = _copy_pictures(source, store.pictures, doubtful, progress)
            for id in store.freed.ids():
                store.freed.forget_if_whole(id)
            previews = store.freed.count()
            carry_on(store, earlier)
            store.patients.heed_refusals(REFUSALS.read(backup.folder.parent, key))
            store.audit.record("records.restored")
        with folders.locked(root / folders.WRITERS_LOCK, fcntl.LOCK_EX):
            live = folders.promote(folder)
    with Store.open(data, key, by=by) as store, set_aside(store):
        uncleaned = store.erase_from(earlier) if _erased_in(store) else []
    return Outcome(live, len(ids), len(doubtful) - len(damaged), damaged, previews, uncleaned), key


def keys_for(
    backup: Backup, secret: str, data: Path, present: MasterKey | None = None
) -> tuple[KeyFile, MasterKey]:
    """The key that a restored store is to have. The secret may be the backup's, or the live records'.

    A key that has been changed since stays in force, if it is known: the old one is someone else's too.
    """
    theirs, ours = KeyFile.read(backup.folder), None
    with suppress(DermpiError):
        ours = KeyFile.read(folders.live_folder(data))
    with suppress(WrongSecretError):
        if ours and (key := ours.unlock_with_either(secret)).as_of(theirs.fingerprint):
            return ours, key
    key = theirs.unlock_with_either(secret)
    is_live = ours and present and present.fingerprint == ours.fingerprint != theirs.fingerprint
    if ours and present and is_live and present.as_of(theirs.fingerprint):
        return ours, present
    return theirs, key


def mend(store: Store, stick: Path, damaged: list[str], progress: Progress = unwatched) -> list[str]:
    """Replace damaged pictures from the backups, and touch nothing else. Returns those still damaged."""
    left = damaged
    for backup in backups_at(stick):
        left = _copy_pictures(
            Pictures(backup.folder, store.key, store.pictures.freed), store.pictures, left, progress
        )
    for id in sorted(set(damaged) - set(left)):
        store.freed.forget_if_whole(id)
        store.audit.record("capture.mended", id)
    return left


def _back_up(store: Store, root: Path, progress: Progress) -> Outcome:
    key = store.key
    TOMBSTONES.lay(root, key, _erased_in(store))
    REFUSALS.lay(root, key, REFUSALS.read(store.folder.parent, key))
    REFUSALS.lift(root, _erased_in(store))
    ours = [each for each in backups_at(root) if key.as_of(each.label.fingerprint)]
    # One that these records did not grow from, as after a restore or a salvage, holds what they lack.
    rebuilt = store.recall(REBUILT, int) or 0
    forerunners = (each for each in ours if store.audit.includes(each.label.head))
    folder = next((each.folder for each in forerunners if each.label.head.number >= rebuilt), None)
    folder = folder or _unfinished(root, key) or root / f"{key.fingerprint[:8]}-{secrets.token_hex(3)}"
    incoming = root / f"incoming-{key.fingerprint[:8]}"
    shutil.rmtree(incoming, ignore_errors=True)
    folders.make_folder(folder)
    folders.make_folder(incoming)
    try:
        if shutil.disk_usage(root).free < store.database.path.stat().st_size:
            raise DiskFullError
        store.database.copy_to(incoming / folders.DATABASE)
        complaint = N_("The copy of the database is damaged. Check the records, then try another stick.")
        with _checked_copy(incoming, key, store.by, complaint) as snapshot:
            head = snapshot.audit.head()
            honour_tombstones(snapshot)
            ids = snapshot.captures.ids()
        pictures = Pictures(folder, key, store.pictures.freed)
        patrol, present = Patrol(folder, store.today()), _present(store.pictures, pictures, ids)
        checked = _read_back(pictures, patrol.due(pictures, present), progress)
        if not all(checked.values()):  # a stick seldom decays in one place only
            checked |= _read_back(pictures, [id for id in present if id not in checked], progress)
        decayed = {id for id, intact in checked.items() if not intact}
        new = sorted(set(ids) - set(present) | decayed)
        needed = sum(_size(store.pictures.path(id)) or 0 for id in new)
        if needed > shutil.disk_usage(root).free:
            raise DiskFullError
        failed = _copy_pictures(store.pictures, pictures, new, progress)
        patrol.found_sound(id for id in (*checked, *new) if id not in failed)
        patrol.save(set(ids) - set(failed))
        KeyFile.read(store.folder).write(folder)  # first, since a new key opens the old database too
        for log in folder.glob(f"{folders.DATABASE}-*"):  # an old log would be replayed into the new file
            log.unlink()
        (incoming / folders.DATABASE).replace(folder / folders.DATABASE)
        label = Label(made=store.stamp().at, captures=len(ids), fingerprint=key.fingerprint, head=head)
        write_durably(folder / LABEL, encode(label))
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    TOMBSTONES.lay(root, key, _erased_in(store))
    copies = {folder, *(each.folder for each in ours)}
    uncleaned = store.erase_from(copies) if TOMBSTONES.read(root, key) else []
    sync_folder(root)
    spoilt = {id for id in failed if not pictures.intact(id)}
    unsafe = [id for id in ids if id in spoilt or not pictures.path(id).exists()]
    unsafe = [id for id in unsafe if store.captures.find(id)]
    previews = sum(not pictures.has_pixels(id) for id in store.freed.ids())
    return Outcome(
        folder, len(ids), len(new) - len(failed), unsafe, previews, uncleaned, len(checked), len(decayed)
    )


@contextmanager
def _checked_copy(folder: Path, key: MasterKey, by: str, complaint: str) -> Iterator[Store]:
    with ExitStack() as stack:
        try:
            store = stack.enter_context(Store(folder, key, by=by))
            store.database.check_thoroughly()
        except DamagedError as error:
            raise DamagedError(complaint) from error
        yield store


def _present(source: Pictures, target: Pictures, ids: list[str]) -> list[str]:
    """The pictures of which the backup has a file of the right size."""
    return [
        id
        for id in ids
        if _size(target.path(id)) == _size(source.path(id)) or (target.has_pixels(id) and source.freed(id))
    ]


def _read_back(pictures: Pictures, ids: list[str], progress: Progress) -> dict[str, bool]:
    return dict(progress(pictures.checked(ids), N_("Checking the stick"), len(ids)))


def _unfinished(root: Path, key: MasterKey) -> Path | None:
    """A first backup that was interrupted, whose pictures need not be copied again."""
    candidates = root.glob(f"{key.fingerprint[:8]}-*")
    return next((each for each in candidates if not (each / folders.DATABASE).exists()), None)


def _erased_in(store: Store) -> set[str]:
    laid = TOMBSTONES.read(store.folder.parent, store.key)  # an erasure may have been cut short
    return laid | set(store.database.column("SELECT id FROM tombstones"))


def _size(path: Path) -> int | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.stat().st_size
    return None


def _copy_pictures(source: Pictures, target: Pictures, ids: list[str], progress: Progress) -> list[str]:
    """Copy pictures, and return those that are damaged at the source, which never replace anything."""
    failed = []
    for id, intact in progress(source.checked(ids), N_("Copying pictures"), len(ids)):
        if not intact:
            failed.append(id)
            continue
        # A stick may hold more pixels than the card has room for.
        spare = target.freed(id) and storage_of(target.folder).low
        target.replace(id, source.without_pixels(id) if spare else source.path(id).read_bytes())
        if not target.intact(id):
            target.delete(id)
            raise DamagedError(
                N_("%(folder)s does not read back what was written. Replace that disk.", folder=target.folder)
            )
    return failed


def _share(source: Pictures, target: Pictures, ids: list[str]) -> None:
    """Link to a picture that is on this disk already, so that it needs no second copy."""
    for id in ids:
        with suppress(OSError):
            target.folder_for(id)
            os.link(source.path(id), target.path(id))
    for folder in target.folder.glob("*/"):
        sync_folder(folder)
