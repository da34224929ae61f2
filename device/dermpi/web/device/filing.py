"""Writing captures while their matches are already on the screen, and holding on to any that fail."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from flask import current_app

from dermpi.care.entities import Lesion
from dermpi.errors import DermpiError
from dermpi.memory import give_back
from dermpi.records.store import Store
from dermpi.storage.errors import DiskFullError
from dermpi.web.shared.language import _
from dermpi.wording import N_
from dermpi.workers import give_way

log = logging.getLogger(__name__)

MOST_UNSAVED = 3  # each holds a full-size frame


@dataclass(eq=False)
class Filing:
    """One capture on its way into the records. `write` may be called again after a failure."""

    capture: str
    lesion: Lesion
    thumbnail: bytes
    write: Callable[[Store], object]
    error: str | None = None


class Filings:
    """One writer, so that captures are filed in the order they were taken. It finishes its work at exit."""

    def __init__(self) -> None:
        self._writer = ThreadPoolExecutor(1, "filing", give_way, (10,))  # the matches are painted first
        self._unsaved: dict[str, Filing] = {}

    def start(self, filing: Filing, store: Store) -> None:
        filing.error = None
        self._unsaved[filing.capture] = filing
        self._writer.submit(self._write, filing, store)

    def wait(self) -> None:
        """Wait until every capture so far is either saved or has failed."""
        if any(not each.error for each in list(self._unsaved.values())):
            self._writer.submit(lambda: None).result()

    def failed(self) -> list[Filing]:
        return [each for each in list(self._unsaved.values()) if each.error]

    def failure_of(self, capture: str) -> Filing | None:
        return next((each for each in self.failed() if each.capture == capture), None)

    def discard(self, filing: Filing) -> None:
        self._unsaved.pop(filing.capture, None)

    def require_room(self, store: Store) -> None:
        """Refuse if another picture could not be kept.

        Asked before a capture, so that nobody is examined for a picture that cannot be kept.
        """
        if store.storage().full:
            raise DiskFullError
        if len(self.failed()) >= MOST_UNSAVED:
            raise DermpiError(_("Earlier pictures are still not saved. Save or discard them first."))

    def require_all_saved(self) -> None:
        """Refuse while any picture is unsaved.

        Asked before switching off, since a picture that failed is held only in memory.
        """
        self.wait()
        if self.failed():
            raise DermpiError(_("A picture is not saved, and would be lost. Save or discard it first."))

    def _write(self, filing: Filing, store: Store) -> None:
        try:
            filing.write(store)
        except DermpiError as error:
            filing.error = str(error)
        except Exception:
            log.exception("Capture %s was not saved", filing.capture)
            filing.error = N_("The storage did not take the picture.")
        else:
            self.discard(filing)
            give_back()


def filings() -> Filings:
    return current_app.extensions["filings"]
