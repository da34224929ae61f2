"""Gathering from a picture and an atlas what the rules decide on."""

from collections.abc import Sequence
from typing import cast

import cv2

from dermpi.atlas.cases import Modality
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.imaging.quality import faults
from dermpi.imaging.view import View
from dermpi.retrieval.learned.rankers import Fused
from dermpi.retrieval.learned.signature import PHOTOGRAPH, URGENT_KIND
from dermpi.retrieval.method import Description
from dermpi.retrieval.opinion.rules import Coverage, Findings, opinion_of, unfamiliarity
from dermpi.retrieval.opinion.screening import nearest, weigh
from dermpi.retrieval.packed import Packed
from dermpi.retrieval.refit import coverage_of
from dermpi.retrieval.results import Circumstances, Opinion
from dermpi.retrieval.shelves import AtlasShelf

VOTING_METHOD = "fused"
_DOUBTFUL_MODALITY_ODDS = 1.0


class Adviser:
    def __init__(self, shelf: AtlasShelf) -> None:
        self._shelf = shelf
        self._coverage = coverage_of(shelf.atlas) if shelf.has(VOTING_METHOD) else {}
        self._decided = ~shelf.atlas.coded["diagnosis"].isin(Diagnosis.INDETERMINATE)

    def opinion(
        self,
        view: View,
        query: Description,
        voters: Sequence[Diagnosis],
        circumstances: Circumstances,
        fragment: bool,
        packed: Packed | None,
    ) -> Opinion:
        """`packed` is None unless the packs in force are checked, and of the picture's modality."""
        modality = circumstances.modality
        assert modality is not None
        coverage, risk = (packed and packed.coverage) or self._coverage.get(modality, Coverage()), None
        obstacle = self._obstacle(view, circumstances, fragment)
        if obstacle is None and coverage.screening is None:
            obstacle = "The atlas is too small or one-sided to support a referral threshold."
        if obstacle is None and coverage.screening is not None:
            fused = cast(Fused, self._shelf.ranker(VOTING_METHOD, modality))
            allowed = self._shelf.members[modality] & self._decided
            near = [nearest(query, fused, allowed, self._shelf.atlas.malignant)]
            if packed:
                pool = packed.shelf.pool
                strangers = pool.members & packed.shelf.strangers_to(circumstances.patient)
                near.append(nearest(query, packed.shelf.fused, strangers, pool.index.malignant))
            evidence = weigh(query, *near)
            obstacle = unfamiliarity(evidence, coverage.screening, modality)
            risk = None if obstacle else float(coverage.screening.risk(evidence))
        findings = Findings(
            matches=voters,
            obstacle=obstacle,
            risk=risk,
            urgent_odds=float(query[URGENT_KIND]),
            doubt=_doubt(view, query, modality),
        )
        return opinion_of(findings, circumstances, coverage)

    def _obstacle(self, view: View, circumstances: Circumstances, fragment: bool) -> str | None:
        if fragment:
            return "This is only part of a picture."
        if circumstances.modality not in self._shelf.modalities:
            return f"The atlas holds no {circumstances.modality} cases."
        if self._shelf.atlas.synthetic and not circumstances.synthetic:
            return "The atlas is synthetic, and says nothing of real lesions."
        if not self._coverage:
            return "The atlas's index is unfinished or out of date: run dermpi atlas index."
        return " ".join(fault.message for fault in faults(view)) or None


def _doubt(view: View, query: Description, modality: Modality) -> str | None:
    # Skin is redder than green and hardly bluer than red. Grey or swapped colours hide cancers.
    red, green, blue, _ = cv2.mean(view.rgb, view.field.view("uint8"))
    if red - green <= 2 or red - blue <= -5:
        return "The picture's colours are not those of skin."
    if modality is Modality.DERMOSCOPY and query[PHOTOGRAPH] > _DOUBTFUL_MODALITY_ODDS:
        return "This may be a plain photograph, and it was compared with dermoscopy."
    return None
