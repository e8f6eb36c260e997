"""Calls that have no peer, on data with ratings, times and content. Two shapes show how each grows with the data."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.frame import THREADS, Job, Row
from benchmarks.inputs import CACHE

SHAPES = "1m", "10m"
REPEATS = 20


def _data(shape: str) -> Any:
    import recblend as rb

    return rb.load(CACHE / shape / "events.parquet", items=CACHE / shape / "items.parquet")


def training(model: str, shape: str) -> Job:
    import recblend as rb

    return Job(partial(rb.train, _data(shape), model, threads=THREADS))


def calling(model: str, call: Callable[[Any, int], Any], repeats: int, shape: str) -> Job:
    trained = training(model, shape).run()
    return Job(lambda: [call(trained, number) for number in range(1, repeats + 1)], None, repeats)


def _update(trained: Any, number: int) -> None:
    trained.update({"user": [number], "item": [number], "rating": [5], "timestamp": [1_800_000_000]})


def _save_and_load(trained: Any, number: int) -> None:
    trained.save(CACHE / "saved.recblend")
    type(trained).load(CACHE / "saved.recblend")


CALLS: dict[str, tuple[Callable[[Any, int], Any], int]] = {
    "all-users": (lambda trained, _: trained.recommend(), 1),
    "one-user": (lambda trained, user: trained.recommend([user]), REPEATS),
    "filtered": (lambda trained, user: trained.recommend([user], where={"genres": "Genre1"}, exclude=[1]), REPEATS),
    "explained": (lambda trained, user: trained.recommend([user], explain=True), REPEATS),
    "similar": (lambda trained, item: trained.similar(item), REPEATS),
    "update": (_update, 3),
    "save-load": (_save_and_load, 1),
}
MODELS = "auto", "weighted", "switching", "two-step", "mixed", "cascade", "content", "als", "ease", "rp3"

ROWS = [Row(f"{model}/train", SHAPES, "", partial(training, model), by_default=False) for model in MODELS] + [
    Row(f"{model}/{name}", SHAPES, "", partial(calling, model, *call), by_default=False)
    for model in MODELS
    for name, call in CALLS.items()
]
