"""A few users' histories beside their lists."""

from dataclasses import dataclass

import numpy as np

from recblend.data.splits import Cut
from recblend.evaluation.results import Results
from recblend.recommender.reasons import name_of
from recblend.scoring.quality import Hits

ITEMS_SHOWN, MODELS_SHOWN = 10, 3


@dataclass(frozen=True)
class Example:
    caption: str
    user: str
    events: int
    relevant: int
    history: list[tuple[str, str]]  # title and rating
    lists: dict[str, list[tuple[str, bool]]]  # title, and whether it is a hit


def examples(results: Results, cut: Cut) -> list[Example]:
    """Picked by how well the best model served them, so that they show its range and not only its successes."""
    truth, answers = results.folds[0].truth, results.folds[0].answers
    lists = {model: found for model in results.models if (found := answers[model].lists) is not None}
    judged = np.flatnonzero(truth.is_judged)
    if not len(judged):
        return []
    hits = {model: Hits.of(lists[model], truth.relevant) for model in list(lists)[:MODELS_SHOWN]}
    order = judged[np.argsort(next(iter(hits.values())).ndcg(results.cutoffs[0])[judged], kind="stable")]
    places = {
        "Well served: at the 95th percentile": 0.95,
        "At the 70th percentile": 0.7,
        "Poorly served: at the 10th percentile": 0.1,
    }
    rows = {int(order[int(share * len(order))]): caption for caption, share in places.items()}

    def title(item: int) -> str:
        return name_of(cut.train, item) if item < cut.train.n_items else str(truth.items.values[item])

    def example(row: int, caption: str) -> Example:
        user = int(truth.test_users[row])
        items, values = cut.known.matrix().row(user)
        latest = zip(items[::-1][:ITEMS_SHOWN].tolist(), values[::-1].tolist(), strict=False)
        history = [(title(item), f"{value:g}" if cut.train.feedback.has_ratings else "") for item, value in latest]
        shown = {
            model: [
                (title(item), bool(one.grades[row, place]))
                for place, item in enumerate(lists[model][row, :ITEMS_SHOWN].tolist())
                if item >= 0
            ]
            for model, one in hits.items()
        }
        return Example(caption, str(truth.users.values[user]), len(items), truth.relevant.lengths[row], history, shown)

    return [example(row, caption) for row, caption in rows.items()]
