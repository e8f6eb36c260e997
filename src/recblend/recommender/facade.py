"""A trained model with the data that it answers from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, get_args

import numpy as np
import polars as pl

from recblend.arrays import Floats, Ints
from recblend.data import loading
from recblend.data.aliases import ById, ContextLike, HistoryLike, Id, IdsLike, TableLike, TablesLike
from recblend.data.bounds import bounded
from recblend.data.dataset import Dataset, Validation
from recblend.data.loading import AS_IT_COMES, Reading
from recblend.errors import DataError, SettingError
from recblend.kernels import pool
from recblend.models.bias import Biases, usual_biases
from recblend.models.popular import Popular, Tally
from recblend.recommender.audience import Audiences
from recblend.recommender.batches import OPTIONS, AudienceRequest, Batch, audience_request, batches
from recblend.recommender.frames import audience_frame, page_frame, parts_frame
from recblend.recommender.inputs import note_unknown, one_item, pairs_in, users_of
from recblend.recommender.placements import Ranker, ranker_for
from recblend.recommender.request import Request
from recblend.recommender.response import Response
from recblend.record import Record
from recblend.rules import Config, PlacementSpec
from recblend.scoring.pairs import predict_pairs
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Placement, Queries, side_by_side
from recblend.scoring.topk import Lists
from recblend.storage.atomic import PathLike
from recblend.storage.fingerprint import model_version
from recblend.storage.model_file import read_model, write_model
from recblend.storage.specs import ModelLike, read_spec


def seeded(data: Dataset, seed: int | None) -> Dataset:
    if not isinstance(data, Dataset):
        raise DataError(f"This takes a Dataset, not a {type(data).__name__}. recblend.load makes one.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise SettingError(f"seed must be a whole number of at least 0, not {seed!r}.")
    return data if seed is None else replace(data, seed=int(seed))


def train(
    data: Dataset,
    model: ModelLike = "auto",
    *,
    split: Validation | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Recommender:
    """Fits a model, given as an object, a name or a TOML file.

    `split` says how a model that validates itself holds data out: choose the one closest to how it will be used.
    `seed` settles every random choice. `threads` caps the threads, and never changes the result.
    """
    data = seeded(data, seed)
    if split not in (None, *get_args(Validation)):
        raise SettingError(f"split must be one of {', '.join(get_args(Validation))}, not {split!r}.")
    data = replace(data, split=split or data.split)
    settings = read_spec(model)
    with pool.threads(threads):
        return Recommender.of(settings, settings.fit(bounded(data)), data)


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(Record):
    """A trained `model` with its `data` and its `version`. It never changes, so threads can share one."""

    model: Model
    scorer: Scorer
    data: Dataset
    popular: Tally  # fills lists where the scorer has no opinion
    biases: Biases | None  # the same for ratings
    version: str  # tells one training from another; updates keep it

    @classmethod
    def of(cls, model: Model, scorer: Scorer, data: Dataset, version: str | None = None) -> Recommender:
        rates = scorer.predicts_ratings and data.feedback.has_ratings
        popular, biases = Popular().fit(data), usual_biases(data) if rates else None
        return cls(model, scorer, data, popular, biases, version or model_version(model, scorer, data))

    @classmethod
    def load(cls, path: PathLike) -> Recommender:
        """Opens a model file, of this release or an earlier one."""
        return read_model(path, cls)

    def save(self, path: PathLike) -> None:
        """Writes one file, whole or not at all. It holds the users' histories."""
        write_model(self, self.data.n_items, path)

    def recommend(
        self,
        users: IdsLike | None = None,
        k: int | None = None,
        *,
        history: HistoryLike | None = None,
        session: ContextLike | None = None,
        context: ContextLike | None = None,
        placement: str | Sequence[str] | None = None,
        config: Config | PathLike | None = None,
        filter: str | None = None,
        where: Mapping[str, object] | None = None,
        only: IdsLike | None = None,
        exclude: IdsLike | None = None,
        boost: Mapping[str, float] | None = None,
        pin: ById[int] | None = None,
        at_most: Mapping[str, int] | None = None,
        diversity: float | None = None,
        include_seen: bool | None = None,
        seen: Sequence[str] | None = None,
        explain: bool = False,
        reading: Reading = AS_IT_COMES,
    ) -> pl.DataFrame:
        """Each user's best k items: `user`, `item`, `rank`, `score`, `source` and, where known, `title`.

        - `users`: who gets a list; with nobody named, everybody.
        - `k`: the length of a list; by default the placement's own, or 10.
        - `history`: a visitor's items, a dictionary of their ratings, or a table of any users' interactions.
        - `session`, `context`: the items met just now, and those on the page, in the basket or to be reordered. Each
          is a list of items, or a table of `user` and `item`.
        - `placement`: the kind of list, built in or named in the TOML file `config`. Several make one page, with no
          item twice.
        - `filter`: a condition as in SQL's WHERE. `where` maps columns to values; `only` and `exclude` name items.
        - `boost`, `pin`, `at_most`: map conditions to factors, items to ranks, and columns to counts.
        - `diversity`: from 0 to 1, how far to spread a list over unlike items.
        - `include_seen`, `seen`: whether to list what the user has had, and the types of event that hide an item.
        - `explain`: adds the reason for each row, and the parts of its score.
        """
        arguments = locals()
        options = {name: arguments[name] for name in OPTIONS}
        frames = list(map(self.answer, batches(self.data, users, k, options, all_kept=True)))
        return frames[0] if len(frames) == 1 else pl.concat(frames)

    def recommend_in_batches(
        self, users: IdsLike | None = None, k: int | None = None, **options: Any
    ) -> Iterator[pl.DataFrame]:
        """As `recommend`, in one or more frames of bounded size."""
        return map(self.answer, batches(self.data, users, k, options))

    def answer(self, batch: Batch) -> pl.DataFrame:
        return page_frame(self.data, batch, self.respond_together(batch.requests))

    def audience(
        self,
        items: IdsLike,
        k: int = 10,
        *,
        exclude_users: IdsLike | None = None,
        include_seen: bool | None = None,
        reading: Reading = AS_IT_COMES,
    ) -> pl.DataFrame:
        """The k users most likely to take each item: `item`, `user`, `rank`, `score` and `source`.

        Those who have had an item are left out, unless the data shows repeat purchases or `include_seen` says so.
        """
        options: dict[str, Any] = {"exclude_users": exclude_users, "include_seen": include_seen, "reading": reading}
        return self.answer_audience(audience_request(self.data, items, k, **options))

    def answer_audience(self, request: AudienceRequest) -> pl.DataFrame:
        ids, items, k, excluded_users, include_seen = request
        return audience_frame(self.data, ids, *self.audience_lists(items, k, excluded_users, include_seen))

    def predict(self, pairs: TableLike, reading: Reading = AS_IT_COMES) -> pl.DataFrame:
        """`user`, `item` and `prediction` for each row of a table, or each `(user, item)` of a list."""
        users, items = pairs_in(pairs, self.data.later_reading(reading))
        positions, columns = self.data.users.find(users), self.data.items.find(items)
        distinct, rows = np.unique(positions, return_inverse=True)
        predictions = self.ratings(Queries.of(self.data, distinct), rows.astype(np.int32), columns)
        note_unknown("user", users, positions, "given typical ratings", self.data.users)
        note_unknown("item", items, columns, "given each user's typical rating", self.data.items)
        return pl.DataFrame({"user": users, "item": items, "prediction": predictions})

    def similar(self, item: Id, k: int = 10, **options: Any) -> pl.DataFrame:
        """The k items most like one: `item`, `rank`, `score`, `source` and, where known, `title`.

        Takes the rules of `recommend`.
        """
        one_item(self.data, item)
        options |= {"placement": "similar", "context": [item]}
        frame = self.recommend(None, k, **options)
        frame.drop_in_place("user")  # `drop` runs a query, which a forked process cannot.
        return frame

    def explain(
        self, user: Id | None = None, item: Id | None = None, *, history: HistoryLike | None = None
    ) -> pl.DataFrame:
        """The parts of one score, largest first: `signal`, `kind`, `amount`, and the user's `item` behind it."""
        users = users_of(self.data, None if user is None else [user], history, [], AS_IT_COMES)
        if item is None or len(users) != 1 or (user is None and history is None):
            raise SettingError("explain takes one user, or one visitor's history, and one item.")
        who, items = users.take(slice(0, 1)), np.array([one_item(self.data, item)], np.int32)
        query = Request(PlacementSpec(), who.histories, who.positions, events=who.events).queries(self.data)
        scorer = self.popular if np.isnan(self.scorer.score(query, items)).all() else self.scorer
        return parts_frame(self.data, scorer.explain(query, int(items[0])))

    def update(
        self,
        interactions: TablesLike | None = None,
        items: TablesLike | None = None,
        user_features: TablesLike | None = None,
        reading: Reading = AS_IT_COMES,
    ) -> Recommender:
        """A recommender in which these events, items and users count. Nothing is trained again."""
        return self.with_data(loading.update(self.data, interactions, items, user_features, reading))

    # The methods below work on positions, not ids.

    def with_data(self, data: Dataset) -> Recommender:
        """`data` is this recommender's own, grown as `data.updating` does."""
        with pool.threads(None):
            return Recommender.of(self.model, self.scorer.extend(data), data, self.version)

    def respond(self, request: Request) -> Response:
        if request.placement.is_popular:
            return Response.to(request, self.data, Ranker(self.popular, Popular.name, self.popular))
        return Response.to(request, self.data, self._ranker(request.placement.kind))

    def respond_together(self, requests: Sequence[Request]) -> list[Response]:
        """For the placements of one page, whose requests have the same rows. The earlier one keeps an item."""
        responses, taken = [self.respond(requests[0])], None
        for request in requests[1:]:
            taken = side_by_side(taken, responses[-1].listed)
            responses.append(self.respond(replace(request, taken=side_by_side(request.taken, taken))))
        return responses

    def audience_lists(
        self, items: Ints, k: int, excluded_users: Ints | None = None, include_seen: bool | None = None
    ) -> tuple[Lists, str]:
        """A row of user positions for each item, and their source."""
        return Audiences(self.scorer, self.model.name, self.data).lists(items, k, excluded_users, include_seen)

    def lists(self, queries: Queries, k: int) -> Lists:
        """Under no rules but the queries' own filters."""
        return self._ranker(queries.placement).rank(queries, k)

    def ratings(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        """Finite and within the scale, for each item (-1 if unknown) and the query in the row beside it."""
        if not self.data.feedback.has_ratings:
            raise DataError("The model was trained without ratings, so it predicts none. Use recommend.")
        if self.biases is None:
            raise SettingError(f"The model '{self.model.name}' ranks, but predicts no ratings. Try 'auto' or 'mf'.")
        predictions = predict_pairs(self.scorer, queries, rows, items)
        if (open_ := np.isnan(predictions)).any():
            predictions[open_] = predict_pairs(self.biases, queries, rows[open_], items[open_])
            predictions[items < 0] = self.biases.predict_unlisted(queries)[rows[items < 0]]
        return predictions

    def _ranker(self, placement: Placement) -> Ranker:
        return ranker_for(placement, self.scorer, self.model.name, self.data, self.popular)

    def is_sound(self) -> bool:
        return self.biases is None or self.scorer.predicts_ratings

    def __repr__(self) -> str:
        return f"<Recommender: {self.model.name}, {self.data.n_users:,} users, {self.data.n_items:,} items>"
