"""An evaluation in plain words: who was left out, and what the figures allow one to say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recblend.data.dataset import Dataset
from recblend.data.reading.table import counted
from recblend.evaluation.figures import Figure
from recblend.evaluation.measures import Measure
from recblend.evaluation.statistics import SIGNIFICANCE
from recblend.evaluation.truth import Nouns, Truth

ENOUGH_USERS = 100
TIES_NAMED = 2


@dataclass(frozen=True)
class Counts:
    """Who and what the lists were judged on. A user counts once, however many folds they are in."""

    held_out_users: int
    judged_users: int
    users_without_history: int
    users_with_nothing_relevant: int
    held_out_rows: int
    judged_rows: int
    rows_of_users_without_history: int
    rows_not_relevant: int
    rows_already_in_training: int
    rows_of_new_items: int

    @classmethod
    def of(cls, truths: Sequence[Truth]) -> Counts:
        def distinct(groups: list[np.ndarray]) -> int:
            return int(np.count_nonzero(np.bincount(np.concatenate(groups))))

        held_out = distinct([np.flatnonzero(truth.held_out.lengths) for truth in truths])
        asked = distinct([truth.test_users for truth in truths])
        judged = distinct([truth.test_users[truth.is_judged] for truth in truths])
        rows = sum(len(truth.held_out.items) for truth in truths)
        relevant = sum(len(truth.relevant.indices) for truth in truths)
        judged_rows = sum(int(truth.relevant.lengths[truth.is_judged].sum()) for truth in truths)
        return cls(
            *(held_out, judged, asked - judged, held_out - asked),
            *(rows, judged_rows, relevant - judged_rows, rows - relevant),
            sum(truth.already_known for truth in truths),
            sum(int(truth.held_out.item_counts[truth.item_counts == 0].sum()) for truth in truths),
        )

    def notes(self, nouns: Nouns, has_ratings: bool) -> list[str]:
        not_relevant = "not liked, so not relevant" if has_ratings else "negative, such as returns, so not relevant"
        left_out = [
            (self.users_with_nothing_relevant, nouns.subject, "with nothing relevant held out"),
            (self.users_without_history, "user", "with no history, reported apart as new users"),
            (self.rows_not_relevant, "held-out row", not_relevant),
            (self.rows_of_users_without_history, "relevant row", "of users with no history"),
            (self.rows_already_in_training, "row", "whose user and item are paired in training too"),
        ]
        reasons = "; ".join(f"{counted(count, noun)} {why}" for count, noun, why in left_out if count)
        notes = [
            f"Lists were judged for {self.judged_users:,} of {counted(self.held_out_users, nouns.subject)} with "
            f"held-out data, on {self.judged_rows:,} of {counted(self.held_out_rows, 'held-out row')}.",
            reasons and f"Left out: {reasons}.",
            self.rows_of_new_items
            and f"{counted(self.rows_of_new_items, 'held-out row')} of {nouns.listed}s with no events in training "
            "counted too.",
        ]
        return [note for note in notes if isinstance(note, str) and note]


def unused_rows(data: Dataset) -> list[str]:
    """The rows of the log that reading left out, and those that belong to no user."""
    summary, anonymous = data.summary, len(data.anonymous.items)
    left_out = sum(count for _, count in summary.left_out)
    total = max(summary.rows_used + left_out, anonymous, 1)
    sentences = []
    if left_out:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in summary.left_out)
        sentences.append(f"{percent(left_out / total)} of the {total:,} rows were not used: {reasons}.")
    if anonymous:
        sentences.append(
            f"{percent(anonymous / total)} of the {total:,} rows have no user. Their baskets and sessions help in "
            "training, and are tested only by a placement other than for-you."
        )
    return sentences


def verdict(measure: Measure, ranked: Sequence[Figure], nouns: Nouns) -> str:
    """One sentence on figures that are in order, best first."""
    best, others = ranked[0], ranked[1:]
    score = f"{measure.label} {number(best.value)}"
    if (best.users or 0) < ENOUGH_USERS:
        return (
            f"Too few {nouns.subject}s to judge: this split leaves {best.users}, and a choice needs about "
            f"{ENOUGH_USERS} or more. Try more folds or another split."
        )
    if not others:
        return f"{best.model} has {score}; no other model could be compared with it."
    if close := [figure for figure in others if not figure.is_worse]:
        names = [f"{figure.model} ({number(figure.value)}, {p_text(figure.p_value)})" for figure in close]
        if len(names) > TIES_NAMED:
            names[1:] = [f"{len(names) - 1} other models"]
        return f"{best.model} leads with {score}, but this data cannot tell it from {joined(names, 'or')}."
    second = others[0]
    ratio = best.value / second.value if second.value else None
    lead = "ahead of" if ratio is None else f"{abs(ratio - 1):.1%} better than" if ratio < 2 else f"{ratio:.1f} times"
    return (
        f"{best.model} is best: {score}, {lead} {second.model} ({number(second.value)}), "
        f"and the lead is beyond noise ({p_text(second.p_value)})."
    )


def number(value: float) -> str:
    return f"{value:.4f}" if abs(value) < 100 else f"{value:,.1f}"


def interval_text(figure: Figure) -> str:
    return "" if figure.low is None or figure.high is None else f"{number(figure.low)} to {number(figure.high)}"


def margin(figure: Figure) -> str:
    """Half the interval's width."""
    return "" if figure.low is None or figure.high is None else f"±{number((figure.high - figure.low) / 2)}"


def with_margin(figure: Figure) -> str:
    return f"{number(figure.value)} {margin(figure)}".strip()


def p_text(p_value: float | None) -> str:
    if p_value is None:
        return ""
    if p_value < SIGNIFICANCE and round(p_value, 3) == round(SIGNIFICANCE, 3):
        return f"p < {SIGNIFICANCE:.2f}"
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def standing(figure: Figure) -> str:
    return "best" if figure.is_best else f"{'worse' if figure.is_worse else 'not distinct'}, {p_text(figure.p_value)}"


def seconds_text(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def percent(share: float) -> str:
    """Never rounds a little to nothing."""
    return f"{share:.0%}" if share >= 0.095 or not share else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def joined(names: Sequence[str], word: str = "and") -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {word} {names[-1]}"
