"""`auto` beside irspack's tuned models where there is least to go by: `python -m benchmarks.stripped FOLDER`.

Times and ratings are taken off the events, and then four in five of the events too. A random fifth is held out.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

import recblend as rb
from benchmarks.public import DATA, public_data
from recblend.data.splits import Cut, Folds
from recblend.scoring.quality import Hits, Questions

K = 20
SHARES = {"all": 1.0, "a fifth": 0.2}
TRIALS = {"IALSRecommender": 20, "RP3betaRecommender": 20, "DenseSLIMRecommender": 8}


def stripped(folder: Path, name: str, share: float) -> rb.Dataset:
    whole = rb.load(folder / name / DATA[name][0])
    pairs = pl.DataFrame(
        {"user": whole.users.values[whole.histories.users], "item": whole.items.values[whole.histories.items]}
    )
    return public_data(folder, name, pairs.sample(fraction=share, seed=1))


def peers_lists(cut: Cut, users: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each is tuned on a fifth of the training events, and then learns from them all."""
    import irspack

    histories = cut.train.histories
    hidden = np.random.default_rng(1).random(len(histories.items)) < 0.2

    def matrix(kept: Any) -> csr_matrix:
        rows, columns = histories.users[kept], histories.items[kept]
        return csr_matrix((np.ones(len(rows)), (rows, columns)), histories.shape)

    evaluator = irspack.Evaluator(matrix(hidden), cutoff=K, target_metric="recall")
    for name, trials in TRIALS.items():
        kind = getattr(irspack, name)
        settings = kind.tune(matrix(~hidden), evaluator, n_trials=trials, tuning_random_seed=1)[0]
        fitted = kind(matrix(slice(None)), **settings).learn()
        blocks = np.array_split(users, len(users) // 500 + 1)
        yield name, np.vstack([np.argsort(-fitted.get_score_remove_seen(block))[:, :K].copy() for block in blocks])


def compared(data: rb.Dataset) -> str:
    cut = Folds("random").cut(data)
    asked = Questions.of(cut)

    def recall(lists: np.ndarray) -> float:
        return float(Hits.of(lists.astype(np.int32), asked.relevant).recall(K).mean())

    ours = recall(rb.train(cut.train).lists(asked.queries, K).items)
    best, name = max((recall(lists), name) for name, lists in peers_lists(cut, asked.users))
    return f"{ours:.4f} | {best:.4f} {name.removesuffix('Recommender')} | {ours / best - 1:+.0%}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.stripped", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(DATA)}")
    folder = parser.parse_args().folder
    rows = [
        f"| {name} | {label} | {compared(stripped(folder, name, share))} |"
        for name in DATA
        for label, share in SHARES.items()
    ]
    print(f"\n| Recall@{K} | events | `auto` | best of irspack | difference |", f"|{' --- |' * 5}", *rows, sep="\n")


if __name__ == "__main__":
    main()
