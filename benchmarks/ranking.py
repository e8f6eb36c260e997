"""Training, answering and evaluating on implicit feedback. Contenders fit one model with the same settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.frame import THREADS, Contender, Job, Row
from benchmarks.inputs import CACHE, REAL, K, dataset, judged_users, matrix, ndcg

SWEEPS, ALPHA, ALS_PENALTY = 10, 10.0, 70.0
EASE_PENALTY = 200.0
NEIGHBOURS = 100
RP3_ALPHA, RP3_BETA = 1.0, 0.3
VISITORS = 5000
NDCG = f"NDCG@{K}"


def training(name: str, shape: str, **settings: Any) -> Job:
    import recblend as rb

    data, model = dataset(shape), getattr(rb, name)(**settings)
    return Job(lambda: rb.train(data, model, threads=THREADS), lambda trained: _mark(shape, trained.recommend(k=K)))


def als(shape: str, factors: int) -> Job:
    return training("ALS", shape, factors=factors, iterations=SWEEPS, regularization=ALS_PENALTY, alpha=ALPHA)


def _mark(shape: str, frame: Any) -> float:
    users = judged_users(shape)
    lists = np.full((frame["user"].max() + 1, K), -1)
    lists[frame["user"], frame["rank"] - 1] = frame["item"]
    return ndcg(shape, users, lists[users])


def all_lists(shape: str, factors: int) -> Job:
    trained = als(shape, factors).run()
    return Job(lambda: trained.recommend(k=K), partial(_mark, shape))


def visitors(shape: str) -> Job:
    trained, users = als(shape, 64).run(), judged_users(shape)[:VISITORS]
    histories = [row.indices.tolist() for row in matrix(shape)[users]]
    return Job(
        lambda: [trained.recommend(history=history, k=K) for history in histories],
        lambda frames: ndcg(shape, users, np.array([frame["item"] for frame in frames])),
        len(users),
    )


def evaluation(shape: str) -> Job:
    import recblend as rb

    trained, held_out = als(shape, 64).run(), dataset(shape, "test")
    # Figures are worked out on demand, so the table of all of them is part of the job.
    return Job(
        lambda: rb.evaluate(held_out, {"als": trained}, k=K).table(),
        lambda table: table.filter(model="als")[f"ndcg@{K}"].item(),
    )


def _implicit(shape: str, model: Callable[[], Any], events: Any) -> Job:
    def fit() -> Any:
        fitted = model()
        fitted.fit(events, show_progress=False)
        return fitted

    def judge(fitted: Any) -> float:
        users = judged_users(shape)
        return ndcg(shape, users, fitted.recommend(users, events[users], N=K)[0])

    return Job(fit, judge)


def implicit_als(shape: str, factors: int, sweeps: int = SWEEPS) -> Job:
    from implicit.cpu.als import AlternatingLeastSquares

    # Its cells are whole confidences.
    model = partial(
        AlternatingLeastSquares, factors, ALS_PENALTY, iterations=sweeps, num_threads=THREADS, random_state=0
    )
    return _implicit(shape, model, matrix(shape) * (1 + ALPHA))


def implicit_knn(shape: str) -> Job:
    from implicit.nearest_neighbours import CosineRecommender

    # It counts an item among its own neighbours.
    return _implicit(shape, partial(CosineRecommender, NEIGHBOURS + 1, THREADS), matrix(shape).astype(np.float64))


def _trained_implicit(shape: str, factors: int) -> Any:
    """Kept on disk, because training takes far longer than the jobs that start from it."""
    from implicit.cpu.als import AlternatingLeastSquares

    path = CACHE / shape / f"implicit-{factors}-{SWEEPS}-{ALPHA}-{ALS_PENALTY}.npz"
    if not path.exists():
        implicit_als(shape, factors).run().save(path)
    return AlternatingLeastSquares.load(path)


def implicit_lists(shape: str, factors: int) -> Job:
    model, events, judged = _trained_implicit(shape, factors), matrix(shape), judged_users(shape)
    everyone = np.arange(events.shape[0])
    return Job(lambda: model.recommend(everyone, events, N=K)[0], lambda lists: ndcg(shape, judged, lists[judged]))


def implicit_visitors(shape: str) -> Job:
    model, users = _trained_implicit(shape, 64), judged_users(shape)[:VISITORS]
    histories = list(matrix(shape)[users] * (1 + ALPHA))
    return Job(
        lambda: [model.recommend(0, history, N=K, recalculate_user=True)[0] for history in histories],
        lambda lists: ndcg(shape, users, np.array(lists)),
        len(users),
    )


def irspack(name: str, shape: str, scale: float = 1, **settings: Any) -> Job:
    import irspack

    events = matrix(shape) * scale

    def judge(fitted: Any) -> float:
        users, lists = judged_users(shape), []
        for block in np.array_split(users, len(users) // 500 + 1):
            scores = -np.asarray(fitted.get_score_remove_seen(block))
            best = np.argpartition(scores, K)[:, :K]
            lists.append(np.take_along_axis(best, np.take_along_axis(scores, best, 1).argsort(), 1))
        return ndcg(shape, users, np.concatenate(lists))

    return Job(lambda: getattr(irspack, name)(events, **settings).learn(), judge)


def irspack_als(shape: str, factors: int) -> Job:
    loss = {"alpha0": 1.0, "reg": ALS_PENALTY, "nu": 0.0, "loss_type": "ORIGINAL"}
    return irspack("IALSRecommender", shape, ALPHA, n_components=factors, train_epochs=SWEEPS, **loss)


def irspack_evaluation(shape: str) -> Job:
    from irspack import Evaluator

    trained, held_out = irspack_als(shape, 64).run(), matrix(shape, "test")
    return Job(lambda: Evaluator(held_out, cutoff=K).get_score(trained), lambda metrics: metrics["ndcg"])


def _als_row(factors: int, *shapes: str) -> Row:
    peers = (
        Contender("irspack", partial(irspack_als, factors=factors), 2.5),
        Contender("implicit", partial(implicit_als, factors=factors), 4, blas_threads=1),
    )
    return Row(f"als-{factors}", shapes, NDCG, partial(als, factors=factors), peers)


def _lists_row(factors: int, *shapes: str) -> Row:
    peer = Contender("implicit", partial(implicit_lists, factors=factors), 3)
    return Row(f"top-{K}-{factors}", shapes, NDCG, partial(all_lists, factors=factors), (peer,))


def _ease_row(name: str, shape: str, target: float) -> Row:
    peer = Contender("irspack", partial(irspack, "DenseSLIMRecommender", reg=EASE_PENALTY), target)
    return Row(name, (shape,), NDCG, partial(training, "EASE", regularization=EASE_PENALTY), (peer,))


ROWS = [
    _als_row(64, "1m-sparse", "10m"),
    _als_row(128, "1m", "5m"),
    _lists_row(64, "1m", "5m"),
    _lists_row(128, "1m", "5m"),
    Row(
        "item-knn",
        ("1m-sparse", "10m"),
        NDCG,
        partial(training, "ItemKNN", neighbours=NEIGHBOURS),
        (Contender("implicit", implicit_knn, 4, blas_threads=1),),
    ),
    _ease_row("ease", "3m", 3),
    _ease_row("ease-real", REAL, 20),
    Row(
        "rp3",
        ("1m", "5m"),
        NDCG,
        partial(training, "RP3", neighbours=NEIGHBOURS, alpha=RP3_ALPHA, beta=RP3_BETA),
        (
            Contender(
                "irspack", partial(irspack, "RP3betaRecommender", top_k=NEIGHBOURS, alpha=RP3_ALPHA, beta=RP3_BETA), 3
            ),
        ),
    ),
    Row(
        "slim",
        ("1m",),
        NDCG,
        partial(training, "SLIM", neighbours=100, damping=0.3),
        (Contender("irspack", partial(irspack, "SLIMRecommender", alpha=0.01, l1_ratio=0.01, n_iter=10), 2),),
    ),
    Row("evaluate", ("5m",), NDCG, evaluation, (Contender("irspack", irspack_evaluation, 2),)),
    Row("visitor", ("1m-sparse", "5m"), NDCG, visitors, (Contender("implicit", implicit_visitors, 2, blas_threads=1),)),
]
