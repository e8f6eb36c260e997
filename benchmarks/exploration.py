"""Plants a hit among new items, and times how long it takes to reach its audience with exploration and without.

The model is trained again every night. Shoppers also find items by browsing, so a hit spreads without exploration too.
"""

import argparse
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

import recblend as rb
from recblend.demo.shoppers import DAY, Shoppers
from recblend.recommender import Request
from recblend.rules import PlacementSpec
from recblend.rules.exploration import Trials

START = 1_700_000_000
HIT_APPEAL = 5.0  # about that of the best of the other items
REACHED = 0.5  # of the hit's audience: the visitors who like its aisle and its brand
DAYS_FOR_COST = 10  # The cost is that of the first days, when exploration has learned least, with no hit to find.
ROUNDS_A_DAY = 10  # after each of which exploration learns
MODELS = {"ease": rb.EASE(), "ease + content": rb.Weighted([(rb.EASE(), 0.7), (rb.Content(), 0.3)])}


class Shop(NamedTuple):
    shoppers: int = 2000
    items: int = 500
    new_items: int = 20
    lists_a_day: int = 2000
    days: int = 40  # at most


class Run(NamedTuple):
    days_to_reach: float  # infinite if it never did
    clicks: float  # the expected number, in all lists until then


def simulate(shop: Shop, model: rb.Model, explore: float, seed: int, has_hit: bool = True) -> Run:
    shoppers, rng = Shoppers.generated(shop.shoppers, shop.items, seed), np.random.default_rng(seed)
    n_old = shop.items - shop.new_items
    hit, items = int(rng.integers(n_old, shop.items)), np.arange(shop.items)
    if has_hit:
        shoppers = replace(shoppers, appeal=np.where(items == hit, HIT_APPEAL, shoppers.appeal))
    audience = shoppers.likes_aisle[:, hit] & shoppers.likes_brand[:, hit]
    log, spec = [shoppers.past(items[:n_old], START, rng)], PlacementSpec(explore=explore)
    showings, takes = np.zeros((2, shop.items))
    was_shown, clicks = np.zeros(shop.shoppers, np.bool_), 0.0
    traffic = np.random.default_rng(seed)  # the same visitors with exploration and without
    for day in range(shop.days):
        trained = rb.train(rb.load(pl.concat(log), shoppers.products), model)
        data, time = trained.data, START + day * DAY
        ids = data.items.values.to_numpy()
        for step in range(1, ROUNDS_A_DAY + 1):
            visitors = shoppers.visitors(shop.lists_a_day // ROUNDS_A_DAY, traffic)
            users = data.users.find(visitors.tolist())
            trials = Trials(data.histories.item_counts, showings[ids], takes[ids], rng) if explore else None
            request = Request(spec, data.histories.take(users), users, events=data.events.take(users), trials=trials)
            response = trained.respond(request)
            lists = ids[response.lists.items]
            events = shoppers.reactions(visitors, lists, time, rng)
            log.append(events.drop("row").cast(log[0].schema))

            on_trial = np.where(response.sources == "exploration", lists, -1)
            rows, taken = events["row"].to_numpy(), events["item"].to_numpy()
            np.add.at(showings, on_trial[on_trial >= 0], 1)
            np.add.at(takes, taken[(on_trial[rows] == taken[:, None]).any(axis=1)], 1)
            clicks += shoppers.click_chances(visitors, lists).sum()
            was_shown[visitors[(lists == hit).any(axis=1)]] = True
            if has_hit and was_shown[audience].mean() >= REACHED:
                return Run(day + step / ROUNDS_A_DAY, clicks)
        log.append(shoppers.browsing(shop.lists_a_day // 2, items, time, traffic))
    return Run(np.inf, clicks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--explore", type=float, nargs="+", default=[0.1])
    parser.add_argument("--model", choices=MODELS, nargs="+", default=["ease + content"])
    options, shop = parser.parse_args(), Shop()
    warnings.simplefilter("ignore", rb.RecblendWarning)
    print("| model | explore | median days to reach the audience | each run | clicks where there is no hit |")
    print("| --- | --- | --- | --- | --- |")
    seeds, early = range(options.runs), shop._replace(days=DAYS_FOR_COST)
    for name in options.model:
        clicks = []
        for explore in 0, *options.explore:
            days = [simulate(shop, MODELS[name], explore, seed).days_to_reach for seed in seeds]
            clicks.append(sum(simulate(early, MODELS[name], explore, seed, has_hit=False).clicks for seed in seeds))
            median, *each = (f"{one:.1f}" if one < np.inf else f"over {shop.days}" for one in (np.median(days), *days))
            print(
                f"| {name} | {explore} | {median} | {', '.join(each)} | {clicks[-1] / clicks[0] - 1:+.1%} |", flush=True
            )


if __name__ == "__main__":
    main()
