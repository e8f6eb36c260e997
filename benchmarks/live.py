"""`auto` in live use: `python -m benchmarks.live FOLDER`.

Models train on the first 80% of a log, and are judged on the next 10%.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import recblend as rb
from benchmarks.public import public_data
from recblend.auto import examples
from recblend.auto.examples import Examples
from recblend.auto.folds import Fold
from recblend.auto.validation import relevant_of
from recblend.scoring.quality import Hits
from recblend.scoring.queries import Queries
from recblend.scoring.topk import best_eligible, top_k

K, MOST_REQUESTS = 10, 3000
LIVE = "movietweetings-100k", "online-retail"  # Too few of MovieLens's users come back.
SINGLES = "popular", "trending", "ease", "als", "sequence"


def own_favourites(queries: Queries) -> np.ndarray:
    """The usual rival for repeat purchases: what each user bought most often."""
    counts = replace(queries.events, values=(queries.events.values > 0).astype(np.float32)).histories(False)
    return best_eligible(counts.matrix().dense(), queries, K)[0]


def print_rows(name: str, data: rb.Dataset) -> None:
    fold = Fold.of(data, "future", number=1, n_folds=2, most_users=MOST_REQUESTS)
    auto, singles = rb.train(fold.train), {model: rb.train(fold.train, model) for model in SINGLES}

    def row(case: str, found: Examples) -> None:
        queries, relevant = found.queries, relevant_of(found)

        def ndcg(lists: np.ndarray) -> float:
            return float(np.nanmean(Hits.of(lists, relevant).ndcg(K)))

        def ndcg_of(rec: rb.Recommender) -> float:
            return ndcg(top_k(rec.scorer, queries, K, rec.popular).items)

        rivals = {f"`{model}`": ndcg_of(single) for model, single in singles.items()}
        rivals |= {"their most frequent": ndcg(own_favourites(queries))} if queries.include_seen else {}
        best = max(rivals, key=rivals.__getitem__)
        print(f"| {name} | {case} | {ndcg_of(auto):.3f} | {rivals[best]:.3f} {best} |", flush=True)

    cases = {
        "users who come back": examples.returning_users,
        "users in a session": examples.sessions,
        "visitors": examples.visitors,
        "users with no history": examples.users_without_history,
    }
    cases |= {"`--include-seen`": examples.returning_with_repeats} if data.has_repeats else {}
    for case, make in cases.items():
        row(case, make(fold, MOST_REQUESTS, data.rng()))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.live", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(LIVE)}")
    folder = parser.parse_args().folder
    print(f"| data | NDCG@{K} for | `auto` | best rival |\n|{' --- |' * 4}")
    for name in LIVE:
        print_rows(name, public_data(folder, name))


if __name__ == "__main__":
    main()
