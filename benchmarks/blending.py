"""Whether tuning a blend pays, on test data that the search never saw: `python -m benchmarks.blending FOLDER`."""

import argparse
from pathlib import Path

import recblend as rb
from benchmarks.public import DATA, public_data
from recblend.evaluation.wording import standing, with_margin


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.blending", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(DATA)}")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    default = rb.Weighted()
    members = [member.model.name for member in default.members]
    print(f"| data | tuned | 0.6/0.4 | {' | '.join(f'its {name} alone' for name in members)} |\n|{' --- |' * 5}")
    for name in DATA:
        data = public_data(options.folder, name)
        tuned = rb.tune(data, default, trials=options.trials, seed=options.seed).model
        models = {"tuned": tuned, "default": default} | {member.model.name: member.model for member in tuned.members}
        figures = {figure.model: figure for figure in rb.evaluate(data, models, seed=options.seed).ranked}
        cells = (f"{with_margin(figures[model])} ({standing(figures[model])})" for model in models)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
