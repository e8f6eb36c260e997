"""Predicting ratings."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.frame import THREADS, Contender, Job, Row
from benchmarks.inputs import REAL, columns, dataset, rmse

MF_FACTORS, MF_EPOCHS = 100, 20
NEIGHBOURS = 40
FM_RANK, FM_SWEEPS = 16, 200


def ours(name: str, shape: str, with_predicting: bool = False, **settings: Any) -> Job:
    import polars as pl

    import recblend as rb

    data, pairs = dataset(shape, "train", "rating"), pl.DataFrame(columns(shape, "test"))
    train = partial(rb.train, data, getattr(rb, name)(**settings), threads=THREADS)
    if with_predicting:
        return Job(lambda: train().predict(pairs)["prediction"], partial(rmse, shape))
    return Job(train, lambda trained: rmse(shape, trained.predict(pairs)["prediction"]))


def surprise(name: str, shape: str, with_predicting: bool = False, **settings: Any) -> Job:
    import pandas as pd
    import surprise

    frame = pd.DataFrame(columns(shape, "train", "rating"))
    reader = surprise.Reader(rating_scale=(frame["rating"].min(), frame["rating"].max()))
    data = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
    pairs = list(zip(*(ids.tolist() for ids in columns(shape, "test").values()), strict=True))

    def train() -> Any:
        return getattr(surprise, name)(**settings).fit(data)

    def predict(trained: Any) -> list[float]:
        return [trained.predict(user, item).est for user, item in pairs]

    if with_predicting:
        return Job(lambda: predict(train()), partial(rmse, shape))
    return Job(train, lambda trained: rmse(shape, predict(trained)))


def my_fm(shape: str) -> Job:
    """Ids and who-rated-what sets, as relation blocks: its quickest form."""
    import myfm
    from scipy import sparse

    train, test = columns(shape, "train", "rating"), columns(shape, "test")
    rated = sparse.csr_matrix((np.ones(len(train["user"])), (train["user"], train["item"])))
    n_users, n_items = rated.shape

    def described(sets: Any) -> Any:
        scaled = sparse.diags(1 / np.sqrt(sets.getnnz(axis=1))) @ sets
        return sparse.hstack([sparse.identity(sets.shape[0]), scaled], format="csr")

    tables = {"user": described(rated), "item": described(rated.T.tocsr())}
    blocks = [[myfm.RelationBlock(part[name], table) for name, table in tables.items()] for part in (train, test)]
    groups = [n_users, n_items, n_items, n_users]

    def fit() -> Any:
        model = myfm.MyFMRegressor(FM_RANK, random_seed=0)
        return model.fit(None, train["rating"], X_rel=blocks[0], n_iter=FM_SWEEPS, group_shapes=groups)

    scale = train["rating"].min(), train["rating"].max()
    return Job(fit, lambda trained: rmse(shape, np.clip(trained.predict(None, blocks[1]), *scale)))


ROWS = [
    Row(
        "mf",
        ("1m",),
        "RMSE",
        partial(ours, "MF", factors=MF_FACTORS, iterations=MF_EPOCHS),
        (Contender("Surprise SVD", partial(surprise, "SVD", n_factors=MF_FACTORS, n_epochs=MF_EPOCHS), 8),),
    ),
    Row(
        "user-knn",
        (REAL,),
        "RMSE",
        partial(ours, "UserKNN", with_predicting=True, neighbours=NEIGHBOURS),
        (Contender("Surprise KNNBaseline", partial(surprise, "KNNBaseline", with_predicting=True, k=NEIGHBOURS), 10),),
    ),
    Row("fm", (REAL,), "RMSE", partial(ours, "FM"), (Contender("myFM", my_fm, 3),)),
]
