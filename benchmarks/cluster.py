"""Training on a cluster, from a folder of Parquet parts. Both clusters are running before the clock starts.

Spark needs Java and the `spark` dependency group, so this row runs only when it is named. It is quickest where the
system has OpenBLAS (libblas.so.3 and liblapack.so.3).
"""

import atexit
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.frame import THREADS, Contender, Job, Row
from benchmarks.inputs import CACHE, K, columns, judged_users, matrix, ndcg
from benchmarks.ranking import ALPHA, NDCG, SWEEPS

FACTORS = 64
PARTS = 8
LOOPBACK = "127.0.0.1"
PENALTY = 150.0
SPARK_PENALTY = 1.5  # Spark multiplies it by each user's or item's number of events.


def parts(shape: str) -> Path:
    import polars as pl

    folder, events = CACHE / shape / "train-parts", pl.DataFrame(columns(shape, "train"))
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(events.iter_slices(-(-len(events) // PARTS))):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


@cache
def _cluster() -> Any:
    import recblend as rb

    cluster = rb.Cluster("local", threads=THREADS)
    atexit.register(cluster.close)
    return cluster


def ours(shape: str) -> Job:
    import recblend as rb

    def judge(trained: Any) -> float:
        users = judged_users(shape)
        return ndcg(shape, users, trained.recommend(users, K)["item"].to_numpy().reshape(-1, K))

    cluster, folder = _cluster(), parts(shape)
    model = rb.ALS(factors=FACTORS, iterations=SWEEPS, regularization=PENALTY, alpha=ALPHA)
    return Job(lambda: cluster.train(folder, model), judge)


def _session() -> Any:
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_HOSTNAME": "localhost"}
    settings = {
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.memory": "8g",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.sql.shuffle.partitions": str(THREADS),
    }
    return SparkSession.builder.master(f"local[{THREADS}]").config(map=settings).getOrCreate()


def spark(shape: str) -> Job:
    from pyspark.ml.recommendation import ALS
    from pyspark.sql.functions import lit

    def judge(fitted: Any) -> float:
        frames = (one.orderBy("id").collect() for one in (fitted.userFactors, fitted.itemFactors))
        of_users, of_items = (np.array([row.features for row in rows], np.float32) for rows in frames)
        users, seen, lists = judged_users(shape), matrix(shape), []
        for block in np.array_split(users, len(users) // 500 + 1):
            scores = np.where(seen[block].toarray() > 0, -np.inf, of_users[block] @ of_items.T)
            best = np.argpartition(-scores, K)[:, :K]
            lists.append(np.take_along_axis(best, np.take_along_axis(-scores, best, 1).argsort(), 1))
        return ndcg(shape, users, np.concatenate(lists))

    session, folder = _session(), str(parts(shape))
    layout = {"numUserBlocks": THREADS, "numItemBlocks": THREADS}  # quicker than its default of 10
    model = ALS(rank=FACTORS, maxIter=SWEEPS, regParam=SPARK_PENALTY, implicitPrefs=True, alpha=ALPHA, seed=0, **layout)
    return Job(lambda: model.fit(session.read.parquet(folder).withColumn("rating", lit(1.0))), judge)


ROWS = [
    Row(
        "cluster-als", ("5m",), NDCG, ours, (Contender("Spark MLlib", spark, 5, 1),), by_default=False, in_process=False
    )
]
