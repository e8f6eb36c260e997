"""`auto` in live use: `python -m benchmarks.live FOLDER`.

Models train on the first 80% of a log, and are marked on the next 10%.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from recblend.auto.rehearsals import in_visits

import recblend as rb
from benchmarks.public import public_data
from recblend.data.splits import Cut
from recblend.data.windows import Window
from recblend.scoring.quality import Hits, relevant_items
from recblend.scoring.queries import Queries
from recblend.scoring.topk import best_eligible

K = 10
LIVE = "movietweetings-100k", "online-retail"  # Too few of MovieLens's users come back.
SINGLES = "popular", "trending", "ease", "als", "sequence"


def own_favourites(data: rb.Dataset, users: np.ndarray) -> np.ndarray:
    """The usual rival for repeat purchases: what each user bought most often."""
    log = data.events.take(users)
    counts = replace(log, values=(log.values > 0).astype(np.float32)).histories(False)
    return best_eligible(counts.matrix().dense(), Queries(counts, data.feedback, include_seen=True), K)[0]


def print_rows(name: str, data: rb.Dataset) -> None:
    window = Window.future(data, 0.8, 0.9)
    cut = Cut.of(window)
    now = cut.train
    auto, singles = rb.train(now), {model: rb.train(now, model) for model in SINGLES}

    def row(case: str, rec: rb.Recommender, cut: Cut, strangers: bool = False, seen: bool = False) -> None:
        relevant = relevant_items(cut.held_out, data.feedback)
        users = np.flatnonzero((relevant.lengths > 0) & ((cut.known.lengths == 0) == strangers)).astype(np.int32)
        queries = Queries.of(now, users, cut.known, include_seen=seen)

        def ndcg(lists: np.ndarray) -> float:
            return float(Hits.of(lists, relevant.take(users)).ndcg(K).mean())

        rivals = {f"`{model}`": ndcg(single.lists(queries, K).items) for model, single in singles.items()}
        rivals |= {"their most frequent": ndcg(own_favourites(now, users))} if seen else {}
        best = max(rivals, key=rivals.__getitem__)
        print(f"| {name} | {case} | {ndcg(rec.lists(queries, K).items):.3f} | {rivals[best]:.3f} {best} |")

    row("users who come back", auto, cut)
    row("the same, with the last 10% by `update`", rb.train(Window.future(data, 0.7).before()).with_data(now), cut)
    row("during a visit", auto, in_visits(cut, 0, data.n_users))
    row("strangers", auto, cut, strangers=True)
    if now.has_repeats:
        row("`--include-seen`", auto, replace(cut, held_out=window.events().histories(False)), seen=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.live", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(LIVE)}")
    folder = parser.parse_args().folder
    print(f"| data | NDCG@{K} for | `auto` | best rival |\n|{' --- |' * 4}")
    for name in LIVE:
        print_rows(name, public_data(folder, name))


if __name__ == "__main__":
    main()
