"""Simulates experiments that are looked at every day: how often equal variants are called different, and how many
users it takes to find a true lift of 20%. The assignment and the verdict are the server's own.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recblend.demo.shoppers import BUYING, Shoppers
from recblend.evaluation.experiments import Verdict, verdict
from recblend.evaluation.sequential import Sample
from recblend.rules.experiment import Experiment

LIFT, POWER = 0.2, 0.8


class Site(NamedTuple):
    name: str
    goal: str
    shoppers: int
    visits_a_day: int
    days: int
    rate: float = 1.0  # of the goal, as a share of the simulated shoppers' clicks
    control_share: float = 0.5


SITES = [
    Site("clicks, mostly first visits", "clicks", 20_000, 150, 60),
    Site("clicks, 1,000 regulars", "clicks", 1_000, 500, 120),
    Site("clicks, a control of 10%", "clicks", 20_000, 500, 60, control_share=0.1),
    Site("purchases", "purchases", 30_000, 600, 60, BUYING),
    Site("revenue", "revenue", 30_000, 1000, 60, BUYING),
]


class Look(NamedTuple):
    verdict: Verdict
    users: int
    active_users: int  # those who have clicked or bought


class Simulation:
    def __init__(self, site: Site) -> None:
        """Each shopper is shown the ten items that they like best."""
        self.site, self.shoppers = site, Shoppers.generated(site.shoppers, 60)
        lists = np.argsort(-self.shoppers.liking, axis=1)[:, :10]
        self.rates = site.rate * self.shoppers.click_chances(np.arange(site.shoppers), lists).sum(axis=1)
        self.prices = self.shoppers.products["price"].to_numpy()
        self.bounds = np.cumsum(self.shoppers.activity)

    def looks(self, seed: int, lift: float) -> Iterator[Look]:
        """One for each day."""
        site, rng = self.site, np.random.default_rng(seed)
        experiment = Experiment.of(f"home {seed}", site.goal, {"a": {"share": site.control_share}, "b": {}}, Path())
        variants, values = np.full(site.shoppers, -1), np.zeros(site.shoppers)
        for _ in range(site.days):
            visitors = np.searchsorted(self.bounds, np.sort(rng.random(site.visits_a_day)) * self.bounds[-1])
            new = visitors[variants[visitors] < 0]
            variants[new] = [experiment.assign(str(user)) for user in new.tolist()]
            takers = np.repeat(visitors, rng.poisson(self.rates[visitors] * (1 + lift * variants[visitors])))
            np.add.at(values, takers, rng.choice(self.prices, len(takers)) if site.goal == "revenue" else 1)
            samples = [Sample.of(values[variants == number]) for number in range(2)]
            yield Look(verdict(experiment, samples), sum(one.users for one in samples), np.count_nonzero(values))

    def false_findings(self, runs: int) -> tuple[int, int]:
        """In how many experiments between equal variants a difference was ever found, and a split ever called off."""
        differences = warnings = 0
        for seed in range(runs):
            verdicts = [look.verdict for look in self.looks(seed, 0)]
            differences += any(one.comparisons[0].outcome in ("better", "worse") for one in verdicts)
            warnings += any(one.warning for one in verdicts)
        return differences, warnings

    def size_needed(self, runs: int) -> Look | None:
        """The look by which `POWER` of the experiments have found the lift."""
        firsts = [
            next((look for look in self.looks(seed, LIFT) if look.verdict.comparisons[0].outcome == "better"), None)
            for seed in range(runs, 2 * runs)
        ]
        found = sorted((look for look in firsts if look), key=lambda look: look.users)
        return found[int(POWER * runs)] if len(found) > POWER * runs else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    print("| goal | ever called different | split ever called off | users to find +20% | who clicked or bought |")
    print("| --- | --- | --- | --- | --- |")
    for site in SITES:
        simulation = Simulation(site)
        (differences, warnings), look = simulation.false_findings(runs), simulation.size_needed(runs)
        size = f"{look.users:,} | {look.active_users:,}" if look else "more than it has | "
        print(f"| {site.name} | {differences / runs:.1%} | {warnings / runs:.1%} | {size} |", flush=True)


if __name__ == "__main__":
    main()
