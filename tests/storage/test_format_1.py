"""Files that commit 5cb8d62 wrote, beside what they answered then."""

import json
import lzma
import stat
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from every_model import scores_of_members
from numpy.testing import assert_allclose

import recblend as rb
from recblend.cli import main
from recblend.storage import verification

FILES = Path(__file__).parent / "format-1"
AS_WELL = 0.95  # Seeds alone move NDCG by a few percent on so few users.

pytestmark = pytest.mark.filterwarnings("ignore:.*fitted again:recblend.RecblendWarning")


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verification, "cache_folder", lambda: folder)
        yield folder / "refitted"


def old_file(name, folder):
    (folder / name).write_bytes(lzma.decompress((FILES / f"{name}.recblend.xz").read_bytes()))
    return folder / name


def old_answers(name):
    return json.loads(lzma.decompress((FILES / f"{name}.json.xz").read_bytes()))


def by_user(lists):
    return {str(user): items for user, items in lists.group_by("user", maintain_order=True).agg("item").rows()}


def ndcg(lists, truth):
    discounts = 1 / np.log2(np.arange(2, 12))
    return np.mean(
        [
            discounts[: len(lists[user])] @ np.isin(lists[user], items) / discounts[: len(set(items))].sum()
            for user, items in truth.items()
            if user in lists
        ]
    )


def test_single_models_and_hybrids_keep_their_scores(tmp_path):
    expected = [json.loads(line) for line in (FILES / "every-model.jsonl").read_text().splitlines()]
    rec = rb.Recommender.load(old_file("every-model", tmp_path))
    for (name, *scores), found in zip(expected, scores_of_members(rec), strict=True):
        if name != "auto":
            assert_allclose(np.array(found, float), np.array(scores, float), rtol=2e-3, atol=2e-4, err_msg=name)
    grown = rec.update(items=pl.DataFrame({"item": [7], "genres": ["Polka"]}))
    assert grown.recommend(users=[1], where={"genres": "Polka"}, explain=True)["item"].to_list() == [7]


@pytest.mark.parametrize(("lists", "include_seen"), [("new", False), ("any", True)])
def test_auto_ranks_as_well_on_a_log_with_repeats(lists, include_seen, tmp_path):
    rec, old = rb.Recommender.load(old_file("repeats", tmp_path)), old_answers("repeats")
    found = by_user(rec.recommend(k=10, include_seen=include_seen))
    assert ndcg(found, old["later"]) > AS_WELL * ndcg(old[lists], old["later"])
    assert (rec.model.shortlist, rec.model.lists, rec.data.split) == (60, 1500, "future")


def test_the_estimated_log_gives_the_histories_and_about_the_true_number_of_events(tmp_path):
    data = rb.Recommender.load(old_file("repeats", tmp_path)).data
    merged, histories = data.events.histories(has_ratings=False), data.histories
    assert np.array_equal(merged.items, histories.items) and np.array_equal(merged.times, histories.times)
    assert_allclose(merged.values, histories.values, rtol=1e-5)
    assert_allclose(
        data.events.item_counts, [count for _, count in old_answers("repeats")["events_by_item"]], rtol=0.15
    )


def next_sessions(data, count):
    """Draws of what each user does next, by the rules of make.py. In any one, chance moves NDCG by a fifth."""
    rng, items = np.random.default_rng(0), data.items.values.to_numpy()
    had = {str(user): items[data.histories.matrix().row(row)[0]] for row, user in enumerate(data.users.values)}
    themes = {user: np.setdiff1d(range(10), own[own < 100] % 10) for user, own in had.items()}
    for _ in range(count):
        hit = [104] * (rng.random() < 0.1)
        yield {user: [*10 * rng.choice(8, 4, replace=False) + rng.choice(left), *hit] for user, left in themes.items()}


def test_auto_ranks_as_well_between_and_during_sessions(tmp_path):
    rec, old = rb.Recommender.load(old_file("sessions", tmp_path)), old_answers("sessions")
    futures, found = list(next_sessions(rec.data, 30)), by_user(rec.recommend(k=10))
    assert sum(ndcg(found, one) for one in futures) > AS_WELL * sum(ndcg(old["new"], one) for one in futures)
    begun = pl.DataFrame(old["begun"]).partition_by("user")[:60]
    during = by_user(pl.concat(rec.update(events).recommend([events["user"][0]]) for events in begun))
    rest = {user: old["rest"][user] for user in during if user in old["rest"]}
    assert ndcg(during, rest) > AS_WELL * ndcg(old["during"], rest)


def test_a_hybrid_with_auto_ranks_as_well_and_keeps_its_place_in_the_store(tmp_path):
    rec, old = rb.Recommender.load(old_file("store", tmp_path)), old_answers("store")
    assert (rec.data.mark.store, rec.data.mark.position) == (old["store"], old["position"])
    lists = rec.recommend(k=10)
    assert 31 not in lists["item"] and 5 not in lists["user"]
    assert ndcg(by_user(lists), old["later"]) > AS_WELL * ndcg(old["new"], old["later"])


def test_auto_is_fitted_once_with_its_own_settings_and_upgrade_saves_it(tmp_path, cache, monkeypatch, capsys):
    for cached in cache.glob("*"):
        cached.unlink()
    fitted = []
    monkeypatch.setattr(rb.Auto, "fit", lambda model, data: fitted.append(model) or rb.EASE().fit(data))
    path = old_file("store", tmp_path)
    with pytest.warns(rb.RecblendWarning, match="fitted again.*recblend upgrade"):
        first = rb.Recommender.load(path)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    assert rb.Recommender.load(path).recommend().equals(first.recommend())
    with pytest.raises(SystemExit, match="0"):
        main(["upgrade", str(path)])
    assert "Saved" in capsys.readouterr().err and not any(cache.iterdir())
    with warnings.catch_warnings(action="error"):
        upgraded = rb.Recommender.load(path)
    assert upgraded.recommend().equals(first.recommend()) and upgraded.version == first.version
    assert [model.shortlist for model in fitted] == [60]


def test_a_damaged_file_is_refused_although_its_refit_is_cached(tmp_path):
    rb.Recommender.load(path := old_file("repeats", tmp_path))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(rb.ModelFileError, match="damaged"):
        rb.Recommender.load(path)
