"""A score, taken apart."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from recblend.arrays import Floats, Ints

Kind = Literal["collaborative", "content", "popularity", "baseline"]


@dataclass(frozen=True)
class Part:
    signal: str
    kind: Kind
    amount: float
    item: int = -1  # the position of the user's item that this part comes from
    shares: tuple[str, ...] = ()  # content that this item has in common with the one explained


@dataclass(frozen=True)
class Explanation:
    """Parts that add up to the score. No parts means no opinion."""

    parts: tuple[Part, ...] = ()

    @classmethod
    def of_items(cls, signal: str, kind: Kind, items: Ints, amounts: Floats) -> Explanation:
        pairs = zip(items.tolist(), amounts.tolist(), strict=True)
        return cls(tuple(Part(signal, kind, amount, item) for item, amount in pairs if amount))

    @classmethod
    def whole(cls, signal: str, kind: Kind, amount: float) -> Explanation:
        return cls((Part(signal, kind, float(amount)),))

    @classmethod
    def joined(cls, explanations: Iterable[Explanation]) -> Explanation:
        return cls(tuple(part for explanation in explanations for part in explanation.parts))

    @property
    def total(self) -> float:
        return sum(part.amount for part in self.parts)

    def __add__(self, other: Explanation) -> Explanation:
        return Explanation(self.parts + other.parts)

    def scaled(self, factor: float) -> Explanation:
        return Explanation(tuple(replace(part, amount=part.amount * float(factor)) for part in self.parts))

    def adding_up_to(self, score: float, signal: str) -> Explanation:
        """With whatever is missing from the score, such as the shift of a normalisation, as a baseline part."""
        return self + Explanation.whole(signal, "baseline", float(score) - self.total)
