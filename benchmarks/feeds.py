"""How soon a feed of price changes is visible, and what it does to reads meanwhile. It prints Markdown.

Feeds follow each other without a pause for the whole of the second run, so every read in it meets one.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import numpy as np
import polars as pl

import recblend as rb
from benchmarks.serving import Load, started, wrk

CHANGES, USERS, EVENTS, SECONDS, ROUNDS = 10_000, 20_000, 600_000, 4, 3


def train(folder: Path, n_items: int, model: str) -> Path:
    rng = np.random.default_rng(0)
    log = pl.DataFrame(
        {"user": rng.integers(USERS, size=EVENTS), "item": (n_items * rng.random(EVENTS) ** 3).astype(np.int64)}
    )
    items = pl.DataFrame({"item": np.arange(n_items), "stock": rng.integers(20, size=n_items)}).with_columns(
        title=pl.format("Thing {} of series {}", "item", pl.col("item") % 997),
        brand=pl.format("brand {}", pl.col("item") % 500),
        price=rng.uniform(1, 100, n_items).round(2),
    )
    rb.train(rb.load(log, items), model).save(folder / "model")
    log["user"].unique().to_frame().write_csv(folder / "users", include_header=False)
    (folder / "items").touch()
    return folder / "model"


def feed_bodies(n_items: int, count: int) -> list[tuple[bytes, int, float]]:
    """Each with one of its items and that item's new price."""
    rng, bodies = np.random.default_rng(1), []
    for _ in range(count):
        items, prices = rng.choice(n_items, CHANGES, replace=False).tolist(), rng.uniform(1, 99, CHANGES).round(2)
        rows = [{"item": item, "price": price} for item, price in zip(items, prices.tolist(), strict=True)]
        bodies.append((json.dumps({"items": rows}).encode(), items[-1], rows[-1]["price"]))
    return bodies


def seconds_until_visible(client: httpx2.Client, body: bytes, item: int, price: float) -> float:
    """From before the feed is sent until a filtered list has the new price."""
    start = time.perf_counter()
    client.post("/v1/items", content=body, headers={"content-type": "application/json"}).raise_for_status()
    asked = {"only": [item], "filter": f"price BETWEEN {price - 0.001} AND {price + 0.001}"}
    while not client.post("/v1/recommendations", json=asked).json()["items"]:
        if time.perf_counter() - start > 60:
            raise SystemExit("A change never became visible.")
    return time.perf_counter() - start


def measure(folder: Path, options: argparse.Namespace) -> None:
    model, bodies = train(folder, options.items, options.model), feed_bodies(options.items, 60)
    store = ["--store", options.store] if options.store else []
    quiet: list[Load] = []
    busy: list[Load] = []
    waits = []
    with started(folder, "recblend", "serve", model, *store, "--port") as server, ThreadPoolExecutor() as threads:
        wrk(server, folder, seconds=1, at_once=options.connections)
        for _ in range(ROUNDS):
            quiet.append(wrk(server, folder, seconds=SECONDS, at_once=options.connections))
            reading = threads.submit(wrk, server, folder, seconds=SECONDS, at_once=options.connections)
            while not reading.done():
                waits.append(seconds_until_visible(server.client, *bodies[len(waits) % len(bodies)]))
            busy.append(reading.result())
    print(f"`{options.model}` on {options.items:,} items, {options.connections} connections.\n")
    print("| reads | requests a second | median ms | p99 ms | failed |\n" + "| --- " * 5 + "|")
    before, during = (sorted(runs, key=lambda run: run.p99_ms)[ROUNDS // 2] for runs in (quiet, busy))
    for name, run in ("alone", before), ("during feeds", during):
        print(f"| {name} | {run.rate:,.0f} | {run.median_ms:.2f} | {run.p99_ms:.2f} | {run.failed:.0f} |")
    print(f"\np99 is {during.p99_ms / before.p99_ms:.2f}x. {len(waits)} feeds of {CHANGES:,} prices were visible after")
    print(f"{statistics.median(waits):.2f} s in the median, and {max(waits):.2f} s at most.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.feeds", description=__doc__)
    parser.add_argument("--items", type=int, default=300_000)
    parser.add_argument("--model", default="als")
    parser.add_argument("--connections", type=int, default=4)
    parser.add_argument("--store", help="a scratch PostgreSQL database, in place of SQLite; made-up items stay in it")
    options = parser.parse_args()
    if not shutil.which("wrk"):
        parser.error("wrk is not installed")
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), options)


if __name__ == "__main__":
    main()
