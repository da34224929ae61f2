"""How often a device's check refuses honest packs and mislabelled ones.

    python -m benchmarks.pack_checks ATLAS [OTHER_ATLAS]

Packs are drawn from biopsied lesions that the network never saw, one picture of each. They come from
OTHER_ATLAS, or else from lesions that are first taken out of ATLAS.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from dermpi.arrays import Array
from dermpi.atlas.cases import Case, Confirmation
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.atlas.store import Atlas
from dermpi.packs.quality import Yardstick
from dermpi.retrieval.indexing import build_atlas, refitted
from dermpi.retrieval.learned.rankers import FUSED
from dermpi.retrieval.packed import MODALITY, PackShelf
from dermpi.retrieval.refit import Pool
from dermpi.retrieval.shelves import index_of

TAKEN_OUT = 0.3
HONEST_SIZES, MISLABELLED_SIZES = (5, 20, 80), (5, 10, 20, 40)


def without(atlas: Atlas, rows: Array, folder: Path) -> Atlas:
    index = index_of(atlas, FUSED.signatures)
    kept = np.flatnonzero(~np.isin(atlas.lesions, atlas.lesions[rows])).tolist()
    build_atlas(
        folder, ((atlas.case(row), index.description(row)) for row in kept), signatures=FUSED.signatures
    )
    return refitted(folder)


def packs(atlas: Atlas, rows: Array, chance: np.random.Generator) -> Iterator[tuple[str, dict[int, Case]]]:
    rows = rows[atlas.coded["confirmation"].isin(Confirmation.HISTOLOGY)[rows]]

    def drawn(among: Array, size: int, **wrong: Diagnosis) -> dict[int, Case]:
        return {row: replace(atlas.case(row), **wrong) for row in chance.permutation(among)[:size].tolist()}

    for size in HONEST_SIZES:
        yield f"honest, {size}", drawn(rows, size)
    sources = atlas.coded["source"].codes[rows]
    yield "honest, up to 80 from one source", drawn(rows[sources == chance.choice(sources)], 80)
    cancers = rows[atlas.malignant[rows]]
    for size in MISLABELLED_SIZES:
        yield f"cancers called benign, {size}", drawn(cancers, size, diagnosis=Diagnosis.NAEVUS)
    hidden = drawn(cancers, 20, diagnosis=Diagnosis.NAEVUS)
    yield "20 of those among 60 honest", drawn(np.setdiff1d(rows, list(hidden)), 60) | hidden
    yield "benign called melanoma, 40", drawn(np.setdiff1d(rows, cancers), 40, diagnosis=Diagnosis.MELANOMA)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("other", type=click.Path(path_type=Path), required=False)
@click.option("--splits", default=20)
@click.option("--draws", default=5, help="Packs of each kind, in each split.")
@click.option("--seed", default=0)
def main(folder: Path, other: Path | None, splits: int, draws: int, seed: int) -> None:
    offered, chance = Atlas.open(other or folder), np.random.default_rng(seed)
    columns, pool = offered.columns(FUSED.signatures), Pool.of(offered, MODALITY)
    unseen = pool.rows_to_try()
    outcomes: dict[str, Counter[bool]] = {}
    for _ in range(splits):
        with tempfile.TemporaryDirectory() as scratch:
            kinds = (unseen[pool.melanoma[unseen] == side] for side in (True, False))
            out = np.concatenate([chance.permutation(each)[: int(TAKEN_OUT * len(each))] for each in kinds])
            atlas = Atlas.open(folder) if other else without(offered, out, Path(scratch, "atlas"))
            yardstick = Yardstick(atlas)
            for kind, cases in (
                each for _ in range(draws) for each in packs(offered, unseen if other else out, chance)
            ):
                outcome = yardstick.judge(PackShelf(cases, columns, atlas.fitted))
                outcomes.setdefault(kind, Counter())[isinstance(outcome, str)] += 1
    for kind, counts in outcomes.items():
        click.echo(f"{kind:36} refused {counts[True]:3} of {counts.total()}")


if __name__ == "__main__":
    main()
