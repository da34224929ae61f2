"""dermpi search"""

import atexit
import gc
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dermpi.atlas.cases import Modality, Site
from dermpi.cli.common import ANY_PATH, json_option, print_json, progress
from dermpi.errors import DermpiError
from dermpi.retrieval.methods import DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    from dermpi.retrieval.results import Result


@click.command()
@click.argument("images", nargs=-1, required=True)
@click.option("--atlas", "folder", type=ANY_PATH, help="The atlas to search. The opinion needs none.")
@click.option("--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD)
@click.option("-k", type=click.IntRange(1, 1000), default=24, help="How many lesions to list.")
@click.option("--modality", type=click.Choice(Modality, False), help="By default, told from the picture.")
@click.option("--age", type=click.FloatRange(0, 130), help="The patient's age in years.")
@click.option("--site", type=click.Choice(Site, False))
@click.option("--phototype", type=click.IntRange(1, 6), help="Fitzpatrick's I to VI, as a number.")
@click.option("--bleeding", is_flag=True, help="The lesion has bled.")
@click.option("--growth", is_flag=True, help="The lesion has grown.")
@click.option("--change", is_flag=True, help="The lesion has changed.")
@json_option
def search(
    images: tuple[str, ...], folder: Path | None, method: str, k: int, as_json: bool, **known: Any
) -> None:
    """Find the diagnosed cases most like each picture, and say whether to refer.

    A picture that cannot be read is reported, the rest go on, and the exit status is 1.
    """
    from dermpi import api
    from dermpi.packs.in_force import open_searcher
    from dermpi.retrieval import search as retrieval

    atexit.register(gc.freeze)  # taking numba's objects apart at exit takes as long as a search
    atlas = None if folder is None else open_searcher(folder, method, progress)
    failed = False
    for image in progress(images, "Searching"):
        start = time.perf_counter()
        try:
            result = api.search(atlas, image, k, **known)
        except DermpiError as error:
            failed = True
            if as_json:
                print_json({"image": image, "error": str(error)})
            else:
                click.echo(f"{click.format_filename(image)}\n  Error: {error}", err=True)
            continue
        if as_json:
            print_json(retrieval.as_json(image, result, (time.perf_counter() - start) * 1000))
        else:
            _print_table(image, result)
    if failed:
        raise SystemExit(1)


def _print_table(image: str, result: "Result") -> None:
    opinion = result.opinion
    lead = {"refer": f"REFER ({opinion.urgency}). ", "none": "No opinion: have it looked at. "}.get(
        opinion.call, ""
    )
    click.echo(f"{click.format_filename(image)}\n  {lead}{opinion.reason}")
    for place, match in enumerate(result.matches, 1):
        click.echo(f"  {place:4}  {match.case.diagnosis.label:24}  {match.case.id}")
