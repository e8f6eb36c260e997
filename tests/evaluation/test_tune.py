import pickle
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from samples import sample_frames

import recblend as rb
from recblend.data.splits import Folds
from recblend.scoring.settings import setting
from recblend.storage.names import MODELS
from recblend.storage.specs import read_spec
from recblend.workflows.space import search_space, starting_point, with_settings


@pytest.fixture(scope="module")
def data():
    events, items, _ = sample_frames(n_users=250)
    return rb.load(events, items=items)


@dataclass(frozen=True)
class Watched(rb.Model):
    """Popularity that notes what it is fitted on, and refuses a size above 5."""

    name = "watched"
    fitted_on: ClassVar[list] = []
    size: int = setting(1, "Changes nothing", search=(1, 8))

    def fit(self, data):
        if self.size > 5:
            raise rb.LimitError("Too large.")
        self.fitted_on.append(data)
        return rb.Popular().fit(data)


def steps(tuned):
    return tuned.trials.drop("seconds")


def test_a_bad_start_is_improved_and_the_gain_holds_on_the_test(data, tmp_path):
    start = rb.EASE(regularization=0.001)
    tuned = rb.tune(data, start, trials=8)
    tuned.save(tmp_path / "tuned.toml")
    assert read_spec(tmp_path / "tuned.toml") == tuned.model and tuned.changes["regularization"][0] == 0.001
    assert tuned.value == tuned.trials["ndcg@10"].max() > tuned.trials["ndcg@10"][0]
    results = rb.evaluate(data, {"start": start, "tuned": tmp_path / "tuned.toml"})
    assert results.value("tuned") > results.value("start")


@pytest.mark.parametrize("split", ["random", "next"])
def test_what_an_evaluation_tests_on_changes_nothing(data, split):
    events, test = data.histories, Folds(split).cut(data).held_out
    is_tested = np.isin(events.users * 1000 + events.items, test.users * 1000 + test.items)
    flipped = replace(data, histories=replace(events, values=np.where(is_tested, 6 - events.values, events.values)))
    first, second = (rb.tune(one, "ease", trials=3, split=split, folds=2) for one in (data, flipped))
    assert steps(first).equals(steps(second))


def test_weights_are_found_with_one_fit_of_each_member(data):
    Watched.fitted_on.clear()
    tuned = rb.tune(data, rb.Weighted([(Watched(), 0.95), (rb.EASE(), 0.05)]), trials=2)
    assert len(Watched.fitted_on) == 3 * 2  # in each fold: as given, and for all eleven blends
    assert tuned.model.members[1].weight >= 0.5 and list(tuned.changes) == ["members.1.weight", "members.2.weight"]
    assert rb.tune(data, tuned.model, trials=1).value == pytest.approx(tuned.value)


def test_nested_hybrids_are_tuned_by_path_and_kept_settings_stay(data):
    start = rb.Switching(warm=rb.Weighted([(rb.Popular(), 0.9), (rb.SVD(factors=5), 0.1)]), cold=rb.Content())
    trials = rb.tune(data, start, trials=5, keep=["cold", "item_events"]).trials
    varied = {name for name in trials.columns[3:] if trials[name].n_unique() > 1}
    assert varied == {"user_events", "warm.members.2.factors", "warm.members.1.weight", "warm.members.2.weight"}


def test_ratings_are_tuned_for_the_least_error(data):
    tuned = rb.tune(data, rb.Weighted([(rb.Bias(), 0.95), (rb.Content(), 0.05)]), trials=3, metric="rmse")
    assert tuned.value == tuned.trials["rmse"].min() < tuned.trials["rmse"][0]


def test_an_interrupted_search_goes_on_along_the_same_path(data, tmp_path):
    judged = []

    def counting(work, tasks):
        judged.extend(tasks)
        if len(judged) == 7:
            raise KeyboardInterrupt
        return map(work, tasks)

    options = {"trials": 9, "journal": tmp_path / "trials", "map": counting}
    with pytest.raises(KeyboardInterrupt):
        rb.tune(data, "rp3", **options)
    assert steps(rb.tune(data, "rp3", **options)).equals(steps(rb.tune(data, "rp3", trials=9)))
    assert len(judged) == 10
    with pytest.raises(rb.RecblendError, match="other data, options or models"):
        rb.tune(data, "rp3", seed=1, **options)


def test_another_file_is_not_taken_for_a_journal(data, tmp_path):
    (tmp_path / "notes").write_text("[1, 2]")
    with pytest.raises(rb.RecblendError, match="holds no trials"):
        rb.tune(data, "rp3", journal=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "[1, 2]"


def test_a_small_space_is_tried_once_and_a_refusal_ends_only_its_trial(data):
    tuned = rb.tune(data, Watched(), trials=50)
    assert sorted(tuned.trials["size"]) == list(range(1, 9)) and tuned.model == Watched()
    assert tuned.trials.filter(pl.col("ndcg@10").is_null())["size"].sort().to_list() == [6, 7, 8]


def test_the_time_budget_ends_a_search(data):
    assert len(rb.tune(data, "ease", seconds=0).trials) == 1


def test_trials_can_run_elsewhere_several_at_once(data):
    sizes = []

    def elsewhere(work, tasks):
        sizes.append(len(tasks))
        return [pickle.loads(pickle.dumps(work))(task) for task in tasks]

    assert len(rb.tune(data, "rp3", trials=7, at_once=3, map=elsewhere).trials) == 7 and sizes == [3, 3, 1]


@pytest.mark.parametrize("name", MODELS)
def test_the_ends_of_every_declared_range_are_valid_settings(name):
    model = read_spec(name)
    for path, choices in search_space(model).items():
        for end in getattr(choices, "choices", None) or (choices.low, choices.high):
            assert starting_point(with_settings(model, {path: end}))[path] == end


def test_few_users_get_a_warning(data):
    with pytest.warns(rb.RecblendWarning, match="luck picks"):
        rb.tune(data, "rp3", trials=1, split="new-users", folds=1)


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        ("popular", {}, "no settings left"),
        ("ease", {"keep": ["factors"]}, "no setting 'factors' to keep"),
        ("ease", {"trials": 0}, "trials must be"),
        ("ease", {"seconds": -1}, "seconds must be"),
        ("ease", {"metric": "rmse"}, "predicts no ratings"),
    ],
)
def test_mistakes_are_named(data, model, options, complaint):
    with pytest.raises(rb.SettingError, match=complaint):
        rb.tune(data, model, **options)
