"""What each part of `auto` adds for known users: `python -m benchmarks.parts FOLDER [--split next]`.

A part is left out by hiding its features from the ranker, which then learns again on the same shortlists. Figures are
those of cross-validation on the validation folds.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import recblend as rb
from benchmarks.public import DATA, print_marks, public_data
from recblend.auto import defaults
from recblend.auto.training import merged
from recblend.kernels.pool import run_each, threads
from recblend.ranking.features import Label
from recblend.ranking.fitting import fit_ranker

SCENARIO = "returning"


def named(*starts: str) -> Callable[[Label], bool]:
    return lambda label: label[0].startswith(starts)


PARTS: dict[str, Callable[[Label], bool]] = {
    "`auto`": named(),
    "without `slim`, `rp3` and `ease`": named("slim", "rp3", "ease"),
    "without `als`": named("als"),
    "without `sequence`": named("sequence"),
    "without neighbours": named("session-knn", "likelihood-knn"),
    "without predicted ratings": named("predicted rating"),
    "without trends and ages": named("trending", "temporal-popularity", "its age"),
    "without content": lambda label: label[1] == "content",
}


def ndcgs_on(data: rb.Dataset) -> dict[str, float]:
    training = rb.Auto().training(data)
    vars(training)["scenarios"] = [scenario for scenario in training.scenarios if scenario.name == SCENARIO]
    samples = merged(run_each(training.fold_samples, range(training.profile.n_folds)))
    pipeline = training.pipeline(data, {fit: fit.run(data) for fit in training.fits})
    whole = training.problem(SCENARIO, training.priors[SCENARIO], pipeline, samples[SCENARIO])
    networks = training.profile.effort.networks

    def ndcg(is_hidden: Callable[[Label], bool], units: int = networks.units) -> float:
        shown = np.array([not is_hidden(label) for label in pipeline.labels])
        problem = replace(whole, prior=whole.prior * shown, learnable=whole.learnable & shown)
        names = [name for name, _ in pipeline.labels]
        return fit_ranker(names, [problem], networks._replace(units=units), data.rng())[1][SCENARIO].ranker

    return {name: ndcg(is_hidden) for name, is_hidden in PARTS.items()} | {"without the network": ndcg(named(), 0)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.parts", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(DATA)}")
    parser.add_argument("--split", choices=["future", "next", "random"], default="future")
    arguments = parser.parse_args()
    defaults.LISTS_MEASURED = 100_000  # all of them
    with threads(None):
        found = {name: ndcgs_on(replace(public_data(arguments.folder, name), split=arguments.split)) for name in DATA}
    print_marks("NDCG@10", found)


if __name__ == "__main__":
    main()
