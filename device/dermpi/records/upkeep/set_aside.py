"""What was recorded after a backup, and not yet sent when that backup was restored, is still sent."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dermpi.care.entities import Patient
from dermpi.errors import DermpiError
from dermpi.records.erasure import honour_tombstones
from dermpi.records.store import Store
from dermpi.storage import folders
from dermpi.storage.keys import KeyFile

log = logging.getLogger(__name__)


@contextmanager
def set_aside(store: Store) -> Iterator[list[Store]]:
    """The earlier stores that can be read. On leaving, `store` is told how much they have left to send."""
    with ExitStack() as stack:
        earlier = []
        for folder in folders.stores_in(store.folder.parent):
            try:
                if folder != store.folder and (key := store.key.as_of(KeyFile.read(folder).fingerprint)):
                    old = stack.enter_context(Store(folder, key, by=store.by, retired=True))
                    honour_tombstones(old)
                    old.patients.heed_refusals()
                    old.outbox.leave_to(store.outbox)
                    earlier.append(old)
            except DermpiError as error:
                log.warning("Nothing more is sent from %s: %s", folder, error)
        yield earlier
        left = [old.outbox.backlog() for old in earlier]
        store.outbox.left_behind = sum(each.waiting - each.refused for each in left)


def carry_on(restored: Store, earlier: list[Path]) -> None:
    """Carry over from earlier stores what a backup must not undo.

    That is the count that orders facts, and a patient's change of mind.
    """
    orders, withdrawn = [], list[Patient]()
    for folder in earlier:
        try:
            if key := restored.key.as_of(KeyFile.read(folder).fingerprint):
                with Store(folder, key, retired=True) as old:
                    orders.append(old.outbox.last_order)
                    withdrawn = old.patients.who_have_withdrawn() + withdrawn  # the latest word first
        except DermpiError as error:
            log.warning("Nothing is carried on from %s: %s", folder, error)
    with restored.transaction():
        restored.outbox.skip_ahead(*orders)
        for each in withdrawn:
            restored.patients.heed_withdrawals(each.id, each.withdrawals, given_again=each.teaching_consent)
