"""`outcomes` and `threshold`, under both `dermpi records` and `dermpi hub`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dermpi.cli.common import EXISTING_FILE, json_option, print_json

if TYPE_CHECKING:
    from dermpi.outcomes.index import Outcomes
    from dermpi.outcomes.lesions import Stepped
    from dermpi.records.store import Store
    from dermpi.retrieval.results import OperatingPoint

_DAY = click.DateTime(["%Y-%m-%d"])


@dataclass(frozen=True)
class Opened:
    """A device's records, or a hub."""

    store: "Store"
    outcomes: "Outcomes"
    clinics: Mapping[str, str]  # of each device
    point: "Callable[[], OperatingPoint | None]"
    choose: "Callable[[Stepped, float], None]"


@contextmanager
def of_a_device(store: "Store") -> Iterator[Opened]:
    from dermpi.clinic.operating_point import choose_point
    from dermpi.outcomes.index import Outcomes

    with store:
        clinics = {store.device: store.clinic.name}
        yield Opened(
            store,
            Outcomes(store.database),
            clinics,
            lambda: store.programme.point,
            partial(choose_point, store),
        )


def add_commands(
    group: click.Group,
    data_option: Callable[[Any], Any],
    opened: Callable[[Path], AbstractContextManager[Opened]],
) -> None:
    @group.command()
    @data_option
    @click.option("--from", "first", type=_DAY, metavar="DATE", help="As 2030-01-31.  [default: the first]")
    @click.option(
        "--to", "last", type=_DAY, metavar="DATE", help="That day is included.  [default: the last]"
    )
    @click.option(
        "--out", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The CSV file."
    )
    @json_option
    def outcomes(data: Path, first: datetime | None, last: datetime | None, out: Path, as_json: bool) -> None:
        """Write one row for each lesion first pictured on those days, with nothing that names a patient."""
        from dermpi.durable import write_durably
        from dermpi.errors import DermpiError
        from dermpi.outcomes.index import Scope
        from dermpi.reports.outcomes import outcomes_csv

        scope = Scope(first.date() if first else None, last.date() if last else None)
        if not out.parent.is_dir():
            raise DermpiError(f"There is no folder {out.parent}. Create it first.")
        with opened(data) as here:
            content, count = outcomes_csv(here.outcomes, scope, here.clinics)
            here.store.audit.record("export.outcomes")
        write_durably(out, content, mode=0o600)
        print_json({"out": out, "lesions": count}) if as_json else click.echo(
            f"Wrote {out}. Lesions: {count:,}."
        )

    @group.command()
    @data_option
    @click.option(
        "--cases", type=EXISTING_FILE, help="Go by the cases.csv of `evaluate`, not by the outcomes."
    )
    @click.option(
        "--shift", type=float, help="Choose this one. Below 0 is more cautious; 0 is the model's own."
    )
    @json_option
    def threshold(data: Path, cases: Path | None, shift: float | None, as_json: bool) -> None:
        """Show what each threshold would catch, or choose one."""
        from dermpi.outcomes.cases import read_cases
        from dermpi.outcomes.thresholds import options_of, shift_of
        from dermpi.retrieval.learned.models import current_model

        with opened(data) as here:
            lesions = (
                read_cases(cases, current_model().id) if cases else here.outcomes.stepped(current_model().id)
            )
            if shift is not None:
                here.choose(lesions, shift)
                if cases:
                    here.store.audit.record("threshold.proven_by_an_evaluation")
            point = here.point()
        options = options_of(lesions, point)
        if as_json:
            print_json({"shift": shift_of(point), "point": point, "options": options})
            return
        click.echo(f"{'Shift':>5}  {'Sensitivity':>20}  {'Melanoma and SCC':>20}  {'Specificity':>20}")
        for each in options:
            rates = each.sensitivity, each.urgent_sensitivity, each.specificity
            cells = (
                f"{'?' if r.value is None else f'{r.value:.3f}'} ({r.low:.3f}-{r.high:.3f})".rjust(20)
                for r in rates
            )
            remark = "in force" if each.shift == shift_of(point) else "" if each.allowed else "not proven"
            click.echo("  ".join([f"{each.shift:+5.1f}", *cells, remark]).rstrip())
