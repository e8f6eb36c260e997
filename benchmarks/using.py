"""Times the calls that have no peer, on data with ratings, times and content, and prints a Markdown table.

Two shapes show how each call grows with the data.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

import recblend as rb
from benchmarks.frame import THREADS, duration
from benchmarks.generated import folder_of
from benchmarks.inputs import SHAPES

LONG_TEXT, WORDS, VOCABULARY = "content, long text", 300, 50_000
MODELS = (
    "auto",
    "weighted",
    "switching",
    "two-step",
    "mixed",
    "cascade",
    "content",
    LONG_TEXT,
    "als",
    "ease",
    "slim",
    "rp3",
)
SAMPLED_USERS = 2000

# Each is given the model and a number that differs from call to call.
CALLS: dict[str, tuple[Callable[[rb.Recommender, int], Any], int]] = {
    f"{SAMPLED_USERS:,} users": (lambda rec, _: rec.recommend(range(1, SAMPLED_USERS + 1)), 1),
    "one user": (lambda rec, user: rec.recommend([user]), 30),
    "filtered": (lambda rec, user: rec.recommend([user], where={"genres": "Genre1"}, exclude=[1]), 30),
    "explained": (lambda rec, user: rec.recommend([user], explain=True), 10),
    "similar": (lambda rec, item: rec.similar(item), 10),
    "update": (lambda rec, n: rec.update({"user": [n], "item": [n], "rating": [5], "timestamp": [1_800_000_000]}), 3),
}


def data_for(model: str, shape: str) -> rb.Dataset:
    items = pl.read_parquet(folder_of(shape) / "items.parquet")
    if model == LONG_TEXT:
        chances = 1 / np.arange(10, VOCABULARY + 10)
        words = np.random.default_rng(0).choice(VOCABULARY, (len(items), WORDS), p=chances / chances.sum())
        items = items.with_columns(abstract=pl.Series([" ".join(f"w{word}" for word in row) for row in words.tolist()]))
    return rb.load(folder_of(shape) / "events.parquet", items=items)


def seconds_of(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def timings(model: str, shape: str, folder: Path) -> Iterator[float]:
    seconds, rec = seconds_of(rb.train, data_for(model, shape), model.partition(",")[0], threads=THREADS)
    yield seconds
    for call, repeats in CALLS.values():
        call(rec, 1)
        yield median(seconds_of(call, rec, number)[0] for number in range(2, repeats + 2))
    yield seconds_of(rec.save, folder / "model")[0]
    yield seconds_of(rb.Recommender.load, folder / "model")[0]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.using", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="by default 1m and 10m")
    options = parser.parse_args()
    header = "model", "data", "train", *CALLS, "save", "load"
    print(f"| {' | '.join(header)} |\n{'| --- ' * len(header)}|")
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            rb.train(data_for(model, "tiny"), model.partition(",")[0])  # loads its kernels
            for shape in options.shape or ("1m", "10m"):
                cells = map(duration, timings(model, shape, Path(folder)))
                print(f"| {model} | {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
