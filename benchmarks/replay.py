"""How much of a retrained model's NDCG an updated one keeps: `python -m benchmarks.replay FOLDER`.

A model trains on the first 80% of a log, and takes in the rest by updates. Before each step it is compared with one
that was trained on all earlier events. The first step is left out, since the two are then the same.
"""

import argparse
from pathlib import Path

import numpy as np

import recblend as rb
from benchmarks.public import DATA, public_data
from recblend.evaluation.statistics import Estimate, paired_p
from recblend.scoring.quality import Hits
from recblend.workflows.comparison import answers_of
from recblend.workflows.plans import Replay

K = 10


def compare(name: str, data: rb.Dataset, model: str, steps: int) -> None:
    cuts = Replay(data, steps).steps()
    updated = rb.train(next(cuts)[0].train, model)
    users, scores = [], []
    for step, (cut, truth) in enumerate(cuts, 2):
        updated = updated.with_data(cut.train)
        lists = [answers_of(one, cut, truth, K).lists for one in (updated, rb.train(cut.train, model))]
        users.append(truth.test_users[truth.is_judged])
        scores.append(np.array([Hits.of(one, truth.relevant).ndcg(K)[truth.is_judged] for one in lists]))
        print_row(name, str(step), users[-1], scores[-1], data.n_users)
    print_row(name, "all", np.concatenate(users), np.hstack(scores), data.n_users)


def print_row(name: str, step: str, users: np.ndarray, scores: np.ndarray, n_users: int) -> None:
    updated, retrained = (Estimate.of_ratio(users, one, np.ones(len(one)), n_users, is_share=True) for one in scores)
    kept = f"{updated.value / retrained.value:.0%}" if retrained.value else ""
    figures = f"{updated.value:.4f} | {retrained.value:.4f} | {kept} | {paired_p(updated, retrained):.3f}"
    print(f"| {name} | {step} | {updated.users} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.replay", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(DATA)}")
    parser.add_argument("--data", choices=DATA, action="append", help="by default all")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--steps", type=int, default=4, help="each one costs a training")
    options = parser.parse_args()
    print(f"| data | step | users | updated | retrained | kept | p |\n|{' --- |' * 7}")
    for name in options.data or DATA:
        compare(name, public_data(options.folder, name), options.model, options.steps)


if __name__ == "__main__":
    main()
