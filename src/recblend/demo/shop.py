"""A generated shop: customers with a favourite brand and aisles, goods that go together, and goods that run out."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

# For each aisle: a thing that lasts, one that goes with it, and one that runs out.
AISLES = {
    "Tea": ("teapot", "teacup", "green tea"),
    "Coffee": ("grinder", "mug", "coffee beans"),
    "Baking": ("cake tin", "whisk", "flour"),
    "Desk": ("fountain pen", "notebook", "ink"),
    "Garden": ("planter", "trowel", "seeds"),
    "Bath": ("towel", "soap dish", "soap"),
}
BRANDS = ("Acme", "Birch", "Cove", "Dune", "Ember")
COLOURS = ("red", "blue")
COUNTRIES = ("DE", "FR", "UK")
USUAL_PRICES = (24.0, 8.0, 4.0)
OPENING, DAYS = datetime(2025, 1, 1), 360


class Shop(NamedTuple):
    orders: pl.DataFrame  # a row for each line of an order; guests have no customer_id
    products: pl.DataFrame
    customers: pl.DataFrame


def generated(n_customers: int = 400, seed: int = 0) -> Shop:
    rng = np.random.default_rng(seed)
    products = _products(rng)
    skus = products["sku"].to_numpy().reshape(len(AISLES), len(USUAL_PRICES), len(BRANDS), len(COLOURS))
    lines = []
    for customer in range(1, n_customers + 1):
        aisles, favourite = rng.choice(len(AISLES), 2, replace=False), rng.integers(len(BRANDS))
        is_guest, usual_colour = customer % 10 == 0, rng.integers(len(COLOURS))
        for number, day in enumerate(np.sort(rng.uniform(0, DAYS, 1 + rng.poisson(5)))):
            aisle = rng.choice(aisles) if rng.random() < 0.8 else rng.integers(len(AISLES))
            brand = favourite if rng.random() < 0.6 else rng.integers(len(BRANDS))
            basket = [*skus[aisle, :2, brand, rng.integers(len(COLOURS))]] if rng.random() < 0.7 else []
            basket += [skus[one, 2, favourite, usual_colour] for one in aisles if rng.random() < 0.5]
            basket += [rng.choice(skus.ravel())] if rng.random() < 0.4 else []
            order = f"{customer}-{number + 1}", None if is_guest else customer
            moment = OPENING + timedelta(minutes=round(day * 1440))
            lines += [(*order, str(sku), int(rng.integers(1, 3)), moment) for sku in dict.fromkeys(basket)]
    orders = pl.DataFrame(lines, ["order_id", "customer_id", "sku", "quantity", "order_date"], orient="row")
    customers = orders.select(pl.col("customer_id").drop_nulls().unique().sort())
    countries = pl.Series("country", rng.choice(COUNTRIES, len(customers)))
    return Shop(orders.sort("order_date", maintain_order=True), products, customers.with_columns(countries))


def _products(rng: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "sku": f"{thing}-{brand}-{colour}".lower().replace(" ", "-"),
            "title": f"{brand} {thing}, {colour}",
            "category": aisle,
            "brand": brand,
            "price": round(price * rng.uniform(0.6, 1.6), 2),
            "margin": round(rng.uniform(0.1, 0.6), 2),
            "stock": int(rng.integers(1, 80)) if rng.random() < 0.9 else 0,
            "added": date(2024, 1, 1) + timedelta(days=int(rng.integers(360))),
            "countries": "|".join(sorted(rng.choice(COUNTRIES, rng.integers(2, 4), replace=False))),
        }
        for aisle, things in AISLES.items()
        for thing, price in zip(things, USUAL_PRICES, strict=True)
        for brand in BRANDS
        for colour in COLOURS
    )
