import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import sample_dataset

import recblend as rb
from recblend.kernels import pool, sparse
from recblend.kernels.searching import count_up_to, look_up
from recblend.kernels.select import select_best, select_listed
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import Base, select_touched, sparse_product
from recblend.scoring import links
from recblend.scoring.queries import Queries


def whole_numbers(rng, height, width, density):
    """Their sums are exact, and often tie."""
    return (rng.integers(-3, 4, (height, width)) * (rng.random((height, width)) < density)).astype(np.float32)


@pytest.mark.parametrize("seed", range(10))
def test_a_sparse_product_is_the_dense_one_with_each_column_once(seed):
    rng = np.random.default_rng(seed)
    left, right = whole_numbers(rng, 9, 30, rng.random()), whole_numbers(rng, 30, 50, rng.random() ** 2)
    product = sparse_product(Sparse.of(left), Sparse.of(right))
    assert_array_equal(product.dense(), left @ right)
    assert_array_equal(product.lengths, (np.abs(left) @ np.abs(right) > 0).sum(axis=1))


@pytest.mark.parametrize("seed", range(20))
def test_selecting_from_sparse_rows_and_a_base_equals_selecting_from_their_sum(seed):
    rng = np.random.default_rng(seed)
    rows, (base,) = whole_numbers(rng, 7, 300, rng.random() ** 3), whole_numbers(rng, 1, 300, 0.8)
    barred = Sparse.of(rng.random(rows.shape) < 0.2)
    asked = rng.random(300) < rng.choice([1, 0.5, 0.02]), barred.indptr, barred.indices, int(rng.choice([1, 10, 300]))
    found = select_touched(Sparse.of(rows), Base.of(base), *asked)
    assert_array_equal(found, select_best(rows + base, *asked))


@pytest.mark.parametrize("seed", range(10))
def test_selecting_from_shortlists_equals_selecting_from_rows_with_no_other_scores(seed):
    rng = np.random.default_rng(seed)
    scores, columns = whole_numbers(rng, 7, 300, 0.8), rng.integers(-1, 300, (7, 150), dtype=np.int32)
    barred = Sparse.of(rng.random(scores.shape) < 0.2)
    asked = rng.random(300) < rng.choice([1, 0.5]), barred.indptr, barred.indices, int(rng.choice([1, 10, 300]))
    found = select_listed(columns, np.take_along_axis(scores, columns, axis=1), *asked)
    is_listed = (columns[:, :, None] == np.arange(300)).any(axis=1)
    assert_array_equal(found, select_best(np.where(is_listed, scores, np.float32(np.nan)), *asked))


@pytest.mark.parametrize("model", [rb.RP3(neighbours=5), rb.ItemKNN(), rb.Sequence(), rb.EASE(head=30)], ids=str)
def test_on_a_large_catalogue_link_models_list_the_same_items(model, monkeypatch):
    rec = rb.train(sample_dataset(), model)
    queries = Queries.of(rec.data, np.arange(-1, 40, dtype=np.int32), allowed=np.arange(60) % 4 > 0)
    expected = rec.lists(queries, 8)
    monkeypatch.setattr(links, "MOST_ITEMS_FOR_DENSE_PASSES", 10)
    assert rec.scorer.best(queries, 8) is not None
    assert_array_equal(rec.lists(queries, 8).items, expected.items)
    assert_allclose(rec.lists(queries, 8).scores, expected.scores, rtol=1e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_transposing_in_shares_keeps_each_column_in_row_order(threads, monkeypatch):
    monkeypatch.setattr(sparse, "ENTRIES_TO_SHARE", 10)
    matrix = whole_numbers(np.random.default_rng(0), 90, 40, 0.5)
    with pool.threads(threads):
        for found, expected in zip(Sparse.of(matrix).transposed().arrays, Sparse.of(matrix.T).arrays, strict=True):
            assert_array_equal(found, expected)


@pytest.mark.parametrize("size", [0, 1, 2, 7, 1000])
def test_searches_agree_with_numpy_and_with_a_dictionary(size):
    rng = np.random.default_rng(size)
    numbers, wanted = np.sort(rng.integers(-50, 2000, size)), rng.integers(-60, 2100, 700)
    assert_array_equal(count_up_to(numbers, wanted), np.searchsorted(numbers, wanted, "right"))
    places = {number: place for place, number in enumerate(numbers)}
    assert_array_equal(look_up(numbers, np.arange(size, dtype=np.int32), wanted), [places.get(n, -1) for n in wanted])
