"""One meeting with the archive: send, and if it is a hub, check in and take the news."""

from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version

from dermpi.dicom import facts
from dermpi.dicom.instance import Instance
from dermpi.records.sending.outbox import Entry
from dermpi.records.sending.retries import running_time
from dermpi.records.store import Store
from dermpi.settings import USUAL, ArchiveSettings
from dermpi.sync import comparing, news
from dermpi.sync.protocol import News, Report
from dermpi.sync.sender import Key, Sender
from dermpi.sync.transport import Archive, ArchiveError, Trouble
from dermpi.sync.transports.hub_client import HubClient
from dermpi.sync.transports.stow import DicomWeb

_ROUNDS = 3  # news changes referrals, and that is sent in turn
_HOPELESS = Trouble.UNREACHABLE, Trouble.CERTIFICATE, Trouble.PASSWORD, Trouble.ADDRESS


class HubTask:
    """What another part of the device has to tell a hub, or to fetch from it."""

    def report(self, store: Store, report: Report) -> Report:
        return report

    def run(self, store: Store, hub: HubClient, news: News) -> None:
        """Do the task. It is called once the records are sent and the news is filed."""


class Exchange:
    def __init__(
        self,
        store: Store,
        archive: Archive,
        address: str,
        *,
        tasks: Sequence[HubTask] = (),
        workers: int = 1,
        make_way: Callable[[], object] = lambda: None,
        settings: ArchiveSettings = USUAL,
        made: dict[Key, Instance] | None = None,
    ) -> None:
        self._store, self._archive, self._address, self._errands = store, archive, address, tasks
        self._sender = Sender(store, archive, address, workers=workers, make_way=make_way, settings=settings)
        self._sender.made = {} if made is None else made
        self.tally = self._sender.tally
        self.checked_in = False
        self.unasked = False  # it may be a hub, but could not be asked
        if isinstance(archive, DicomWeb):
            archive.was_a_hub = self.expects_a_hub

    @property
    def expects_a_hub(self) -> bool:
        return bool((known := self._store.inbox.hub) and known.address == self._address)

    def run(self, at_once: bool = False, enough: Callable[[], bool] = lambda: False) -> Iterator[Entry]:
        """Meet the archive.

        It yields each entry that has been tried, until there has been `enough` of sending.
        """
        store, sender = self._store, self._sender
        try:
            if (hub := self._hub()) and store.outbox.order_in_doubt:
                store.patients.heed_refusals(hub.hello.refusals)
                store.outbox.overtake(hub.hello.order)
            sender.hub = hub if hub and hub.hello.takes_pieces else None
            for round in range(_ROUNDS):
                yield from sender.run(at_once=at_once and not round, enough=enough)
                # A full archive still has its answers to give.
                if sender.stopped_by in _HOPELESS:
                    return
                if not (hub := self._hub()):
                    if self._finds_a_loss(at_once and not round, enough):
                        yield from sender.run(enough=enough)
                    return
                latest = self._check_in(hub)
                now = running_time()
                more = any(store.outbox.due(now)) or store.deletions.due(now) or latest.send_again
                if sender.stopped_by or enough() or not more:
                    break
            assert hub
            for task in self._errands:
                task.run(store, hub, latest)
        except ArchiveError as error:
            sender.note(error)

    def _finds_a_loss(self, at_once: bool, enough: Callable[[], bool]) -> bool:
        """Whether the archive turns out to lack something that it was sent.

        With no hub to watch the archive, the device does.
        """
        if isinstance(self._archive, DicomWeb) and not (self.unasked or self._sender.stopped_by):
            self.tally.found_lacking = comparing.compare(
                self._store, self._archive, self._address, at_once, enough
            )
        return bool(self.tally.found_lacking)

    def _hub(self) -> HubClient | None:
        """The archive as a hub, if it is one. Only a hub is missed if it does not answer."""
        self.unasked = False
        try:
            return self._archive.hub if isinstance(self._archive, DicomWeb) else None
        except ArchiveError:
            if self.expects_a_hub:
                raise
            self.unasked = True
            return None

    def _check_in(self, hub: HubClient) -> News:
        store = self._store
        assert isinstance(self._archive, DicomWeb)
        store.inbox.note(address=self._address)
        self.checked_in = False
        for page in news.pages(hub, report_of(store, self._errands)):
            self.tally.received += news.take(store, page)
        self.checked_in = True
        self.tally.received += news.take_held(store, self._archive.retrieve)
        if not self._sender.stopped_by:
            self._sender.note(None)
        return page


def report_of(store: Store, tasks: Sequence[HubTask] = ()) -> Report:
    known, left = store.inbox.hub, store.outbox.backlog()
    report = Report(
        bookmark=known.bookmark if known else "",
        waiting=left.waiting + left.deletions,
        refused=left.refused,
        free_bytes=store.storage().free_bytes,
        software=version("dermpi"),
        point=point.number if (point := store.programme.point) else 0,
        reads=facts.VERSION,
        lacks_links=store.invitations.may_lack_some,
    )
    for task in tasks:
        report = task.report(store, report)
    return report
