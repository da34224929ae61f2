"""Where the records lie in a data folder.

`records/1/` holds a whole store. A restore, a salvage or a change of key builds the next number beside it and
renames that into place, so the highest number is the live store, and a power cut leaves the old or the new.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dermpi.durable import sync_folder
from dermpi.errors import DermpiError
from dermpi.wording import N_

DATABASE = "records.db"
BEFORE_UPGRADE = "before-upgrade.db"
PICTURES = "pictures"
WRITERS_LOCK = "writers.lock"
SENDERS_LOCK = "senders.lock"


def root_of(data: Path) -> Path:
    return data.absolute() / "records"


def stores_in(root: Path) -> list[Path]:
    """The stores in a data folder, oldest first."""
    found = [each for each in root.iterdir() if each.name.isdecimal()] if root.is_dir() else []
    return sorted(found, key=lambda each: int(each.name))


def live_folder(data: Path) -> Path:
    if not (found := stores_in(root_of(data))):
        raise DermpiError(N_("There are no records in %(data)s. Create them with `dermpi init`.", data=data))
    return found[-1]


def superseded(folder: Path) -> bool:
    return folder.name.isdecimal() and [folder] != stores_in(folder.parent)[-1:]


def make_folder(folder: Path) -> None:
    """Make a folder with any missing parents, durably. Only the folder itself is closed to other users."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for each in missing:
        sync_folder(each.parent)


@contextmanager
def locked(folder_or_file: Path, how: int) -> Iterator[None]:
    """Hold an advisory lock, which the kernel drops when its holder dies."""
    flags = os.O_RDONLY if folder_or_file.is_dir() else os.O_RDONLY | os.O_CREAT
    descriptor = os.open(folder_or_file, flags, 0o600)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def staging(root: Path) -> Iterator[Path]:
    """An empty folder in which to build a store, for one builder at a time. It vanishes unless promoted."""
    make_folder(root)
    folder = root / "staging"
    with locked(root, fcntl.LOCK_EX):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def promote(staged: Path) -> Path:
    earlier = stores_in(staged.parent)
    folder = staged.with_name(str(int(earlier[-1].name) + 1 if earlier else 1))
    sync_folder(staged)
    staged.rename(folder)
    sync_folder(folder.parent)
    return folder
