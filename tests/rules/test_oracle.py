"""Every mix of rules, for every placement, against a slow and plain reading of the docs."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.demo.shop import generated
from recblend.recommender import Context, Request
from recblend.rules import Config, Rules
from recblend.rules.config import BUILT_IN
from recblend.scoring.queries import item_rows

SHOP = generated(120)
PRODUCTS = SHOP.products.with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then("brand"))
ROWS = {row["sku"]: row | {"countries": row["countries"].split("|")} for row in PRODUCTS.iter_rows(named=True)}
SKUS, COUNTRY = list(ROWS), dict(SHOP.customers.iter_rows())

# Each condition, and the same in Python: of an item, the page's item and the user.
CONDITIONS = {
    "price < 9": lambda item, page, user: item["price"] < 9,
    "stock > 0 AND margin > 0.2": lambda item, page, user: item["stock"] > 0 and item["margin"] > 0.2,
    "brand <> 'Acme'": lambda item, page, user: item["brand"] not in (None, "Acme"),
    "category = 'Bath' AND price > 20": lambda item, page, user: item["category"] == "Bath" and item["price"] > 20,
    "category <> context.category": lambda item, page, user: page and item["category"] != page["category"],
    "price > context.price": lambda item, page, user: page and item["price"] > page["price"],
    "user.country IN countries": lambda item, page, user: COUNTRY.get(user) in item["countries"],
}


@pytest.fixture(scope="module")
def rec():
    return rb.train(rb.load(SHOP.orders, PRODUCTS, SHOP.customers), rb.EASE(head=150))


def some(rng, values, most):
    return [values[place] for place in rng.permutation(len(values))[: rng.integers(most + 1)]]


def random_rules(rng):
    pins = some(rng, SKUS, 3)
    rules = {
        "filter": str(rng.choice(list(CONDITIONS))),
        "where": {"category": ["tea", "Desk", "Bath"]},
        "only": some(rng, SKUS, 170) + pins,
        "exclude": some(rng, SKUS, 60),
        "boost": {text: float(rng.choice([0.01, 0.5, 1.5, 2, 7, 500])) for text in some(rng, list(CONDITIONS), 3)},
        "pin": dict(zip(pins, (rng.permutation(14) + 1).tolist(), strict=False)),
        "at_most": {name: int(rng.integers(1, 5)) for name in some(rng, ["brand", "category", "countries"], 2)},
        "diversity": float(rng.random()),
        "include_seen": bool(rng.integers(2)),
    }
    chances = {"where": 0.15, "only": 0.15, "diversity": 0.25, "exclude": 0.3}
    return {name: rule for name, rule in rules.items() if rng.random() < chances.get(name, 0.6)}


def diversified(order, diversity, cosines, is_fallback):
    size = sum(is_fallback[sku] == is_fallback[order[0]] for sku in order[:100])
    merit = {sku: 1 - math.log(rank) / math.log(size + 1) for rank, sku in enumerate(order[:size], 1)}
    chosen, likeness = [order[0]], dict.fromkeys(order[1:size], 0.0)
    while likeness:
        likeness = {sku: max(most, cosines(sku, chosen[-1])) for sku, most in likeness.items()}
        chosen.append(max(likeness, key=lambda sku: (1 - diversity) * merit[sku] - diversity * likeness[sku]))
        del likeness[chosen[-1]]
    return chosen + order[size:]


def expected_list(ranking, rules, placement, user, context, cosines):
    """`ranking` is the placement's whole list under no rules, with each item's source."""
    page = ROWS[context[-1]] if context else None

    def holds(text, sku):
        return CONDITIONS[text](ROWS[sku], page, user)

    def is_eligible(sku):
        return (
            ("filter" not in rules or holds(rules["filter"], sku))
            and ("where" not in rules or ROWS[sku]["category"] in ("Tea", "Desk", "Bath"))
            and sku in rules.get("only", SKUS)
            and sku not in rules.get("exclude", ())
        )

    def groups(sku):
        cells = {name: ROWS[sku][name] for name in rules.get("at_most", ())}
        return [
            (name, one) for name, cell in cells.items() for one in (cell if isinstance(cell, list) else [cell]) if one
        ]

    order = [sku for sku in ranking if is_eligible(sku)]
    factors = {sku: math.prod(by for text, by in rules.get("boost", {}).items() if holds(text, sku)) for sku in order}
    order = [sku for rank, sku in sorted(enumerate(order, 1), key=lambda entry: entry[0] / factors[entry[1]])]
    if order and "diversity" in rules:
        order = diversified(
            order, rules["diversity"], cosines, {sku: ranking[sku] == "fallback:popular" for sku in order}
        )
    pins = {sku: rank for sku, rank in rules.get("pin", {}).items() if is_eligible(sku)}
    pins = {sku: rank for sku, rank in pins.items() if (sku in context) == (placement == "rerank")}
    counts, listed = Counter(group for sku in pins for group in groups(sku)), []
    for sku in order:
        if sku not in pins and all(counts[group] < rules["at_most"][group[0]] for group in groups(sku)):
            listed.append(sku)
            counts.update(groups(sku))
    for sku in sorted(pins, key=pins.get):
        listed.insert(pins[sku] - 1, sku)
    return listed


@pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")
@pytest.mark.parametrize("placement", BUILT_IN)
def test_lists_are_those_of_brute_force(rec, placement):
    rng = np.random.default_rng(BUILT_IN.index(placement))
    vectors = rec.data.catalogue.features.unit_rows().dense()
    table, position = (vectors @ vectors.T).tolist(), {sku: place for place, sku in enumerate(rec.data.items.values)}
    for _ in range(40):
        rules, k, users = (
            random_rules(rng),
            int(rng.choice([1, 4, 10, 25])),
            [*rng.choice(list(COUNTRY), 3).tolist(), 999],
        )
        most = {"for-you": 0, "buy-again": 0, "rerank": 120, "basket": 4}.get(placement, 1)
        contexts = {
            user: list(map(str, rng.choice(SKUS, rng.integers(most) + 1, False))) if most else [] for user in users
        }
        pairs = [{"user": user, "item": sku} for user, skus in contexts.items() for sku in skus]
        asked = {"users": users, "placement": placement, "context": pl.DataFrame(pairs) if most else None}
        whole = rec.recommend(k=len(SKUS), include_seen=rules.get("include_seen"), **asked)
        found = rec.recommend(k=k, **asked, **rules)
        for user in users:
            ranking = dict(whole.filter(user=user).select("item", "source").iter_rows())
            expected = expected_list(
                ranking,
                rules,
                placement,
                user,
                contexts[user],
                lambda one, other: table[position[one]][position[other]],
            )
            assert found.filter(user=user)["item"].to_list() == expected[:k], (rules, user)


@pytest.mark.parametrize("seed", range(4))
def test_pages_add_up_to_the_long_list(rec, seed):
    rng, data = np.random.default_rng(seed), rec.data
    users = np.arange(5, dtype=np.int32)
    for _ in range(15):
        placement = Config().placement("bought-together", Rules.of(**random_rules(rng)))
        context = Context.of(data, [[str(rng.choice(SKUS))] for _ in users])
        request = Request(placement, data.histories.take(users), users, context, k=21)
        shown = [[] for _ in users]
        for _ in range(7):
            page = rec.respond(replace(request, k=3, shown=item_rows(shown, data.n_items))).lists.items
            shown = [earlier + row[row >= 0].tolist() for earlier, row in zip(shown, page, strict=True)]
        assert shown == [row[row >= 0].tolist() for row in rec.respond(request).lists.items]


def test_a_cap_holds_across_pages_when_the_ranking_changes_between_them(rec):
    data, placement = rec.data, Config().placement(None, Rules.of(at_most={"category": 2}))
    shown = []
    for user in np.arange(6, dtype=np.int32)[:, None]:  # Another user's history stands for new events.
        request = Request(placement, data.histories.take(user), user, k=2, shown=item_rows([shown], data.n_items))
        shown += rec.respond(request).lists.items[0].tolist()
    categories = Counter(ROWS[sku]["category"] for sku in data.items.values.gather(shown))
    assert len(set(shown)) == 12 and set(categories.values()) == {2}
