"""How an evaluation holds data out: by a split, by given test data, or by replaying the end of the log."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from recblend.arrays import Doubles
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.placement_splits import all_events, grouping_for, groups_of, split_at, split_off
from recblend.data.splits import TEST_SHARE, TEST_STREAM, Cut, Folds, Split
from recblend.data.windows import Window, require_times
from recblend.errors import DataError, SettingError
from recblend.evaluation.placements import QUESTIONS, placement_cut
from recblend.evaluation.truth import Truth
from recblend.scoring.settings import Setting

REPLAY_SHARE, REPLAY_STEPS, MAX_STEPS = 0.2, 20, 200

type EvaluationSplit = Split | Literal["replay"]


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    data: Dataset

    @property
    def fold_count(self) -> int:
        return 1

    @property
    @abstractmethod
    def split(self) -> str:
        """Its name."""

    @abstractmethod
    def steps(self, fold: int) -> Iterator[tuple[Cut, Truth]]:
        """Models train on the first, and are updated to each later one."""

    @abstractmethod
    def __str__(self) -> str:
        """What is held out."""


def plan_of(data: Dataset, split: EvaluationSplit | None, folds: int, steps: int | None, placement: str) -> Plan:
    if split == "replay":
        if folds != 1:
            raise SettingError("A replay has steps in place of folds. Leave out the folds.")
        count = Setting("", 1, MAX_STEPS).checked(REPLAY_STEPS if steps is None else steps, int, "steps")
        return Replay(data, count, placement)
    if steps is not None:
        raise SettingError("Steps belong to the split 'replay'. Choose that, or leave them out.")
    if placement == "for-you":
        return SplitPlan(data, Folds(split or data.validation, folds))
    if split not in (None, "future", "random"):
        raise SettingError(f"The placement '{placement}' takes the split future, random or replay, not {split!r}.")
    return PlacementPlan(data, Folds(split or ("future" if data.has_times else "random"), folds), placement)


@dataclass(frozen=True, eq=False)
class SplitPlan(Plan):
    folds: Folds

    @property
    def fold_count(self) -> int:
        return self.folds.count

    @property
    def split(self) -> str:
        return self.folds.split

    def steps(self, fold: int) -> Iterator[tuple[Cut, Truth]]:
        cut = checked_cut(self.folds, self.data, fold)
        yield cut, Truth.of(cut)

    def __str__(self) -> str:
        return str(self.folds)


@dataclass(frozen=True, eq=False)
class PlacementPlan(SplitPlan):
    """Holds out whole baskets or sessions, repeats included."""

    placement: str

    def steps(self, fold: int) -> Iterator[tuple[Cut, Truth]]:
        train, later = self._future(fold) if self.split == "future" else self._random(fold)
        cut, truth = placement_cut(self.placement, train, later)
        if not len(truth.test_users) or not len(train.histories.items):
            raise DataError(f"The data has no examples for '{self.placement}'. Held out: {self}.")
        yield cut, truth

    def _future(self, fold: int) -> tuple[Dataset, EventLog]:
        closes = 1 - self.folds.window_share * fold
        window = Window.future(self.data, closes - self.folds.window_share, closes)
        return split_at(replace(self.data, split="future"), window.start, window.end)

    def _random(self, fold: int) -> tuple[Dataset, EventLog]:
        groups = groups_of(all_events(self.data), grouping_for(self.placement, self.data))
        count = round(1 / TEST_SHARE) if self.fold_count == 1 else self.fold_count
        parts = self.data.rng(TEST_STREAM).permutation(groups.max() + 1) % count
        return split_off(replace(self.data, split="random"), parts[groups] == fold)

    def __str__(self) -> str:
        held_out = str(self.folds)
        if self.split == "random":
            held_out = held_out.replace("interactions", f"{grouping_for(self.placement, self.data)}s")
        return held_out + _question(self.placement, self.data)


@dataclass(frozen=True, eq=False)
class GivenTest(Plan):
    test: Dataset

    @property
    def split(self) -> str:
        return "given"

    def steps(self, fold: int) -> Iterator[tuple[Cut, Truth]]:
        truth = Truth.given(self.data, self.test)
        if not len(truth.held_out.items):
            raise DataError(
                "Every row of the test data is in the training data too. Test on rows that it has not seen."
            )
        catalogue, held_out = self.data.catalogue, truth.held_out
        if len(catalogue.remarks):
            catalogue = catalogue.without_remarks(truth.users.values.gather(held_out.users), pl.Series(held_out.items))
        yield Cut(replace(self.data, catalogue=catalogue), self.data.histories, held_out), truth

    def __str__(self) -> str:
        return f"the given test data, {self.test.description}"


@dataclass(frozen=True, eq=False)
class Replay(Plan):
    """The end of the log in steps of equally many events. A step in which nobody can be asked is passed over."""

    count: int
    placement: str = "for-you"

    @property
    def split(self) -> str:
        return "replay"

    def steps(self, fold: int = 0) -> Iterator[tuple[Cut, Truth]]:
        data, catalogue = replace(self.data, split="future"), None
        first_seen = _first_seen(data)
        for opens, closes in pairwise(np.linspace(1 - REPLAY_SHARE, 1, self.count + 1)):
            window = Window.future(data, opens, closes)
            # An item cannot be listed before it exists, and its first event is all that the log says of that.
            exists = first_seen <= window.end
            if self.placement == "for-you":
                cut = Cut.of(window, exists)
                truth = Truth.of(cut)
            else:
                cut, truth = placement_cut(self.placement, *split_at(data, window.start, window.end), exists)
            if len(truth.test_users) and len(cut.train.histories.items):
                # Models keep the item features that they were trained on, as they do through `update`.
                catalogue = cut.train.catalogue if catalogue is None else catalogue
                yield replace(cut, train=replace(cut.train, catalogue=catalogue)), truth
        if catalogue is None:
            raise DataError(f"The latest {REPLAY_SHARE:.0%} of {data.description} holds nothing to replay.")

    def __str__(self) -> str:
        replayed = f"the latest {REPLAY_SHARE:.0%} of all interactions, in {self.count} steps with an update after each"
        return replayed + _question(self.placement, self.data)


def checked_cut(folds: Folds, data: Dataset, fold: int) -> Cut:
    cut = folds.cut(data, fold)
    for side, events in (("held out", cut.held_out), ("left to train on", cut.train.histories)):
        if not len(events.items):
            raise DataError(
                f"With the split '{folds.split}', nothing of {data.description} is {side}. "
                f"Try {'fewer folds, ' if folds.count > 1 else ''}another split or more data."
            )
    return cut


def _first_seen(data: Dataset) -> Doubles:
    """The time of each item's first event. One with no events counts as always there."""
    require_times(data.events, "replay")
    log = all_events(data)
    times = np.where(log.item_counts > 0, np.inf, -np.inf)
    np.minimum.at(times, log.items, require_times(log, "replay"))
    return times


def _group_noun(placement: str, data: Dataset) -> str:
    grouping = grouping_for(placement, data)
    return {"day": "user's day", "user": "user's record"}.get(grouping, grouping)


def _question(placement: str, data: Dataset) -> str:
    if placement == "for-you":
        return ""
    return f". For {placement}, " + QUESTIONS[placement].format(group=_group_noun(placement, data))
