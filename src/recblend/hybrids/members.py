"""What the hybrids have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recblend.arrays import Flags, Floats, Ints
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


class Combined(Scorer, ABC):
    """A hybrid's scorer. It explains a whole list at once, because each member must first score the catalogue."""

    @property
    @abstractmethod
    def scorers(self) -> tuple[Scorer, ...]:
        """The members. Unless the hybrid says otherwise, a rating comes from the first that predicts it."""

    @abstractmethod
    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]: ...

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        ratings = predictions(self.scorers[0], queries, items)
        for scorer in self.scorers[1:]:
            if (gaps := np.isnan(ratings)).any():
                ratings = np.where(gaps, predictions(scorer, queries, items), ratings)
        return ratings

    @property
    def predicts_ratings(self) -> bool:
        return any(scorer.predicts_ratings for scorer in self.scorers)

    @property
    def summary(self) -> tuple[str, ...]:
        return tuple(line for scorer in self.scorers for line in scorer.summary)


def predictions(scorer: Scorer, queries: Queries, items: Ints | None) -> Floats:
    """A member's predicted ratings; no opinion if it predicts none."""
    if scorer.predicts_ratings:
        return scorer.predict(queries, items)
    return np.full((len(queries), queries.histories.n_items) if items is None else items.shape, np.nan, np.float32)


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
    return np.minimum(Normalised.of(scores, "min-max").values - 1, 0)


def with_places(scores: Floats, lists: Ints) -> Floats:
    """Writes 1, 1/2, 1/3... over the scores of each row's list, which is padded with -1."""
    row, place = np.nonzero(lists >= 0)
    scores[row, lists[row, place]] = 1 / (1 + place)
    return scores


def reasons_of(scorer: Scorer, query: Queries, items: Ints, wanted: Flags) -> list[Explanation]:
    """A member's explanation of each wanted item, on which it must have an opinion; empty for the others."""
    found = iter(scorer.explain_each(query, items[wanted]) if wanted.any() else ())
    return [next(found) if is_wanted else Explanation() for is_wanted in wanted]


def shared_among(
    members: Sequence[tuple[Scorer, Flags | bool]], query: Queries, items: Ints, scores: Floats, signal: str
) -> list[Explanation]:
    """For scores that are no sums. The members that had a say in an item, as marked beside each, share its score
    equally, each in proportion to its own reasons."""
    by_member = [reasons_of(one, query, items, say & ~np.isnan(one.score(query, items)[0])) for one, say in members]
    explanations = []
    for score, *reasons in zip(scores.tolist(), *by_member, strict=True):
        sized = [(one, size) for one in reasons if (size := sum(abs(part.amount) for part in one.parts))]
        resized = Explanation.joined(one.scaled(abs(score) / size / len(sized)) for one, size in sized)
        explanations.append(resized.adding_up_to(score, signal))
    return explanations
