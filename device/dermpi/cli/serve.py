"""dermpi serve."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from dermpi.cli.common import ANY_PATH, current_settings, port_option, unwind_on_sigterm

if TYPE_CHECKING:
    from dermpi.settings import Settings


@click.command()
@click.option("--atlas", type=ANY_PATH, help="The atlas folder.  [default: from the settings]")
@click.option("--data", type=ANY_PATH, help="Run the clinic, with its records in this folder.")
@click.option("--clinic", is_flag=True, help="Run the clinic, with the settings' records folder.")
@click.option("--simulate", is_flag=True, help="Use the simulated camera and ring.")
@click.option("--host", help="A loopback address.  [default: from the settings]")
@port_option
def serve(
    atlas: Path | None, data: Path | None, clinic: bool, simulate: bool, host: str | None, port: int | None
) -> None:
    """Run the touch screen.

    Without --data or --clinic it is the quick-look instrument, which stores nothing and needs no login.
    """
    from dermpi.web.shared.server import require_loopback

    settings = current_settings()
    server = settings.server
    require_loopback(host or server.host)
    settings = replace(
        settings,
        atlas=replace(settings.atlas, folder=atlas or settings.atlas.folder),
        device=replace(settings.device, camera="simulated" if simulate else settings.device.camera),
        server=replace(server, host=host or server.host, port=server.port if port is None else port),
    )
    run(settings, data or (settings.records.folder if clinic else None))


def run(settings: "Settings", data: Path | None = None, ready: Callable[[str], object] | None = None) -> None:
    """Serve until interrupted or terminated. Either way the ring goes off. `ready` is told the address."""
    from dermpi.memory import keep_no_large_blocks
    from dermpi.retrieval.learned.models import current_model
    from dermpi.station.station import open_station
    from dermpi.station.watchdog import keep_alive
    from dermpi.web.shared.server import Server, bind
    from dermpi.web.startup import Startup
    from dermpi.workers import core_count

    unwind_on_sigterm()
    keep_no_large_blocks()
    current_model().cores = core_count()
    with bind(settings.server.host, settings.server.port) as listener, open_station(settings) as station:
        startup = Startup(settings, station, data)
        if startup.failure and not startup.working:
            click.echo(f"Error: {startup.failure}", err=True)
        gc.freeze()  # or a full collection of all that has been loaded would now and then delay a tap
        server = Server(startup, listener)
        click.echo(f"The screen is at {server.url}")
        keep_alive(station.healthy)
        if ready:
            ready(server.url)
        server.run()
