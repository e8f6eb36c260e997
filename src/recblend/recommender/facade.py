"""A trained model with the data that it answers from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, get_args

import numpy as np
import polars as pl

from recblend.arrays import Floats, Ints
from recblend.data import loading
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
from recblend.storage.specs import read_spec


def seeded(data: Dataset, seed: int | None) -> Dataset:
    if not isinstance(data, Dataset):
        raise DataError(f"This takes a Dataset, not a {type(data).__name__}. recblend.load makes one.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise SettingError(f"seed must be a whole number of at least 0, not {seed!r}.")
    return data if seed is None else replace(data, seed=int(seed))


def train(
    data: Dataset,
    model: Model | PathLike = "auto",
    *,
    split: Validation | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Recommender:
    """Fits a model, given as an object, a name or a TOML file.

    `split` says how a model that validates itself cuts the data: as the questions that it will be asked.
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
    """Never changes, so threads can share one. Methods that take ids come first; the others work on positions."""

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
        return read_model(path, cls)

    def save(self, path: PathLike) -> None:
        write_model(self, self.data.n_items, path)

    def recommend(
        self,
        users: Any = None,
        k: int | None = None,
        *,
        history: Any = None,
        session: Any = None,
        context: Any = None,
        placement: str | Sequence[str] | None = None,
        config: Config | PathLike | None = None,
        filter: str | None = None,
        where: Mapping[str, Any] | None = None,
        only: Any = None,
        exclude: Any = None,
        boost: Mapping[str, float] | None = None,
        pin: Mapping[Any, int] | None = None,
        at_most: Mapping[str, int] | None = None,
        diversity: float | None = None,
        include_seen: bool | None = None,
        seen: Sequence[str] | None = None,
        explain: bool = False,
        reading: Reading = AS_IT_COMES,
    ) -> pl.DataFrame:
        """Each user's best k items: `user`, `item`, `rank`, `score`, `source` and, where known, `title`.

        `users`, `only` and `exclude` are ids or tables of them; with nobody named, everybody gets a list.
        `history` is a visitor's items, a dictionary of their ratings, or a table of any users' interactions.
        `context` (on the page, in the basket, or to be reordered) and `session` (met just now) are lists of items, or
        tables of `user` and `item`. Several placements make one page, with no item twice.
        `filter` is a condition as in SQL's WHERE. `where` maps columns to values, `boost` conditions to factors, `pin`
        items to ranks, and `at_most` columns to counts. `seen` names the types of event that hide an item.
        """
        arguments = locals()
        options = {name: arguments[name] for name in OPTIONS}
        frames = list(map(self.answer, batches(self.data, users, k, options, all_kept=True)))
        return frames[0] if len(frames) == 1 else pl.concat(frames)

    def recommend_in_batches(self, users: Any = None, k: int | None = None, **options: Any) -> Iterator[pl.DataFrame]:
        """As `recommend`, in one or more frames of bounded size."""
        return map(self.answer, batches(self.data, users, k, options))

    def answer(self, batch: Batch) -> pl.DataFrame:
        return page_frame(self.data, batch, self.respond_together(batch.requests))

    def audience(
        self,
        items: Any,
        k: int = 10,
        *,
        exclude_users: Any = None,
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

    def predict(self, pairs: Any, reading: Reading = AS_IT_COMES) -> pl.DataFrame:
        """`user`, `item` and `prediction` for each row of a table, or each `(user, item)` of a list."""
        users, items = pairs_in(pairs, self.data.later_reading(reading))
        positions, columns = self.data.users.find(users), self.data.items.find(items)
        distinct, rows = np.unique(positions, return_inverse=True)
        predictions = self.ratings(Queries.of(self.data, distinct), rows.astype(np.int32), columns)
        note_unknown("user", users, positions, "given typical ratings", self.data.users)
        note_unknown("item", items, columns, "given each user's typical rating", self.data.items)
        return pl.DataFrame({"user": users, "item": items, "prediction": predictions})

    def similar(self, item: Any, k: int = 10, **options: Any) -> pl.DataFrame:
        """The k items most like one: `item`, `rank`, `score`, `source` and, where known, `title`."""
        one_item(self.data, item)
        options |= {"placement": "similar", "context": [item]}
        frame = self.recommend(None, k, **options)
        frame.drop_in_place("user")  # `drop` runs a query, which a forked process cannot.
        return frame

    def explain(self, user: Any = None, item: Any = None, *, history: Any = None) -> pl.DataFrame:
        """The parts of one score, largest first: `signal`, `kind`, `amount`, and the user's `item` behind it."""
        users = users_of(self.data, None if user is None else [user], history, [], AS_IT_COMES)
        if item is None or len(users) != 1 or (user is None and history is None):
            raise SettingError("explain takes one user, or one visitor's history, and one item.")
        who, items = users.take(slice(0, 1)), np.array([one_item(self.data, item)], np.int32)
        query = Request(PlacementSpec(), who.histories, who.positions, events=who.events).queries(self.data)
        scorer = self.popular if np.isnan(self.scorer.score(query, items)).all() else self.scorer
        return parts_frame(self.data, scorer.explain(query, int(items[0])))

    def update(
        self, interactions: Any = None, items: Any = None, user_features: Any = None, reading: Reading = AS_IT_COMES
    ) -> Recommender:
        """A recommender in which these events, items and users count. Nothing is trained again."""
        return self.with_data(loading.update(self.data, interactions, items, user_features, reading))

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
