"""The server must answer as the Python API does."""

import asyncio
import warnings
from urllib.parse import quote

import polars as pl
import pytest
from serving import history, in_process, items_of, listed, ok, post

import recblend as rb
from recblend.rules import Config
from recblend.server import list_messages as messages
from recblend.server import scoring
from recblend.server.list_requests import ListRequest


def assert_same(answer, frame):
    rows = messages.List.model_validate(answer).items
    columns = "item", "rank", "source", "title"
    assert [tuple(getattr(row, name) for name in columns) for row in rows] == frame.select(columns).rows()
    assert [row.score for row in rows] == pytest.approx(frame["score"].to_list(), abs=1e-4)


CASES = [
    {"user": 1},
    {"user": 2, "k": 3, "where": {"genres": ["Comedy", "Drama"]}},
    {"user": 3, "only": [101, 102, 103, 104], "exclude": [102]},
    {"user": 3, "only": []},
    {"user": 4, "include_seen": True, "diversity": 0.6},
    {"user": 5, "k": 1000},
    {"user": "unknown-user"},
    {"history": [101, 105]},
    {"history": {"101": 5, "102": 1}},
]


def expected(recommender, case):
    options = {name: value for name, value in case.items() if name != "user"}
    with warnings.catch_warnings(action="ignore"):
        return recommender.recommend([case["user"]] if "user" in case else None, **options)


def test_lists_equal_the_library_alone_and_in_one_batch(client, rated):
    recommender = rb.Recommender.load(rated)

    async def together():
        requests = [ListRequest.of_body(messages.ListBody(**case), Config()) for case in CASES]
        return await asyncio.gather(*map(client.service.recommend, requests))

    for case, (answer,) in zip(CASES, client.portal.call(together), strict=True):
        assert_same(answer, expected(recommender, case))
        assert_same(ok(client.post("/v1/recommendations", json=case)), expected(recommender, case))


def test_a_query_string_takes_the_same_filters(client, rated):
    query = {"k": 4, "where": ["genres=Comedy", "genres=Drama"], "exclude": [102, 103], "diversity": 0.3}
    frame = rb.Recommender.load(rated).recommend(
        [1], 4, where={"genres": ["Comedy", "Drama"]}, exclude=[102, 103], diversity=0.3
    )
    assert_same(ok(client.get("/v1/users/1/recommendations", params=query)), frame)


def test_similar_items_and_predictions(client, rated):
    recommender = rb.Recommender.load(rated)
    assert_same(ok(client.get("/v1/items/101/similar?k=3&offset=2")), recommender.similar(101, 5)[2:])
    assert client.get("/v1/items/9/similar").status_code == 404
    pairs = [(1, 101), (2, 140), (1, 999), (999, 101)]
    answer = ok(client.post("/v1/predictions", json={"pairs": [{"user": u, "item": i} for u, i in pairs]}))
    with pytest.warns(rb.RecblendWarning):
        frame = recommender.predict(pairs)
    assert [(row["user"], row["item"]) for row in answer["predictions"]] == pairs
    assert [row["prediction"] for row in answer["predictions"]] == pytest.approx(frame["prediction"].to_list())


def test_explanations_add_up_and_details_are_the_catalogue(client, files):
    catalogue = {row.pop("item"): row for row in pl.read_csv(files / "items.csv").to_dicts()}
    answer = ok(client.get("/v1/users/1/recommendations?explain=true&details=true&offset=2"))
    assert len(answer["items"]) == 10
    for row in messages.List.model_validate(answer).items:
        assert sum(row.explanation.parts.values()) == pytest.approx(row.score, abs=1e-3)
        assert {one.item for one in row.explanation.because} <= set(history(client, 1))
        assert row.details == catalogue[row.item]


@pytest.mark.parametrize("diversity", [0, 0.7])
def test_pages_make_up_the_whole_list(client, diversity):
    whole = listed(client, 1, k=100, diversity=diversity)
    assert [item for at in range(0, 63, 7) for item in listed(client, 1, k=7, offset=at, diversity=diversity)] == whole
    rows, cursor = [], ""
    while cursor is not None:
        page = ok(client.get("/v1/users/1/recommendations", params={"k": 7, "cursor": cursor, "diversity": diversity}))
        rows, cursor = rows + page["items"], page["next"]
    assert [(row["rank"], row["item"]) for row in rows] == list(enumerate(whole, 1))


def test_pages_do_not_overlap_when_an_event_comes_between(client):
    first = ok(client.get("/v1/users/1/recommendations?k=20"))
    shown = [row["item"] for row in first["items"]]
    ok(post(client, *({"user": 1, "item": item, "rating": 5} for item in listed(client, 1, k=100)[-8:])))
    assert set(listed(client, 1, k=20, offset=20)) & set(shown), "the event did not reorder the list"
    second = listed(client, 1, k=15, cursor=first["next"])
    assert second == [item for item in listed(client, 1, k=100) if item not in shown][:15]


def test_unknown_users_are_marked_and_unknown_items_named(client):
    assert all(row["source"].startswith("fallback:") for row in ok(client.get("/v1/users/x/recommendations"))["items"])
    assert ok(client.post("/v1/recommendations", json={"history": [101, 9, "y"]}))["unknown_items"] == [9, "y"]
    assert len(items_of(client.post("/v1/recommendations", json={}))) == 10


@pytest.mark.parametrize("odd", ["007", "a/b/similar", "x/recommendations", "50% é?#&+", "a\nb", "'; DROP TABLE x"])
def test_odd_ids_come_back_as_they_went_in(client, odd):
    path = quote(odd, safe="")
    assert ok(client.put(f"/v1/items/{path}", json={"genres": "Comedy"})) == {"item": odd}
    assert {odd, 101} <= set(listed(client, "nobody", k=100))
    assert items_of(client.get(f"/v1/items/{path}/similar"))
    ok(post(client, {"user": odd, "item": odd}))
    assert list(history(client, path)) == [odd]
    assert odd not in listed(client, path, k=100)


def test_one_id_of_text_leaves_the_others_numbers(client):
    ok(post(client, {"user": "text", "item": "more text"}))
    ok(client.put("/v1/items/900", json={}))
    (row,) = ok(client.post("/v1/predictions", json={"pairs": [{"user": 1, "item": 101}]}))["predictions"]
    assert (row["user"], row["item"]) == (1, 101)


def test_a_slow_batch_is_spread_over_threads_with_the_same_answers(client, rated, monkeypatch):
    monkeypatch.setattr(scoring, "SHORT_JOB", 0)
    recommender, live = rb.Recommender.load(rated), client.service.live
    cases = [{"user": user} for user in range(1, 8)] + [{"user": 1, "where": {"colour": "red"}}]
    requests = [ListRequest.of_body(messages.ListBody(**case), Config()) for case in cases]
    *answers, refusal = asyncio.run(scoring.Scoring(4).answers(live, requests))
    assert isinstance(refusal, rb.SettingError)
    for case, (answer,) in zip(cases, answers, strict=False):
        assert_same(answer | {"recommendation": None}, expected(recommender, case))


def test_browsing(client):
    ok(client.put("/v1/items/900", json={"title": "Amélie (2001)"}))
    assert items_of(client.get("/v1/items", params={"q": "2001 AMELIE"})) == [900]
    assert ok(client.get("/v1/users?q=7&k=3")) == {"users": [7, 70, 71]}
    about = ok(client.get("/v1/model"))
    assert (about["items"], about["facets"]) == (61, {"genres": ["Action", "Comedy", "Drama", "Family", "Horror"]})


def test_a_model_with_no_catalogue_and_no_times(tmp_path, sqlite):
    events = pl.DataFrame({"user": ["a", "a", "b", "b"], "item": ["x", "y", "y", "z"]})
    rb.train(rb.load(events), rb.EASE()).save(tmp_path / "m")
    with in_process(tmp_path / "m", sqlite) as client:
        ok(client.put("/v1/items/w", json={"colour": "red"}))
        ok(post(client, {"user": "a", "item": "z", "timestamp": "2024-01-02T03:04:05Z"}))
        assert listed(client, "a", details=True, explain=True) == ["w"]
        assert listed(client, "b", where="colour=red") == ["w"]
        assert "predicts none" in client.post("/v1/predictions", json={"pairs": []}).json()["detail"]
