"""Variants, exploration and ignored items, through the API."""

import pytest
import sqlalchemy as sql
from serving import in_process, ok, post, until

import recblend as rb
from recblend.server.store import schema
from recblend.server.store.totals import drop_old_experiments

VARIANTS = """
[placements.home]
k = 5
filter = "price > 3"

[placements.home.variants.usual]
[placements.home.variants.cheap]
filter = "price < 20"
[placements.home.variants.other]
model = "other"
[placements.home.variants.baseline]
model = "popular"
"""


@pytest.fixture
def config(shop):
    rb.train(rb.Recommender.load(shop / "model").data, "item-knn").save(shop / "other")
    (shop / "site.toml").write_text(VARIANTS)
    return shop / "site.toml"


@pytest.fixture
def client(shop, store, config):
    with in_process(shop / "model", store, config=config) as client:
        yield client


def home(client, user=None, **body):
    return ok(client.post("/v1/recommendations", json={"user": user, "placement": "home"} | body))


def ids(answer):
    return [card["item"] for card in answer["items"]]


def click(answer, **who):
    return {"item": ids(answer)[0], "type": "click", "recommendation": answer["recommendation"]} | who


def user_in(client, variant):
    return next(f"u{n}" for n in range(40) if home(client, f"u{n}", measure=False)["variant"] == variant)


def results(client):
    (experiment,) = ok(client.get("/v1/stats"))["experiments"]
    return {one["variant"]: (one["users"], one["per_user"]) for one in experiment["variants"] if one["users"]}


def participants(client):
    with client.service.store.database.reading() as connection:
        return connection.scalar(sql.select(sql.func.count()).select_from(schema.PARTICIPANTS))


def test_each_variant_answers_as_its_own_model_and_rules_would(shop, sqlite, config):
    own, other = rb.Recommender.load(shop / "model"), rb.Recommender.load(shop / "other")
    popular = rb.train(own.data, "popular")
    peers = {"usual": own, "cheap": own, "other": other, "baseline": popular}
    with in_process(shop / "model", sqlite, config=config) as client:
        answers = {f"u{n}": home(client, f"u{n}") for n in range(40)}
        assert "variant" not in home(client)
    assert {answer["variant"] for answer in answers.values()} == set(peers)
    for user, answer in answers.items():
        rule = "price < 20" if answer["variant"] == "cheap" else "price > 3"
        assert ids(answer) == peers[answer["variant"]].recommend([user], 5, filter=rule)["item"].to_list()
        assert answer["model"] == (other if answer["variant"] == "other" else own).version
    with in_process(shop / "model", sqlite, config=config) as restarted:
        for user, answer in answers.items():
            by_path = ok(restarted.get(f"/v1/users/{user}/recommendations?placement=home"))
            assert by_path["variant"] == home(restarted, session=user)["variant"] == answer["variant"]


def test_a_variants_model_follows_the_store_and_shares_a_page(client):
    user = user_in(client, "other")
    bought, deleted, *_ = ids(home(client, user))
    ok(post(client, {"user": user, "item": bought, "type": "purchase"}))
    ok(client.delete(f"/v1/items/{deleted}"))
    assert not {bought, deleted} & set(ids(home(client, user, explain=True)) + ids(home(client, user)))
    first, second = ok(client.post("/v1/recommendations", json={"user": user, "placements": ["for-you", "home"]}))[
        "lists"
    ]
    assert first["model"] != second["model"] and len({*ids(first), *ids(second)}) == 15


def test_an_experiment_counts_users_and_forgets_deleted_ones(client):
    user, guest = user_in(client, "usual"), user_in(client, "cheap")
    for _ in range(3):
        ok(post(client, click(home(client, user), user=user)))
    ok(post(client, click(home(client, session=guest), session=guest)))
    assert results(client) == {"usual": (1, 3), "cheap": (1, 1)}
    ok(client.post(f"/v1/users/{user}/merge", json={"session": guest}))
    home(client, user)  # This one still waits in memory when the user is deleted.
    ok(client.delete(f"/v1/users/{user}"))
    assert results(client) == {} and participants(client) == 0
    assert sum(row["clicks"] for row in ok(client.get("/v1/stats"))["placements"]) == 4


def test_changed_variants_start_a_new_experiment_and_old_users_are_dropped_later(client, config):
    home(client, "u1")
    assert len(results(client)) == 1
    config.write_text(VARIANTS.replace("price < 20", "price < 30"))
    until(lambda: not results(client))
    for days_ago, kept in (29, 1), (31, 0):
        with client.service.store.database.writing() as connection:
            today = connection.scalar(sql.select(sql.func.max(schema.TOTALS.c.day)))
            connection.execute(schema.PARTICIPANTS.update().values(day=today - days_ago))
            drop_old_experiments(connection, [client.service.config.experiments["home"].key])
        assert participants(client) == kept


def test_a_missing_model_or_another_shops_is_refused(shop, sqlite, config, files):
    for name, complaint in ("missing", "Cannot read"), (files / "clicked.recblend", "knows only 0 of"):
        config.write_text(VARIANTS.replace('"other"', f'"{name}"'))
        with (
            pytest.raises(rb.SettingError, match=f"variant 'other': .*{complaint}"),
            in_process(shop / "model", sqlite, config=config),
        ):
            pass


def test_exploration_shows_a_new_item_and_learns_from_its_clicks(shop, store):
    (shop / "site.toml").write_text("[placements.home]\nexplore = 0.1")
    with in_process(shop / "model", store, config=shop / "site.toml") as client:
        ok(client.put("/v1/items/new", json={"title": "Thing", "brand": "brand 1", "price": 3, "stock": 1}))
        answers = [home(client, f"visitor {n}") for n in range(60)]
        assert all(
            [card["source"] == "exploration" for card in one["items"]] == [False] * 9 + [True] for one in answers
        )
        showings = [answer for answer in answers if ids(answer)[9] == "new"]
        ok(post(client, *(click(answer, item="new", session="one") for answer in showings)))

        def learned():
            counts = client.service._trials.counts["home"]
            return dict(zip(counts.items, zip(counts.showings, counts.takes, strict=True), strict=True)).get("new")

        until(lambda: learned() == (len(showings), len(showings)))
        assert sum("new" in ids(home(client, f"visitor {n}")) for n in range(20)) >= 17
        assert home(client, "u1", explain=True)["items"][9]["explanation"]["rule"] == "exploration"
        assert "exploration" not in {card["source"] for card in home(client, "u1", offset=10)["items"]}


@pytest.mark.parametrize("role", ["user", "session"])
def test_an_item_that_is_often_shown_and_never_taken_gives_way(shop, store, role):
    (shop / "site.toml").write_text("[placements.home]\nmax_impressions = 3\ninclude_seen = true")
    with in_process(shop / "model", store, config=shop / "site.toml") as client:
        who = {role: "u1"}
        before = ids(home(client, **who, k=40))
        shown = {"item": before[0], "type": "impression"} | who
        ok(post(client, shown, shown))
        assert ids(home(client, **who)) == before[:10]
        ok(post(client, shown))
        assert ids(home(client, **who)) == before[1:11]
        assert ids(home(client, **who, k=40)) == before[1:] + before[:1]
        ok(post(client, shown | {"type": "click"}))
        assert before[0] in ids(home(client, **who, k=39))
