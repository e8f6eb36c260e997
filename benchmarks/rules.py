"""What a filter, a boost and a cap add to one request, on 300,000 items.

python -m benchmarks.rules [MODEL]...
"""

import sys
import time
from statistics import median
from typing import Any

import numpy as np
import polars as pl

import recblend as rb
from benchmarks.generated import generate
from benchmarks.inputs import Shape

ITEMS, USERS, EVENTS, REQUESTS = 300_000, 30_000, 1_000_000, 300
TARGET = 1.5
RULES = {"filter": "price < 50 AND stock > 0", "boost": {"margin > 0.4": 1.5}, "at_most": {"brand": 2}}
CASES: dict[str, dict[str, Any]] = {
    "plain": {},
    "filter, boost and cap": RULES,
    "the same with a filter that 1% pass": RULES | {"filter": "price < 2"},
}


def shop() -> rb.Dataset:
    events, _ = generate(Shape(users=USERS, items=ITEMS, events=EVENTS))
    rng = np.random.default_rng(0)
    columns = {
        "item": np.arange(1, ITEMS + 1),
        "price": rng.uniform(1, 100, ITEMS).round(2),
        "stock": rng.integers(10, size=ITEMS),
        "margin": rng.uniform(0.1, 0.6, ITEMS).round(2),
        "brand": np.char.add("brand ", (rng.zipf(1.3, ITEMS) % 2000).astype(str)),
    }
    return rb.load(events.drop("rating"), pl.DataFrame(columns))


def milliseconds(rec: rb.Recommender) -> dict[str, float]:
    """The median of each case. Cases take turns, each with another user, so that none finds the caches warmer."""
    times: dict[str, list[float]] = {name: [] for name in CASES}
    users = iter(np.random.default_rng(1).integers(1, USERS + 1, REQUESTS * len(CASES)).tolist())
    for _ in range(REQUESTS):
        for name, rules in CASES.items():
            start = time.perf_counter()
            rec.recommend([next(users)], **rules)
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * median(seconds) for name, seconds in times.items()}


def main() -> None:
    data = shop()
    print(f"| model | request | ms | times a plain one (target {TARGET}) |\n| --- | --- | --- | --- |")
    for model in sys.argv[1:] or ["auto"]:
        taken = milliseconds(rb.train(data, model))
        for name, duration in taken.items():
            print(f"| `{model}` | {name} | {duration:.2f} | {duration / taken['plain']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
