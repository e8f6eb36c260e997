"""The verdict on a live experiment, in figures and in plain words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from recblend.evaluation.sequential import ALPHA, LEAST_ACTIVE_USERS, LEAST_USERS, Lift, Sample, is_split_off, lift
from recblend.rules.experiment import Experiment

Outcome = Literal["too-early", "unclear", "better", "worse"]
WIDEST_WORDED = 9.0  # An interval that reaches ten times the control says nothing yet.


class Comparison(NamedTuple):
    """Of one variant with the control."""

    outcome: Outcome
    lift: Lift | None
    text: str


class Verdict(NamedTuple):
    comparisons: list[Comparison]  # for each variant but the control
    warning: str | None

    @property
    def text(self) -> str:
        return " ".join(dict.fromkeys(comparison.text for comparison in self.comparisons))


def verdict(experiment: Experiment, samples: Sequence[Sample]) -> Verdict:
    """`samples` has one for each variant. The chance of any false finding is shared among the comparisons."""
    control, *others = (variant.name for variant in experiment.variants)
    lifts = [lift(samples[0], sample, ALPHA / len(others)) for sample in samples[1:]]
    comparisons = [_compared(name, control, one, experiment.goal) for name, one in zip(others, lifts, strict=True)]
    return Verdict(comparisons, _split_warning(experiment, [sample.users for sample in samples]))


def _compared(variant: str, control: str, found: Lift | None, goal: str) -> Comparison:
    if found is None:
        deed = "click" if goal == "clicks" else "purchase" if goal == "purchases" else "purchase that has a price"
        needed = f"{LEAST_USERS} users in each variant, and {LEAST_ACTIVE_USERS} with a {deed}"
        return Comparison("too-early", None, f"It is too early to tell: a verdict needs at least {needed}.")
    less = "less" if goal == "revenue" else "fewer"
    estimate, low, high = map(_percent, found)
    if found.low > 0:
        text = f"“{variant}” is better than “{control}”: {estimate} more {goal} per user (between {low} and {high})."
        return Comparison("better", found, text)
    if found.high < 0:
        text = f"“{variant}” is worse than “{control}”: {estimate} {less} {goal} per user (between {high} and {low})."
        return Comparison("worse", found, text)
    if found.high > WIDEST_WORDED:
        return Comparison("too-early", None, f"It is too early to tell “{variant}” from “{control}”.")
    bounds = f"anything from {low} {less} to {high} more {goal} per user"
    return Comparison("unclear", found, f"No clear difference yet: “{variant}” may get {bounds} than “{control}”.")


def _percent(share: float) -> str:
    return f"{abs(share):.1%}" if abs(share) < 0.01 else f"{abs(share):,.0%}"


def _split_warning(experiment: Experiment, users: Sequence[int]) -> str | None:
    if not is_split_off(users, [variant.share for variant in experiment.variants]):
        return None
    split = ", ".join(
        f"“{variant.name}” has {count / sum(users):.1%} of the users for a share of {variant.share:.1%}"
        for variant, count in zip(experiment.variants, users, strict=True)
    )
    return f"The split of traffic is off, so do not trust the verdict: {split}. Do one variant's requests fail?"
