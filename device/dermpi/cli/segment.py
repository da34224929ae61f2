"""`dermpi segment`: a mask of the lesion in each picture."""

import pkgutil
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import click

from dermpi.cli.common import ANY_PATH, json_option, print_json, progress
from dermpi.errors import DermpiError

OUTLINERS = {
    "learned": "dermpi.retrieval.learned.maps:learned_outline",
    "classical": "dermpi.imaging.outline:classical_outline",
}
_STAGES_ENDING = ".stages.png"


@click.command()
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=ANY_PATH)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the masks, each named <stem>.png.",
)
@click.option("--method", type=click.Choice(list(OUTLINERS)), default="learned")
@click.option("--stages", is_flag=True, help=f"Also draw the classical steps, as <stem>{_STAGES_ENDING}.")
@json_option
def segment(images: tuple[Path, ...], out: Path, method: str, stages: bool, as_json: bool) -> None:
    """Outline the lesion in each picture.

    A mask is white on black, at the size of the upright picture, and all black where no lesion is found. A
    file that cannot be read is reported, the rest go on, and the exit status is 1.
    """
    from dermpi.workers import in_threads

    def segmented(image: Path) -> dict[str, Any]:
        try:
            return _segment_one(image, out, stems[image], method, stages)
        except DermpiError as error:
            return {"image": image, "error": str(error)}

    stems = _output_stems(images, out)
    out.mkdir(parents=True, exist_ok=True)
    failed = False
    first, *rest = stems  # the first goes by itself, since it loads what the rest share
    for report in progress(chain([segmented(first)], in_threads(segmented, rest)), "Outlining", len(stems)):
        if error := report.get("error"):
            failed, image = True, str(report["image"])
            click.echo(f"Error: {error}" if image in error else f"Error: {image}: {error}", err=True)
        if as_json:
            print_json(report)
        elif not error:
            click.echo(_sentence(report))
    if failed:
        raise SystemExit(1)


def _output_stems(images: Sequence[Path], out: Path) -> dict[Path, str]:
    """A stem for each picture, numbered where a file would land on another or on one of the pictures.

    Letter case is ignored, as it is on a USB stick.
    """
    folder = out.resolve()
    originals = {path for image in images for path in (image.parent.resolve() / image.name, image.resolve())}
    taken = {path.name.casefold() for path in originals if path.parent == folder}
    own_stems = {image.stem.casefold() for image in images}
    stems = {}
    for image in dict.fromkeys(images):
        for number in count(1):
            stem = image.stem if number == 1 else f"{image.stem}-{number}"
            names = {f"{stem}{ending}".casefold() for ending in (".png", _STAGES_ENDING)}
            if taken.isdisjoint(names) and (number == 1 or stem.casefold() not in own_stems):
                break
        taken |= names
        stems[image] = stem
    return stems


def _segment_one(image: Path, out: Path, stem: str, method: str, stages: bool) -> dict[str, Any]:
    import numpy as np

    from dermpi.imaging.figure import stages_figure
    from dermpi.imaging.loader import load_for_search, save_image, upright_size
    from dermpi.imaging.measurements import measure, resized_mask
    from dermpi.imaging.outline import outline_stages
    from dermpi.imaging.view import view_of

    view, shape = view_of(load_for_search(image)), upright_size(image)[::-1]
    outline = pkgutil.resolve_name(OUTLINERS[method])(view)
    mask = np.zeros(shape, bool) if outline is None else resized_mask(outline, shape)
    report = {"image": image, "mask": out / f"{stem}.png", "method": method, "found": bool(mask.any())}
    _refuse_to_replace_a_picture(out / f"{stem}.png")
    save_image(out / f"{stem}.png", mask)
    if mask.any():
        size = measure(mask)
        cut_off = measure(outline, field=view.field).cut_off
        report |= {
            "diameter_px": round(size.diameter_px, 1),
            "area_px": int(size.area_px),
            "cut_off": cut_off,
        }
    if stages:
        report["stages"] = out / f"{stem}{_STAGES_ENDING}"
        save_image(out / f"{stem}{_STAGES_ENDING}", stages_figure(view, outline_stages(view), outline))
    return report


def _refuse_to_replace_a_picture(path: Path) -> None:
    """An earlier mask may be replaced, but not a photograph that happens to share its name."""
    from dermpi.imaging.loader import load_image

    if path.exists() and (((pixels := load_image(path)) > 0) & (pixels < 255)).any():
        raise DermpiError(f"{path} is a picture, not a mask, and is left as it is. Choose another --out.")


def _sentence(report: dict[str, Any]) -> str:
    if not report["found"]:
        return f"{report['image']}: no lesion found; {report['mask']} is empty"
    edge = ", cut off by the edge" if report["cut_off"] else ""
    return f"{report['image']}: {report['diameter_px']:.0f} pixels across{edge}; {report['mask']}"
