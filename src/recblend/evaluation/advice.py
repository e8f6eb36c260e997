"""What to do about an evaluation, in sentences: which model to ship, and whom the best one fails."""

from typing import TYPE_CHECKING

from recblend.evaluation.figures import Figure
from recblend.evaluation.measures import MEASURES, Measure
from recblend.evaluation.segments import FEWEST_IN_A_SEGMENT, HISTORY, POPULARITY, Segment
from recblend.evaluation.wording import joined, number, percent, seconds_text

if TYPE_CHECKING:
    from recblend.evaluation.results import Results

# A tied model is preferred to the leader if it loses at most this share of the score, and saves this much time.
SMALL_LOSS, TIMES_QUICKER, SECONDS_SAVED = 0.05, 3.0, 5.0


def what_to_ship(results: Results) -> str:
    best, *others = results.ranked
    if not results.has_enough_users:
        return "Do not choose a model by these figures."
    if not others:
        return f"Compare {best.model} with another model before you choose."
    tied = [figure for figure in others if not figure.is_worse]
    if not tied:
        return f"Ship {best.model}."
    costs = {figure.model: cost for figure in (best, *tied) if (cost := _cost(results, figure.model)) is not None}
    close = [one.model for one in tied if one.model in costs and abs(one.value - best.value) <= SMALL_LOSS * best.value]
    if close and best.model in costs:
        quickest = min(close, key=costs.__getitem__)
        if costs[best.model] >= max(TIMES_QUICKER * costs[quickest], costs[quickest] + SECONDS_SAVED):
            return (
                f"Ship {quickest}: it is within {SMALL_LOSS:.0%} of {best.model}, and trains and answers in "
                f"{seconds_text(costs[quickest])} against {seconds_text(costs[best.model])}."
            )
    return (
        f"Ship {best.model}, the likeliest to be best. If you already run "
        f"{joined([figure.model for figure in tied], 'or')}, this is no reason to switch."
    )


def _cost(results: Results, model: str) -> float | None:
    """Seconds to train and to answer. Unknown for another tool's lists, and for a model that came trained."""
    train, answer = results.seconds(model).values()
    return None if train is None or answer is None else train + answer


def weaknesses(results: Results) -> list[str]:
    """Of the best model. Groups with too few users are passed over."""
    sentences = [
        _without_a_hit(results),
        _by_history(results),
        _cold_users(results),
        _by_popularity(results),
        _beaten(results),
    ]
    return [sentence for sentence in sentences if sentence]


def _best_in(results: Results, measure: Measure, by: str) -> list[tuple[Segment, Figure]]:
    return [
        (segment, figure)
        for segment in results.groups_by(by)
        for figure in results.figures(measure, segment)
        if figure.model == results.best and (figure.users or 0) >= FEWEST_IN_A_SEGMENT
    ]


def _without_a_hit(results: Results) -> str | None:
    if results.metric.kind == "error":
        return None
    k = results.metric.k
    missed = 1 - results.value(results.best, f"hit_rate@{k}")
    return f"{percent(missed)} of the lists of {results.best} have no relevant {results.nouns.listed} in the top {k}."


def _by_history(results: Results) -> str | None:
    metric, who = results.metric, f"{results.nouns.subject}s"
    groups = [(segment, figure) for segment, figure in _best_in(results, metric, HISTORY) if not segment.is_cold]
    if len(groups) < 2:
        return None
    groups.sort(key=lambda group: group[1].value)
    (_, lowest), (_, highest) = groups[0], groups[-1]
    if (lowest.high or 0) >= (highest.low or 0):
        return (
            f"{results.best} does about as well for {who} with short histories as with long ones: {metric.label} runs "
            f"from {number(lowest.value)} to {number(highest.value)}, and the intervals overlap."
        )
    (worst, at_worst), *_, (best, at_best) = groups[::-1] if metric.kind == "error" else groups
    return (
        f"{results.best} does worst for {who} with {worst.label}: {metric.label} {number(at_worst.value)}, against "
        f"{number(at_best.value)} for those with {best.label}."
    )


def _cold_users(results: Results) -> str | None:
    for segment, figure in _best_in(results, results.metric, HISTORY):
        if segment.is_cold:
            return (
                f"For the {figure.users:,} {segment.label}, who have no history, {results.best} has "
                f"{results.metric.label} {number(figure.value)}, against {number(results.ranked[0].value)} overall."
            )
    return None


def _by_popularity(results: Results) -> str | None:
    if results.metric.kind == "error":
        groups = _best_in(results, results.metric, POPULARITY)
        parts = [f"{number(figure.value)} on {segment.label}" for segment, figure in groups]
        return f"{results.best} has {results.metric.label} {joined(parts)}." if parts else None
    groups = _best_in(results, MEASURES["recall"].at(results.metric.k), POPULARITY)
    parts = [f"{percent(figure.value)} of the {segment.label}" for segment, figure in groups]
    return f"Of what is relevant, it finds {joined(parts)}." if parts else None


def _beaten(results: Results) -> str | None:
    """The groups in which another model is significantly better."""
    wins: dict[str, list[str]] = {}
    for by in HISTORY, POPULARITY:
        for segment, figure in _best_in(results, results.metric, by):
            if figure.is_worse:
                winner = next(one.model for one in results.figures(results.metric, segment) if one.is_best)
                has_noun = by == POPULARITY or segment.is_cold
                label = segment.label if has_noun else f"{results.nouns.subject}s with {segment.label}"
                wins.setdefault(winner, []).append(label)
    parts = [f"{model} on {joined(labels)}" for model, labels in wins.items()]
    return f"It is beaten by {', and by '.join(parts)}." if parts else None
