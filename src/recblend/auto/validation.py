"""Turns a fold's examples into labelled candidates."""

from dataclasses import replace

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.auto.examples import Examples
from recblend.kernels.pool import run_blocks
from recblend.kernels.sparse import Sparse
from recblend.ranking.fitting import Sample
from recblend.ranking.pipeline import Pipeline
from recblend.ranking.training_set import CUTOFF, Lists, TrainingSet
from recblend.scoring.protocol import Scorer
from recblend.scoring.quality import Hits
from recblend.scoring.queries import Queries, side_by_side
from recblend.scoring.topk import block_size, filters_of, top_k


def relevant_of(examples: Examples) -> Sparse:
    """The likes that each request may list."""
    queries, chosen = examples.queries, examples.chosen
    barred = queries.barred if queries.include_seen else side_by_side(queries.barred, queries.seen)
    is_relevant = queries.feedback.is_liked(chosen.values)
    if barred is not None:
        is_relevant &= ~chosen.are_among(barred)
    return chosen.matrix(np.ones(len(chosen.items))).where(is_relevant)


def samples_of(
    pipeline: Pipeline,
    scenario: str,
    queries: Queries,
    relevant: Sparse,
    groups: Ints,
    *,
    prior: Floats,
    baseline: Scorer,
    n_measured: int,
    seed: int,
) -> list[Sample]:
    """One for each block of the requests that have a relevant item. The first `n_measured` are also kept whole."""
    rows = np.flatnonzero(relevant.lengths).astype(np.int32)

    def sample(start: int, stop: int) -> Sample:
        asked, truth = queries.take(rows[start:stop]), relevant.take(rows[start:stop])
        items, features, _ = pipeline.shortlists(asked, scenario)
        labels = np.where(_are_eligible(items, asked), truth.picked(items), np.float32(np.nan))
        lists = Lists(features, labels, truth.lengths, groups[rows[start:stop]], np.zeros(len(items)))
        training = TrainingSet.sampled(lists, prior @ features, np.random.default_rng([seed, start]))
        measured = slice(0, max(n_measured - start, 0))
        rivals = Hits.of(top_k(baseline, asked.take(measured), CUTOFF).items, truth.take(measured)).ndcg(CUTOFF)
        whole = whole_lists(lists.take(measured)._replace(baseline=rivals))
        return Sample(training, whole, int(np.count_nonzero(pipeline.pool)))

    return run_blocks(sample, len(rows), block_size(len(pipeline.pool))) if len(rows) else []


def whole_lists(lists: Lists) -> Lists:
    """A copy that takes little memory."""
    return lists._replace(features=lists.features.astype(np.float16, order="C"))


def _are_eligible(items: Ints, queries: Queries) -> np.ndarray:
    if not queries.lists_history:
        return items >= 0
    _, indptr, barred = filters_of(replace(queries, candidates=None))
    is_barred = Sparse(indptr, barred, np.ones(len(barred), np.float32), queries.histories.n_items).picked(items) > 0
    return (items >= 0) & ~is_barred
