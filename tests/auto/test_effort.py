"""What high effort adds."""

from dataclasses import replace

import pytest
from samples import GENRES, sample_frames

import recblend as rb
from recblend.auto import defaults, profile
from recblend.ranking.fitting import Networks

HIGH = rb.Auto(effort="high", shortlist=60, lists=200)


@pytest.fixture
def data(monkeypatch):
    """With fewer folds and steps, to be quick."""
    quick = defaults.EFFORTS["high"]._replace(most_folds=1, networks=Networks(2, 16, 100), most_sweeps=30)
    monkeypatch.setitem(defaults.EFFORTS, "high", quick)
    return replace(rb.load(*sample_frames(n_users=400, n_items=160, most_events=30)), split="next")


def test_sasrec_and_the_graph_filter_are_sources_that_a_saved_model_answers_with(data, tmp_path, monkeypatch):
    pytest.importorskip("jax", reason="sasrec needs the extra 'neural'")
    monkeypatch.setattr("recblend.auto.sources.MOST_SASREC_EPOCHS", 2)
    rb.train(data, HIGH).save(tmp_path / "model")
    rec = rb.Recommender.load(tmp_path / "model")
    assert "sasrec" in rec.scorer.summary[0] and "graph-filter" in rec.scorer.summary[0]
    genres = [GENRES[(item - 101) % 4] for item in rec.recommend(history=[104, 108, 112], explain=True)["item"]]
    assert genres.count("Horror") >= 9


def test_without_jax_sasrec_is_left_out_and_the_summary_says_how_to_add_it(data, monkeypatch):
    monkeypatch.setattr(profile, "find_spec", lambda _: None)
    sources, note, *_ = rb.train(data, HIGH).scorer.summary
    assert "sasrec" not in sources and "recblend[neural]" in note
