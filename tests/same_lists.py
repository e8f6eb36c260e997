"""Compares what a cluster has trained with what one machine has."""

import pytest
from polars.testing import assert_frame_equal


def assert_same_lists(ours, theirs):
    """Shards add in another order, so a few items whose scores differ only by rounding may change places."""
    found, expected = ours.recommend(k=5), theirs.recommend(k=5)
    is_swapped = found["item"] != expected["item"]
    assert_frame_equal(found.filter(~is_swapped), expected.filter(~is_swapped), rel_tol=1e-3, abs_tol=1e-4)
    assert is_swapped.sum() <= len(found) / 1000
    for user, item, score in expected.with_columns(found["item"]).filter(is_swapped)["user", "item", "score"].rows():
        assert theirs.recommend([user], only=[item])["score"].item() == pytest.approx(score, rel=1e-5)
