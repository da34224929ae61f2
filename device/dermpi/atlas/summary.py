"""What an atlas holds, and so whom it can speak for."""

import msgspec
import numpy as np

from dermpi.atlas.store import Atlas

NOT_STATED = "not_stated"


class Credit(msgspec.Struct):
    credit: str | None
    licence: str | None
    cases: int


class Summary(msgspec.Struct):
    cases: int
    lesions: int
    synthetic: bool
    revision: str
    counts: dict[str, dict[str, int]]  # of cases, by diagnosis, modality, site and so on
    ages: tuple[float, float] | None
    credits: list[Credit]


def summarise(atlas: Atlas) -> Summary:
    counts = {
        name: {value or NOT_STATED: count for value, count in column.counts().items()}
        for name, column in atlas.coded.items()
    }
    phototypes = enumerate(np.bincount(atlas.phototypes).tolist())
    counts["phototype"] = {str(phototype or NOT_STATED): count for phototype, count in phototypes if count}
    ages = atlas.ages[~np.isnan(atlas.ages)]
    return Summary(
        cases=len(atlas),
        lesions=int(np.count_nonzero(np.bincount(atlas.lesions))),
        synthetic=atlas.synthetic,
        revision=atlas.revision,
        counts=counts,
        ages=(float(ages.min()), float(ages.max())) if len(ages) else None,
        credits=[Credit(credit, licence, count) for (credit, licence), count in atlas.credits],
    )
