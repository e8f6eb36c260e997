"""The `[measuring]` section of a config file."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.rules.columns import item_column

MAX_WINDOW_DAYS = 30
USUAL_PRICE_COLUMNS = "price", "unit_price", "unitprice"


@dataclass(frozen=True)
class Measuring:
    window_days: float = 7  # after a click, in which a purchase is credited to the click's list
    price_column: str | None = None
    note: str | None = None  # shown above the statistics

    @classmethod
    def of(cls, settings: Any) -> Measuring:
        if not isinstance(settings, Mapping):
            raise SettingError("Its settings follow a line [measuring].")
        given, names = {key.replace("-", "_"): value for key, value in settings.items()}, [f.name for f in fields(cls)]
        if unknown := [key for key in given if key not in names]:
            raise SettingError(f"There is no setting {unknown[0]!r}. There are: {', '.join(names)}.")
        measuring = cls(**given)
        if type(measuring.window_days) not in (int, float) or not 0 < measuring.window_days <= MAX_WINDOW_DAYS:
            raise SettingError(f"window_days is above 0 and at most {MAX_WINDOW_DAYS}, not {measuring.window_days!r}.")
        for name in "price_column", "note":
            if not isinstance(given.get(name, ""), str):
                raise SettingError(f"{name} is text in quotes, not {given[name]!r}.")
        return measuring

    def prices(self, data: Dataset) -> pl.Series | None:
        """A number or null for each item; None where the catalogue has no prices."""
        for name in (self.price_column,) if self.price_column else USUAL_PRICE_COLUMNS:
            if spelled(name, data.catalogue.filter_columns) and (prices := item_column(data, name)).dtype.is_numeric():
                return prices
        return None

    def check(self, data: Dataset) -> None:
        if self.price_column and not item_column(data, self.price_column).dtype.is_numeric():
            raise SettingError(f"The price_column {self.price_column!r} does not hold numbers.")
