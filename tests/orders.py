"""A seeded log of a shop's orders, with sets of items that go together, repeats, guests and returns."""

import numpy as np
import polars as pl

SET_SIZE = 6


def orders(n_orders=1200, n_users=250, n_items=120, seed=0):
    rng, rows = np.random.default_rng(seed), []
    favourites = rng.integers(n_items // SET_SIZE, size=(n_users, 2))
    for order in range(n_orders):
        user = int(rng.integers(n_users))
        chosen = rng.choice(favourites[user]) * SET_SIZE + rng.permutation(SET_SIZE)[: rng.integers(1, SET_SIZE)]
        items = sorted({*chosen.tolist(), int(rng.integers(n_items))})
        buyer, quantity = None if order % 9 == 0 else user + 1, -1 if order % 40 == 1 else 1
        rows += [(f"order {order}", buyer, item + 101, quantity, 1_600_000_000 + order * 9000) for item in items]
    return pl.DataFrame(
        rows, ["basket", "user", "item", "quantity", "timestamp"], orient="row", infer_schema_length=None
    )
