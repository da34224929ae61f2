"""dermpi sync."""

import os
from contextlib import closing
from pathlib import Path

import click

from dermpi.cli.common import current_settings, json_option, print_json, progress
from dermpi.cli.packs import atlas_option
from dermpi.cli.records import data_option, unlocked
from dermpi.errors import DermpiError

USER_VARIABLE, PASSWORD_VARIABLE = "DERMPI_ARCHIVE_USER", "DERMPI_ARCHIVE_PASSWORD"
MOST_WORKERS = 3  # each holds a full-size picture several times over


@click.command()
@data_option
@click.option(
    "--archive",
    "address",
    metavar="DICOMWEB_URL",
    help="Or dicoms://HOST:PORT/AE_TITLE for C-STORE.  [default: the one set on the screen]",
)
@click.option("--again", is_flag=True, help="Also send all that was sent before, as to a new archive.")
@atlas_option
@json_option
def sync(data: Path, address: str | None, again: bool, atlas: Path, as_json: bool) -> None:
    """Send all that is waiting to the archive, now. Exits 0 only if nothing is left.

    The passphrase is read from the file that DERMPI_PASSPHRASE_FILE names, and the archive's credential
    from DERMPI_ARCHIVE_USER and DERMPI_ARCHIVE_PASSWORD.
    """
    from dermpi.packs.fetching import PackErrand
    from dermpi.packs.installing import install
    from dermpi.packs.library import Library
    from dermpi.records.outbox import ArchiveAccount
    from dermpi.sync.exchange import Errand, Exchange
    from dermpi.sync.translation import object_of
    from dermpi.sync.transport import connect

    with unlocked(data) as store:
        outbox, account = store.outbox, store.outbox.account
        if address and not (account and account.address == address):
            account = ArchiveAccount(address)  # the stored password goes to no other address
        if not account:
            raise DermpiError("No archive has been set. Name one with --archive.")
        user = os.environ.get(USER_VARIABLE, account.user)
        password = os.environ.get(PASSWORD_VARIABLE, account.password)
        certificates = current_settings().archive.certificates
        with closing(connect(account.address, user, password, ca=certificates)) as archive:
            last = outbox.contact
            if again:
                outbox.queue_again()
            elif last and last.answered and last.address != account.address:
                click.echo(f"What went to {last.address} is sent here only with --again.", err=True)
            workers = min(MOST_WORKERS, len(os.sched_getaffinity(0)))
            library = Library(atlas)
            errands: list[Errand] = [
                PackErrand(library, lambda: install(library, progress), lambda _: progress)
            ]
            exchange = Exchange(store, archive, account.address, errands=errands, workers=workers)
            for _ in progress(exchange.run(at_once=True), "Sending", outbox.backlog().waiting):
                pass
        tally, left = exchange.tally, outbox.backlog()
        refused = [
            {"kind": each.event.kind, "record": each.event.record_id, "reason": each.refused}
            for each in outbox.refusals(left.refused)
        ]
        undeleted = [
            {"patient": each.patient, "object": object_of(each), "reason": why}
            for each, why in store.deletions.waiting()
        ]

    if as_json:
        print_json(vars(tally) | {"waiting": left.waiting, "refused": refused, "to_delete": undeleted})
    else:
        click.echo(
            f"Stored: {tally.stored:,} ({tally.bytes_sent / 1e6:,.1f} MB). Deleted: {tally.deleted:,}."
        )
        for each in refused:
            click.echo(f"Not sent, {each['kind']} {each['record']}: {each['reason']}")
        for each in undeleted:
            what = f"object {each['object']}" if each["object"] else f"all of patient ID {each['patient']}"
            click.echo(f"Not yet deleted: {what}. {each['reason'] or ''}".strip())
    if left.waiting or left.deletions:
        reasons = [tally.trouble, *(each["reason"] for each in (*refused, *undeleted))]
        why = next(filter(None, reasons), "More was recorded meanwhile.")
        raise DermpiError(f"{why} Still to send: {left.waiting:,}. Still to delete: {left.deletions:,}.")
