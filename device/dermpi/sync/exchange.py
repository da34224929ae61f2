"""One meeting with the archive: send, and if it is a hub, check in and take the news."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from importlib.metadata import version

from dermpi.records.outbox import Entry
from dermpi.records.store import Store
from dermpi.sync.hub_client import HubClient
from dermpi.sync.protocol import News, Report
from dermpi.sync.sender import Sender
from dermpi.sync.stow import DicomWeb
from dermpi.sync.transport import Archive, ArchiveError


class Errand:
    """What another part of the device has to tell a hub, or to fetch from it."""

    def report(self, store: Store, report: Report) -> Report:
        return report

    def run(self, store: Store, hub: HubClient, news: News) -> None:
        """Called once the records are sent and the news is filed."""


class Exchange:
    def __init__(
        self,
        store: Store,
        archive: Archive,
        address: str,
        *,
        errands: Sequence[Errand] = (),
        workers: int = 1,
        make_way: Callable[[], object] = lambda: None,
    ) -> None:
        self._store, self._archive, self._errands = store, archive, errands
        self._sender = Sender(store, archive, address, workers=workers, make_way=make_way)
        self.tally = self._sender.tally

    def run(self, at_once: bool = False, enough: Callable[[], bool] = lambda: False) -> Iterator[Entry]:
        """Yields each entry that has been tried, until there has been `enough` of sending."""
        with closing(self._sender.run(at_once=at_once)) as tried:
            for entry in tried:
                yield entry
                if enough():
                    break
        try:
            if isinstance(self._archive, DicomWeb) and (hub := self._archive.hub):
                news = hub.check_in(report_of(self._store, self._errands))
                self._store.inbox.note(public_address=news.public_address)
                for errand in self._errands:
                    errand.run(self._store, hub, news)
        except ArchiveError as error:
            self._sender.note(error)


def report_of(store: Store, errands: Sequence[Errand]) -> Report:
    known, left = store.inbox.hub, store.outbox.backlog()
    report = Report(
        bookmark=known.bookmark if known else "",
        waiting=left.waiting + left.deletions,
        refused=left.refused,
        free_bytes=store.storage().free_bytes,
        software=version("dermpi"),
    )
    for errand in errands:
        report = errand.report(store, report)
    return report
