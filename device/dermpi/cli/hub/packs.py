"""`dermpi hub packs`: publishing atlas packs, and the key that signs them."""

from collections import Counter
from pathlib import Path

import click

from dermpi.cli.common import ANY_PATH, EXISTING_FILE, json_option, print_json, progress, secret_from
from dermpi.cli.hub.common import BY, data_option, opened_hub
from dermpi.errors import DermpiError

_PROMPT = "The backup's passphrase"

passphrase_option = click.option(
    "--passphrase-file", type=EXISTING_FILE, help="The backup's own passphrase. Otherwise it is asked for."
)


@click.group()
@data_option
def packs(data: Path) -> None:
    """Publish consented, confirmed cases to every device's atlas."""


@packs.command()
@data_option
@json_option
def status(data: Path, as_json: bool) -> None:
    """List the packs that have been published, and what the next would add and withdraw."""
    from dermpi.hub.packs.publishing import Publisher

    with opened_hub(data) as hub:
        plan = Publisher(hub).plan()
    adding = Counter(each.label.case.diagnosis.value for each in plan.adding)
    published = [
        {
            "number": head.number,
            "added": len(head.added),
            "withdrawn": len(head.withdrawn),
            "at": note.at,
            "by": note.by,
        }
        for head, note in plan.chain
    ]
    if as_json:
        next_pack = {"number": plan.number, "adding": dict(adding), "withdrawing": len(plan.withdrawing)}
        print_json({"packs": published, "cases": len(plan.staying), "next": next_pack})
        return
    for head, note in plan.chain:
        click.echo(
            f"{head.number:5}  {note.at:%Y-%m-%d %H:%M}  added {len(head.added):,}, "
            f"withdrew {len(head.withdrawn):,}  {note.by or 'the hub itself'}"
        )
    click.echo(f"Pack {plan.number} would add {len(plan.adding):,} and withdraw {len(plan.withdrawing):,}.")
    for diagnosis, count in adding.most_common():
        click.echo(f"{count:>9,}  {diagnosis.replace('_', ' ')}")


@packs.command()
@data_option
@json_option
def publish(data: Path, as_json: bool) -> None:
    """Sign all that is waiting. If it is cut short, run it again. Exits 1 if a picture cannot be read."""
    from dermpi.hub.packs.publishing import Publisher

    with opened_hub(data) as hub:
        outcome = Publisher(hub).publish(BY, progress)
    packs = [
        {"number": each.number, "added": len(each.added), "withdrawn": len(each.withdrawn)}
        for each in outcome.packs
    ]
    if as_json:
        print_json({"packs": packs, "unreadable": outcome.unreadable})
    else:
        lines = ["Pack {number} adds {added:,} and withdraws {withdrawn:,}.".format(**each) for each in packs]
        click.echo("\n".join(lines) or "There is nothing to publish.")
    for lesion, reason in outcome.unreadable.items():
        raise DermpiError(f"Cases left out: {len(outcome.unreadable):,}. Of lesion {lesion}: {reason}")


@packs.command()
@click.argument("target", metavar="FILE_OR_FOLDER", type=ANY_PATH)
@click.option("--after", type=click.IntRange(0), default=0, help="Leave out the packs up to this number.")
@data_option
@json_option
def export(target: Path, after: int, data: Path, as_json: bool) -> None:
    """Write the packs as one file, for a device with no network."""
    from dermpi.durable import write_durably
    from dermpi.hub.packs.publishing import Publisher, newest
    from dermpi.packs.file import SUFFIX

    with opened_hub(data) as hub:
        pieces, number = Publisher(hub).file(after, progress), newest(hub)
        # The same name each time, so that it replaces a file that may hold cases withdrawn since.
        path = target / "atlas-packs" if target.is_dir() else target
        path = path if path.suffix.lower() == SUFFIX else path.with_name(path.name + SUFFIX)
        write_durably(path, pieces)
        hub.store.audit.record("pack.exported", str(number))
    if as_json:
        print_json({"file": path, "pack": number})
    else:
        click.echo(f"{path} holds the packs up to {number}. Delete it once it is installed.")


@packs.group()
@data_option
def key(data: Path) -> None:
    """The key that signs packs. The first hub of an archive makes it."""


@key.command("backup")
@click.argument("file", type=ANY_PATH)
@passphrase_option
@data_option
@json_option
def back_up(file: Path, passphrase_file: Path | None, data: Path, as_json: bool) -> None:
    """Write the key to FILE under a passphrase, to keep or to give to another hub."""
    from dermpi.hub.packs import signing

    with opened_hub(data) as hub:
        signing.back_up_key(hub, file, secret_from(passphrase_file, _PROMPT, twice=True))
        _say(signing.public_key(hub), f"The key is in {file}. Keep it away from this machine.", as_json)


@key.command()
@click.argument("file", type=EXISTING_FILE)
@passphrase_option
@data_option
@json_option
def restore(file: Path, passphrase_file: Path | None, data: Path, as_json: bool) -> None:
    """Give this hub the key in FILE."""
    from dermpi.hub.packs import signing

    with opened_hub(data) as hub:
        signing.restore_key(hub, file, secret_from(passphrase_file, _PROMPT, twice=False))
        _say(signing.public_key(hub), "This hub can now sign packs.", as_json)


@key.command()
@click.confirmation_option(prompt="No device will take a pack until it has enrolled again. Replace the key?")
@data_option
@json_option
def replace(data: Path, as_json: bool) -> None:
    """Replace a key that is lost or stolen, and sign every pack and the threshold with the new one."""
    from dermpi.hub.fleet.programme import fleet_point, publish_point
    from dermpi.hub.packs import signing
    from dermpi.hub.packs.publishing import sign_with_a_new_key

    with opened_hub(data) as hub:
        sign_with_a_new_key(hub, progress)
        if point := fleet_point(hub):
            publish_point(hub, point)
        _say(signing.public_key(hub), "Back the new key up, and enrol every device again.", as_json)


def _say(public_key: str, message: str, as_json: bool) -> None:
    print_json({"public_key": public_key}) if as_json else click.echo(message)
