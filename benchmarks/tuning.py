"""`tune` and `auto` beside irspack's own searches. Each winner then trains on all, and is tested."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.frame import THREADS, Contender, Job, Row
from benchmarks.inputs import REAL, K, dataset, matrix
from benchmarks.ranking import NDCG, irspack, training
from benchmarks.scale import auto

TRIALS = 20
SEEDS = 1, 2, 3  # One search's luck is as large as the gap between the tools.


def _searches(shape: str, search: Callable[[int, int], Any], final: Callable[[Any], Job]) -> Job:
    """Time and quality are means over the seeds."""
    trials = 2 if shape == "tiny" else TRIALS
    return Job(
        lambda: [search(trials, seed) for seed in SEEDS],
        lambda winners: float(np.mean([_mark(final(winner)) for winner in winners])),
        len(SEEDS),
    )


def recblend_search(shape: str) -> Job:
    import recblend as rb

    data = dataset(shape)
    return _searches(
        shape,
        lambda trials, seed: rb.tune(data, "als", trials=trials, k=K, seed=seed, threads=THREADS).model,
        lambda model: training("ALS", shape, **vars(model)),
    )


def irspack_search(shape: str) -> Job:
    search = partial(_tuned, "IALSRecommender", matrix(shape))
    return _searches(shape, search, lambda settings: irspack("IALSRecommender", shape, **settings))


def irspack_searches(shape: str) -> Job:
    """What a user would run in place of `auto`. It gets the best of the three winners' test NDCG."""
    events, names = matrix(shape), ("IALSRecommender", "DenseSLIMRecommender", "RP3betaRecommender")
    return Job(
        lambda: {name: _tuned(name, events, 2 if shape == "tiny" else TRIALS, SEEDS[0]) for name in names},
        lambda winners: max(_mark(irspack(name, shape, **settings)) for name, settings in winners.items()),
    )


def _tuned(name: str, events: Any, trials: int, seed: int) -> Any:
    """Trains on as much data as recblend's trials do: a fifth is set aside, and a fifth of the rest validates."""
    import irspack as peer

    lot = np.random.default_rng(seed).random(events.nnz)
    train, validation = (_part(events, kept) for kept in (lot < 0.64, (lot >= 0.64) & (lot < 0.8)))
    evaluator = peer.Evaluator(validation, cutoff=K)
    return getattr(peer, name).tune(train, evaluator, n_trials=trials, tuning_random_seed=seed)[0]


def _part(events: Any, kept: np.ndarray) -> Any:
    part = events.copy()
    part.data *= kept
    part.eliminate_zeros()
    return part


def _mark(job: Job) -> float:
    assert job.judge is not None
    return job.judge(job.run())


ROWS = (
    Row("tune-als", (REAL,), NDCG, recblend_search, (Contender("irspack", irspack_search, 2),)),
    Row("tune-auto", (REAL,), NDCG, auto, (Contender("irspack", irspack_searches, 4),), by_default=False),
)
