"""`similar`, where sessions show which items people weigh against each other."""

import numpy as np
import polars as pl
import pytest

import recblend as rb

THEMES, ITEMS, SESSIONS, NEW = 12, 144, 2400, 500


@pytest.fixture(scope="module")
def trained():
    """A session looks at four items of one theme. A user's sessions have nothing in common, nor has a colour."""
    rng, rows = np.random.default_rng(0), []
    for session in range(SESSIONS):
        items = THEMES * rng.choice(ITEMS // THEMES, 4, replace=False) + rng.integers(THEMES)
        rows += [(session % 150, item, 1_700_000_000 + 3600 * session + n, session) for n, item in enumerate(items)]
    events = pl.DataFrame(rows, schema=["user", "item", "timestamp", "session_id"], orient="row")
    items = {"item": list(range(ITEMS)), "colour": [f"c{item // THEMES}" for item in range(ITEMS)]}
    return rb.train(rb.load(events, items), rb.Auto(shortlist=60, lists=3000))


def test_similar_items_are_those_of_the_same_sessions(trained):
    assert any(line.strip().startswith("similar items:") for line in trained.scorer.summary)
    for item in 3, 40, 77:
        assert (trained.similar(item, k=8)["item"] % THEMES == item % THEMES).all()


def test_an_item_that_nobody_has_seen_gets_items_with_its_content(trained):
    updated = trained.update(items={"item": [NEW], "colour": ["c5"]})
    assert (updated.similar(NEW, k=8)["item"] // THEMES == 5).all()


def test_the_parts_of_a_score_add_up_for_a_known_item_and_a_new_one(trained):
    updated = trained.update(items={"item": [NEW], "colour": ["c5"]})
    for item in 3, NEW:
        lists = updated.recommend([7], placement="similar", context=[item], k=30, explain=True)
        parts = lists.select(pl.sum_horizontal("collaborative", "content", "popularity", "baseline")).to_series()
        np.testing.assert_allclose(parts, lists["score"], atol=1e-3)
