"""How a device's packs stand, for its screen, the command and the hub."""

from collections import Counter

import msgspec

from dermpi.packs.library import Library, Measure, Verdict


class PackSummary(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    verdict: Verdict
    reason: str
    cases: int  # that have not been withdrawn, here or still to come
    arrived: int
    own: int


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    in_force: int  # the newest pack, or 0
    cases: int  # in force
    refitting: bool  # until that ends, the atlas is searched alone
    alone: Measure | None
    together: Measure | None
    packs: list[PackSummary]
    trouble: str

    @property
    def refusal(self) -> str:
        """Of the newest pack that brings any case, if that was refused."""
        newest = next((each for each in reversed(self.packs) if each.cases), None)
        return _trouble_with(newest) if newest and newest.verdict is Verdict.REFUSED else ""


def summarise(library: Library, revision: str) -> Summary:
    """`revision` is the atlas's."""
    ledger, present = library.read(), library.present()
    cases = Counter(held.pack for held in ledger.items.values())
    arrived = Counter(held.pack for digest, held in ledger.items.items() if digest in present)
    packs = [
        PackSummary(
            number=number,
            verdict=pack.verdict,
            reason=pack.reason,
            cases=cases[number],
            arrived=arrived[number],
            own=pack.own,
        )
        for number, pack in enumerate(ledger.packs, 1)
    ]
    is_fitted = ledger.is_fitted(revision)
    in_force = len(ledger.described(ledger.numbers(Verdict.ACCEPTED))) if is_fitted else 0
    fit = ledger.fit if in_force else None
    return Summary(
        in_force=ledger.in_force(revision),
        cases=in_force,
        refitting=not is_fitted,
        alone=fit.alone if fit else None,
        together=fit.together if fit else None,
        packs=packs,
        trouble=ledger.trouble or next(filter(None, map(_trouble_with, reversed(packs))), ""),
    )


def _trouble_with(pack: PackSummary) -> str:
    if pack.cases and pack.verdict is Verdict.REFUSED:
        return f"Pack {pack.number} was refused. {pack.reason}"
    return (
        f"Pack {pack.number} was rolled back." if pack.cases and pack.verdict is Verdict.ROLLED_BACK else ""
    )
