"""From the risk, the matches and what is known of the patient to a call."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from dermpi.atlas.cases import Modality, Site
from dermpi.atlas.diagnoses import Diagnosis, Nature
from dermpi.retrieval.learned.heads import URGENT
from dermpi.retrieval.opinion.screening import Evidence, Screening
from dermpi.retrieval.results import Call, Circumstances, Opinion, Urgency

ADULT_AGE = 18
ANOTHER_MODALITY_ODDS = 3.0  # as a logarithm: twenty to one
NOTHING_FLAGGED = "Nothing flagged; this does not rule out cancer."
_WORRYING_SHARE = 0.25
_URGENT_SHARE = 0.08  # two matches in 24
_URGENT_ODDS = -2.0  # about one in eight


class Coverage(msgspec.Struct, frozen=True, kw_only=True):
    """What an atlas can speak for in one modality."""

    screening: Screening | None = None
    dark_skin: bool = False
    palms_and_soles: bool = False


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Either the picture has a `risk`, or an `obstacle` says why not."""

    matches: Sequence[Diagnosis]
    obstacle: str | None = None
    risk: float | None = None
    urgent_odds: float = 0
    doubt: str | None = None  # about the picture: too slight to withhold a referral, but not no_flag


def unfamiliarity(evidence: Evidence, screening: Screening, modality: Modality) -> str | None:
    """Why the picture is unlike those that the threshold was fitted on, if it is."""
    low, high = screening.photograph_range
    if evidence.no_lesion > screening.most_no_lesion:
        return "No skin lesion was recognised in the picture."
    if modality is Modality.DERMOSCOPY and evidence.photograph > max(high, ANOTHER_MODALITY_ODDS):
        return "This looks like a plain photograph, and it was compared with dermoscopy."
    if modality is Modality.PHOTOGRAPH and evidence.photograph < min(low, -ANOTHER_MODALITY_ODDS):
        return "This looks like dermoscopy, and it was compared with plain photographs."
    # A strange lesion that looks like cancer all the same is better referred than left without an opinion.
    if evidence.nearness < screening.least_nearness and screening.risk(evidence) < 0.5:
        return "The picture is unlike every case in the atlas."
    return None


def opinion_of(findings: Findings, circumstances: Circumstances, coverage: Coverage) -> Opinion:
    counts = Counter(findings.matches).most_common()
    shares = {diagnosis: count / len(findings.matches) for diagnosis, count in counts}
    worrying = sum(count for diagnosis, count in counts if diagnosis.nature is not Nature.BENIGN)
    tally = f"{worrying} of the {len(findings.matches)} closest cases"
    matches_worry = worrying >= _WORRYING_SHARE * len(findings.matches) > 0

    def refer(reason: str, urgent: bool) -> Opinion:
        urgency = Urgency.URGENT if urgent else Urgency.ROUTINE
        return Opinion(call=Call.REFER, urgency=urgency, reason=reason, risk=findings.risk, shares=shares)

    def no_opinion(cause: str | None) -> Opinion:
        reason = f"{cause} No opinion is given; seek review if concerned."
        return Opinion(call=Call.NONE, urgency=None, reason=reason, risk=None, shares=shares)

    if symptoms := [name for name in ("bleeding", "growth", "change") if getattr(circumstances, name)]:
        return refer(f"{' and '.join(symptoms).capitalize()}: refer, whatever the picture shows.", True)
    if findings.risk is None or coverage.screening is None:
        return no_opinion(findings.obstacle)
    if math.isnan(findings.risk):  # it would be under every threshold
        return no_opinion("The risk could not be worked out.")
    urgent_share = sum(shares.get(each, 0) for each in (*URGENT, Diagnosis.INDETERMINATE))
    urgent = findings.urgent_odds > _URGENT_ODDS or urgent_share > _URGENT_SHARE
    risk_worries = findings.risk >= coverage.screening.threshold
    if risk_worries and matches_worry:
        return refer(f"The risk score is over the referral threshold, and {tally} are not benign.", urgent)
    if risk_worries or matches_worry:
        side, only = ("over", "only ") if risk_worries else ("under", "")
        tally = f"{only}{tally} are not benign" if worrying else "the closest cases are all benign"
        return refer(
            f"The risk score is {side} the referral threshold, but {tally}. They disagree: refer.", urgent
        )
    if limit := findings.doubt or _beyond_the_atlas(circumstances, coverage):
        return no_opinion(limit)
    return Opinion(call=Call.NO_FLAG, urgency=None, reason=NOTHING_FLAGGED, risk=findings.risk, shares=shares)


def _beyond_the_atlas(circumstances: Circumstances, coverage: Coverage) -> str | None:
    site, age, phototype = circumstances.site, circumstances.age, circumstances.phototype
    if circumstances.calibration_failed:
        return "The colour calibration has failed."
    if site in (Site.NAIL, Site.MUCOSA):
        return "The atlas cannot speak for nails or mucosa."
    if site is Site.PALM_SOLE and not coverage.palms_and_soles:
        return "The atlas has too few lesions of the palms and soles."
    if age is not None and age < ADULT_AGE:
        return "The atlas cannot speak for children."
    if phototype is not None and phototype >= 5 and not coverage.dark_skin:
        return "The atlas has too few lesions on skin of phototypes V and VI."
    return None
