"""Positions for the bars in the page's tables. They are shares of the width, so a bar fits any screen or paper."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from recblend.evaluation.figures import Figure

MOST_TICKS = 4


@dataclass(frozen=True)
class Scale:
    start: float
    step: float
    steps: int

    @classmethod
    def of(cls, figures: Iterable[Figure], from_zero: bool = True) -> Scale:
        """Round bounds that hold every value and interval."""
        values = [value for one in figures for value in (one.low, one.value, one.high) if value is not None] or [0.0]
        low = 0.0 if from_zero else min(values)
        span = max(values) - low or 1.0
        unit = 10 ** math.floor(math.log10(span / MOST_TICKS))
        step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= MOST_TICKS)
        start = math.floor(low / step) * step
        return cls(start, step, math.ceil((low + span - start) / step))

    @property
    def ticks(self) -> list[float]:
        return [round(self.start + place * self.step, 10) for place in range(self.steps + 1)]

    def at(self, value: float) -> str:
        return f"{(value - self.start) / (self.steps * self.step):.2%}"
