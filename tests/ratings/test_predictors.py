from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import dataset_of, sample_dataset, sample_frames

import recblend as rb
from recblend.auto import ratings as auto
from recblend.auto.profile import Profile
from recblend.data.splits import validation_cut
from recblend.kernels.pool import threads
from recblend.models.residuals import ResidualCorrection
from recblend.scoring.pairs import predict_pairs
from recblend.scoring.queries import Queries
from recblend.storage.checks import check_record


def fit_as_auto(data):
    return auto.fit_rating_predictor(data, Profile.of(data, "normal"))


QUICK_FM = rb.FM(4, 24)
FITS = {model.name: model.fit for model in (rb.Bias(), rb.MF(), QUICK_FM, rb.UserKNN(), rb.ItemKNN())}
FITS["auto"] = fit_as_auto
every_predictor = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@pytest.fixture(autouse=True)
def quick_auto(request, monkeypatch):
    if "effort" not in request.node.name:
        monkeypatch.setattr(auto, "factorisation_for", lambda data, profile: QUICK_FM)


def rated(*rows):
    return dataset_of(pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row"))


def with_cold_user(data):
    return Queries.of(data, np.arange(-1, data.n_users, dtype=np.int32))


def error(fit, cut):
    held_out = cut.held_out
    predicted = predict_pairs(fit(cut.train), Queries.of(cut.train), held_out.users, held_out.items)
    return np.sqrt(np.mean((predicted - held_out.values) ** 2))


@pytest.mark.parametrize("name", sorted(set(FITS) - {"bias"}))
def test_tastes_are_learned(name):
    cut = validation_cut(sample_dataset(n_users=300, most_events=40), "random")
    assert error(FITS[name], cut) < 0.9 * error(FITS["bias"], cut)


@every_predictor
def test_another_scale_gives_the_same_predictions_on_that_scale(fit):
    events, items, _ = sample_frames(n_users=120)
    stars, percent = (dataset_of(events.with_columns(pl.col("rating") * factor), items) for factor in (1, 32))
    assert np.allclose(32 * fit(stars).predict(Queries.of(stars)), fit(percent).predict(Queries.of(percent)), atol=1)


@every_predictor
def test_cold_users_and_unrated_items_get_ratings_within_the_scale(fit):
    data = sample_dataset(n_users=120)
    predicted = fit(data).predict(with_cold_user(data))
    assert predicted.dtype == np.float32
    assert ((predicted >= 1) & (predicted <= 5)).all()


@every_predictor
def test_what_everybody_gave_the_lowest_rating_is_predicted_lowest(fit):
    events, _, _ = sample_frames(n_users=120, times=False)
    hated = pl.DataFrame({"user": np.arange(2, 121), "item": 999, "rating": 1.0}).cast(dict(events.schema))
    data = dataset_of(pl.concat([events, hated]))
    assert fit(data).predict(Queries.of(data, slice(0, 1))).argmin() == data.n_items - 1


@every_predictor
@pytest.mark.parametrize(
    "rows",
    [
        [(1, 1, 4.0)],
        [(1, item, item % 5 + 1.0) for item in range(20)],
        [(user, 1, user % 5 - 2.0) for user in range(20)],
        [(user, item, 3.0) for user in range(50) for item in range(25)],
    ],
    ids=["one rating", "one user", "one item", "one value"],
)
def test_the_least_data_gives_a_finite_model(fit, rows):
    data = rated(*rows)
    for learned in data, data.without(np.ones(len(rows), np.bool_)):
        scorer = fit(learned)
        check_record(scorer, data.n_items)
        assert np.isfinite(scorer.predict(with_cold_user(data))).all()


@pytest.mark.parametrize("model", [rb.Bias(), rb.MF(), rb.FM()])
def test_data_without_ratings_is_refused(model):
    with pytest.raises(rb.DataError, match=f"'{model.name}' learns from ratings"):
        model.fit(sample_dataset(ratings=False))


@pytest.mark.parametrize("name", ["mf", "fm", "auto"])
def test_threads_change_nothing(name):
    data, scores = sample_dataset(n_users=700), []
    for count in 1, 2:
        with threads(count):
            scores.append(FITS[name](data).score(Queries.of(data)))
    np.testing.assert_array_equal(*scores)


def test_bias_takes_in_new_ratings_and_knows_a_level_for_unlisted_items():
    before = [(1, 1, 5.0), (2, 1, 1.0), (1, 2, 5.0), (2, 2, 1.0)]
    data = rated(*before, (3, 2, 5.0), (4, 2, 5.0))
    scorer = rb.Bias().fit(rated(*before)).extend(data)
    assert scorer.items[1] > scorer.items[0]
    cold_user, kind, harsh = scorer.predict_unlisted(with_cold_user(data))[:3]
    assert harsh < cold_user == pytest.approx(22 / 6)
    assert kind > cold_user


def test_mf_rebuilds_a_matrix_of_low_rank():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 60)) + rng.normal(size=(80, 1)) + rng.normal(size=60)
    data = rated(
        *[(user, item, truth[user, item]) for user, item in np.argwhere(rng.random(truth.shape) < 0.5).tolist()]
    )
    scores = rb.MF(2, 60, regularization=0.01, decay=0).fit(data).score(Queries.of(data))
    assert np.sqrt(np.mean((scores - truth) ** 2)) < 0.15


def test_fm_places_added_items_by_content_and_cold_users_by_attributes():
    events, items, users = sample_frames(n_users=300, most_events=40)
    data = dataset_of(events, items, users)
    added = pl.DataFrame({"item": [900, 901], "genres": ["Action", "Horror"]})
    trained = rb.train(data, rb.FM(6, 40)).update(items=added)
    fans = users.filter(pl.col("club") == "Action club").select("user").join(added, how="cross")
    action, horror = trained.predict(fans.select("user", "item"))["prediction"].to_numpy().reshape(-1, 2).mean(axis=0)
    assert action > horror + 0.5

    silent = Queries.of(data, histories=data.histories.where(np.zeros(len(events), np.bool_)))
    scores = trained.scorer.score(silent.take(data.users.find(fans["user"])), np.arange(56, dtype=np.int32))
    assert scores.reshape(-1, 4).mean(axis=0).argmax() == 0


def test_random_content_does_not_hurt_fm():
    events, items, _ = sample_frames(n_users=300, most_events=40)
    shuffled = items.with_columns(pl.col("title", "genres").shuffle(seed=1))
    plain, misled = (validation_cut(dataset_of(events, table), "random") for table in (items.select("item"), shuffled))
    assert error(rb.FM(6, 60).fit, misled) < 1.02 * error(rb.FM(6, 60).fit, plain)


@pytest.fixture(scope="module")
def sequels():
    """Both parts of a series get much the same rating, and there are too many series for a few factors."""
    rng = np.random.default_rng(0)
    rows = [
        (user, 2 * series + part, stars + rng.normal(0, 0.1))
        for user in range(300)
        for series, stars in zip(rng.choice(100, 8, replace=False).tolist(), rng.uniform(1, 5, 8), strict=True)
        for part in (0, 1)
    ]
    items = pl.DataFrame({"item": np.arange(200), "title": [f"Saga{n // 2} part{n}" for n in range(200)]})
    return dataset_of(pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row"), items)


def test_corrections_learn_what_factors_miss(sequels):
    cut = validation_cut(sequels, "random")
    assert error(fit_as_auto, cut) < 0.8 * error(QUICK_FM.fit, cut)


@pytest.mark.parametrize("base", [QUICK_FM, rb.MF()], ids=["fm", "mf"])
def test_corrected_ratings_keep_the_laws(sequels, base, monkeypatch):
    monkeypatch.setattr(auto, "factorisation_for", lambda data, profile: base)
    scorer, queries = fit_as_auto(sequels), with_cold_user(sequels).take(slice(0, 6))
    assert isinstance(scorer, ResidualCorrection)
    scores, shortlist = scorer.score(queries), np.array([7, 0, 199], np.int32)
    assert np.allclose(scorer.score(queries, shortlist), scores[:, shortlist], atol=1e-5)
    for row in 0, 3:
        assert scorer.explain(queries.take(slice(row, row + 1)), 7).total == pytest.approx(scores[row, 7], abs=1e-4)

    query = queries.take(slice(3, 4))
    first = int(query.histories.items[0])
    parts = [part for part in scorer.explain(query, first ^ 1).parts if part.kind == "content"]
    assert max(parts, key=lambda part: abs(part.amount)).item == first

    ids = sequels.items.extended([500])
    histories = replace(sequels.histories, n_items=len(ids))
    grown = replace(sequels, items=ids, histories=histories, catalogue=sequels.catalogue.updated(ids))
    after = scorer.extend(grown).score(with_cold_user(grown).take(slice(0, 6)))
    check_record(scorer.extend(grown), len(ids))
    assert np.isfinite(after).all()
    assert np.allclose(after[:, :-1], scores, atol=1e-5)


def test_effort_falls_as_data_grows():
    data = sample_dataset()
    sized = [replace(data.histories, items=np.broadcast_to(np.int32(0), 10**power)) for power in (1, 5, 6, 7)]
    tiny, small, large, huge = (
        auto.factorisation_for(replace(data, histories=one), Profile.of(data, "normal")) for one in sized
    )
    assert tiny == small == rb.FM(iterations=50)
    assert large.iterations < small.iterations
    assert isinstance(huge, rb.MF)
