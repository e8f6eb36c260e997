"""Placements and rules over HTTP give what they give in Python."""

import asyncio
from collections import Counter

import pytest
from serving import in_process, items_of, listed, ok, post, until

import recblend as rb
from recblend.rules import Config
from recblend.server import list_messages
from recblend.server.list_requests import ListRequest
from recblend.server.training import load_with_store

RULES = {"filter": "price < 35 AND stock > 0", "boost": {"price > 20": 1.5}, "pin": {"p7": 2}, "at_most": {"brand": 2}}
CASES = [
    {"user": "u1"},
    {"user": "u1", "session": ["p2", "p6"]},
    {"session": ["p2", "p6"]},
    {"user": "u2", "placement": "similar", "context": ["p1"]},
    {"placement": "bought-together", "context": ["p1"]},
    {"placement": "bought-together", "context": ["p2"], "k": 3},
    {"user": "u3", "placement": "basket", "context": ["p1", "p5"]},
    {"user": "u3", "placement": "buy-again"},
    {"placement": "trending"},
    {"user": "u4", "placement": "rerank", "context": ["p3", "unheard of", "p8", "p7"]},
]


def asked(client, **body):
    return ok(client.post("/v1/recommendations", json=body))


@pytest.mark.parametrize("rules", [{}, RULES], ids=["plain", "with rules"])
def test_every_placement_equals_the_library_alone_and_in_one_batch(rules, shop_client, shop):
    recommender, cases = rb.Recommender.load(shop / "model"), [case | rules for case in CASES]

    async def together():
        requests = [ListRequest.of_body(list_messages.ListBody(**case), Config()) for case in cases]
        return await asyncio.gather(*map(shop_client.service.recommend, requests))

    for case, (batched,) in zip(cases, shop_client.portal.call(together), strict=True):
        options = {name: value for name, value in case.items() if name != "user"}
        who = {"users": [case["user"]]} if "user" in case else {"history": []}
        frame = recommender.recommend(**who, **options)
        assert len(frame)
        for answer in batched, asked(shop_client, **case, explain=True):
            rows = list_messages.List.model_validate(answer).items
            assert [(row.item, row.rank, row.source) for row in rows] == frame.select("item", "rank", "source").rows()
            assert [row.score for row in rows] == pytest.approx(frame["score"].to_list(), abs=1e-4)


def test_unknown_items_are_named_and_mistakes_refused(shop_client):
    assert asked(shop_client, user="u1", placement="basket", context=["p1", "x"])["unknown_items"] == ["x"]
    assert listed(shop_client, "u1", placement="rerank", context=["x", "p1"]) == ["p1", "x"]
    mistakes = {
        "no placement 'nowhere'": {"placement": "nowhere"},
        "needs a context": {"placement": "basket"},
        "colour": {"filter": "colour = 'red'"},
        "factor": {"boost": {"price > 1": -1}},
        "each has its own": {"placement": "trending", "placements": ["for-you"]},
    }
    for cause, body in mistakes.items():
        response = shop_client.post("/v1/recommendations", json=body)
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text


def test_rerank_drops_a_deleted_item_until_it_is_put_again(shop_client, shop, sqlite):
    def reranked(*items):
        return sorted(listed(shop_client, "u1", placement="rerank", context=items))

    for item in "p2", "never-seen":
        ok(shop_client.delete(f"/v1/items/{item}"))
    assert reranked("p1", "p2", "never-seen", "x") == ["p1", "x"]
    assert reranked("p2") == []
    retrained = rb.train(load_with_store(sqlite, shop / "log.csv", shop / "items.csv"), "popular")
    assert retrained.recommend(["u1"], placement="rerank", context=["p1", "p2"])["item"].to_list() == ["p1"]
    ok(shop_client.put("/v1/items/p2", json={"price": 1}))
    assert reranked("p1", "p2") == ["p1", "p2"]


@pytest.mark.parametrize("paging", ["cursor", "offset"])
def test_caps_and_pins_hold_across_pages(paging, shop_client):
    body, rows, cursor = {"user": "u1", "at_most": {"brand": 2}, "pin": {"p9": 5}, "k": 3, "details": True}, [], None
    for _ in range(5):
        page = asked(shop_client, **body, **{paging: cursor if paging == "cursor" else len(rows)})
        rows, cursor = rows + page["items"], page["next"]
        if cursor is None:
            break
        if paging == "cursor":
            ok(post(shop_client, {"user": "u1", "item": f"p{len(rows) + 20}", "type": "cart"}))
    assert [row["rank"] for row in rows] == list(range(1, 11))
    assert len({row["item"] for row in rows}) == 10 and rows[4]["item"] == "p9"
    assert set(Counter(row["details"]["brand"] for row in rows).values()) == {2}


def test_several_placements_share_no_item(shop_client):
    shared = {"user": "u1", "context": ["p1"], "filter": "stock > 0", "k": 5, "details": True}
    placements = [
        "similar",
        {"placement": "bought-together", "k": 4},
        {"placement": "trending", "filter": "price < 30"},
    ]
    answer = asked(shop_client, **shared, placements=placements)
    lists = list_messages.Lists.model_validate(answer).lists
    assert [(one.placement, len(one.items)) for one in lists] == [
        ("similar", 5),
        ("bought-together", 4),
        ("trending", 5),
    ]
    taken = []
    for placement, one in zip(placements, lists, strict=True):
        own = placement if isinstance(placement, dict) else {"placement": placement}
        own = own | {"filter": f"stock > 0 AND {own.get('filter', 'true')}"}
        alone = items_of(shop_client.post("/v1/recommendations", json=shared | own | {"exclude": taken}))
        assert [row.item for row in one.items] == alone
        taken += alone


def test_a_list_of_names_stands_for_placements(shop_client):
    lists = asked(shop_client, user="u1", placement=["trending", "for-you"])["lists"]
    assert [one["placement"] for one in lists] == ["trending", "for-you"]


def test_the_current_date_is_the_clocks_however_old_the_last_event(shop_client):
    ok(post(shop_client, {"user": "u1", "item": "p1", "timestamp": "2021-01-01T00:00:00Z"}))
    for item, day in ("p1", "2022-01-01"), ("p2", "2999-01-01"):
        ok(shop_client.put(f"/v1/items/{item}", json={"expires": day}))
    assert listed(shop_client, "x", filter="expires > CURRENT_DATE") == ["p2"]


def test_an_audience_equals_the_library_less_deleted_users_and_new_buyers(shop_client, shop):
    expected = rb.Recommender.load(shop / "model").audience(["p1"], k=8)["user"].to_list()

    def users():
        answer = list_messages.Audience.model_validate(ok(shop_client.get("/v1/items/p1/audience?k=6")))
        return [row.user for row in answer.users]

    assert users() == expected[:6]
    ok(shop_client.delete(f"/v1/users/{expected[0]}"))
    ok(post(shop_client, {"user": expected[1], "item": "p1", "type": "dislike"}))
    assert len(users()) == 6 and not set(expected[:2]) & set(users())
    assert shop_client.get("/v1/items/nothing/audience").status_code == 404


def test_the_config_is_read_again_and_a_bad_one_keeps_the_old(shop, sqlite, caplog):
    config = shop / "shop.toml"
    config.write_text('[placements.cheap]\nfilter = "price < 3"\n')
    with in_process(shop / "model", sqlite, config=config) as client:
        assert set(listed(client, "x", placement="cheap")) == {"p0", "p1"}
        assert {"name": "cheap", "kind": "for-you"} in ok(client.get("/v1/model"))["placements"]
        config.write_text('[placements.cheap]\nfilter = "price < 2"\n[placements.for-you]\nk = 3\n')
        until(lambda: listed(client, "x", placement="cheap") == ["p0"])
        for count, bad in enumerate(["[placements.cheap", '[placements.cheap]\nfilter = "cost < 2"'], 1):
            config.write_text(bad)
            until(lambda count=count: caplog.text.count("Keeping the old config") == count)
            assert (listed(client, "x", placement="cheap"), len(listed(client, "x"))) == (["p0"], 3)
