"""Held-out examples, against the rows of the log that they came from."""

import numpy as np
import polars as pl
import pytest
from orders import orders

import recblend as rb
from recblend.data.placement_splits import all_events, audience_examples, examples_of, groups_of, split_at, split_off

LOG = orders()
START = LOG["timestamp"].quantile(0.8)
PAST, LATER = LOG.filter(pl.col("timestamp") <= START), LOG.filter(pl.col("timestamp") > START, pl.col("quantity") > 0)
BASKETS = [
    (user, set(items)) for _, user, items in LATER.group_by("basket", "user", maintain_order=True).agg("item").rows()
]


@pytest.fixture(scope="module")
def data():
    return rb.load(LOG)


def rows_of(histories, ids):
    return [set(ids.values.gather(histories.matrix().row(row)[0])) for row in range(len(histories))]


def examples(data, placement):
    found = examples_of(placement, *split_at(data, START), np.random.default_rng(0))
    users = [None if user < 0 else data.users.values[user] for user in found.users.tolist()]
    return list(zip(users, rows_of(found.context, data.items), rows_of(found.relevant, data.items), strict=True))


@pytest.mark.parametrize(
    ("placement", "given"), [("bought-together", lambda size: 1), ("basket", lambda size: min(size // 2, 5))]
)
def test_a_basket_is_divided_into_context_and_answer(data, placement, given):
    found = examples(data, placement)
    assert [(user, context | relevant) for user, context, relevant in found] == [
        one for one in BASKETS if len(one[1]) > 1
    ]
    assert all(
        len(context) == given(len(context) + len(relevant)) and not context & relevant for _, context, relevant in found
    )
    assert any(user is None for user, _, _ in found)


def test_buy_again_asks_for_the_items_that_the_user_bought_before(data):
    before = set(PAST.filter(pl.col("quantity") > 0).drop_nulls().select("user", "item").rows())
    repeats = [(user, {item for item in items if (user, item) in before}) for user, items in BASKETS]
    assert [(user, relevant) for user, _, relevant in examples(data, "buy-again")] == [one for one in repeats if one[1]]


def test_rerank_mixes_a_basket_with_items_that_are_not_in_it(data):
    for (_, context, relevant), (_, basket) in zip(examples(data, "rerank"), BASKETS, strict=True):
        assert relevant == context & basket and len(context) > len(relevant) == min(len(basket), 10)


def test_the_order_of_a_reranked_context_says_nothing(data):
    found = examples_of("rerank", *split_at(data, START), np.random.default_rng(0))
    places = np.arange(len(found.context.items)) - found.context.indptr[found.context.users]
    relative = (places + 0.5) / found.context.lengths[found.context.users]
    assert relative[found.context.are_among(found.relevant)].mean() == pytest.approx(0.5, abs=0.05)


def test_an_audience_is_the_known_users_who_bought_the_item_later(data):
    buyers = LATER.filter(pl.col("user").is_in(PAST["user"].implode()))
    found = rows_of(audience_examples(*split_at(data, START)), data.users)
    assert found == [set(buyers.filter(item=item)["user"]) for item in data.items.values]


def test_without_baskets_a_users_day_stands_in():
    log = LOG.drop("basket").drop_nulls()
    days = LATER.drop_nulls().group_by("user", pl.col("timestamp") // 86_400).agg("item")
    found = [(user, sorted(relevant)) for user, _, relevant in examples(rb.load(log), "trending")]
    assert sorted(found) == sorted((user, sorted(set(items))) for user, _, items in days.rows())


def test_where_a_day_holds_one_event_a_users_later_events_stand_in():
    log = LOG.drop_nulls().unique(["user", "item"], keep="first", maintain_order=True).drop("basket", "quantity")
    log = log.with_columns(timestamp=START + (pl.int_range(pl.len()) - 2000) * 86_400)
    later = log.filter(pl.col("timestamp") > START).group_by("user").agg("item")
    found = {user: relevant for user, _, relevant in examples(rb.load(log), "trending")}
    assert found == {user: set(items) for user, items in later.rows()}


def test_a_basket_is_on_one_side_only(data):
    log = all_events(data)
    train, later = split_off(data, groups_of(log, "basket") % 5 == 0)
    kept = all_events(train)
    assert not set(kept.baskets) & set(later.baskets) and len(kept.items) + len(later.items) == len(LOG)
