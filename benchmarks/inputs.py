"""The data that rows run on, cut once and stored in each contender's own form. Imports neither recblend nor a peer."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

CACHE = Path(os.environ.get("RECBLEND_BENCHMARK_CACHE", Path.home() / ".cache" / "recblend-benchmarks"))
REAL = "ml-latest-small"
REAL_RATINGS = Path(os.environ.get("MOVIELENS", Path(__file__).parents[2] / "shared" / "data" / REAL)) / "ratings.csv"
TEST_SHARE = 0.1
JUDGED_USERS = 10_000
K = 10


class Shape(NamedTuple):
    users: int
    items: int
    events: int


SHAPES = {
    "tiny": Shape(400, 300, 8_000),
    "quick": Shape(4_000, 2_000, 200_000),
    "1m": Shape(6_000, 4_000, 1_000_000),
    "1m-sparse": Shape(100_000, 40_000, 1_000_000),
    "3m": Shape(40_000, 8_000, 3_000_000),
    "5m": Shape(70_000, 20_000, 5_000_000),
    "5m-sparse": Shape(500_000, 300_000, 5_000_000),
    "10m": Shape(70_000, 10_000, 10_000_000),
    "20m": Shape(140_000, 27_000, 20_000_000),
}


def prepare(shape: str) -> None:
    """Holds a random tenth out, less those of its users and items that training lacks. Ids run from 0."""
    import polars as pl

    if (CACHE / shape / "test.npz").exists():
        return
    events = _events(shape)
    hidden = _held_out(len(events))
    train, test = events.filter(~hidden), events.filter(hidden)
    for name in "user", "item":
        ids = train[name].unique().sort()
        position = pl.col(name).replace_strict(ids, np.arange(len(ids), dtype=np.int32), default=None)
        train, test = train.with_columns(position), test.with_columns(position).drop_nulls()
    (CACHE / shape).mkdir(parents=True, exist_ok=True)
    for name, part in ("train", train), ("test", test):
        np.savez(CACHE / shape / f"{name}.npz", **{column.name: column.to_numpy() for column in part})


def _events(shape: str) -> Any:
    import polars as pl

    from benchmarks.generated import folder_of

    if shape == REAL:
        return pl.read_csv(REAL_RATINGS, new_columns=["user", "item", "rating", "timestamp"])
    return pl.read_parquet(folder_of(shape) / "events.parquet")


def _held_out(count: int) -> np.ndarray:
    return np.random.default_rng(1).random(count) < TEST_SHARE


def catalogue(shape: str) -> Any:
    """The items that training has, under the ids that `prepare` gave them."""
    import polars as pl

    logged = _events(shape).select("item")
    trained = logged.filter(~_held_out(len(logged))).unique()
    if shape == REAL:
        items = pl.read_csv(REAL_RATINGS.with_name("movies.csv")).rename({"movieId": "item"})
    else:
        items = pl.read_parquet(CACHE / shape / "items.parquet")
    return items.join(trained, on="item", how="semi").sort("item").with_columns(item=pl.int_range(pl.len()))


def columns(shape: str, part: str, *names: str) -> dict[str, np.ndarray]:
    with np.load(CACHE / shape / f"{part}.npz") as stored:
        return {name: stored[name] for name in ("user", "item", *names)}


def dataset(shape: str, part: str = "train", *names: str) -> Any:
    import polars as pl

    import recblend as rb

    return rb.load(pl.DataFrame(columns(shape, part, *names)))


def matrix(shape: str, part: str = "train") -> Any:
    """Users by items, with a 1 for each event."""
    from scipy.sparse import csr_matrix

    users, items = columns(shape, part).values()
    size = tuple(int(ids.max()) + 1 for ids in columns(shape, "train").values())
    return csr_matrix((np.ones(len(users), np.float32), (users, items)), size)


def judged_users(shape: str) -> np.ndarray:
    users = np.unique(columns(shape, "test")["user"])
    return np.sort(np.random.default_rng(2).permutation(users)[:JUDGED_USERS])


def ndcg(shape: str, users: np.ndarray, lists: np.ndarray) -> float:
    """Of a row of K items for each user; every held-out event is relevant."""
    truth = matrix(shape, "test")[users]
    hits = truth[np.arange(len(users))[:, None], np.maximum(lists, 0)].toarray() * (lists >= 0)
    discounts = 1 / np.log2(np.arange(2, K + 2))
    return float(np.mean(hits @ discounts / discounts.cumsum()[np.minimum(truth.getnnz(axis=1), K) - 1]))


def rmse(shape: str, predictions: Any) -> float:
    return float(np.sqrt(np.mean((np.asarray(predictions) - columns(shape, "test", "rating")["rating"]) ** 2)))
