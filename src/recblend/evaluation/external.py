"""Lists and predictions that another tool made, brought to the shape of recblend's own."""

from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Floats, Ints
from recblend.data.histories import Histories
from recblend.data.loading import Reading, read_facts
from recblend.data.splits import Cut
from recblend.errors import DataError
from recblend.evaluation.truth import Answers, Truth
from recblend.evaluation.wording import counted
from recblend.kernels.sparse import bounds_of

PREDICTION_COLUMNS = ("prediction", "predicted", "estimate", "est")


def external_answers(name: str, source: Any, reading: Reading, cut: Cut, truth: Truth, k: int) -> Answers:
    """From `user`, `item` and either `prediction`, or `rank` or `score`. With none, a list is in the rows' order."""
    facts = read_facts(source, "item", reading)
    if facts.authors is None:
        raise DataError(f"The answers '{name}' have no user column. Lists have the columns user, item and rank.")
    users, items = truth.users.find(facts.authors), truth.items.find(facts.ids)
    for role, theirs, positions, ours in (
        ("user", facts.authors, users, truth.users),
        ("item", facts.ids, items, truth.items),
    ):
        if not (positions >= 0).any():
            raise DataError(
                f"The answers '{name}' have no {role} in common with the data. "
                f"Theirs look like {theirs.head(3).to_list()}, and the data's like {ours.values.head(3).to_list()}."
            )
    columns = {column.name.strip().lower(): column for column in facts.columns}
    rows = pl.DataFrame({"user": users, "item": items})
    if found := [column for column in PREDICTION_COLUMNS if column in columns]:
        return Answers(None, _predictions(name, rows.with_columns(value=_numbers(name, columns[found[0]])), truth))
    if "rank" in columns:
        rows = rows.with_columns(order=_numbers(name, columns["rank"])).sort("order", maintain_order=True)
    elif "score" in columns:
        # Equal scores go in random order, for the rows' own order may follow the truth.
        rows = rows.with_columns(order=-_numbers(name, columns["score"]))
        rows = rows[cut.train.rng(len(rows)).permutation(len(rows))].sort("order", maintain_order=True)
    elif unclear := [column.name for column in facts.columns if column.dtype.is_numeric()]:
        raise DataError(
            f"The answers '{name}' have a column '{unclear[0]}'. Name it rank, score or prediction, or drop it."
        )
    return _lists(rows, cut, truth, k)


def _lists(ordered: pl.DataFrame, cut: Cut, truth: Truth, k: int) -> Answers:
    """An unknown, repeated or already seen item keeps its place, and is a miss."""
    rows = ordered.with_columns(
        place=pl.int_range(pl.len()).over("user"), is_first=pl.struct("user", "item").is_first_distinct()
    )
    rows = rows.filter(pl.col("place") < k, pl.col("user") >= 0)
    users, places, items = (rows[column].to_numpy() for column in ("user", "place", "item"))
    everybody = np.full((len(truth.users), places.max(initial=0) + 1), -1, np.int32)
    everybody[users, places] = np.where(rows["is_first"].to_numpy(), items, -1)
    lists = everybody[truth.test_users]
    unanswered = int((truth.is_judged & ~np.isin(truth.test_users, users)).sum())
    seen = _seen(everybody, cut.known, truth) if truth.placement == "for-you" else 0
    notes = [
        (unanswered, f"no list for {counted(unanswered, 'judged user')}, who score 0."),
        (unknown := int((items < 0).sum()), f"the data does not know {counted(unknown, 'listed item')}."),
        (seen, f"the users had {counted(seen, 'listed item')} in training."),
    ]
    return Answers(lists, None, notes=tuple(note for count, note in notes if count))


def _seen(lists: Ints, known: Histories, truth: Truth) -> int:
    items = lists[lists >= 0]
    listed = Histories(
        bounds_of((lists >= 0).sum(axis=1)), items, np.ones(len(items), np.float32), None, len(truth.items)
    )
    return int(listed.are_among(known).sum())


def _predictions(name: str, rows: pl.DataFrame, truth: Truth) -> Floats:
    """Leaving out the hard pairs would flatter a tool, so each held-out rating needs its prediction."""
    if not truth.feedback.has_ratings:
        raise DataError(f"The answers '{name}' are predicted ratings, and the data has no ratings.")
    wanted = pl.DataFrame({"user": truth.held_out.users, "item": truth.held_out.items})
    joined = wanted.join(rows.unique(), on=["user", "item"], how="left", maintain_order="left")
    if len(joined) > len(wanted):
        raise DataError(f"The answers '{name}' give one user and item several different predictions. Keep one.")
    if missing := joined["value"].null_count():
        user, item, _ = joined.filter(pl.col("value").is_null()).row(0)
        raise DataError(
            f"The answers '{name}' lack {missing:,} of the {len(wanted):,} held-out ratings, such as user "
            f"{truth.users.values[user]!r} with item {truth.items.values[item]!r}. --save-split writes all the pairs."
        )
    return joined["value"].cast(pl.Float32).to_numpy()


def _numbers(name: str, column: pl.Series) -> pl.Series:
    numbers = column.cast(pl.Float64, strict=False)
    if (bad := ~numbers.cast(pl.Float32).is_finite().fill_null(False)).any():
        row = bad.arg_true()[0]
        raise DataError(
            f"The answers '{name}' have {column[row]!r} as the {column.name} of row {row + 1}, not a number."
        )
    return numbers
