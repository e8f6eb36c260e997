"""Placements, rules and audiences on the cluster give what one machine does."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import recblend as rb
from recblend.demo.shop import generated

SHOP = generated(300)
CLOSE = {"rel_tol": 1e-4, "abs_tol": 1e-5}
PAGES = SHOP.orders.drop_nulls().group_by(user="customer_id", maintain_order=True).agg(item=pl.col("sku").last())


@pytest.fixture(scope="module")
def trained():
    return rb.train(rb.load(SHOP.orders, SHOP.products), "ease")


@pytest.mark.parametrize(
    "options",
    [
        {"filter": "stock > 0", "boost": {"margin > 0.4": 2}, "pin": {"ink-dune-red": 2}, "at_most": {"brand": 2}},
        {"placement": ["basket", "buy-again", "trending"], "context": PAGES, "filter": "brand = context.brand"},
        {"users": range(1, 301), "placement": "rerank", "context": SHOP.products["sku"].head(20).to_list()},
    ],
    ids=["rules", "page", "rerank"],
)
def test_lists_are_those_of_one_machine(cluster, trained, options):
    batches = list(cluster.recommend_in_batches(trained, **options))
    assert len(batches) > 1
    assert_frame_equal(pl.concat(batches), trained.recommend(**options), **CLOSE)


def test_audiences_are_those_of_one_machine(cluster, trained):
    items = SHOP.products["sku"].head(9)
    assert_frame_equal(cluster.audience(trained, items, 5), trained.audience(items, 5), **CLOSE)
