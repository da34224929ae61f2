"""`dermpi atlas`: import, info, index and tune."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from dermpi.atlas.cases import Modality
from dermpi.atlas.findings import Finding, Kind
from dermpi.cli.common import (
    EXISTING_FILE,
    EXISTING_FOLDER,
    atlas_option,
    json_option,
    print_json,
    progress,
)
from dermpi.cli.tune import tune
from dermpi.errors import DermpiError

if TYPE_CHECKING:
    from dermpi.atlas.store import Atlas

EXAMPLES = 8
_TELLING = [Kind.ID_TAKEN, Kind.UNREADABLE_FILE, *Kind]  # which best explains an import of nothing

labels_option = click.option(
    "--labels", type=EXISTING_FILE, help="The label sheet.  [default: metadata.csv, or else class folders]"
)
modality_option = click.option(
    "--modality",
    type=click.Choice(Modality, case_sensitive=False),
    help="For pictures whose labels do not say.  [default: what most of them look like]",
)


@click.group()
def atlas() -> None:
    """Build, inspect and tune an atlas of diagnosed cases."""


atlas.add_command(tune)


@atlas.command("import")
@click.argument("folder", metavar="DIR", type=EXISTING_FOLDER)
@labels_option
@atlas_option
@modality_option
@click.option("--source", help="The name within which ids are unique.  [default: the credit, or DIR's name]")
@click.option("--credit", help="Whom to credit, where the labels do not say.")
@click.option("--licence", "--license", help="The terms of use, where the labels do not say.")
@json_option
def import_(
    folder: Path,
    labels: Path | None,
    atlas_folder: Path,
    modality: Modality | None,
    source: str | None,
    credit: str | None,
    licence: str | None,
    as_json: bool,
) -> None:
    """Add the labelled pictures under DIR to an atlas, new or existing. If cut short, run it again."""
    from dermpi.atlas.collection import read_collection
    from dermpi.atlas.sheets import Origin
    from dermpi.atlas.store import Atlas
    from dermpi.retrieval.importing import Imported, import_collection

    collection = read_collection(folder, labels, Origin(source, credit, licence, modality))
    report = Imported(findings=collection.findings)
    if collection.cases:
        report = import_collection(collection, atlas_folder, progress)
    if as_json:
        print_json(report)
    else:
        for line in finding_lines(report.findings):
            click.echo(line)
    if not report.added + report.already_there:
        raise DermpiError(f"Nothing in {folder} could be imported. {why_no_cases(report.findings)}")
    if not as_json:
        if report.modality_assumed and report.added:
            click.echo(f"No modality is stated. By their looks, these are {report.modality_assumed} cases.")
        already = f", and {report.already_there:,} were there already" if report.already_there else ""
        click.echo(f"Cases added: {report.added:,}{already}. {atlas_folder} now holds {report.total:,}.")
        click.echo(_opinion_lines(Atlas.open(atlas_folder)))


@atlas.command()
@atlas_option
@click.option("--verify", is_flag=True, help="Also read every byte, and fail if any has changed.")
@json_option
def info(atlas_folder: Path, verify: bool, as_json: bool) -> None:
    """Show what an atlas holds, whom it credits and whether its index is ready."""
    from dermpi.atlas.store import Atlas
    from dermpi.atlas.summary import summarise
    from dermpi.retrieval.methods import all_signatures
    from dermpi.retrieval.refit import coverage_of

    opened = Atlas.open(atlas_folder)
    if verify:
        opened.verify(progress)
    summary = summarise(opened)
    faults = {signature.name: opened.fault_in(signature) for signature in all_signatures()}
    coverage = coverage_of(opened)
    if as_json:
        index = {name: fault or "ready" for name, fault in faults.items()}
        print_json({**msgspec.structs.asdict(summary), "index": index, "opinion": coverage})
        return
    drawn = " SYNTHETIC: drawn lesions, not real ones." if summary.synthetic else ""
    click.echo(f"{summary.cases:,} cases of {summary.lesions:,} lesions.{drawn}")
    for name, counts in summary.counts.items():
        click.echo(f"\n{name.capitalize()}")
        for value, count in counts.items():
            click.echo(f"{count:>9,}  {_plain(value) if name == 'source' else value.replace('_', ' ')}")
    if summary.ages:
        click.echo(f"\nAges {summary.ages[0]:g} to {summary.ages[1]:g}")
    click.echo("\nCredit")
    for each in summary.credits:
        terms = f"{each.credit or 'not stated'}; {each.licence or 'licence not stated'}"
        click.echo(f"{each.cases:>9,}  {_plain(terms)}")
    click.echo()
    for fault in filter(None, faults.values()):
        click.echo(f"The atlas {fault}. Run `dermpi atlas index`.")
    if not any(faults.values()):
        click.echo(f"The index is ready.{' Every byte is as it was stored.' if verify else ''}")
        click.echo(_opinion_lines(opened))


@atlas.command()
@atlas_option
@json_option
def index(atlas_folder: Path, as_json: bool) -> None:
    """Give an atlas any signature that is missing, out of date or damaged, from its own pictures."""
    from dermpi.retrieval.indexing import update_index

    renewed = update_index(atlas_folder, progress)
    if as_json:
        print_json({"indexed": renewed})
    else:
        click.echo(f"Indexed {', '.join(renewed)}." if renewed else "The index is up to date.")


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """A count of each kind, with examples. A label that many rows share is shown once."""
    kinds: dict[Kind, dict[str, list[Finding]]] = {kind: defaultdict(list) for kind in Kind}
    for finding in findings:
        shared = finding.kind in (Kind.UNKNOWN_LABEL, Kind.UNKNOWN_VALUE)
        kinds[finding.kind][finding.detail if shared else repr(finding)].append(finding)
    for kind, groups in kinds.items():
        if groups:
            yield f"{kind.heading}: {sum(map(len, groups.values())):,}"
        for first, *others in list(groups.values())[:EXAMPLES]:
            more = f" and {len(others):,} more" if others else ""
            yield f"  {_where(first)}{more}{': ' if first.detail else ''}{_plain(first.detail)}"
        if len(groups) > EXAMPLES:
            yield "  ... --json lists them all"


def why_no_cases(findings: Sequence[Finding]) -> str:
    if not findings:
        return "The sheet has no rows."
    first = min(findings, key=lambda finding: _TELLING.index(finding.kind))
    if first.kind is Kind.UNLABELLED_FILE:
        return "Give --labels, or sort the pictures into one folder per diagnosis."
    return f"{first.kind.heading}: {_where(first)}{': ' if first.detail else ''}{_plain(first.detail)}"


def _opinion_lines(opened: "Atlas") -> str:
    from dermpi.retrieval.refit import coverage_of

    if not (coverage := coverage_of(opened)):
        return "Its last change was cut short, so it gives no opinion. Run that command again."
    return "\n".join(
        f"{modality.capitalize()}: the referral threshold is fitted on {screening.lesions:,} lesions."
        if (screening := each.screening)
        else f"{modality.capitalize()}: too few melanomas or benign lesions for a referral threshold."
        for modality, each in coverage.items()
        if opened.coded["modality"].isin(modality).any()
    )


def _where(finding: Finding) -> str:
    image = _plain(finding.image)
    return f"{image} (line {finding.line})".strip() if finding.line else image


def _plain(text: str) -> str:
    """A sheet's text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
