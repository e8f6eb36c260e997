"""Lists are counted, and events are credited to them."""

import base64
import time
from pathlib import Path

import pytest
import sqlalchemy as sql
from prometheus_client.parser import text_string_to_metric_families
from serving import in_process, items_of, ok, post

from recblend.server.list_ids import Label, ListIds, Participant
from recblend.server.store import schema
from recblend.server.store.attribution import drop_old_credits

DAY = 86_400


def ask(client, **body):
    return ok(client.post("/v1/recommendations", json=body))


def event(answer, rank, type="click", **fields):
    return {
        "item": answer["items"][rank - 1]["item"],
        "type": type,
        "recommendation": answer["recommendation"],
    } | fields


def totals(client, placement="for-you", **query):
    (row,) = [row for row in ok(client.get("/v1/stats", params=query))["placements"] if row["placement"] == placement]
    return row


def earned(client, placement="for-you"):
    row = totals(client, placement)
    return row["clicks"], row["purchases"]


def rows_of(client, table):
    with client.service.store.database.reading() as connection:
        return connection.execute(sql.select(table)).all()


@pytest.fixture
def client(shop, store):
    with in_process(shop / "model", store) as client:
        yield client


def test_an_id_gives_back_what_it_was_made_of():
    ids, items = ListIds(b"secret"), [f"item {number}" for number in range(150)]
    text = ids.make(Label("Straße", "b"), items, 1_800_000_000, 11, Participant(5, -7), bytes([8, 9]))
    served = ids.read(text)
    assert (served.label, served.time, served.first_rank) == (("Straße", "b"), 1_800_000_000, 11)
    assert served.participant == (5, -7) and list(served.trials) == [8, 9]
    assert [served.place_of(item) for item in ("item 0", "item 99", "item 140")] == [0, 99, 100]
    assert len(text) < 512 and text.replace("-", "").replace("_", "").isalnum()


def test_no_changed_id_is_read():
    ids = ListIds(b"secret")
    text = ids.make(Label("home"), [1, 2, 3], 1_800_000_000)
    raw = base64.urlsafe_b64decode(text + "==")
    changed = [raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :] for at in range(len(raw))]
    changed += [raw[:length] for length in range(len(raw))]
    assert not any(ids.read(base64.urlsafe_b64encode(one).decode()) for one in changed)
    assert ListIds(b"another").read(text) is None and ids.read("é!") is None


def test_every_list_has_its_own_id_and_names_the_model(client):
    answers = [ok(client.get("/v1/users/u1/recommendations")) for _ in range(2)]
    answers += [ask(client), ok(client.get("/v1/items/p1/similar"))]
    answers += ask(client, user="u1", placements=["trending", "for-you"])["lists"]
    assert len({answer["recommendation"] for answer in answers}) == 6
    assert {answer["model"] for answer in answers} == {client.service.live.recommender.version}
    assert [totals(client, name)["lists"] for name in ("for-you", "similar", "trending")] == [4, 1, 1]
    assert ask(client, user="u1", measure=False)["recommendation"] is None and totals(client)["lists"] == 4


def test_events_are_credited_to_the_placement_and_position(client):
    own, trending = ask(client, user="u1", details=True), ask(client, user="u1", placement="trending", k=3)
    second_page = ask(client, user="u1", placement="trending", k=3, cursor=trending["next"])
    events = [event(own, 2), event(own, 3, "impression"), event(own, 4, "purchase", quantity=3), event(second_page, 2)]
    ok(post(client, *(one | {"user": "u1"} for one in [*events, event(own, 5, "dislike"), event(own, 4, "return")])))
    row = totals(client)
    assert [(one["position"], one["impressions"], one["clicks"], one["purchases"]) for one in row["positions"]] == [
        (2, 0, 1, 0),
        (3, 1, 0, 0),
        (4, 0, 0, 1),
    ]
    assert row["revenue"] == row["days"][0]["revenue"] == pytest.approx(3 * own["items"][3]["details"]["price"])
    assert [one["position"] for one in totals(client, "trending")["positions"]] == [5]


def test_retries_count_once_and_made_up_ids_not_at_all(client):
    answer = ask(client, user="u1", k=3)
    click, unlisted = event(answer, 1, user="u1"), items_of(client.get("/v1/users/u1/recommendations"))[5]
    ok(post(client, click, click))
    ok(post(client, click, click | {"recommendation": answer["recommendation"] + "="}))
    wrong = [{"recommendation": "made-up"}, {"recommendation": 7}, {"item": unlisted}]
    assert ok(post(client, *(event(answer, 2, user="u1") | one for one in wrong)))["accepted"] == 3
    for _ in range(2):
        ok(post(client, {"user": "u1", "item": click["item"], "type": "purchase"}))
    assert earned(client) == (1, 1)


def test_a_purchase_goes_to_the_latest_click_within_the_window(client):
    own, now = ask(client, user="u1", k=3), time.time()
    first, second, third = (card["item"] for card in own["items"])
    trending = ask(client, user="u1", placement="trending", only=[first])
    clicks = event(own, 1, timestamp=now - 60), event(trending, 1), event(own, 2, timestamp=now - 8 * DAY)
    ok(post(client, *(click | {"user": "u1"} for click in clicks), event(own, 3, user="u2")))
    ok(post(client, *({"user": "u1", "item": item, "basket": "order"} for item in (first, second, third))))
    assert (earned(client), earned(client, "trending")) == ((3, 0), (1, 1))


def test_a_guests_click_earns_the_purchase_after_logging_in(client):
    answer = ask(client, session="cookie")
    ok(post(client, event(answer, 1, session="cookie"), event(answer, 2, session="cookie")))
    ok(post(client, event(answer, 1, "purchase", session="cookie", user="u1", recommendation=None)))
    ok(client.post("/v1/users/u1/merge", json={"from": "cookie"}))
    ok(post(client, event(answer, 2, "purchase", user="u1", recommendation=None)))
    assert earned(client) == (2, 2)
    ok(client.delete("/v1/users/u1"))
    assert rows_of(client, schema.CREDITS) == [] and earned(client) == (2, 2)


def test_servers_of_one_store_add_up(client, shop, store):
    answers = [ask(client, user="u1"), ask(client, user="unknown", k=5)]
    with in_process(shop / "model", store) as other:
        answers += [ask(other, user="u1"), ask(other, user="u2")]
        ok(post(other, event(answers[0], 1, user="u1")))
    row, cards = totals(client), [card for answer in answers for card in answer["items"]]
    assert (row["lists"], row["clicks"], row["clicks_per_list"]) == (4, 1, 0.25)
    assert row["fallback_share"] == sum(card["source"].startswith("fallback:") for card in cards) / 35 >= 5 / 35
    assert row["coverage"] == row["days"][0]["coverage"] == len({card["item"] for card in cards}) / 40
    families = text_string_to_metric_families(client.get("/metrics").text)
    scraped = {one.name: one.value for family in families for one in family.samples if "placement" in one.labels}
    assert (scraped["recblend_lists_total"], scraped["recblend_clicks_total"]) == (4, 1)
    assert scraped["recblend_coverage"] == row["coverage"]


def test_days_are_kept_apart_and_old_ids_expire(client, monkeypatch):
    now, answers = time.time(), {}
    for days_ago in 70, 2, 0:
        client.service.meter.clock = (now - days_ago * DAY).__float__
        monkeypatch.setattr(time, "time", client.service.meter.clock)
        answers[days_ago] = ask(client, user="u1", k=9)
        ok(post(client, event(answers[days_ago], 1, "impression", user="u1")))
    ok(post(client, event(answers[70], 2, user="u1"), event(answers[2], 2, user="u1")))
    row = totals(client, days=100)
    assert [(day["lists"], day["clicks"], day["coverage"]) for day in row["days"]] == [
        (1, 0, 9 / 40),
        (1, 1, 9 / 40),
        (1, 0, 9 / 40),
    ]
    assert row["days"][1]["day"] == time.strftime("%Y-%m-%d", time.gmtime(now - 2 * DAY))
    assert totals(client, days=2)["lists"] == 1
    with client.service.store.database.writing() as connection:
        drop_old_credits(connection)
    assert len(rows_of(client, schema.CREDITS)) == 3


def test_requests_leave_nothing_of_the_user_in_the_store(shop, sqlite):
    with in_process(shop / "model", sqlite) as client:
        ask(client, user="a-private-name", session="a-private-cookie")
        assert totals(client)["lists"] == 1 and rows_of(client, schema.PARTICIPANTS) == []
    assert b"a-private" not in Path(sqlite).read_bytes()


def test_counts_wait_while_the_store_is_down(shop, sqlite):
    with in_process(shop / "model", sqlite) as client:
        Path(sqlite).rename(away := Path(f"{sqlite}.away"))
        for _ in range(3):
            ask(client, user="u1")
            client.portal.call(client.service.meter.write)
        away.rename(sqlite)
        ok(post(client, {"user": "u1", "item": "p1"}))
        assert totals(client)["lists"] == 3


def test_without_prices_there_is_no_revenue(rated, sqlite):
    with in_process(rated, sqlite) as client:
        assert ok(client.get("/v1/stats"))["placements"] == []
        answer = ask(client, user="u1")
        ok(post(client, event(answer, 1, "purchase", user="u1"), event(answer, 2, None, user="u1", rating=5)))
        assert earned(client) == (1, 1) and totals(client)["revenue"] is None
