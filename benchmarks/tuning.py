"""A search for the settings of `als`, beside irspack's own. Each winner then trains on all, and is tested."""

from typing import Any

import numpy as np

from benchmarks.frame import THREADS, Contender, Job, Row
from benchmarks.inputs import REAL, K, dataset, matrix
from benchmarks.ranking import NDCG, irspack, training

TRIALS = 20
SEED = 1


def _trials(shape: str) -> int:
    return 2 if shape == "tiny" else TRIALS


def search(shape: str) -> Job:
    import recblend as rb

    data = dataset(shape)
    return Job(
        lambda: rb.tune(data, "als", trials=_trials(shape), k=K, seed=SEED, threads=THREADS),
        lambda tuned: _mark(training("ALS", shape, **vars(tuned.model))),
    )


def irspack_search(shape: str) -> Job:
    """On as much data as recblend uses: a fifth is set aside, and a fifth of the rest validates."""
    from irspack import Evaluator, IALSRecommender

    events = matrix(shape)
    lot = np.random.default_rng(SEED).random(events.nnz)
    train, validation = (_part(events, kept) for kept in (lot < 0.64, (lot >= 0.64) & (lot < 0.8)))
    return Job(
        lambda: IALSRecommender.tune(
            train, Evaluator(validation, cutoff=K), n_trials=_trials(shape), tuning_random_seed=SEED
        )[0],
        lambda settings: _mark(irspack("IALSRecommender", shape, **settings)),
    )


def _part(events: Any, kept: np.ndarray) -> Any:
    part = events.copy()
    part.data *= kept
    part.eliminate_zeros()
    return part


def _mark(job: Job) -> float:
    assert job.judge is not None
    return job.judge(job.run())


ROWS = (Row("tune-als", (REAL,), NDCG, search, (Contender("irspack", irspack_search, 2),)),)
