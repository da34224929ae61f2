"""Each protocol's figures as words, tables and plots. A section's first table is its headline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.research.evaluation import plots
from dermpi.research.evaluation.intervals import Estimate
from dermpi.research.evaluation.retrieval import DEPTHS
from dermpi.research.evaluation.robustness import ANGLES
from dermpi.research.evaluation.trial import ALL
from dermpi.research.evaluation.votes import HEADLINE_VOTERS, SPLITS

Figures: TypeAlias = Mapping[Any, Any]

_PAPER_LEFT_ONE_OUT = {
    "mutual-information": 0.913,
    "correlation": 0.793,
    "features": 0.853,
    "ensemble": 0.960,
}
_PAPER_EXTERNAL = {"mutual-information": 0.892, "correlation": 0.780, "features": 0.801, "ensemble": 0.949}
_PAPER_SVM = 0.78
_HEADINGS = {
    "auc": "AUC",
    "none": "No opinion",
    "urgent_sensitivity": "Melanoma and SCC",
    "needless": "Benign flagged",
    "specificity_at_95_sensitivity": "Specificity at 95% sensitivity",
    "sensitivity_at_60_specificity": "Sensitivity at 60% specificity",
}


@dataclass
class Table:
    caption: str
    rows: Mapping[str, Figures]  # each row's cells, by heading

    @property
    def headings(self) -> list[Any]:
        return list(dict.fromkeys(heading for cells in self.rows.values() for heading in cells))


@dataclass
class Section:
    title: str
    text: str
    tables: Sequence[Table]
    plots: Mapping[str, Callable[[], str]] = field(default_factory=dict)  # by caption; drawn on demand


def heading(name: str) -> str:
    return _HEADINGS.get(name) or name[:1].upper() + name[1:].replace("_", " ")


def _precision(figures: Figures) -> Section:
    methods, diagnoses = figures["methods"], figures["diagnoses"]
    means = {name: {f"at {n}": found["mean"][ALL][n] for n in DEPTHS} for name, found in methods.items()}
    tables = [Table(f"Precision, mean of {len(diagnoses)} diagnoses (chance {figures['chance']:.3f})", means)]
    for depth in DEPTHS:
        rows = {
            kind.label: facts | {name: found["by_diagnosis"][kind][depth] for name, found in methods.items()}
            for kind, facts in diagnoses.items()
        }
        tables.append(Table(f"Precision at {depth}, by diagnosis", rows))
    by_group = _across(methods, "mean", 10)
    tables += [Table("Precision at 10, mean of the diagnoses that each group holds", by_group)] * (
        len(by_group) > 1
    )
    drawn = next(each for each in (Diagnosis.ATYPICAL_NAEVUS, *diagnoses) if each in diagnoses)
    counts = {name: found["relevant_of_12"][drawn] for name, found in methods.items()}
    absent = ", ".join(kind.label.lower() for kind in figures["not_in_atlas"])
    return Section(
        "Do the matches share the query's diagnosis?",
        "Table 2 and Figure 4 of Baldi et al. Each lesion is matched once, and never the query's own. The "
        "prior is a diagnosis's share of the atlas's lesions, which is what chance would give."
        + (f" Left out, as the atlas has none: {absent}." if absent else ""),
        tables,
        {"Precision against chance": partial(plots.figure_4, counts, drawn, diagnoses[drawn]["prior"])},
    )


def _opinion(figures: Figures) -> Section:
    scores, drawings = figures["scores"], {}
    whole = scores[ALL]
    if figures["roc"]:
        point = 1 - whole["specificity"].value, whole["sensitivity"].value
        drawings["ROC of the stated risk"] = partial(plots.roc, {"risk": figures["roc"]}, point)
    if figures["calibration"]:
        caption = f"Calibration of the risk (Brier score {figures['brier']:.3f})"
        drawings[caption] = partial(plots.calibration, figures["calibration"])
    return Section(
        "The opinion",
        "The device's own call, from the picture alone. A withheld opinion counts as a referral, and as a "
        "risk of 1 in the ROC. Sources differ in camera and in their share of cancers, so each stands alone. "
        "Beside this page, cases.csv has each picture, and misses.html each cancer that was not flagged.",
        [
            Table("The opinion", {heading(name): {"all queries": value} for name, value in whole.items()}),
            Table("By group", scores),
            Table("By diagnosis", {kind.label: cells for kind, cells in figures["by_diagnosis"].items()}),
            *_in_a_programme(figures),
        ],
        drawings,
    )


def _in_a_programme(figures: Figures) -> list[Table]:
    prevalence = f"where {figures['prevalence']:.2%} of lesions are cancers"
    values = {
        heading(name): {"value": figures[name]} for name in figures if name.endswith("predictive_value")
    }
    options = {}
    for each in figures["thresholds"]:
        rates = {name: each[name] for name in ("sensitivity", "urgent_sensitivity", "specificity")}
        cells = {
            name: rate.value and Estimate(rate.value, rate.low, rate.high) for name, rate in rates.items()
        }
        costs = {name: getattr(each["per_thousand"], name, None) for name in ("caught", "missed", "needless")}
        name = f"{each['shift']:+.1f}" + ("" if each["allowed"] else ", not proven")
        options[name] = cells | costs
    return [
        Table("Pictures, by call and truth", {heading(name): row for name, row in figures["table"].items()}),
        Table(f"Predictive values {prevalence}", values),
        Table(f"Each shift of the threshold, by lesion, and its yield in 1,000 {prevalence}", options),
    ]


def _malignancy(figures: Figures) -> Section:
    methods = figures["methods"]
    tables = [Table("Malignant or benign", {name: found["scores"][ALL] for name, found in methods.items()})]
    for score, caption in (
        ("auc", "AUC"),
        ("specificity_at_95_sensitivity", "Specificity at 95% sensitivity"),
    ):
        if len(by_group := _across(methods, "scores", score)) > 1:
            tables.append(Table(f"{caption}, by group", by_group))
    return Section(
        "Does each method tell cancers apart?",
        "The score is how much more alike the 12 nearest malignant lesions are than the 12 nearest others. "
        "The operating points are read from these very curves, so they describe a method, not a threshold.",
        tables,
        {"ROC of each method": partial(plots.roc, {name: found["roc"] for name, found in methods.items()})},
    )


def _same_lesion(figures: Figures) -> Section:
    return Section(
        "Does a second picture find the first?",
        f"{figures['pictures']:,} tested pictures have another of the same lesion. Each is searched among "
        f"all the other tested pictures, which show {figures['lesions']:,} lesions.",
        [Table("Same lesion", {name: {"found first": value} for name, value in figures["methods"].items()})],
    )


def _vote(title: str, how: str, paper: Mapping[str, float], figures: Figures) -> Section:
    rows = {name: dict(found[HEADLINE_VOTERS]) for name, found in figures["methods"].items()}
    rows |= {f"SVM, {kernel}": dict(scores) for kernel, scores in figures.get("svm", {}).items()}
    for name, cells in rows.items():
        if "accuracy_sd" in figures:
            cells["SD of accuracy"] = figures["accuracy_sd"][name.removeprefix("SVM, ")]
        if paper:
            cells["paper's best accuracy"] = _PAPER_SVM if name.startswith("SVM") else paper.get(name)
    caveat = " The paper's classes were balanced and came from different sources." if paper else ""
    return Section(
        f"The majority vote: {title}",
        f"{how} There were {figures['tests']:,} tests, in which always naming the commoner class would score "
        f"{figures['commoner_class']:.3f}.{caveat} A tie counts as malignant. "
        "This vote is a research figure, never shown as advice.",
        [Table(f"Vote of {HEADLINE_VOTERS} matches, {title}", rows)],
        {"The five scores of Kostopoulos et al.": partial(plots.votes, figures["methods"])},
    )


def _invariance(figures: Figures) -> Section:
    return Section(
        "Does a turned or rescaled picture find itself?",
        f"The test of Baldi et al., on {figures['pictures']:,} atlas pictures. Only those of at least 600 x "
        f"450 are reduced to a third; {figures['full_size']:,} were that large.",
        [Table("Finds itself first, turned or rescaled", figures["methods"])],
    )


def _rotation(figures: Figures) -> Section:
    methods = figures["methods"]
    by_angle = {name: list(found.values())[: len(ANGLES)] for name, found in methods.items()}
    return Section(
        "Does a slightly turned picture find itself?",
        f"The test of Kostopoulos et al., on {figures['pictures']:,} atlas pictures. They report 0.842 to "
        "0.985 for mutual information and correlation.",
        [
            Table(
                "Finds itself first",
                {name: {"turned up to 20°": found["all"]} for name, found in methods.items()},
            )
        ],
        {"By angle": partial(plots.by_angle, by_angle, ANGLES)},
    )


def _steadiness(figures: Figures) -> Section:
    rows = {heading(name): {"same call": value} for name, value in figures["unchanged"].items()}
    text = f"Each of {figures['pictures']:,} queries is changed and searched again."
    return Section("Is the call steady?", text, [Table("The call after a change", rows)])


def _cascade(figures: Figures) -> Section:
    return Section(
        "Does the cascade lose matches?",
        "The sum of 1 / place over those of the first 24 places where the three stages differ from an "
        f"exhaustive search, averaged over {figures['pictures']:,} pictures. Baldi et al. allow 0.1.",
        [Table("The cascade", {"histogram": {"rank difference": figures["rank_difference"]}})],
    )


def _across(methods: Figures, part: str, key: Any) -> dict[str, Figures]:
    """A table with one row for each group of cases, and one column for each method."""
    groups = next(iter(methods.values()))[part]
    return {group: {name: found[part][group][key] for name, found in methods.items()} for group in groups}


SECTIONS: dict[str, Callable[[Figures], Section]] = {
    "precision": _precision,
    "opinion": _opinion,
    "malignancy": _malignancy,
    "same-lesion": _same_lesion,
    "query-vote": partial(_vote, "queries", "Each query's first matches in the atlas vote.", {}),
    "leave-one-out": partial(
        _vote,
        "leaving one out",
        "Each tested lesion leaves the atlas, and features are selected and scaled again without it.",
        _PAPER_LEFT_ONE_OUT,
    ),
    "external-splits": partial(
        _vote,
        "external splits",
        f"The atlas is halved {SPLITS} times by lesion or patient, and fitted on the known half alone.",
        _PAPER_EXTERNAL,
    ),
    "invariance": _invariance,
    "rotation": _rotation,
    "steadiness": _steadiness,
    "cascade": _cascade,
}
