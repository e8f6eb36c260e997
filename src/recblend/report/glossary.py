"""What each metric means, in a line, and which way is good."""

from recblend.evaluation.measures import Measure
from recblend.evaluation.results import Results
from recblend.evaluation.wording import percent

MEANINGS = {
    "ndcg": "How many relevant {item}s the top {k} holds, and how high up: 1 is a perfect list, 0 one with no hit.",
    "precision": "The share of the top {k} that is relevant.",
    "recall": "The share of the relevant {item}s that the top {k} finds.",
    "graded_ndcg": "NDCG, where a hit counts more the {stronger}.",
    "map": "Mean average precision: recall, where a hit counts less the more misses stand above it.",
    "mrr": "Mean reciprocal rank: 1 if the first hit is first in the list, a half if second, 0 if not in the top {k}.",
    "hit_rate": "The share of lists with at least one relevant {item} in the top {k}.",
    "rmse": "How far a predicted rating is from the real one, in points of the scale. Large errors count extra.",
    "mae": "The mean distance between a predicted rating and the real one, in points of the scale.",
    "coverage": "The share of {eligible} that are in at least one list.",
    "novelty": "How little known the listed {item}s are, in bits: one more means half as popular.",
    "diversity": "How unlike each other the {item}s of a list are, from 0 (all the same) to 1.",
    "popularity_bias": "The popularity of the listed {item}s, over that of the relevant ones.",
}
DIRECTIONS = {
    "accuracy": "Higher is better.",
    "error": "Lower is better.",
    "beyond accuracy": "Higher is better only at equal accuracy: random lists score highest.",
    "popularity_bias": "Near 1 is best; above it, lists are more mainstream than real choices.",
}


def meaning(measure: Measure, results: Results) -> str:
    stronger = "higher it was rated" if results.data.feedback.has_ratings else "larger its quantity or weight"
    name = measure.name.partition("@")[0]
    line = MEANINGS[name].format(k=measure.k, item=results.nouns.listed, stronger=stronger, eligible=eligible(results))
    return f"{line} {DIRECTIONS.get(name, DIRECTIONS[measure.kind])}"


def eligible(results: Results) -> str:
    """What coverage is a share of."""
    truth = results.folds[0].truth
    if truth.only_new_items:
        share = percent(truth.listable_items / results.data.n_items)
        return f"the {truth.listable_items:,} new items ({share} of the catalogue)"
    return f"all eligible {results.nouns.listed}s"
