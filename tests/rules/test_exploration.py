"""Exploration keeps to the other rules, and finds what simulated shoppers like."""

import numpy as np
import pytest

import recblend as rb
from recblend.demo.shoppers import Shoppers
from recblend.recommender import Request
from recblend.rules import PlacementSpec, Rules
from recblend.rules.exploration import Trials
from recblend.scoring.queries import item_rows

N_ITEMS, N_OLD = 120, 100


@pytest.fixture(scope="module")
def shoppers():
    return Shoppers.generated(300, N_ITEMS)


@pytest.fixture(scope="module")
def trained(shoppers):
    log = shoppers.past(np.arange(N_OLD), 1_700_000_000, np.random.default_rng(0), days=150)
    trained = rb.train(rb.load(log, shoppers.products), "ease")
    assert trained.data.items.values.to_list() == list(range(N_ITEMS))
    return trained


def lists_of(trained, explore, counts=None, rng=0, ignored=None, shown=None, **rules):
    """For every user, with whether each item is on trial."""
    data, users = trained.data, np.arange(trained.data.n_users, dtype=np.int32)
    counts = np.zeros((2, N_ITEMS)) if counts is None else counts
    trials = Trials(data.histories.item_counts, *counts, np.random.default_rng(rng)) if explore else None
    spec = PlacementSpec(rules=Rules.of(**rules), explore=explore)
    request = Request(spec, data.histories, users, events=data.events, trials=trials, ignored=ignored, shown=shown)
    response = trained.respond(request)
    return response.lists.items, np.broadcast_to(response.sources == "exploration", response.lists.items.shape)


@pytest.mark.parametrize("share", [0.05, 0.25])
def test_the_last_places_go_to_little_known_items(trained, share):
    (plain, _), (items, is_on_trial) = lists_of(trained, 0), lists_of(trained, share)
    assert is_on_trial.mean() == pytest.approx(share, abs=0.01)
    assert (np.sort(is_on_trial) == is_on_trial).all() and (items == plain)[~is_on_trial].all()
    counts = trained.data.histories.item_counts
    assert counts[items[is_on_trial]].max() <= np.median(counts)
    assert (items[is_on_trial] >= N_OLD).mean() > 2 * (N_ITEMS - N_OLD) / N_ITEMS


@pytest.mark.parametrize("more", [{}, {"diversity": 0.5}, {"boost": {"price > 20": 3}}])
def test_the_other_rules_hold_on_every_page(trained, shoppers, more):
    rules = {"filter": "price > 4", "at_most": {"brand": 5}} | more
    rules["pin"] = {shoppers.products.filter(shoppers.products["price"] > 4)["item"][0]: 2}
    first, on_first = lists_of(trained, 0.2, **rules)
    second, on_second = lists_of(trained, 0.2, shown=item_rows(first, N_ITEMS), **rules)
    both, consumed = np.hstack([first, second]), trained.data.consumed.matrix().dense() > 0
    assert (first[:, 1] == next(iter(rules["pin"]))).all() and (shoppers.products["price"].to_numpy()[both] > 4).all()
    for user, items in enumerate(both):
        assert len(set(items) - {-1}) == 20 and not consumed[user, np.delete(items, 1)].any()
        assert shoppers.products["brand"].gather(items).value_counts()["count"].max() <= 5
    assert on_first.mean() > 0.15 and on_second.any()  # By the second page, the cap holds many trials back.


def test_items_on_trial_suit_the_user(trained, shoppers):
    items, is_on_trial = lists_of(trained, 0.1)
    users = trained.data.users.values.to_numpy()
    assert shoppers.likes_aisle[users, items[is_on_trial]].mean() > 1.5 * shoppers.likes_aisle.mean()


def test_what_is_taken_is_shown_more_and_what_is_not_less(trained):
    counts, hit = np.zeros((2, N_ITEMS)), N_ITEMS - 1
    for turn in range(30):
        items, is_on_trial = lists_of(trained, 0.1, counts, turn)
        shown = np.bincount(items[is_on_trial], minlength=N_ITEMS)
        counts += shown, np.random.default_rng(turn).binomial(shown, np.where(np.arange(N_ITEMS) == hit, 0.1, 0.01))
    assert shown.argmax() == hit and shown[hit] > 5 * np.delete(shown, hit).max()


def test_ignored_items_give_way_however_many_they_are(trained):
    plain, _ = lists_of(trained, 0)
    following, _ = lists_of(trained, 0, shown=item_rows(plain, N_ITEMS))
    ignored = [row if user % 2 else row[:0] for user, row in enumerate(plain)]
    items, _ = lists_of(trained, 0, ignored=item_rows(ignored, N_ITEMS))
    assert (items[1::2] == following[1::2]).all() and (items[::2] == plain[::2]).all()
