"""The mixed hybrid: one list in which the members take turns."""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.hybrids.members import (
    Combined,
    Names,
    Team,
    below_any_place,
    names_behind,
    shared_among,
    with_places,
)
from recblend.kernels.blending import take_turns
from recblend.models.als import ALS
from recblend.models.content import Content
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Member, Scorer, picked
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting
from recblend.scoring.topk import MAX_K, best_eligible


@dataclass(frozen=True)
class Mixed(Team):
    """Each member fills a share of the list, in proportion to its weight, with its own best items."""

    name = "mixed"
    members: tuple[Member, ...] = (Member(ALS(content=0), 0.6), Member(Content(), 0.4))
    places: int = setting(200, "The places that are filled in turns; the rest go by score", 1, MAX_K)

    def fit(self, data: Dataset) -> MixedScorer:
        models, shares = zip(*(member for member in self.members if member.weight), strict=True)
        scorers, names = tuple(model.fit(data) for model in models), tuple(model.name for model in models)
        return MixedScorer(scorers, names, shares, self.places)


@dataclass(frozen=True, eq=False)
class MixedScorer(Combined):
    """A score is 1 over the item's place. Turns go to eligible items only, so the shares hold under any filter."""

    members: tuple[Scorer, ...]
    names: tuple[str, ...]
    shares: tuple[float, ...]
    places: int

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        return self.members

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return picked(self._mixed([member.score(queries) for member in self.members], queries)[0], items)

    def similar(self, queries: Queries) -> Floats:
        return self._mixed([member.similar(queries) for member in self.members], queries)[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        scores, choices = self._mixed([member.score(query) for member in self.members], query)
        says = [(member, choices[0, items] == place) for place, member in enumerate(self.members)]
        return shared_among(says, query, items, scores[0, items], Mixed.name)

    def sources(self, queries: Queries, items: Ints) -> Names:
        _, choices = self._mixed([member.score(queries) for member in self.members], queries)
        return names_behind(self.members, self.names, choices[np.arange(len(queries))[:, None], items], queries, items)

    def _mixed(self, answers: list[Floats], queries: Queries) -> tuple[Floats, Ints]:
        """Every item's score, and the member that it comes from."""
        scores = below_any_place(answers[0])
        choices = np.zeros(scores.shape, np.int32)
        for member, answer in enumerate(answers[1:], 1):
            if (unscored := np.isnan(scores)).any():
                np.copyto(scores, below_any_place(answer), where=unscored)
                np.copyto(choices, member, where=unscored)
        n_items = scores.shape[1]
        lists = np.stack([best_eligible(answer, queries, min(self.places, n_items))[0] for answer in answers])
        merged, pickers = take_turns(lists, np.array(self.shares, np.float64), n_items)
        row, place = np.nonzero(merged >= 0)
        choices[row, merged[row, place]] = pickers[row, place]
        return with_places(scores, merged), choices

    def is_sound(self) -> bool:
        return 0 < len(self.members) == len(self.names) == len(self.shares) and min(self.places, *self.shares) > 0
