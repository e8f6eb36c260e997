"""Trains a ranker on a lesson, checks it on users that it has not seen, and keeps the simplest that does best."""

from dataclasses import dataclass, replace

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints
from recblend.auto.evidence import Evidence
from recblend.auto.learners import Examples, learn_blend, learn_forest, learn_network
from recblend.auto.lessons import Lesson
from recblend.auto.ranker import Forest, Network, Ranker
from recblend.kernels.pool import run_blocks, run_each
from recblend.kernels.sparse import bounds_of

FEWEST_LISTS_TO_LEARN, FEWEST_LISTS_FOR_TREES = 20, 200
K = dict(neg=50, wp=0.5, gate=True)


@dataclass(frozen=True)
class Verdict:
    """Mean NDCG@10 on validation lists."""

    lists: int
    choice: str
    chosen: float
    best_signal: str
    best: float
    popular: float
    spurns_content: bool

    def __str__(self) -> str:
        return (
            f"{self.choice} {self.chosen:.3f}{', without content' if self.spurns_content else ''}; "
            f"best single signal ({self.best_signal}) {self.best:.3f}; popularity {self.popular:.3f}"
            f" ({self.lists:,} lists)"
        )


def teach(
    lesson: Lesson | None, evidence: Evidence, rng: np.random.Generator, gate: bool = True
) -> tuple[Ranker, Verdict | None]:
    pulls = np.array([signal.pull for signal in evidence.signals], np.float32)
    prior = np.pad(pulls / pulls.sum(), (0, len(evidence.traits.labels)))
    if lesson is None or np.count_nonzero(lesson.liked.any(axis=1)) < FEWEST_LISTS_TO_LEARN:
        return Ranker(prior, np.zeros_like(prior)), None
    examples, lists, centres = _sampled(lesson, rng)
    spreads = examples.features.std(axis=0)
    spreads *= spreads > 1e-4
    folds = np.unique(lesson.folds, return_inverse=True)[1]
    is_content = np.array([kind == "content" for _, kind in evidence.labels])
    uses_content = bool(is_content.any()) and (
        not gate or _content_helps(examples, folds[lists], prior, spreads, is_content)
    )
    if not uses_content:
        prior, spreads = prior * ~is_content, spreads * ~is_content
    blend = Ranker(learn_blend(examples, prior, spreads), centres)
    options = {"a linear blend": (blend, lesson.ndcg(_scores(blend, lesson.features)))}
    if len(examples) >= FEWEST_LISTS_FOR_TREES and np.ptp(folds[lists]):
        options = {"a learned ranker": _corrected(blend, examples, spreads, lesson, folds, lists, rng)} | options
    singles = run_each(lambda place: lesson.ndcg(lesson.features[:, place]), range(len(evidence.signals)))
    best = int(np.argmax([marks.mean() for marks in singles]))
    name, alone = evidence.signals[best].name, np.eye(len(prior), dtype=np.float32)[best]
    options[f"{name} alone"] = Ranker(alone, centres), singles[best]
    choice = next(iter(options))
    for simpler, (_, marks) in options.items():
        choice = simpler if _is_better(marks, options[choice][1], lesson.users) else choice
    ranker, marks = options[choice]
    verdict = Verdict(
        len(marks),
        choice,
        float(marks.mean()),
        name,
        float(singles[best].mean()),
        float(lesson.popular.mean()),
        is_content.any() and not uses_content,
    )
    return _levelled(ranker, lesson), verdict


def _sampled(lesson: Lesson, rng: np.random.Generator) -> tuple[Examples, Ints, Floats]:
    """The liked items and a sample of the others, mostly from the top, of the lists that hold a liked one."""
    chances = (np.arange(lesson.items.shape[1]) + 10.0) ** -0.7
    chances = np.minimum(1, chances * K["neg"] / chances.sum())
    useful = lesson.liked.any(axis=1)
    kept = (lesson.liked | (rng.random(lesson.liked.shape) < chances)) & (lesson.items >= 0) & useful[:, None]
    queries, places = np.nonzero(kept)
    features, liked = lesson.features[queries, :, places], lesson.liked[kept]
    centres = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    features -= centres
    # Between each user counting the same, as in the metrics, and each like counting the same, which is less noisy.
    weights = lesson.relevant.lengths[useful] ** -float(K["wp"])
    weights /= np.average(weights, weights=lesson.liked[useful].sum(axis=1))
    log_counts = np.where(liked, 0, -np.log(chances[places])).astype(np.float32)
    bounds = bounds_of(kept[useful].sum(axis=1))
    examples = Examples(features, liked.astype(np.float32), log_counts, bounds, weights.astype(np.float32))
    return examples, np.flatnonzero(useful).astype(np.int32), centres


def _content_helps(examples: Examples, folds: np.ndarray, prior: Floats, spreads: Floats, is_content: Flags) -> bool:
    """Whether blends learned on half of the users fit the other half better with content than without."""
    halves = [examples.take(_places(folds % 2 == half)) for half in (0, 1)]
    if not all(map(len, halves)):
        return True

    def loss(task: tuple[int, Flags]) -> float:
        half, used = task
        other = halves[1 - half]
        return other.loss(other.features @ learn_blend(halves[half], prior * used, spreads * used))

    losses = run_each(loss, [(half, used) for used in (np.ones_like(is_content), ~is_content) for half in (0, 1)])
    return sum(losses[:2]) < sum(losses[2:])


def _corrected(
    blend: Ranker,
    examples: Examples,
    spreads: Floats,
    lesson: Lesson,
    folds: np.ndarray,
    lists: Ints,
    rng: np.random.Generator,
) -> tuple[Ranker, Doubles]:
    """The mean of several rankers, each of which learned without some users and is marked on those."""
    seeds = rng.integers(2**31, size=folds.max() + 1).tolist()

    def learn(fold: int) -> tuple[Forest, Network, Floats]:
        seen = examples.take(_places(folds[lists] != fold))
        network, change = learn_network(seen, blend.weights, spreads, np.random.default_rng(seeds[fold]))
        return learn_forest(seen, blend.weights, spreads, seeds[fold]), network, change

    def mean_of(learned: list[tuple[Forest, Network, Floats]]) -> Ranker:
        forests, networks, changes = zip(*learned, strict=True)
        weights = blend.weights + np.mean(changes, axis=0) / 2
        return replace(blend, weights=weights, forest=Forest.mean(forests, 0.5), network=Network.mean(networks, 0.5))

    learned, scores = run_each(learn, range(len(seeds))), np.empty(lesson.items.shape, np.float32)
    for fold in range(len(seeds)):
        scores[folds == fold] = _scores(mean_of([learned[fold]]), lesson.features, _places(folds == fold))
    return mean_of(learned), lesson.ndcg(scores)


def _is_better(marks: Doubles, others: Doubles, users: Ints) -> bool:
    """By more than a standard error, with each user's lists taken together."""
    gains = np.bincount(users, marks - others)
    return bool(gains.sum() > np.sqrt(gains @ gains))


def _levelled(ranker: Ranker, lesson: Lesson) -> Ranker:
    """Shifted so that `exp(score)` averages 1 over all the items that the lists were chosen from."""
    sample = np.arange(0, len(lesson.items), 1 + len(lesson.items) // 500, dtype=np.int32)
    sample = sample[lesson.items[sample, 0] >= 0]
    scores = np.where(lesson.items[sample] >= 0, _scores(ranker, lesson.features, sample), -np.inf)
    shortlisted = (lesson.liked.sum(axis=1) / lesson.relevant.lengths * lesson.choices).mean()
    return ranker.raised(np.log(shortlisted) - np.logaddexp.reduce(scores, axis=1).mean()) if len(sample) else ranker


def _scores(ranker: Ranker, features: Floats, rows: Ints | None = None) -> Floats:
    chosen = np.arange(len(features)) if rows is None else rows
    blocks = run_blocks(lambda start, stop: ranker.score(features[chosen[start:stop]]), len(chosen), 32)
    return np.concatenate([np.empty((0, features.shape[2]), np.float32), *blocks])


def _places(marked: Flags) -> Ints:
    return np.flatnonzero(marked).astype(np.int32)
