"""How often a reason names one of five likes, and how often the item is still listed without that like.

python -m benchmarks.reasons FOLDER_WITH_ml-latest-small [MODEL or FILE.recblend]...
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import recblend as rb
from benchmarks.public import public_data

VISITORS, LIKES = 200, 5


def histories(data: rb.Dataset) -> list[list[int]]:
    """Likes picked at random from those of one user."""
    rng, liked = np.random.default_rng(0), data.histories.where(data.feedback.is_liked(data.histories.values)).matrix()
    users = rng.choice(np.flatnonzero(liked.lengths >= LIKES), VISITORS, replace=False)
    return [data.items.values.gather(rng.choice(liked.row(user)[0], LIKES, replace=False)).to_list() for user in users]


def measure(rec: rb.Recommender, visitors: list[list[int]]) -> str:
    kinds: Counter[str] = Counter()
    stays = []
    for likes in visitors:
        listed = rec.recommend(history=likes, explain=True)
        kinds.update(listed["reason_kind"])
        for (named,), rows in listed.filter(pl.col("because").is_not_null()).group_by("because"):
            without = rec.recommend(history=[item for item in likes if item != named])
            stays += rows["item"].is_in(without["item"].implode()).to_list()
    shares = ", ".join(f"{kind} {count / kinds.total():.0%}" for kind, count in kinds.most_common())
    return f"{len(stays) / kinds.total():.1%} | {np.mean(stays):.1%} | {shares}"


def main() -> None:
    data = public_data(Path(sys.argv[1]), "ml-latest-small")
    print("| model | rows that name an item (target 50%) | of those, listed without it (limit 20%) | kinds |")
    print("| --- | --- | --- | --- |")
    for model in sys.argv[2:] or ["auto"]:
        rec = rb.Recommender.load(model) if model.endswith(".recblend") else rb.train(data, model)
        print(f"| `{model}` | {measure(rec, histories(data))} |", flush=True)


if __name__ == "__main__":
    main()
