"""Trains a ranker on a lesson, checks it on lists that it has not seen, and keeps a simpler one that does better."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints
from recblend.auto.evidence import Evidence
from recblend.auto.learners import Examples, learn_blend, learn_forest, learn_network, learn_odds, learn_odds_forest
from recblend.auto.lessons import Lesson
from recblend.auto.ranker import Ranker
from recblend.kernels.pool import run_blocks, run_each
from recblend.kernels.sparse import bounds_of

FEWEST_LISTS_TO_LEARN, FEWEST_LISTS_FOR_TREES = 20, 200
SAMPLED_A_LIST = 50
TREES, MOST_TREES_A_FOLD, LIKING_TREES = 200, 60, 0.4  # the last as a share of the others
FEWEST_VERDICTS = 200  # of each kind
ENOUGH_LIKES = 15_000  # But for new items, where what is scarce is items.
HIT = 0.002  # an item's share of all likes, past which each counts for less in a lesson on new items


@dataclass(frozen=True)
class Verdict:
    """Mean NDCG@10 on validation lists."""

    lists: int
    choice: str
    chosen: float
    best_signal: str
    best: float
    popular: float

    def __str__(self) -> str:
        return (
            f"{self.choice} {self.chosen:.3f}; best single signal ({self.best_signal}) {self.best:.3f}; "
            f"popularity {self.popular:.3f} ({self.lists:,} lists)"
        )


def teach(
    lesson: Lesson | None, evidence: Evidence, rng: np.random.Generator, steadying: float = 0.0
) -> tuple[Ranker, Verdict | None]:
    """With too little to learn from, signals count as they do in choosing the shortlist.

    `steadying` adds some of that plain blend to a learned ranker, for lessons that turn on a few items' fortunes.
    """
    pulls = np.array([signal.pull for signal in evidence.signals], np.float32)
    prior = np.pad(pulls / pulls.sum(), (0, len(evidence.traits.labels)))
    if lesson is None or np.count_nonzero(lesson.liked.any(axis=1)) < FEWEST_LISTS_TO_LEARN:
        return Ranker(prior, np.zeros_like(prior)), None
    is_content = np.array([kind == "content" for _, kind in evidence.labels])
    of_new_items = evidence.reference is not None
    course = _Course.of(lesson, prior, of_new_items, rng)
    spurns_content = is_content.any() and not of_new_items and not course.gains_from(is_content)
    options = (course.without(is_content) if spurns_content else course).rankers(steadying, rng)
    singles = run_each(lambda place: lesson.ndcg(lesson.features[:, place]), range(len(pulls)))
    best = int(np.argmax([marks.mean() for marks in singles]))
    name, alone = evidence.signals[best].name, np.eye(len(prior), dtype=np.float32)[best]
    options[f"{name} alone"] = Ranker(alone, course.centres), singles[best]
    choice = next(iter(options))
    for simpler, (_, marks) in options.items():
        choice = simpler if _is_better(marks, options[choice][1], lesson.groups) else choice
    ranker, marks = options[choice]
    choice += " without content" if spurns_content and not choice.endswith("alone") else ""
    figures = float(marks.mean()), name, float(singles[best].mean()), float(lesson.popular.mean())
    return _levelled(ranker, lesson), Verdict(len(marks), choice, *figures)


@dataclass(frozen=True, eq=False)
class _Course:
    """Where likes are few, meeting an item is learned apart from liking it, since every event teaches those two."""

    lesson: Lesson
    examples: Examples
    pleased: Flags | None  # for each chosen row of the examples; None where likes alone count as chosen
    folds: Ints  # of the examples' lists
    centres: Floats
    spreads: Floats  # 0 for a feature that is not to be used
    prior: Floats

    @classmethod
    def of(cls, lesson: Lesson, prior: Floats, of_new_items: bool, rng: np.random.Generator) -> _Course:
        """The chosen items and a sample of the others, mostly from the top, of the lists that hold a chosen one."""
        likes, others = np.count_nonzero(lesson.liked), np.count_nonzero(lesson.met & ~lesson.liked)
        apart = min(likes, others) >= FEWEST_VERDICTS and (of_new_items or likes < ENOUGH_LIKES)
        chosen, held_out = (lesson.met, lesson.events) if apart else (lesson.liked, lesson.relevant.lengths)
        chances = (np.arange(lesson.items.shape[1]) + 10.0) ** -0.7
        chances = np.minimum(1, chances * SAMPLED_A_LIST / chances.sum())
        useful = chosen.sum(axis=1) > 0
        kept = (chosen | (rng.random(chosen.shape) < chances)) & (lesson.items >= 0) & useful[:, None]
        lists, places = np.nonzero(kept)
        features, liked = lesson.features[lists, :, places], chosen[kept].astype(np.float32)
        centres = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        features -= centres
        if of_new_items:  # Or the ranker would learn the looks of a few hits by heart.
            items = lesson.items[kept]
            liked *= (1 + np.bincount(items, liked)[items] / (HIT * liked.sum())) ** -0.3
        bounds = bounds_of(kept[useful].sum(axis=1))
        # Between each user counting the same, as in the metrics, and each like, which is less noisy.
        weights = held_out[useful] ** -0.5
        weights *= chosen.sum() / (weights @ np.add.reduceat(liked, bounds[:-1]))
        log_counts = np.where(liked > 0, 0, -np.log(chances[places])).astype(np.float32)
        examples, spreads = Examples(features, liked, log_counts, bounds, weights.astype(np.float32)), features.std(0)
        pleased = lesson.liked[chosen] if apart else None
        return cls(lesson, examples, pleased, lesson.folds[useful], centres, spreads * (spreads > 1e-4), prior)

    def without(self, features: Flags) -> _Course:
        return replace(self, spreads=self.spreads * ~features, prior=self.prior * ~features)

    def gains_from(self, features: Flags) -> bool:
        """Whether blends learned on half of the folds fit the other half better with these features than without."""
        halves = [self.examples.take(_places(self.folds % 2 == half)) for half in (0, 1)]
        if not all(map(len, halves)):
            return True

        def loss(task: tuple[_Course, int]) -> float:
            course, half = task
            weights = learn_blend(halves[half], course.prior, course.spreads, course.prior)
            return halves[1 - half].loss(halves[1 - half].features @ weights)

        losses = run_each(loss, [(course, half) for course in (self, self.without(features)) for half in (0, 1)])
        return sum(losses[:2]) < sum(losses[2:])

    def rankers(self, steadying: float, rng: np.random.Generator) -> dict[str, tuple[Ranker, Doubles]]:
        """With their marks, the most elaborate first. That is a mean of rankers, each marked on the fold it missed."""
        weights = learn_blend(self.examples, self.prior, self.spreads, self.prior)
        blend = Ranker(weights, self.centres, liking=self._liking(np.ones(len(self.folds), np.bool_))[0])
        folds = np.unique(self.lesson.folds).tolist()
        if len(self.examples) < FEWEST_LISTS_FOR_TREES or not np.ptp(self.folds):
            return {"a linear blend": (blend, self._marks([blend] * len(folds)))}
        trees, seeds = min(MOST_TREES_A_FOLD, TREES // len(folds)), rng.integers(2**31, size=len(folds)).tolist()

        def learn(place: int) -> tuple[Ranker, Ranker]:
            seen = self.examples.take(_places(self.folds != folds[place]))
            own = Ranker(learn_blend(seen, self.prior, self.spreads, blend.weights), self.centres)
            network, weights = learn_network(seen, own.weights, self.spreads, np.random.default_rng(seeds[place]))
            forest = learn_forest(seen, own.weights, self.spreads, trees, seeds[place])
            both = Ranker.mean([replace(own, forest=forest), replace(own, weights=weights, network=network)])
            plain, corrected = self._liking(self.folds != folds[place], round(LIKING_TREES * trees), seeds[place])
            steadied = both.weights + np.float32(steadying) * self.prior
            return replace(own, liking=plain), replace(both, weights=steadied, liking=corrected)

        blends, rankers = zip(
            *run_blocks(lambda place, _: learn(place), len(folds), 1, "Teaching a ranker"), strict=True
        )
        return {
            "a learned ranker": (Ranker.mean(rankers), self._marks(rankers)),
            "a linear blend": (blend, self._marks(blends)),
        }

    def _liking(self, lists: Flags, trees: int = 0, seed: int = 0) -> tuple[Ranker | None, Ranker | None]:
        """From the items that were met on these lists: a linear one, and the same corrected by trees."""
        if self.pleased is None:
            return None, None
        met, marked = self.examples.liked > 0, np.repeat(lists, np.diff(self.examples.bounds))
        features, pleased = self.examples.features[met & marked], self.pleased[marked[met]]
        weights, level = learn_odds(features, pleased, self.spreads)
        plain, start = Ranker(weights, self.centres, level), features @ weights + np.float32(level)
        forest = learn_odds_forest(features, pleased, start, self.spreads, trees, seed) if trees else None
        return plain, replace(plain, forest=forest)

    def _marks(self, rankers: Sequence[Ranker]) -> Doubles:
        lesson, scores = self.lesson, np.empty(self.lesson.items.shape, np.float32)
        for fold, ranker in zip(np.unique(lesson.folds), rankers, strict=True):
            scores[lesson.folds == fold] = _scores(ranker, lesson.features, _places(lesson.folds == fold))
        return lesson.ndcg(scores)


def _is_better(marks: Doubles, others: Doubles, groups: Ints) -> bool:
    """By more than a standard error, with the lists of a group taken together."""
    gains = np.bincount(groups, marks - others)
    return bool(gains.sum() > np.sqrt(gains @ gains))


def _levelled(ranker: Ranker, lesson: Lesson) -> Ranker:
    """Shifted so that `exp(score)` averages 1 over all the items that the lists were chosen from."""
    listed = _places(lesson.items[:, 0] >= 0)
    sample = listed[:: 1 + len(listed) // 500]
    scores = np.where(lesson.items[sample] >= 0, _scores(ranker, lesson.features, sample), -np.inf)
    shortlisted = (lesson.liked.sum(axis=1) / lesson.relevant.lengths * lesson.choices).mean()
    return replace(ranker, level=float(np.log(shortlisted) - np.logaddexp.reduce(scores, axis=1).mean()))


def _scores(ranker: Ranker, features: Floats, rows: Ints) -> Floats:
    return np.concatenate(run_blocks(lambda start, stop: ranker.score(features[rows[start:stop]]), len(rows), 16))


def _places(marked: Flags) -> Ints:
    return np.flatnonzero(marked).astype(np.int32)
