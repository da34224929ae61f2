"""dermpi device: the camera, the ring and the installed atlas, from a shell."""

import importlib
import pkgutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dermpi.cli.common import ANY_PATH, EXISTING_FOLDER, current_settings, json_option, print_json, progress
from dermpi.errors import DermpiError

if TYPE_CHECKING:
    from dermpi.station.station import Station
    from dermpi.station.status import Outcome, Step

light_option = click.option(
    "--light", type=click.Choice(["polarised", "non_polarised"]), help="The bank. [default: the usual one]"
)


@click.group()
def device() -> None:
    """Set up and check the camera and the ring. Stop the service first: only one program can have them."""


def _station(light: str | None) -> "Station":
    from dermpi.hardware.interface import Light
    from dermpi.station.station import open_station

    station = click.get_current_context().with_resource(open_station(current_settings()))
    if light:
        station.set_light(Light(light))
    return station


def _guide(job: Callable[["Step"], "Outcome"], measure: str, as_json: bool) -> None:
    click.pause("Put the glass on the slide, and press a key.", err=True)
    if not (outcome := job("slide")).done:
        click.pause(f"{outcome.message} Then press a key.", err=True)
        outcome = job("white")
    if as_json:
        print_json(outcome)
    elif outcome.error is None:
        click.echo(outcome.message)
    else:
        click.echo(f"{outcome.message} {measure}: {outcome.error:.2f}.")
    if not outcome.passed:
        raise SystemExit(1)


@device.command()
@light_option
@json_option
def calibrate(light: str | None, as_json: bool) -> None:
    """Set the exposure on the slide, and fit and store a colour profile."""
    _guide(_station(light).calibrate, "Remaining colour error (CIE76)", as_json)


@device.command()
@light_option
@json_option
def check(light: str | None, as_json: bool) -> None:
    """The daily check for drift, dust and dead LEDs."""
    _guide(_station(light).check, "Drift (CIEDE2000)", as_json)


@device.command()
@click.option(
    "--ruler",
    type=click.Choice(["1", "0.5", "0.1"]),
    help="Use a white ruler whose finest marks are this many millimetres apart, in place of the slide.",
)
@light_option
@json_option
def scale(ruler: str | None, light: str | None, as_json: bool) -> None:
    """Calibrate sizes alone, so that growth is measured without a colour profile."""
    station = _station(light)
    click.pause(f"Put the glass on the {'ruler' if ruler else 'slide'}, and press a key.", err=True)
    outcome = station.set_scale(float(ruler) if ruler else None)
    if as_json:
        print_json(outcome)
    else:
        click.echo(f"{outcome.message} Check that against a ruler in the live view.")


@device.command()
@click.option("--out", type=ANY_PATH, required=True, help="The picture to write, unencrypted.")
@light_option
@json_option
def capture(out: Path, light: str | None, as_json: bool) -> None:
    """Take one test picture, corrected and at full size."""
    from dermpi.imaging.loader import save_image

    taken = _station(light).capture()
    save_image(out, taken.full_picture())
    if as_json:
        print_json(taken.info)
    else:
        notes = [taken.info.calibration.message, *(fault.message for fault in taken.faults)]
        click.echo(" ".join([f"Wrote {out}.", *notes]))


@device.command("lights-off")
def lights_off() -> None:
    """Switch the ring off. The service runs this whenever it ends, even by a crash."""
    from dermpi.hardware.devices import ring_from

    settings = current_settings()
    if settings.device.camera == "pi":
        with closing(ring_from(settings.ring)) as ring:
            ring.show(None)


@device.command("load-atlas")
@click.argument("source", type=EXISTING_FOLDER, required=False)
@click.option("--yes", is_flag=True, help="Accept the licence without asking.")
@json_option
def load_atlas(source: Path | None, yes: bool, as_json: bool) -> None:
    """Replace the device's atlas with SOURCE, or with the one on a USB stick, after showing its licence."""
    from dermpi.appliance import doctor, sticks

    settings = current_settings()
    if doctor.ask_service(settings.server):  # it would pair the old cases with the new pictures
        raise DermpiError("The service is using the atlas. First run: sudo systemctl stop dermpi")
    offered = [sticks.describe(source)] if source else sticks.atlases_on(settings.records.sticks)
    if not offered:
        raise DermpiError(f"There is no readable atlas on a USB stick under {settings.records.sticks}.")
    if len(offered) > 1:
        raise DermpiError(f"Name one of these atlases: {', '.join(str(each.path) for each in offered)}")
    (atlas,) = offered
    for terms in atlas.terms:
        click.echo(f"{terms.cases:,} cases. Licence: {terms.licence}. Credit: {terms.credit}", err=as_json)
    if not yes:
        click.confirm("Use this atlas on these terms?", abort=True, err=True)
    sticks.load_atlas(atlas.path, settings.atlas.folder, progress)
    if as_json:
        print_json(atlas)
    else:
        click.echo(f"Loaded {atlas.cases:,} cases. To use them, run: sudo systemctl start dermpi")


@device.command(hidden=True)
def prepare() -> None:
    """Check this version and the settings, and fit the atlas's index. Installs and roll-backs run it."""
    import dermpi
    from dermpi.atlas.manifest import MANIFEST
    from dermpi.retrieval.indexing import update_index

    # A locked or new device answers its health check without loading most of the program.
    for module in pkgutil.walk_packages(dermpi.__path__, "dermpi."):
        if not module.name.startswith("dermpi.research."):  # it needs extras, which a device lacks
            importlib.import_module(module.name)
    folder = current_settings().atlas.folder
    if (folder / MANIFEST).exists():
        update_index(folder, progress)
