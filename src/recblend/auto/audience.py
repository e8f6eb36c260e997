"""Audiences: a ranking with the roles changed, in which an item asks and users are the candidates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto.defaults import AUDIENCE_ITEMS, AUDIENCE_USERS
from recblend.auto.folds import Fold
from recblend.auto.validation import whole_lists
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.placement_splits import audience_examples
from recblend.kernels.pool import run_blocks
from recblend.ranking.features import Candidates, request_feature
from recblend.ranking.fitting import Sample
from recblend.ranking.pipeline import REFERENCE_LENGTH, Pipeline
from recblend.ranking.training_set import Lists, TrainingSet
from recblend.scoring.queries import Queries
from recblend.scoring.topk import QUERIES_A_BLOCK

SCENARIO = "audience"
# Every user is scored for each request, so only the cheap ones.
SOURCES = ("slim", "als", "sequence", "bought together, with latest events")
ACTIVITY = "the user, recent events", "the user, events of late", "the user, days of late"
HALF_LIVES = np.array([0.04, 0.25], np.float32)  # in shares of the log
PAIRS_AT_ONCE, LISTS_MEASURED = 500_000, 40


@request_feature(*ACTIVITY, kind="baseline", needs=["an audience"])
def recent_activity(candidates: Candidates) -> np.ndarray | None:
    queries, clock = candidates.queries, candidates.clock
    events = queries.histories if queries.events is None else queries.events
    if clock is None or events.times is None:
        return None
    decays = np.exp2((clock.read(events.times) - 1) / HALF_LIVES[:, None])
    is_first_of_day = np.diff(events.times // 86_400, prepend=np.nan) != 0
    is_first_of_day[events.indptr[:-1][events.lengths > 0]] = True
    sums = [np.bincount(events.users, weights, len(queries)) for weights in (*decays, decays[1] * is_first_of_day)]
    return np.log(np.array(sums) + 0.1)[:, :, None]


def audience_pipeline(known: Pipeline, counts: np.ndarray) -> Pipeline:
    """The most popular items are the reference, so a source's score says how the item compares with those."""
    sources = tuple(source for source in known.sources if source.name in SOURCES)
    reference = np.sort(np.argsort(-counts, kind="stable")[:REFERENCE_LENGTH]).astype(np.int32)
    return replace(known, sources=sources, request_features=(*known.request_features, ACTIVITY[0]), reference=reference)


def audience_features(pipeline: Pipeline, users: Queries, items: Ints) -> Floats:
    """Users by features by items."""
    return pipeline.features(replace(users, include_seen=True), SCENARIO, np.tile(items, (len(users), 1)))


def audience_samples(fold: Fold, pipeline: Pipeline, prior: Floats) -> Iterator[Sample]:
    """Who of some users chose each of some items. A few items at a time, since every pair has its features."""
    train, rng = fold.train, fold.rng(SCENARIO)
    users = np.sort(rng.permutation(np.flatnonzero(train.histories.lengths).astype(np.int32))[:AUDIENCE_USERS])
    chose = audience_examples(train, EventLog.of_histories(fold.held_out)).matrix()
    is_sampled = np.zeros(train.n_users, np.bool_)
    is_sampled[users] = True
    chances = np.sqrt(chose.with_values(is_sampled[chose.indices]).row_sums(), dtype=np.float64)
    if not (count := min(AUDIENCE_ITEMS, int(np.count_nonzero(chances)))):
        return
    items = rng.choice(train.n_items, count, replace=False, p=chances / chances.sum()).astype(np.int32)
    queries, telling = Queries.of(train, users), np.flatnonzero(prior)
    for some in np.array_split(items, -(-count * len(users) // PAIRS_AT_ONCE)):
        lists = _lists(pipeline, queries, some, chose.take(some).picked(np.tile(users, (len(some), 1))) > 0, train)
        training = TrainingSet.sampled(lists, prior[telling] @ lists.features[:, telling].astype(np.float32), rng)
        training = replace(training, features=training.features.astype(np.float32))
        yield Sample(training, whole_lists(lists.take(slice(0, LISTS_MEASURED * len(some) // count + 1))), len(users))


def _lists(pipeline: Pipeline, users: Queries, items: Ints, chose: Flags, train: Dataset) -> Lists:
    """Where nothing repeats, those who had the item are left out."""

    def block(start: int, stop: int) -> Floats:
        return audience_features(pipeline, users.take(slice(start, stop)), items).astype(np.float16)

    features = np.concatenate(run_blocks(block, len(users), QUERIES_A_BLOCK)).transpose(2, 1, 0)
    histories, labels = users.histories, chose.astype(np.float32)
    if not train.has_repeats:
        labels[histories.matrix(np.ones(len(histories.items))).picked(np.tile(items, (len(users), 1))).T > 0] = np.nan
    lists = Lists(features, labels, chose.sum(axis=1), items, np.zeros(len(items)))
    return lists._replace(baseline=lists.ndcg(np.tile(histories.lengths.astype(np.float32), (len(items), 1))))
