"""Logs as other systems export them: every column is accounted for, and every message's advice works."""

import re
import shlex

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.cli import main
from recblend.data.posted import posted_events
from recblend.data.updating import updated

pytestmark = pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")

USERS, ITEMS = 12, 10


def log_with(**columns):
    """Each user meets each item once, in random order. A column is drawn from the given cells."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(USERS * ITEMS)
    drawn = {
        name: [cells[place] for place in rng.integers(len(cells), size=len(pairs))] for name, cells in columns.items()
    }
    return pl.DataFrame({"user_id": pairs // ITEMS, "item_id": 100 + pairs % ITEMS} | drawn)


def pairs_in(log, condition=True):
    return set(log.filter(condition).select("user_id", "item_id").rows())


def likes(data):
    liked = data.histories.where(data.feedback.preference(data.histories.values) > 0)
    return set(zip(data.users.values.gather(liked.users), data.items.values.gather(liked.items), strict=True))


@pytest.fixture
def save(write):
    return lambda table, name="log.csv", **options: write(table.write_csv(**options), name)


@pytest.fixture
def train(capsys, tmp_path):
    """Runs the command. Gives the model's data, or None if it refused, and what it said."""

    def train(*words):
        with pytest.raises(SystemExit) as stop:
            main(["train", *map(str, words), "--model", "popular", "--output", str(tmp_path / "m.recblend")])
        said = " ".join(capsys.readouterr().err.split())
        return None if stop.value.code else rb.Recommender.load(tmp_path / "m.recblend").data, said

    return train


def advice_in(message, number=0):
    """The words of one of the options that a message suggests."""
    options = re.findall(r"--(?:column|event-weight|unrated|layout) (?:'[^']*'|[\w=-]+)", message)
    return shlex.split(options[number])


@pytest.mark.parametrize("name", ["value", "hours_played", "watch_time", "Quantity Ordered"])
def test_an_amount_counts_and_its_zeros_are_no_likes(name, save):
    log = log_with(**{name: [0, 0, 1, 2, 3, 12]})
    data = rb.load(save(log))
    assert likes(data) == pairs_in(log, pl.col(name) > 0)
    assert data.histories.values.sum() == log[name].sum()


def test_values_on_a_scale_are_ratings_whatever_the_event_is_called(save):
    log = log_with(EVENT_TYPE=["watch"], EVENT_VALUE=[3, 4, 5])
    log = log.with_columns(EVENT_VALUE=pl.when(item_id=100).then(1).otherwise("EVENT_VALUE"))
    model = rb.train(rb.load(save(log)), "popular")
    assert model.data.feedback.has_ratings and model.recommend(["new"], k=ITEMS)["item"][-1] == 100


@pytest.mark.parametrize("column", ["EVENT_VALUE", "rating"])
@pytest.mark.parametrize("weights", [None, {"rating": 2}])
def test_a_low_rating_among_other_events_is_a_dislike(column, weights, save):
    log = log_with(EVENT_TYPE=["click", "click", "click", "rating"], **{column: [1, 4, 5]})
    log = log.with_columns(pl.when(EVENT_TYPE="rating").then(column))
    model = rb.train(rb.load(save(log), event_weights=weights), "popular")
    assert likes(model.data) == pairs_in(log, pl.col(column).ne_missing(1))
    user, item = min(pairs_in(log, pl.col("EVENT_TYPE") == "click"))
    late = {"user_id": user, "item_id": item, "EVENT_TYPE": "rating", column: 1}
    posted = posted_events(model.data, {"user": [str(user)], "item": [str(item)], "rating": [1]})
    assert likes(model.update(late).data) == likes(updated(model.data, posted)) == likes(model.data) - {(user, item)}


def test_the_share_watched_scales_a_play_and_a_price_does_not_scale_a_purchase(pairs):
    log = {"user": [1, 1, 1, 1], "item": list("abcd"), "event": ["watch"] * 3 + ["buy"], "value": [0.25, 1, 0, 59.9]}
    assert pairs(log) == {(1, "a"): 0.25, (1, "b"): 1, (1, "d"): 5}


@pytest.mark.parametrize("name", ["feedback_type", "reaction", "kind", "x"])
def test_dislikes_are_found_by_their_words(name, save):
    log = log_with(**{name: ["read", "like", "star", "dislike"]}, Value=[0])
    assert likes(rb.load(save(log))) == pairs_in(log, pl.col(name) != "dislike")


@pytest.mark.parametrize(("name", "yes", "no"), [("x", "good", "bad"), ("disliked", 0, 1), ("skipped", False, True)])
def test_a_verdict_counts_in_whichever_way_it_is_put(name, yes, no, save):
    log = log_with(**{name: [yes, no]})
    assert likes(rb.load(save(log))) == pairs_in(log, pl.col(name) == yes)


def test_opinions_in_unknown_words_are_asked_about(train, save):
    log = log_with(swipe=["left", "right"])
    assert "2 types of event with no weight: 'left', 'right'" in train(save(log))[1]
    data, _ = train(save(log), "--event-weight", "left=-1", "--event-weight", "right=1")
    assert likes(data) == pairs_in(log, pl.col("swipe") == "right")


def test_with_no_header_the_type_of_event_may_come_first(save):
    log = log_with(kind=["read", "like", "dislike"], time=["2024-06-19 13:24:14"])
    data = rb.load(save(log.select("kind", "user_id", "item_id", "time"), include_header=False))
    assert data.has_times and likes(data) == pairs_in(log, pl.col("kind") != "dislike")


@pytest.mark.parametrize(
    ("name", "kept", "undone"),
    [
        ("Financial Status", ["paid", "pending", "partially_refunded"], ["refunded", "voided"]),
        ("order_state", ["wc-completed", "wc-on-hold"], ["wc-cancelled", "wc-failed"]),
        ("Cancelled at", [None], ["2024-03-09 03:01:32"]),
    ],
)
def test_an_order_that_fell_through_is_no_purchase_and_undoes_no_other(name, kept, undone, save):
    first = log_with(**{name: kept * 2 + undone}, shipping_status=["fulfilled", "unfulfilled"])
    log = pl.concat([first, first.with_columns(pl.col(name).reverse()).head(60)]).with_row_index("order_id")
    assert likes(rb.load(save(log))) == pairs_in(log, ~pl.col(name).is_in(undone).fill_null(False))


def test_a_later_status_of_the_same_order_cancels_it(pairs):
    log = {"user": [1] * 3, "item": list("aab"), "order_id": [7, 7, 8], "status": ["paid", "refunded", "paid"]}
    assert pairs(log) == {(1, "a"): -5, (1, "b"): 5}


def test_an_export_of_orders_needs_no_options(save):
    log = log_with(**{"Lineitem quantity": [1, 2]}).sort("user_id", "item_id")
    order = pl.col("user_id") * 2 + pl.col("item_id") // 105
    status = pl.when(order % 3 == 0).then(pl.lit("refunded")).otherwise(pl.lit("paid"))
    export = log.select(
        pl.format("#{}", order).alias("Name"),
        pl.format("c{}@example.com", "user_id").alias("Email"),
        pl.when(pl.col("item_id") % 5 == 0).then(status).alias("Financial Status"),
        pl.when(pl.col("item_id") % 5 == 0).then(pl.lit("EUR")).alias("Currency"),
        pl.when(pl.col("item_id") % 5 == 0).then(order * 3).alias("Total"),
        "Lineitem quantity",
        pl.col("item_id").alias("Lineitem sku"),
    )
    data = rb.load(save(export))
    assert likes(data) == {(f"c{user}@example.com", item) for user, item in pairs_in(log, order % 3 != 0)}
    assert len(data.basket_keys) == 2 * USERS


def test_a_refusal_names_every_column(write):
    with pytest.raises(rb.DataError, match="'c39', 'thing'"):
        rb.load(write(",".join(["user", *(f"c{n}" for n in range(40)), "thing"]) + "\n" + ",".join("1" * 42)))


@pytest.mark.parametrize(
    ("header", "user", "item"),
    [
        (["household_id", "product_id"], "household_id", "product_id"),
        (["patient_id", "product_id"], "patient_id", "product_id"),
        (["customer_id", "article_id", "postcode"], "customer_id", "article_id"),
    ],
)
def test_ids_are_found_under_other_names(header, user, item):
    log = log_with(postcode=["AB1", "CD2"]).rename({"user_id": user, "item_id": item}).select(header)
    assert dict(rb.load(log).summary.roles) == {"user": user, "item": item}


def test_a_basket_does_not_stand_in_for_a_user_that_may_be_there(train, save):
    log = log_with().select("item_id", order_id=pl.col("user_id") * 2 + pl.col("item_id") % 2, firm_id="user_id")
    data, said = train(save(log))
    assert data is None and "'firm_id'" in said
    assert train(save(log), *advice_in(said, -1))[0].n_users == 2 * USERS


def test_what_describes_the_item_is_no_preference():
    log = log_with().with_columns(weight=pl.col("item_id") / 7, product_rating=pl.col("item_id") / 25)
    data = rb.load(log)
    assert not data.feedback.has_ratings and set(data.histories.values) == {1}


@pytest.mark.parametrize(
    ("cells", "advice", "liked"), [([1, 2, 4, 5], 0, [4, 5]), ([0, 1], 0, [1]), ([0, 3, 40], 1, [3, 40])]
)
def test_numbers_that_may_be_preferences_are_asked_about(cells, advice, liked, train, save):
    log = log_with(wertung=cells)
    data, said = train(save(log))
    assert data is None and "'wertung' may say how much" in said
    assert likes(train(save(log), *advice_in(said, advice))[0]) == pairs_in(log, pl.col("wertung").is_in(liked))
    assert likes(train(save(log), *advice_in(said, 2))[0]) == pairs_in(log)


def test_numbers_about_the_occasion_are_not_asked_about(train, save):
    data, said = train(save(log_with(day_of_week=[0, 1, 2, 5], position=[1, 2, 5], store_id=[0, 1])))
    assert len(likes(data)) == USERS * ITEMS
    assert "Columns: user='user_id', item='item_id'. Not used: 'day_of_week', 'position', 'store_id'." in said


def test_no_message_advises_to_turn_dislikes_into_likes(train, save):
    log = log_with(event=["view", "dislike", "poke"])
    _, said = train(save(log))
    assert "--column event=" not in said
    assert likes(train(save(log), *advice_in(said))[0]) == pairs_in(log, pl.col("event") != "dislike")


def test_the_advice_on_missing_ratings_keeps_their_items_seen(train, save):
    log = log_with(rating=[None, None, None, None, 1, 5])
    _, said = train(save(log))
    data, _ = train(save(log), *advice_in(said))
    assert likes(data) == pairs_in(log, pl.col("rating") == 5)
    assert rb.train(data, "popular").recommend().is_empty()


@pytest.mark.parametrize("cells", [[-1, 5, 6, 7, 8, 10], [0, 6, 7, 8, 9, 10], [0] * 12 + [1, 5, 7, 8, 10]])
def test_a_rating_apart_from_the_scale_is_none(cells, train, save):
    log = log_with(rating=cells)
    data, _ = train(save(log))
    assert data.feedback.low == sorted(set(cells))[1] and len(data.consumed.items) == len(log)
    assert train(save(log), "--unrated", "nan")[0].feedback.low == cells[0]


def test_zeros_off_the_models_scale_are_no_ratings_on_any_path(write, notes):
    model = rb.train(rb.load(log_with(rating=[1, 2, 3, 4, 5])), "ease")
    right = model.recommend(history={100: 5, 101: 2})
    shelf = write("Book Id,My Rating,Average Rating\n100,5,4.2\n101,2,3.1\n102,0,4.4\n103,0,3.9\n")
    assert model.recommend(history=shelf).equals(right)
    assert "2 rows with the rating 0, which is off the scale of 1 to 5" in notes()
    assert model.recommend(history={100: 5, 101: 2, 102: 0}).equals(right)
    assert model.update({"user": 99, "item": 102, "rating": 0}).data.n_users == USERS


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(n, n % 7, n % 5) for n in range(30)], "numbers the rows"),
        ([(n % 3 + 0.34, -1.34 * n) for n in range(30)], "holds numbers such as"),
        ({"user": ["read", "like"] * 15, "item": [1] * 30}, "holds types of event"),
        ({"user": [1, 2, 3], "item": ["1|2", "2|3|4", "4|1"]}, "each cell holds a list"),
    ],
)
def test_an_absurd_guess_is_refused_with_its_likely_cause(rows, cause):
    with pytest.raises(rb.DataError, match=cause):
        rb.load(rows, layout="events")


def test_the_advice_on_row_numbers_gives_the_right_users(train, save):
    log = log_with()
    path = save(log.with_row_index(), include_header=False)
    _, said = train(path)
    assert likes(train(path, *advice_in(said, -2), *advice_in(said, -1))[0]) == pairs_in(log)


def titles(data):
    return dict(zip(data.items.values, data.catalogue.table["title"], strict=True))


def catalogue(ids=range(100, 100 + ITEMS), name="item_id"):
    return pl.DataFrame({name: list(ids), "title": [f"Film {one}" for one in ids]})


def test_the_catalogue_settles_which_of_two_ids_is_the_item():
    log = log_with(asin=["V1", "V2", "V3"]).rename({"item_id": "parent_asin"})
    assert titles(rb.load(log, catalogue(name="parent_asin"))) == dict(catalogue().rows())


def test_a_catalogue_is_matched_by_whichever_of_its_ids_the_log_has():
    products = catalogue(name="sku").with_row_index("product_id", 1)
    assert titles(rb.load(log_with(), products)) == dict(catalogue().rows())


def test_the_advice_on_a_catalogue_that_matches_another_column_works(train, save):
    log = log_with().rename({"item_id": "sku"}).with_columns(product_id=pl.col("sku") + 500)
    words = save(log), "--items", save(catalogue(name="sku"), "items.csv")
    assert titles(train(*words, *advice_in(train(*words)[1]))[0]) == dict(catalogue().rows())


def test_ids_of_another_kind_are_pointed_out_and_translated_where_a_table_pairs_them(train, save, notes):
    links = pl.DataFrame({"item_id": range(100, 110), "otherId": range(107, 117)})
    films = catalogue().select("title", id=links["otherId"].cast(str))
    films = save(pl.concat([films, pl.DataFrame({"title": "4.5", "id": "1998-03-21"})]), "films.csv")
    data = rb.load(save(log_with()), films)
    assert "only 3 of 10 ids" in notes() and data.available is None and data.items.values.dtype == pl.Int64
    data = rb.load(save(log_with()), [films, save(links, "links.csv")])
    assert re.search(r"'otherId' of \S*links.csv matches all", notes())
    assert titles(data) == dict(catalogue().rows())


def test_an_update_notices_ids_that_lost_their_zeros(notes):
    model = rb.train(rb.load({"user": ["a", "b"], "item": ["007", "008"]}), "popular")
    model.update({"user": "a", "item": 8})
    assert "1 item would match the model's but for leading zeros" in notes()


def listed(model):
    return set(model.recommend(["new"], k=100)["item"])


def test_a_catalogue_decides_what_is_listed_and_missing_items_still_teach():
    log = {"user": [1, 1, 2, 2, 3, 3], "item": [100, 101, 100, 101, 102, 103]}
    links = catalogue(range(100, 104)).select("item_id", code=pl.col("item_id") * 2)
    model = rb.train(rb.load(log, [links, catalogue(range(101, 104))]), "item-knn")
    assert listed(model) == {101, 102, 103}
    assert model.recommend(history=[100], k=1)["item"].to_list() == [101]
    assert listed(model.update({"user": 1, "item": 999})) == {101, 102, 103}
    assert listed(model.update(items=catalogue([100]))) == {100, 101, 102, 103}


def test_parts_of_a_catalogue_add_up():
    model = rb.train(rb.load(log_with(), [catalogue(range(100, 104)), catalogue(range(104, 109))]), "popular")
    assert listed(model) == set(range(100, 109))


def test_a_small_table_or_one_of_tags_hides_nothing():
    tags = log_with(tag=["funny", "dark"]).filter(pl.col("item_id") < 108)
    for items in catalogue([100, 101]), tags:
        assert len(listed(rb.train(rb.load(log_with(), items), "popular"))) == ITEMS


def test_todays_range_decides_though_it_is_a_small_part_of_a_long_log():
    log = log_with().with_columns(timestamp=10**9 + pl.col("item_id") * 86_400)
    assert listed(rb.train(rb.load(log, catalogue([108, 109])), "popular")) == {108, 109}
