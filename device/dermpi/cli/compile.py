"""dermpi compile"""

import tempfile
from pathlib import Path

import click

from dermpi.cli.common import progress


@click.command()
def compile_kernels() -> None:
    """Compile every kernel into the cache now, by using each once, so that no patient waits for it."""
    import numpy as np

    from dermpi.demo import drawn_cases
    from dermpi.retrieval import vectors
    from dermpi.retrieval.histogram.cascade import METHOD, Cascade
    from dermpi.retrieval.indexing import build_atlas
    from dermpi.retrieval.search import Searcher
    from dermpi.retrieval.shelves import index_of
    from dermpi.web.warming import warm_up_clinic, warm_up_screen

    warm_up_clinic()
    cases = list(drawn_cases(14))
    with tempfile.TemporaryDirectory() as folder:
        searcher = Searcher(build_atlas(Path(folder, "atlas"), cases, synthetic=True))
        warm_up_screen(searcher)
        for method in progress(searcher.methods, "Compiling"):
            result = searcher.search(cases[0][1], method=method)
        # So small an atlas would skip the cascade's first stages, and the vector index's sieves.
        index = index_of(searcher.atlas, METHOD.signatures)
        Cascade(index).rank_within(result.description, np.ones(len(index), bool), k=1, n=4, m=2)
    vectors.compile_sieves()
