"""What the hybrids have in common."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recblend.arrays import Floats, Ints
from recblend.errors import LimitError, SettingError
from recblend.hybrids.normalising import Normalised
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Member, Model, Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.settings import Setting

Names = NDArray[np.object_]

MAX_MEMBERS = 16
WEIGHT = Setting("A member's weight", 0, 1e6)


@dataclass(frozen=True)
class Team(Model, ABC):
    """A hybrid of any number of weighted members, each given as a model or as `(model, weight)`."""

    members: tuple[Member, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.members, list | tuple):
            raise SettingError(f"{self.name}: members must be a list of (model, weight), not {self.members!r}.")
        if len(self.members) > MAX_MEMBERS:
            raise LimitError(f"{self.name}: a hybrid can have {MAX_MEMBERS} members at most, not {len(self.members)}.")
        object.__setattr__(self, "members", tuple(self._checked(member) for member in self.members))
        if not any(weight for _, weight in self.members):
            raise SettingError(f"{self.name}: at least one member must have a weight above 0.")
        super().__post_init__()

    def _checked(self, member: object) -> Member:
        match member:
            case Model():
                return Member(member)
            case (Model() as model, weight):
                return Member(model, WEIGHT.checked(weight, float, f"{self.name}: the weight of {model.name}"))
        raise SettingError(f"{self.name}: each member must be a model or (model, weight), not {member!r}.")


def predictions(scorer: Scorer, queries: Queries, items: Ints | None) -> Floats:
    """A member's predicted ratings; no opinion if it predicts none."""
    if scorer.predicts_ratings:
        return scorer.predict(queries, items)
    return np.full((len(queries), queries.histories.n_items) if items is None else items.shape, np.nan, np.float32)


def first_prediction(scorers: Sequence[Scorer], queries: Queries, items: Ints | None) -> Floats:
    """Each rating from the first of these that predicts it."""
    ratings = predictions(scorers[0], queries, items)
    if len(scorers) == 1 or not np.isnan(ratings).any():
        return ratings
    return np.where(np.isnan(ratings), first_prediction(scorers[1:], queries, items), ratings)


def names_behind(
    scorers: Sequence[Scorer], names: Sequence[str], choices: Ints, queries: Queries, items: Ints
) -> Names:
    """The name of the member chosen for each item or, where that member picks among members too, of its pick."""
    behind = np.array(names, object)[choices]
    for member in np.unique(choices):
        inner = scorers[member].sources(queries, items)
        if inner is not None:
            behind = np.where(choices == member, inner, behind)
    return behind


def below_any_place(scores: Floats) -> Floats:
    """The same order, from -1 to 0: for the items that follow a list which `with_places` marks."""
    return Normalised.of(scores, "min-max").values - 1


def with_places(scores: Floats, lists: Ints) -> Floats:
    """Writes 1, 1/2, 1/3... over the scores of each row's list, which is padded with -1."""
    row, place = np.nonzero(lists >= 0)
    scores[row, lists[row, place]] = 1 / (1 + place)
    return scores


def shared_among(scorers: Sequence[Scorer], query: Queries, item: int, score: float, signal: str) -> Explanation:
    """For a score that is no sum: the members with an opinion share it equally, each in proportion to its reasons."""
    only = np.array([item], np.int32)
    reasons = [scorer.explain(query, item) for scorer in scorers if not np.isnan(scorer.score(query, only).item())]
    sizes = [sum(abs(part.amount) for part in reason.parts) for reason in reasons]
    resized = (one.scaled(abs(score) / size / len(reasons)) for one, size in zip(reasons, sizes, strict=True) if size)
    return Explanation.joined(resized).adding_up_to(score, signal)
