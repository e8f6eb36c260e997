"""sasrec against JAX's own attention, a dense softmax, and logs whose next item is known."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import log_softmax

import recblend as rb
from recblend.models.sasrec.batches import Batches
from recblend.models.sasrec.scorer import NextItems
from recblend.models.sasrec.transformer import Transformer
from recblend.scoring.queries import Queries

jax = pytest.importorskip("jax", reason="sasrec needs the extra 'neural'")
from recblend.models.sasrec import descent, training  # noqa: E402

N_ITEMS, FACTORS = 30, 16
SMALL = rb.SASRec(FACTORS, blocks=1, positions=8, dropout=0.1, epochs=12, learning_rate=0.02, negatives=32)


def events_of(sequences):
    rows = [
        (user, int(item), 1_600_000_000 + place) for user, own in enumerate(sequences) for place, item in enumerate(own)
    ]
    return pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")


@cache
def walks():
    """Round a ring, up or down. So the last item alone leaves two choices, and the one before it decides."""
    rng = np.random.default_rng(0)
    return [
        (rng.integers(N_ITEMS) + rng.choice([-1, 1]) * np.arange(rng.integers(2, 13))) % N_ITEMS for _ in range(300)
    ]


@cache
def walker():
    return rb.train(rb.load(events_of(walks())), SMALL)


def random_scorer(blocks, positions):
    rng = np.random.default_rng(1)
    shapes = vars(Transformer.untrained(blocks, FACTORS, positions, rng))
    transformer = Transformer(**{name: rng.standard_normal(one.shape, np.float32) / 2 for name, one in shapes.items()})
    vectors, priors = rng.standard_normal((N_ITEMS, FACTORS), np.float32), rng.random(N_ITEMS, np.float32)
    return NextItems("positive", transformer, vectors, priors, np.ones(N_ITEMS, bool), vectors[:0], epochs=0)


def reference_scores(scorer, sequence):
    """One sequence, with no padding, by the layers of `jax.nn`."""
    net = scorer.transformer
    sequence = np.asarray(sequence)[-net.positions :]
    back = np.abs(np.subtract.outer(np.arange(len(sequence)), np.arange(len(sequence))))

    def normalised(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) * FACTORS**0.5

    states = normalised(scorer.vectors[sequence])
    for block in range(len(net.query_key)):
        keys = normalised(states)
        heads = (one[:, None] for one in (keys @ net.query_key[block], keys, keys @ net.value_output[block]))
        attended = jax.nn.dot_product_attention(*heads, bias=net.distance_bias[block][back], is_causal=True)
        states = states + attended[:, 0]
        states = states + jax.nn.relu(normalised(states) @ net.inward[block]) @ net.outward[block]
    return np.asarray(scorer.vectors @ (normalised(states)[-1] * net.gain) + scorer.priors)


@pytest.mark.parametrize("blocks", [1, 3])
def test_scores_are_those_of_the_attention_in_jax(blocks):
    scorer = random_scorer(blocks, positions=8)
    scores = scorer.score(Queries.of(walker().data))
    for length in 2, 8, 12:
        user, walk = next((user, walk) for user, walk in enumerate(walks()) if len(walk) == length)
        assert_allclose(scores[user], reference_scores(scorer, walk), atol=1e-3)


def test_an_item_of_the_history_explains_what_the_score_loses_without_it():
    scorer, walk = random_scorer(blocks=2, positions=16), walks()[0]
    parts = scorer.explain(Queries.of(walker().data, slice(0, 1)), 5).parts
    whole = reference_scores(scorer, walk)[5]
    falls = {item: whole - reference_scores(scorer, walk[walk != item])[5] for item in walk.tolist()}
    assert {part.item: part.amount for part in parts if part.item >= 0} == pytest.approx(falls, abs=1e-3)


def test_with_every_item_as_a_negative_the_loss_is_the_cross_entropy_among_unseen_items():
    scorer = replace(random_scorer(blocks=2, positions=16), priors=np.zeros(N_ITEMS, np.float32))
    sequences = [[3, 9, 4, 1], [7, 2], [5, 3, 8]]
    log = rb.load(events_of([*sequences, range(N_ITEMS)])).events.take(slice(0, 3))
    (batch,) = Batches(log, np.ones(N_ITEMS), 2, 16, N_ITEMS, has_repeats=False).epoch(np.random.default_rng(0))
    expected = []
    for own in sequences:
        for place in range(1, len(own)):
            logits = reference_scores(scorer, own[:place]).copy()
            logits[own[:place]] = -np.inf
            expected.append(-log_softmax(logits)[own[place]])
    no_features = np.zeros((N_ITEMS, 0), np.int32)
    items = descent.Items(np.arange(N_ITEMS), no_features, no_features, scorer.priors)
    weights = descent.Weights(scorer.transformer, scorer.vectors, scorer.vectors[:1])
    assert float(jax.jit(descent.loss)(weights, items, batch)) == pytest.approx(np.mean(expected), rel=1e-4)


@pytest.mark.parametrize("places", [2, 5, 64])
def test_an_epoch_holds_every_step_of_every_sequence_once(places):
    steps, expected = Counter(), Counter((user, *step) for user, walk in enumerate(walks()) for step in pairwise(walk))
    batches = Batches(walker().data.events, np.ones(N_ITEMS), 7, places, N_ITEMS, has_repeats=False)
    for batch in batches.epoch(np.random.default_rng(0)):
        for row, place in np.argwhere((batch.segments[:, 1:] == batch.segments[:, :-1]) & (batch.segments[:, 1:] >= 0)):
            user, (item, target) = batch.segments[row, place], batch.items[row, place : place + 2]
            steps[user, item, target] += 1
            so_far = walks()[user][: walks()[user].tolist().index(target) + 1]
            assert set(batch.negatives[~batch.is_negative[row, place]]) == set(so_far)
    assert steps == expected


def test_it_learns_what_only_two_events_together_tell():
    for last in range(N_ITEMS):
        for step in -1, 1:
            history = [(last - step) % N_ITEMS, last]
            assert walker().recommend(history=history, k=1)["item"].item() == (last + step) % N_ITEMS


def test_it_learns_repeats_from_the_single_events():
    rng = np.random.default_rng(0)
    log = events_of([rng.choice(N_ITEMS, 2, replace=False)[[0, 1, 0, 1, 0]] for _ in range(420)])
    rec = rb.train(rb.load(log), SMALL)
    lists = rec.recommend(history=events_of([[4, 9, 4], [9, 4, 9, 4], [2, 20, 2, 20]]), k=1, include_seen=True)
    assert lists["item"].to_list() == [9, 9, 2]
    assert_frame_equal(rec.recommend(history=log.filter(user=3)), rec.recommend(users=[3]))


@pytest.mark.parametrize("head", [N_ITEMS, 10])
def test_an_added_item_is_placed_by_its_content(head):
    rng, genres = np.random.default_rng(0), ["jazz", "folk", "metal"]
    log = events_of([3 * rng.choice(10, 6, replace=False) + user % 3 for user in range(300)])
    items = pl.DataFrame({"item": range(N_ITEMS), "genre": genres * 10})
    rec = rb.train(rb.load(log, items), replace(SMALL, head=head, epochs=4))
    assert rec.scorer.trained.sum() == head
    rec = rec.update(items=pl.DataFrame({"item": [100, 101, 102], "genre": genres}))
    for genre in range(3):
        best = rec.recommend(history=[genre, genre + 3], k=1, only=[100, 101, 102], explain=True)
        assert best["item"].item() == 100 + genre and best["content"].item() > 0
        assert (rec.recommend(history=[100 + genre], k=5)["item"] % 3 == genre).all()


def test_training_stops_where_held_out_events_gain_nothing(monkeypatch):
    rng, lengths, after_epoch = np.random.default_rng(0), [], training.Task._after_epoch

    def watched(task, state, sequences, rng):
        lengths.append(len(sequences.items))
        return after_epoch(task, state, sequences, rng)

    monkeypatch.setattr(training.Task, "_after_epoch", watched)
    noise = events_of([rng.choice(N_ITEMS, 10, replace=False) for _ in range(500)])
    scorer = replace(SMALL, epochs=200).fit(rb.load(noise))
    assert scorer.epochs + training.PATIENCE == len(lengths) < 20
    assert set(lengths[:-1]) == {4900} and lengths[-1] == 5000


def test_going_on_keeps_what_was_learned_and_takes_in_new_items():
    data = walker().data
    earlier = SMALL.fit(data.without(data.histories.items == 7))
    later = SMALL.fit_from(earlier, data, epochs=15)
    assert later.epochs == earlier.epochs + 15 and not earlier.trained[7]
    queries = Queries.of_events(data, rb.load(events_of([[5, 6], [20, 21], range(N_ITEMS)])).events)
    scores = later.score(queries)
    scores[[0, 0, 1, 1], [5, 6, 20, 21]] = -np.inf
    assert scores[:2].argmax(axis=1).tolist() == [7, 22]
    with pytest.raises(rb.SettingError, match="same items and factors"):
        replace(SMALL, factors=8).fit_from(earlier, data)


def test_without_jax_a_model_answers_and_training_names_the_extra(tmp_path):
    walker().save(tmp_path / "model")
    script = """
import sys
sys.modules["jax"] = sys.modules["optax"] = None
import recblend as rb
from recblend.workflows.compiling import compile_all
rec = rb.Recommender.load(sys.argv[1])
print(rec.recommend(history=[3, 4], k=1, explain=True)["item"].item())
compile_all(["sasrec"])
rb.train(rec.data, rec.model)
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True, text=True)
    assert run.stdout == "5\n" and "needs the 'neural' extra" in run.stderr.splitlines()[-1]


def test_the_written_gradient_is_the_one_that_jax_derives():
    rng = np.random.default_rng(0)
    states, vectors, shares = (rng.standard_normal(shape, np.float32) for shape in [(3, 5, 4), (7, 4), (3, 5)])
    counts = rng.random((3, 5, 7)) < 0.8
    written = jax.grad(lambda *both: (descent.log_sum(*both, counts) * shares).sum(), (0, 1))
    derived = jax.grad(lambda left, right: (jax.nn.logsumexp(left @ right.T, -1, where=counts) * shares).sum(), (0, 1))
    for found, expected in zip(jax.jit(written)(states, vectors), jax.jit(derived)(states, vectors), strict=True):
        assert_allclose(found, expected, atol=1e-5)
