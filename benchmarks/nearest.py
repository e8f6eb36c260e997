"""Whether an approximate index would pay: faiss against recblend's exact search, on `als` factors of many items."""

import time
from collections.abc import Callable

import faiss
import numpy as np

import recblend as rb
from benchmarks.frame import THREADS, duration
from benchmarks.inputs import dataset, judged_users
from recblend.kernels.lengths import ByLength
from recblend.scoring.queries import Queries

SHAPE, USERS, DEPTHS = "5m-sparse", 2000, (10, 500)
INDEXES = {"HNSW16": ("efSearch=32", "efSearch=128", "efSearch=1000"), "IVF512,Flat": ("nprobe=16", "nprobe=128")}


def main() -> None:
    rec = rb.train(dataset(SHAPE), rb.ALS(64))
    users = rec.scorer.profiles(Queries.of(rec.data, judged_users(SHAPE)[:USERS].astype(np.int32)))
    items, exact = np.nan_to_num(rec.scorer.factors), ByLength.of(rec.scorer.factors)
    unfiltered = np.ones(len(items), np.bool_), np.zeros(2, np.int64), np.empty(0, np.int32)
    truth = {k: faiss.knn(users, items, k, faiss.METRIC_INNER_PRODUCT)[1] for k in DEPTHS}

    def show(name: str, building: str, search: Callable[[np.ndarray, int], np.ndarray]) -> None:
        cells = []
        for k in DEPTHS:
            search(users[:1], k)
            start = time.perf_counter()
            found = [search(user[None], k)[0] for user in users]
            seconds = (time.perf_counter() - start) / USERS
            cells += duration(seconds), f"{np.mean(list(map(np.isin, truth[k], found, strict=False))):.3f}"
        print(f"| {name} | {building} | {' | '.join(cells)} |", flush=True)

    print(f"| search | building | {' | '.join(f'top {k} | its recall' for k in DEPTHS)} |")
    print("| --- " * (2 + 2 * len(DEPTHS)) + "|")
    show("recblend", "", lambda user, k: exact.best(user, *unfiltered, k)[0])
    for kind, settings in INDEXES.items():
        faiss.omp_set_num_threads(THREADS)
        start, index = time.perf_counter(), faiss.index_factory(items.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
        index.train(items)
        index.add(items)
        building = duration(time.perf_counter() - start)
        faiss.omp_set_num_threads(1)
        for setting in settings:
            faiss.ParameterSpace().set_index_parameters(index, setting)
            show(f"faiss {kind}, {setting}", building, lambda user, k, index=index: index.search(user, k)[1])


if __name__ == "__main__":
    main()
