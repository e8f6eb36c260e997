import numpy as np
import pytest

from recblend.kernels import linalg, pool
from recblend.kernels.lengths import ByLength
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.products import cosines, dot_rows, sparse_times_dense, sparse_times_dense_at, sparse_times_sparse
from recblend.kernels.select import select_best
from recblend.kernels.sparse import Sparse


def scattered(rng, height, width, density=0.3):
    return (rng.standard_normal((height, width)) * (rng.random((height, width)) < density)).astype(np.float32)


@pytest.mark.parametrize("seed", range(12))
def test_every_product_equals_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    height, inner, width = rng.integers(1, 80, 3)
    left, right = scattered(rng, height, inner), scattered(rng, inner, width)
    items = rng.integers(width, size=(height, 7), dtype=np.int32)
    whole = left.astype(float) @ right
    for found in (
        sparse_times_sparse(Sparse.of(left), Sparse.of(right)),
        sparse_times_dense(Sparse.of(left), right),
        dot_rows(left, Sparse.of(right.T), None),
        dot_rows(left, right.T.copy(), None),
    ):
        np.testing.assert_allclose(found, whole, atol=1e-5)
    for found in (
        sparse_times_sparse(Sparse.of(left), Sparse.of(right), items),
        sparse_times_dense_at(*Sparse.of(left).arrays, right, items),
        dot_rows(left, Sparse.of(right.T), items),
        dot_rows(left, right.T.copy(), items),
    ):
        np.testing.assert_allclose(found, np.take_along_axis(whole, items, 1), atol=1e-5)


def test_a_weight_of_zero_skips_a_row_of_nan():
    left = Sparse.of(np.ones((1, 6))).with_values([1, 0, 1, 1, 1, 2])
    right = np.ones((6, 3), np.float32)
    right[1] = np.nan
    assert sparse_times_dense(left, right).tolist() == [[6, 6, 6]]


def test_cosines_have_no_opinion_on_a_row_of_zeros():
    found = cosines(np.float32([[3, 4]]), np.float32([[6, 8], [0, 0], [-4, 3]]))
    np.testing.assert_allclose(found, [[1, np.nan, 0]], atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_selection_equals_sorting(seed):
    rng = np.random.default_rng(seed)
    width, k = rng.integers(1, 3000), int(rng.choice([1, 10, 200]))
    scores = rng.standard_normal((4, width)).astype(np.float32)
    scores[1], scores[2] = np.round(scores[1]), np.exp(15 * scores[2]) * (rng.random(width) < 0.02)
    scores[rng.random(scores.shape) < rng.choice([0, 0.5, 0.99])] = np.nan
    allowed, barred = rng.random(width) < rng.choice([1, 0.5, 0.01]), Sparse.of(scores > 1.5)
    columns, best = select_best(scores, allowed, barred.indptr, barred.indices, k)
    for row in range(len(scores)):
        expected = np.sort(scores[row, allowed & (scores[row] <= 1.5)])[::-1][:k]
        listed = columns[row, columns[row] >= 0]
        assert best[row, : len(listed)].tolist() == scores[row, listed].tolist() == expected.tolist()
        assert allowed[listed].all()
        assert len(set(listed)) == len(listed)


def test_among_ties_a_short_list_is_the_start_of_a_long_one():
    arguments = np.zeros((1, 900), np.float32), np.ones(900, bool), np.zeros(2, np.int64), np.zeros(0, np.int32)
    arguments[0][0, ::2] = -0.0
    short, long = (select_best(*arguments, k)[0][0] for k in (20, 800))
    assert short.tolist() == long[:20].tolist() != sorted(short)
    assert set(short % 2) == {0, 1}


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("density", [0.01, 0.3])
def test_strongest_products_are_the_top_of_the_dense_product(diagonal, binary, density):
    rng = np.random.default_rng(1)
    events = scattered(rng, 150, 300, density)
    events = (events != 0) * rng.random((150, 1)) if binary else events
    rows, columns = rng.random((2, 300)) + 0.5
    whole = events.T @ events / (np.outer(rows, columns) + 2)
    whole = np.maximum(whole if diagonal else whole * (1 - np.eye(300)), 0)
    options = {"column_norms": columns, "shrinkage": 2, "diagonal": diagonal}
    found = strongest_products(Sparse.of(events.T), Sparse.of(events), 5, row_norms=rows, **options).dense()
    np.testing.assert_allclose(np.sort(found)[:, -5:], np.sort(whole)[:, -5:], atol=1e-5)
    np.testing.assert_allclose(found[found != 0], whole[found != 0], atol=1e-5)
    assert (found != 0).sum(axis=1).max() <= 5
    shard = strongest_products(
        Sparse.of(events.T[200:]), Sparse.of(events), 5, row_norms=rows[200:], first_row=200, **options
    )
    np.testing.assert_array_equal(shard.dense(), found[200:])


def test_columns_past_sixteen_bits_keep_their_number():
    right = Sparse(np.array([0, 2]), np.int32([5, 70_000]), np.float32([1, 2]), 70_001)
    assert strongest_products(Sparse.of([[1.0]]), right, 1).indices.tolist() == [70_000]


@pytest.mark.parametrize("size", [0, 1, 256, 257, 700])
def test_the_inverse_of_a_gram_matrix(size):
    rows = scattered(np.random.default_rng(size), size, 400, 0.1)
    inverses = []
    for count in 1, 2:
        with pool.threads(count):
            gram = linalg.lower_gram(Sparse.of(rows))
            np.testing.assert_allclose(gram, np.tril(rows @ rows.T), atol=1e-4)
            gram[np.diag_indices(size)] += 5
            linalg.invert_in_place(gram)
            inverses.append(gram)
    np.testing.assert_allclose(gram, np.linalg.inv(rows.astype(float) @ rows.T + 5 * np.eye(size)), atol=1e-5)
    np.testing.assert_array_equal(*inverses)


@pytest.mark.parametrize("head", [4, 4096])  # Vectors past the head are read from where they lie.
@pytest.mark.parametrize("seed", range(30))
def test_the_search_by_length_finds_what_scoring_everything_does(seed, head, monkeypatch):
    monkeypatch.setattr("recblend.kernels.lengths.HEAD", head)
    rng = np.random.default_rng(seed)
    count, height, k = int(rng.choice([5, 300, 5000])), int(rng.choice([1, 20])), int(rng.choice([1, 5]))
    # Small whole numbers make every product exact, and many of them ties.
    lengths = np.minimum(np.floor(rng.pareto(1.5, (count, 1))), 50) + seed % 2
    vectors = (rng.integers(-2, 3, (count, 20)) * lengths).astype(np.float32)
    rows = rng.integers(-2, 3, (height, 20)).astype(np.float32)
    vectors[::7], rows[1:2] = np.nan, np.nan
    scores = rows @ vectors.T
    barred = Sparse.of((scores > 100) | (rng.random(scores.shape) < 0.1))
    filters = rng.random(count) < rng.choice([1, 0.3, 0.002]), barred.indptr, barred.indices
    search = ByLength.of(vectors)
    for allowed in filters[0], rng.random(count) < 0.03, filters[0]:  # It remembers narrow filters.
        asked = allowed, *filters[1:], k
        np.testing.assert_array_equal(search.best(rows, *asked), select_best(scores, *asked))
