"""The default model on tens of millions of events, against one fit of implicit's ALS."""

from functools import partial
from typing import Any

from benchmarks.frame import THREADS, Contender, Job, Row
from benchmarks.inputs import K, catalogue, columns, judged_users, ndcg
from benchmarks.ranking import NDCG, implicit_als

SIZES = "5m-sparse", "20m"


def auto(shape: str) -> Job:
    """With ratings, times and content. Every held-out event is relevant, so every rating is a like."""
    import polars as pl

    import recblend as rb

    events = pl.DataFrame(columns(shape, "train", "rating", "timestamp"))
    data = rb.load(events, catalogue(shape), liked=events["rating"].min())

    def judge(trained: Any) -> float:
        users = judged_users(shape)
        return ndcg(shape, users, trained.recommend(users, K)["item"].to_numpy().reshape(-1, K))

    return Job(lambda: rb.train(data, split="random", threads=THREADS), judge)


ROWS = [
    Row(
        "scale",
        SIZES,
        NDCG,
        auto,
        (Contender("implicit", partial(implicit_als, factors=128, sweeps=15), 1 / 3, 1),),
        by_default=False,
    )
]
