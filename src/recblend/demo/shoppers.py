"""Simulated shoppers whose true tastes are known, for trying out measuring, experiments and exploration.

Each has two favourite aisles and a favourite brand. They look less at each later place of a list, click what they look
at with a chance that follows from their taste and the item's appeal, and buy some of what they click.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Ints, Longs
from recblend.demo.shop import AISLES, BRANDS, USUAL_PRICES

DAY = 86_400
USUAL_LIKING = 0.005  # the chance of a click on an ordinary item outside a shopper's tastes
AISLE_FACTOR, BRAND_FACTOR = 8.0, 2.5
APPEAL_SPREAD, ACTIVITY_SPREAD = 0.5, 1.0  # of their logarithms
BUYING = 0.2  # the chance that a click is followed by a purchase


@dataclass(frozen=True, eq=False)
class Shoppers:
    """The ids of shoppers and of items are their positions."""

    products: pl.DataFrame
    appeal: Doubles  # of each item; 1 is ordinary
    likes_aisle: Flags  # shoppers by items, as is the next
    likes_brand: Flags
    activity: Doubles  # each shopper's share of all visits

    @classmethod
    def generated(cls, n_shoppers: int = 2000, n_items: int = 300, seed: int = 0) -> Shoppers:
        rng = np.random.default_rng(seed)
        aisles, brands = rng.integers(len(AISLES), size=n_items), rng.integers(len(BRANDS), size=n_items)
        favourite_aisles = rng.random((n_shoppers, len(AISLES))).argsort(axis=1) < 2
        likes_brand = rng.integers(len(BRANDS), size=(n_shoppers, 1)) == brands
        activity = rng.lognormal(0, ACTIVITY_SPREAD, n_shoppers)
        appeal, products = rng.lognormal(0, APPEAL_SPREAD, n_items), _products(aisles, brands, rng)
        return cls(products, appeal, favourite_aisles[:, aisles], likes_brand, activity / activity.sum())

    @cached_property
    def liking(self) -> Doubles:
        """The chance that each shopper clicks each item on looking at it."""
        taste = np.where(self.likes_aisle, AISLE_FACTOR, 1) * np.where(self.likes_brand, BRAND_FACTOR, 1)
        return np.minimum(USUAL_LIKING * self.appeal * taste, 1)

    def visitors(self, count: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(self.activity), count, p=self.activity).astype(np.int32)

    def click_chances(self, visitors: Ints, lists: Ints) -> Doubles:
        """For a row of items for each visitor, padded with -1."""
        attention = 1 / np.log2(np.arange(lists.shape[1]) + 2)
        return np.where(lists >= 0, self.liking[visitors[:, None], lists] * attention, 0)

    def reactions(self, visitors: Ints, lists: Ints, time: float, rng: np.random.Generator) -> pl.DataFrame:
        """Clicks and purchases: `user`, `item`, `type`, `timestamp`, and the `row` of the list."""
        rows, places = np.nonzero(rng.random(lists.shape) < self.click_chances(visitors, lists))
        clicks = pl.DataFrame({"user": visitors[rows], "item": lists[rows, places], "row": rows})
        purchases = clicks.filter(rng.random(len(clicks)) < BUYING)
        events = clicks.with_columns(type=pl.lit("click")), purchases.with_columns(type=pl.lit("purchase"))
        return pl.concat(events).with_columns(timestamp=pl.lit(int(time), pl.Int64))

    def browsing(self, visits: int, items: Ints, time: float, rng: np.random.Generator) -> pl.DataFrame:
        """The events of visits in which shoppers look through ten of these items by themselves."""
        return self.reactions(self.visitors(visits, rng), rng.choice(items, (visits, 10)), time, rng).drop("row")

    def past(self, items: Ints, until: float, rng: np.random.Generator, days: int = 60) -> pl.DataFrame:
        """A log to train on, in which the average shopper has browsed once every other day."""
        times = until - DAY * np.arange(days, 0, -1)
        return pl.concat(self.browsing(len(self.activity) // 2, items, time, rng) for time in times)


def _products(aisles: Longs, brands: Longs, rng: np.random.Generator) -> pl.DataFrame:
    names, kinds = list(AISLES), rng.integers(len(USUAL_PRICES), size=len(aisles))
    return pl.DataFrame(
        {
            "item": item,
            "title": f"{BRANDS[brand]} {AISLES[names[aisle]][kind]} no. {item + 1}",
            "category": names[aisle],
            "brand": BRANDS[brand],
            "price": round(USUAL_PRICES[kind] * rng.uniform(0.6, 1.6), 2),
        }
        for item, (aisle, brand, kind) in enumerate(zip(aisles, brands, kinds, strict=True))
    )
