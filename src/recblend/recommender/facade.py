"""A trained model with the data that it answers from."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset, Validation
from recblend.data.histories import Histories
from recblend.data.loading import AS_IT_COMES, Reading, facts_in_log, read_events, read_fact_tables
from recblend.data.updating import updated
from recblend.errors import DataError, RecblendWarning, SettingError
from recblend.kernels import pool
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.models.bias import Biases, usual_biases
from recblend.models.popular import Popular, Tally
from recblend.progress import track
from recblend.recommender.asking import allowed_items, audience_of, note_unknown, one_item, pairs_in
from recblend.recommender.frames import lists_frame
from recblend.recommender.reasons import REASON_SCHEMA, Reason, parts_frame, reason_for
from recblend.record import Record
from recblend.scoring.diversity import POOL, checked_diversity, diversified, item_vectors
from recblend.scoring.explanation import Explanation
from recblend.scoring.pairs import predict_pairs
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.topk import Lists, checked_k, top_k
from recblend.storage.atomic import PathLike
from recblend.storage.fingerprint import fingerprint
from recblend.storage.model_file import read_model, write_model
from recblend.storage.specs import read_spec

FALLBACK = "fallback:"
ROWS_A_BATCH = 200_000
BYTES_A_ROW = 64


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
        return Recommender.of(settings, settings.fit(data), data)


class Batch(NamedTuple):
    """Brings its own histories, so it can be answered anywhere."""

    users: pl.Series
    queries: Queries
    k: int
    diversity: float
    explain: bool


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
        return cls(model, scorer, data, popular, biases, version or fingerprint(model.name, model, scorer, data))

    @classmethod
    def load(cls, path: PathLike) -> Recommender:
        return read_model(path, cls)

    def save(self, path: PathLike) -> None:
        write_model(self, self.data.n_items, path)

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        only: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        include_seen: bool = False,
        diversity: float = 0.0,
        explain: bool = False,
        reading: Reading = AS_IT_COMES,
    ) -> pl.DataFrame:
        """Each user's best k items: `user`, `item`, `rank`, `score`, `source` and, where known, `title`.

        `users`, `only` and `exclude` are ids or tables of them; with neither users nor a history, everybody asks.
        `history` is a visitor's items, a dictionary of their ratings, or a table of any users' interactions.
        `where` maps a column of the catalogue to a value, or to values of which one must match.
        """
        batches = self.batches(
            users,
            k,
            history=history,
            only=only,
            exclude=exclude,
            where=where,
            include_seen=include_seen,
            diversity=diversity,
            explain=explain,
            reading=reading,
            all_kept=True,
        )
        frames = list(map(self.answer, batches))
        return frames[0] if len(frames) == 1 else pl.concat(frames)

    def recommend_in_batches(self, users: Any = None, k: int = 10, **options: Any) -> Iterator[pl.DataFrame]:
        """As `recommend`, in one or more frames of bounded size."""
        return map(self.answer, self.batches(users, k, **options))

    def batches(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        only: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        include_seen: bool = False,
        diversity: float = 0.0,
        explain: bool = False,
        reading: Reading = AS_IT_COMES,
        fewest: int = 1,
        all_kept: bool = False,
    ) -> Iterator[Batch]:
        """The questions, in runs of users whose answers have a bounded size: `fewest` runs, if there are users enough.

        `all_kept` says that the caller will hold all the answers at once, so that they must fit in memory.
        """
        k, diversity = checked_k(k), checked_diversity(diversity)
        audience = audience_of(self.data, users, history, reading)
        allowed = allowed_items(self.data, only, exclude, where, reading)
        count, n_items = len(audience), self.data.n_items
        eligible = n_items if allowed is None else int(np.count_nonzero(allowed))
        if not eligible:
            warnings.warn("No item passes the filters, so every list is empty.", RecblendWarning, stacklevel=3)
        if all_kept and (rows := count * min(k, eligible)) > 10 * ROWS_A_BATCH:
            require_memory(BYTES_A_ROW * rows, f"A table of {rows:,} rows", "Lower k, or use recommend_in_batches.")
        size = ROWS_A_BATCH // max(min(k, n_items), POOL if diversity or explain else 1)
        size = min(max(size, 32), max(-(-count // fewest), 256))
        for start in track(range(0, count, size), "Recommending") if count > size else [0]:
            some = audience.slice(start, size)
            yield Batch(some.ids, some.queries(self.data, allowed, include_seen), k, diversity, explain)

    def answer(self, batch: Batch) -> pl.DataFrame:
        users, queries, k, diversity, explain = batch
        lists = self.lists(queries, k, diversity)
        frame = lists_frame(self.data, lists, self.sources(queries, lists), users)
        if not explain:
            return frame
        reasons = [reason.row() for row in range(len(queries)) for reason in self.reasons(queries, lists, row)]
        return frame.hstack(pl.DataFrame(reasons, schema=REASON_SCHEMA))

    def predict(self, pairs: Any, reading: Reading = AS_IT_COMES) -> pl.DataFrame:
        """`user`, `item` and `prediction` for each row of a table, or each `(user, item)` of a list."""
        users, items = pairs_in(pairs, reading)
        positions, columns = self.data.users.find(users), self.data.items.find(items)
        askers, rows = np.unique(positions, return_inverse=True)
        predictions = self.ratings(Queries.of(self.data, askers), rows.astype(np.int32), columns)
        note_unknown("user", users, positions, "given typical ratings")
        note_unknown("item", items, columns, "given each user's typical rating")
        return pl.DataFrame({"user": users, "item": items, "prediction": predictions})

    def similar(self, item: Any, k: int = 10, *, where: Mapping[str, Any] | None = None) -> pl.DataFrame:
        """The k items most like one: `item`, `rank`, `score`, `source` and, where known, `title`."""
        allowed = allowed_items(self.data, None, None, where, AS_IT_COMES)
        lists = self.similar_lists(one_item(self.data, item), k, allowed)
        return lists_frame(self.data, lists, self.similar_sources(lists), None)

    def explain(self, user: Any = None, item: Any = None, *, history: Any = None) -> pl.DataFrame:
        """The parts of one score, largest first: `signal`, `kind`, `amount`, and the user's `item` behind it."""
        audience = audience_of(self.data, None if user is None else [user], history, AS_IT_COMES)
        if item is None or len(audience) != 1 or (user is None and history is None):
            raise SettingError("explain takes one user, or one visitor's history, and one item.")
        query, items = audience.queries(self.data), np.array([one_item(self.data, item)], np.int32)
        scorer = self.popular if np.isnan(self.scorer.score(query, items)).all() else self.scorer
        return parts_frame(self.data, scorer.explain(query, int(items[0])))

    def update(
        self, interactions: Any = None, items: Any = None, user_features: Any = None, reading: Reading = AS_IT_COMES
    ) -> Recommender:
        """A recommender in which these events, items and users count. Nothing is trained again."""
        events = None if interactions is None else read_events(interactions, reading)
        item_facts = read_fact_tables(items, "item", reading)
        item_facts += [] if events is None else facts_in_log(events, item_facts, self.data.catalogue.table.columns)
        user_facts = read_fact_tables(user_features, "user", reading)
        return self.with_data(updated(self.data, events, item_facts, user_facts))

    def with_data(self, data: Dataset) -> Recommender:
        """`data` is this recommender's own, grown as `data.updating` does."""
        with pool.threads(None):
            return Recommender.of(self.model, self.scorer.extend(data), data, self.version)

    def lists(self, queries: Queries, k: int, diversity: float = 0.0) -> Lists:
        if not diversity:
            return top_k(self.scorer, queries, k, self.popular)
        return diversified(top_k(self.scorer, queries, max(k, POOL), self.popular), k, diversity, self._item_vectors)

    def similar_lists(self, item: int, k: int, allowed: NDArray[np.bool_] | None = None) -> Lists:
        like = np.array([self.data.feedback.plain_like], np.float32)
        history = Histories(np.arange(2), np.array([item], np.int32), like, None, self.data.n_items)
        return top_k(self.scorer, Queries(history, self.data.feedback, None, allowed), k, self.popular, similar=True)

    def similar_sources(self, lists: Lists) -> NDArray[np.str_]:
        return np.where(lists.from_fallback, FALLBACK + Popular.name, self.model.name)

    def sources(self, queries: Queries, lists: Lists) -> str | NDArray[np.object_]:
        """What produced each listed item, or all of them. An answer that knows nothing of its user is a fallback."""
        names = self.scorer.sources(queries, np.maximum(lists.items, 0))
        lengths = queries.histories.lengths
        if names is None and np.count_nonzero(lengths) == len(lengths) and not np.count_nonzero(lists.from_fallback):
            return self.model.name
        own = np.array(self.model.name, object)  # One string for all cells, where plain text is copied into each.
        names = np.full(lists.items.shape, own) if names is None else names.astype(object)
        names[queries.cold] = FALLBACK + names[queries.cold]
        names[lists.from_fallback] = FALLBACK + Popular.name
        return names

    def reasons(self, queries: Queries, lists: Lists, row: int) -> list[Reason]:
        """One for each item of one list."""
        query, listed = queries.take(slice(row, row + 1)), lists.items[row] >= 0
        items, fallen = lists.items[row, listed], lists.from_fallback[row, listed]
        found: list[Explanation] = self.scorer.explain_each(query, items[~fallen]) if not fallen.all() else []
        found += self.popular.explain_each(query, items[fallen])
        return [reason_for(self.data, query, item, one) for item, one in zip(items.tolist(), found, strict=True)]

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

    @cached_property
    def _item_vectors(self) -> Sparse:
        return item_vectors(self.data)

    def is_sound(self) -> bool:
        return self.biases is None or self.scorer.predicts_ratings

    def __repr__(self) -> str:
        return f"<Recommender: {self.model.name}, {self.data.n_users:,} users, {self.data.n_items:,} items>"
