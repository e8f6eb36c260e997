"""Metrics for one user's list, and for predicted ratings.

`recommended` holds ids, best first. `relevant` is a collection of ids, or a mapping from id to grade, where a grade
of 0 or less is not relevant. An item counts once, at its first place. With nothing relevant a metric is NaN.
"""

from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np

from recblend.arrays import Doubles
from recblend.data.aliases import ById, Id
from recblend.data.ids import id_text
from recblend.errors import DataError
from recblend.kernels.sparse import Sparse
from recblend.scoring.quality import Hits
from recblend.scoring.topk import checked_k

type Relevant = Iterable[Id] | ById[float]


def precision_at_k(recommended: Iterable[Id], relevant: Relevant, k: int) -> float:
    """The share of k places that hold a relevant item.

    >>> precision_at_k(["a", "b", "c", "d", "e"], {"a"}, k=5)
    0.2
    """
    return float(_hits(recommended, relevant, k).precision(k)[0])


def recall_at_k(recommended: Iterable[Id], relevant: Relevant, k: int) -> float:
    """The share of all relevant items that are among the first k."""
    return float(_hits(recommended, relevant, k).recall(k)[0])


def ndcg_at_k(recommended: Iterable[Id], relevant: Relevant, k: int) -> float:
    """The discounted gain of the first k, over that of the best possible list. An item gains its grade, or 1."""
    return float(_hits(recommended, relevant, k).graded_ndcg(k)[0])


def average_precision_at_k(recommended: Iterable[Id], relevant: Relevant, k: int) -> float:
    """The precision at each hit, summed and divided by the number of relevant items. Its mean over users is MAP."""
    return float(_hits(recommended, relevant, k).average_precision(k)[0])


def reciprocal_rank_at_k(recommended: Iterable[Id], relevant: Relevant, k: int) -> float:
    """One over the rank of the first hit, or 0. Its mean over users is MRR."""
    return float(_hits(recommended, relevant, k).reciprocal_rank(k)[0])


def hit_rate_at_k(recommended: Iterable[Id], relevant: Relevant, k: int) -> float:
    """1 if any of the first k is relevant, else 0."""
    return float(_hits(recommended, relevant, k).hit_rate(k)[0])


def rmse(predicted: Iterable[float], actual: Iterable[float]) -> float:
    """The root of the mean squared error."""
    return float(np.sqrt(np.square(_errors(predicted, actual)).mean()))


def mae(predicted: Iterable[float], actual: Iterable[float]) -> float:
    """The mean absolute error."""
    return float(np.abs(_errors(predicted, actual)).mean())


def _hits(recommended: Iterable[Id], relevant: Relevant, k: int) -> Hits:
    if any(isinstance(ids, str) or hasattr(ids, "columns") for ids in (recommended, relevant)):
        raise DataError("A metric takes collections of item ids, such as lists['item'], not one id or a whole table.")
    if isinstance(recommended, set | frozenset):
        raise DataError("The recommended items need an order, and a set has none. Give a list, best first.")
    graded = relevant if isinstance(relevant, Mapping) else dict.fromkeys(relevant, 1.0)
    grades = _numbers(graded.values(), "grades")
    wanted = {id_text(item): grade for item, grade in zip(graded, grades, strict=True) if grade > 0}
    positions = {item: position for position, item in enumerate(wanted)}
    listed = [positions.get(id_text(item), -1) for item in islice(recommended, checked_k(k))]
    return Hits.of(np.array([listed], np.int32), Sparse.of(np.array([list(wanted.values())])))


def _errors(predicted: Iterable[float], actual: Iterable[float]) -> Doubles:
    guesses, truth = _numbers(predicted, "predictions"), _numbers(actual, "actual ratings")
    if len(guesses) != len(truth) or not len(truth):
        raise DataError(f"There are {len(guesses)} predictions for {len(truth)} ratings. Give one for each rating.")
    return guesses - truth


def _numbers(values: Iterable[float], what: str) -> Doubles:
    try:
        numbers = np.asarray(values if hasattr(values, "__array__") else list(values), np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"The {what} must be numbers: {error}") from error
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise DataError(f"The {what} must be one flat run of finite numbers, with none missing.")
    return numbers
