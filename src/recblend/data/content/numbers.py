"""Numbers, dates and the year in a title: as they are, and as overlapping bins."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Floats, Ints
from recblend.data.content.block import EVERY_ROW, Block
from recblend.data.content.cells import merged
from recblend.data.content.rows import side_by_side
from recblend.data.content.values import as_numbers
from recblend.errors import DataError
from recblend.kernels.sparse import Sparse, bounds_of

BINS = (4, 12, 48)  # Wide bins carry trends, and narrow ones what is particular to a value.
LARGEST = 1e100  # Any larger number counts as missing.
YEAR = r"[(\[]((?:18|19|20)\d\d)(?:[-–]\d*\s?)?[)\]]\s*$"  # noqa: RUF001
DATE = r"^(\d{4}-\d\d-\d\d([T ].*)?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})$"


@dataclass(frozen=True, eq=False)
class NumberBlock(Block):
    values: Annotated[Doubles, "rows"]  # NaN where missing; dates are in years
    quantiles: Annotated[Doubles, "quantiles"]  # of the values in training, evenly spaced

    @classmethod
    def of(cls, name: str, kind: str, source: str, cells: pl.DataFrame, height: int) -> Self:
        values = _read(kind, cells, height)
        known = values[~np.isnan(values)]
        if not len(known):
            raise DataError(f"The column '{name}' holds no {kind}s. Give it another kind, such as 'category'.")
        quantiles = np.quantile(known, np.linspace(0, 1, BINS[-1] + 1), method="nearest")
        return cls(name, kind, (source,), values, quantiles)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def standardised(self) -> Floats:
        """About mean 0 and deviation 1 in training, and NaN where missing. A long tail, as of prices, is logged."""
        low, middle, high = self.quantiles[[0, BINS[-1] // 2, -2]]
        both = self.values, self.quantiles[1:-1]
        if low >= 0 and 0 < 4 * middle < high:
            both = np.arcsinh(both[0] * (4 / middle)), np.arcsinh(both[1] * (4 / middle))
        return np.clip((both[0] - both[1].mean()) / (both[1].std() or 1), -1e6, 1e6).astype(np.float32)

    def matrix(self, tfidf: bool | None = None) -> Sparse:
        return self.features()

    def features(self, rows: slice | Ints = EVERY_ROW) -> Sparse:
        values = self.values[rows]
        levels = [_bins(values, np.unique(self.quantiles[:: BINS[-1] // count])) for count in BINS]
        return side_by_side(levels, len(values)).unit_rows()

    def rewritten(self, height: int, rows: Ints, cells: pl.DataFrame) -> Self:
        values = np.pad(self.values, (0, height - len(self)), constant_values=np.nan)
        values[rows] = _read(self.kind, cells, len(rows))
        return replace(self, values=values)

    def summary(self) -> str:
        return f"{self.quantiles[0]:g} to {self.quantiles[-1]:g}"

    def is_sound(self) -> bool:
        return len(self.quantiles) == BINS[-1] + 1 and bool(np.isfinite(self.quantiles).all())


def _read(kind: str, cells: pl.DataFrame, height: int) -> Doubles:
    values = merged(cells, height, "title" if kind == "year" else kind)
    if kind == "year":
        values = values.cast(pl.String).str.extract(YEAR)
    elif kind == "date":
        text = values.cast(pl.String)
        days = text.str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
        values = (1970 + days / 365.2425).fill_null(text.str.extract(r"\b(\d{4})\b").cast(pl.Float64, strict=False))
    numbers = as_numbers(values).fill_null(np.nan).to_numpy()
    return np.where(np.abs(numbers) < LARGEST, numbers, np.nan)


def _bins(values: Doubles, knots: Doubles) -> Sparse:
    """Each value is shared between the knots on either side of it."""
    known = ~np.isnan(values)
    place = np.interp(values[known], knots, np.arange(len(knots)))
    below = place.astype(np.int32)
    columns, shares = np.column_stack([below, below + 1]), np.column_stack([1 - (place - below), place - below])
    both = Sparse(bounds_of(2 * known), columns.ravel(), shares.ravel().astype(np.float32), len(knots))
    return both.where(both.values > 0)
