"""Sending in the background, for as long as the records are open. A locked screen does not stop it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from dermpi.dicom.instance import Instance
from dermpi.errors import DermpiError
from dermpi.records.sending.outbox import Contact
from dermpi.records.sending.retries import FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, running_time
from dermpi.records.store import Store
from dermpi.records.upkeep.vault import State, Vault
from dermpi.settings import USUAL, ArchiveSettings
from dermpi.sync import comparing, enrolment, space
from dermpi.sync.exchange import Exchange, HubTask
from dermpi.sync.sender import Key
from dermpi.sync.transport import ArchiveError
from dermpi.sync.transports.connecting import connect
from dermpi.workers import give_way

log = logging.getLogger(__name__)

LOOK_EVERY_SECONDS = 3.0
QUIET_SECONDS = 3.0  # longer than a capture takes
SPELL_SECONDS = 60.0  # then news is fetched, and a command that is waiting to send gets its turn
CHECK_IN_SECONDS = 120.0
SELDOM_SECONDS = 3600.0  # between tries at what has found nothing to do


class Courier:
    def __init__(self, vault: Vault, settings: ArchiveSettings = USUAL) -> None:
        self.settings = settings
        self.tasks: list[HubTask] = []
        self._vault = vault
        self._check_in_at = self._free_at = 0.0
        self._thread = threading.Thread(target=self._work, name="courier", daemon=True)
        self._hurried = threading.Event()
        self._stopping = self._under_way = False
        self._quiet_until = 0.0
        self._made: dict[Key, Instance] = {}  # or each cut of the link would cost seconds of encoding

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._hurried.set()
        self._thread.join()

    def hurry(self) -> None:
        """Try everything now, under the account as it now stands."""
        self._hurried.set()

    def stand_back(self) -> None:
        """Start nothing heavy for a moment, since someone is at work."""
        self._quiet_until = time.monotonic() + QUIET_SECONDS

    def make_way(self) -> None:
        while (wait := self._quiet_until - time.monotonic()) > 0:
            time.sleep(wait)

    def _work(self) -> None:
        give_way(19)
        wait = LOOK_EVERY_SECONDS
        while True:
            hurried = self._hurried.wait(wait)
            self._hurried.clear()
            if self._stopping:
                return
            try:
                went_well = self._work_a_spell(hurried)
            except (DermpiError, OSError) as error:
                went_well = False
                log.warning("Nothing is being sent: %s", error)
            except Exception:
                went_well = False
                log.exception("Sending failed")
            longer = min(max(2 * wait, FIRST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
            wait = longer if not went_well else 0 if self._under_way else LOOK_EVERY_SECONDS

    def _work_a_spell(self, hurried: bool) -> bool:
        self._under_way = False
        if self._vault.state is not State.OPEN:
            return True
        store, enrolled = self._vault.store, True
        if (asking := enrolment.pending(store)) and not asking.refused:
            try:
                enrolment.complete(store, asking, self.settings)
                hurried = True
            except ArchiveError:  # the Archive page shows it, and the present archive is served meanwhile
                enrolled = False
        if went_well := self._exchange(store, hurried):
            self._free_space(store)
        return went_well and enrolled

    def _exchange(self, store: Store, hurried: bool) -> bool:
        account, now = store.outbox.account, running_time()
        if not account:
            return True
        to_send = any(store.outbox.due(now)) or store.deletions.due(now) or store.outbox.left_behind
        if store.deletions.due(now):  # an erased patient's picture must not stay in memory
            self._made.clear()
        strayed = store.outbox.destinations.keys() - {account.address}
        if not (
            hurried
            or to_send
            or strayed
            or comparing.is_unfinished(store)
            or time.monotonic() > self._check_in_at
        ):
            return True
        try:
            archive = connect(account.address, account.user, account.password, settings=self.settings)
        except ArchiveError as error:
            store.outbox.note(Contact(account.address, trouble=str(error), needs_a_person=True))
            return False
        exchange = Exchange(
            store,
            archive,
            account.address,
            tasks=self.tasks,
            make_way=self.make_way,
            settings=self.settings,
            made=self._made,
        )
        with closing(archive):
            for _ in exchange.run(hurried, self._spell()):
                pass
        self._under_way = (
            not exchange.tally.trouble and exchange.tally.bytes_sent > 0 and any(store.outbox.due(now))
        )
        if exchange.checked_in or not exchange.expects_a_hub:
            soon = exchange.checked_in or exchange.unasked
            self._check_in_at = time.monotonic() + (CHECK_IN_SECONDS if soon else SELDOM_SECONDS)
        return not exchange.tally.trouble or exchange.tally.bytes_sent > 0

    def _free_space(self, store: Store) -> None:
        if time.monotonic() < self._free_at or not store.outbox.account or not store.storage().low:
            return
        spell_is_over = self._spell()

        def enough() -> bool:
            self.make_way()
            return spell_is_over() or not store.storage().low or any(store.outbox.due(running_time()))

        self._free_at = time.monotonic() + SELDOM_SECONDS
        if space.free_space(store, settings=self.settings, enough=enough).freed:
            self._free_at = 0.0

    def _spell(self) -> Callable[[], bool]:
        """Tells when it is over."""
        until = time.monotonic() + SPELL_SECONDS
        return lambda: self._hurried.is_set() or time.monotonic() > until
