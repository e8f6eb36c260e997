"""What columns and cells are taken to mean."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.data.feedback import Feedback
from recblend.data.loading import Reading, read_events, read_ids, read_pairs

MOMENT = datetime(2024, 1, 31, 18, 30, tzinfo=UTC).timestamp()


def log_of(column, cells, separator=","):
    rows = [("user", "item", column), *((1, place, f'"{cell}"') for place, cell in enumerate(cells))]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def liked_items(data):
    return set(data.items.values.gather(data.histories.items[data.feedback.preference(data.histories.values) > 0]))


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId,x",
        "CustomerID,StockCode,x",
        "visitorid,itemid,sku",
        "reviewerID,asin,title",
        "user,item_id,item",
    ],
)
def test_columns_are_known_by_name(header, write, pairs):
    assert pairs(write(f"{header}\n1,2,3\n")) == {(1, 2): 1}


def test_a_vague_name_counts_only_above_fitting_cells(write, pairs):
    assert pairs(write("user,item,label,type\n1,2,Motown,vinyl\n")) == {(1, 2): 1}
    assert pairs(write("user,item,product_rating,rating\n1,2,3.9,5\n")) == {(1, 2): 5}


def test_a_doubtful_column_is_asked_about(write, pairs):
    both, unknown = write("user_id,customer_id,item\n1,2,3\n", "both.csv"), write("a,b\n1,2\n")
    with pytest.raises(rb.DataError, match=r"'user_id', 'customer_id' could be the user.*--column user=user_id"):
        rb.load(both)
    assert pairs(both, columns={"user": "Customer ID"}) == {(2, 3): 1}
    with pytest.raises(rb.DataError, match=r"--column user=NAME.*'a', 'b'"):
        rb.load(unknown)
    assert pairs(unknown, columns={"user": "b", "item": 1}) == {(2, 1): 1}
    with pytest.raises(rb.DataError, match="no column 'c', named as the user"):
        rb.load(unknown, columns={"user": "c"})
    with pytest.raises(rb.SettingError, match="'usr' is no role"):
        rb.load(unknown, columns={"usr": "a"})


def test_a_first_row_of_words_is_never_lost_silently(write, pairs):
    path = write("ann,apple\nbob,pear\n")
    with pytest.raises(rb.DataError, match="--no-header"):
        rb.load(path)
    right = {("ann", "apple"): 1, ("bob", "pear"): 1}
    assert pairs(path, header=False) == pairs(path, columns={"user": 1, "item": 2}) == right


def test_ids_come_back_as_they_went_in(write, notes):
    ids = ["007", "7", "NA", "null", "1e5", "1.10", "1.1", "18446744073709551617", "18446744073709551616", "-0", "true"]
    assert read_ids(write("item\n" + "\n".join(ids)), "item").to_list() == ids
    assert "'NA', 'null' in 'item' is read as an id" in notes()
    assert read_ids(write("user\n7\n7.0\n 9007199254740993\n"), "user").to_list() == [7, 7, 9007199254740993]
    assert read_ids(pl.DataFrame({"user": ["7"]}), "user").to_list() == ["7"]
    assert read_ids({"user": [2**70, 1]}, "user").to_list() == [str(2**70), "1"]
    assert read_ids(write(f'{{"user": {2**130}}}\n{{"user": 1}}'), "user").to_list() == [str(2**130), "1"]


def test_na_among_numbers_is_nobody(write, pairs, notes):
    assert pairs(write("user,item\n1,5\nNA,6\n2,5\n")) == {(1, 5): 1, (2, 5): 1}
    assert "left out 1 row with no user in 'user' (line 3)" in notes()


def test_ids_that_have_lost_digits_are_refused(write):
    with pytest.raises(rb.DataError, match=r"line 2, column 'isbn': '9\.78045E\+12' is an id that a spreadsheet"):
        rb.load(write("user,isbn\n1,9.78045E+12\n"))
    with pytest.raises(rb.DataError, match="has lost digits"):
        rb.load(pl.DataFrame({"user": [2.0**60], "item": [1]}))


def test_pairs_keep_their_order_and_repeats(write):
    users, items = read_pairs(write("item,rating,user\nb,,2\na,?,1\nb,oops,2\n"))
    assert (users.to_list(), items.to_list()) == ([2, 1, 2], ["b", "a", "b"])


def test_a_history_needs_no_user_and_its_ones_stay_ratings(write):
    events = read_events(write("item,rating\n5,1\n6,1\n"), need_user=False)
    assert (events.users, events.has_ratings, events.values.tolist()) == (None, True, [1, 1])


@pytest.mark.parametrize(("column", "cells"), [("liked", [1, 0]), ("rating", ["up", "down"]), ("vote", [True, False])])
def test_a_visitors_yes_is_a_like_on_any_scale(column, cells):
    events, stars = read_events({"user": [1, 1], "item": [1, 2], column: cells}), Feedback(True, 1, 5, 4)
    assert stars.is_liked(stars.adopt(events.values, events.has_ratings, 2)).tolist() == [True, False]


def test_the_latest_rating_counts_and_purchases_add_up(write, pairs):
    assert pairs(write("user,item,rating,time\n1,a,5,20\n1,a,4,10\n")) == {(1, "a"): 5}
    assert pairs(write("user,item,rating\n1,a,4\n1,a,5\n")) == {(1, "a"): 5}
    assert pairs(write("user,item\n1,a\n1,a\n")) == {(1, "a"): 2}
    assert pairs(write("user,item,qty\n1,a,2\n1,a,3\n")) == {(1, "a"): 5}


@pytest.mark.parametrize("missing", ["", "NaN", "n/a", "#N/A", "inf", "NULL"])
def test_a_missing_rating_is_left_out_with_its_line(missing, write, pairs, notes):
    path = write(f'Export\n\nuser,item,rating,text\n1,a,4,"two\nlines"\n\n1,b,{missing},\n')
    assert pairs(path) == {(1, "a"): 4}
    assert "log.csv: left out 1 row with no rating in 'rating' (line 7)" in notes()


def test_a_bad_cell_is_named_by_file_line_and_column(write):
    good, bad = write(log_of("Stars", [4]), "a.csv"), write(log_of("Stars", [4, "", "about 3"]), "b.csv")
    with pytest.raises(rb.DataError, match=r"b\.csv, line 4, column 'Stars': 'about 3' is not a number\. Correct"):
        rb.load([good, bad])


@pytest.mark.parametrize(
    "text",
    [
        "user,item,liked\n1,good,1\n1,bad,0\n",
        "user,item,rating\n1,good,1\n1,bad,-1\n",
        "user,item,feedback\n1,good,Like\n1,bad,dislike\n",
        "user,item,quantity\n1,good,3\n1,good,-1\n1,bad,2\n1,bad,-2\n",
        "user,item,weight\n1,good,1\n1,bad,0.1\n1,bad,0.2\n1,bad,-0.3\n",
        "user,item,is_returned\n1,good,no\n1,bad,yes\n",
        "user,item,status\n1,good,Delivered\n1,bad,Cancelled\n",
        "user,item,event\n1,good,view\n1,bad,view\n1,bad,add_to_cart\n1,bad,purchase\n1,bad,return\n",
        "user,item,event,qty\n1,good,view,\n1,bad,view,\n1,bad,buy,2\n1,bad,buy,-2\n",
        "user,item,event,qty\n1,good,view,0\n1,bad,refund,-2\n",
        "user,item,event,time\n1,good,dislike,1\n1,good,like,2\n1,bad,buy,1\n1,bad,buy,2\n1,bad,dislike,3\n",
    ],
)
def test_a_rejection_or_a_return_is_never_a_like(text, write, notes):
    data = rb.load(write(text))
    assert liked_items(data) == {"good"}
    assert data.n_items == 2


def test_events_have_weights(write, pairs, notes):
    path = write("user,item,action\n1,a,View\n1,a,view\n1,b,Add to cart\n1,c,buy\n1,d,buy\n1,d,refund\n1,e,poke\n")
    with pytest.raises(rb.DataError, match=r"'poke' \(line 8\).*--event-weight 'poke=2'"):
        rb.load(path)
    values = pairs(path, event_weights={"poke": 0, "purchase": 20})
    assert values == {(1, "a"): 2, (1, "b"): 3, (1, "c"): 20, (1, "d"): 0}
    assert "left out 1 row with an event of weight 0: 'poke'" in notes()


def test_ratings_that_are_all_one_are_none(write):
    path = write(log_of("rating", [1, 1]))
    data = rb.load(path)
    assert not data.feedback.has_ratings
    assert rb.train(data, "popular").update(path).data.histories.values.tolist() == [2, 2]
    assert rb.load(write(log_of("rating", [5, 5]))).feedback.has_ratings


def test_play_counts_are_not_taken_for_a_scale(write, notes):
    plays = [1, 2, 1, 7, 350]
    named = write(log_of("rating", plays))
    with pytest.raises(rb.DataError, match=r"line 6.*350.*--column 'count=rating'"):
        rb.load(named)
    assert len(liked_items(rb.load(named, columns={"count": "rating"}))) == 5
    assert len(liked_items(rb.load([(1, item, count) for item, count in enumerate(plays)]))) == 5
    assert "count=3" in notes()
    assert rb.load(write(log_of("score", [20, 65, 80, 100]))).feedback.liked == 80


def test_one_stray_rating_does_not_stretch_the_scale(write):
    path = write(log_of("rating", [1, 2, 3, 4, 5] * 50 + [9]))
    with pytest.raises(rb.DataError, match=r"line 252, column 'rating': 9\.0 is far above"):
        rb.load(path)
    with pytest.warns(rb.RecblendWarning, match="rating 9, which means none"):
        assert rb.load(path, unrated=9).feedback.liked == 4


def test_feedback_that_may_be_misread_is_pointed_out(write, notes):
    rb.load(write(log_of("is_good", [1, 0, 1])))
    assert "each row counts as one like, and 'is_good' went unused" in notes()
    books = write(log_of("rating", [0] * 30 + [1, 5, 7, 8, 10] * 7))
    rb.load(books)
    assert "--unrated 0" in notes()
    assert rb.load(books, unrated=0).feedback.low == 1
    with pytest.raises(rb.DataError, match="2 of 3 rows have no rating"):
        rb.load(write(log_of("rating", ["", "", 4])))


@pytest.mark.parametrize(
    ("cells", "separator", "right"),
    [
        (["1,200", "3"], ",", [1200, 3]),
        (["1,200.5", "(3)", "4-", "\N{MINUS SIGN}5"], ",", [1200.5, -3, -4, -5]),
        (["1.200", "2,5", "1\N{NO-BREAK SPACE}300,5"], ";", [1200, 2.5, 1300.5]),
        (["1.200", "2.5"], ";", [1.2, 2.5]),
        (["0,125", "1,250"], ",", [0.125, 1.25]),
        (["1 piece", "2 pieces", "\N{FULLWIDTH DIGIT THREE}"], ",", [1, 2, 3]),
    ],
)
def test_numbers_in_local_spellings(cells, separator, right, write):
    assert read_events(write(log_of("count", cells, separator))).values == pytest.approx(right)


def test_a_doubtful_number_is_asked_about(write):
    path = write(log_of("count", ["3", "1.200"], ";"))
    with pytest.raises(rb.DataError, match=r"line 3.*--decimal-comma"):
        read_events(path)
    assert read_events(path, Reading(decimal_comma=True)).values[1] == 1200


@pytest.mark.parametrize(
    "spelling",
    [
        *("1706725800", "1706725800000", "1706725800000000000", "1706725800.0", "20240131183000", "45322.7708333333"),
        *("2024-01-31 18:30", "2024-01-31T18:30:00.000Z", "2024-02-01T00:00:00+05:30", "2024-01-31 18:30:00 UTC"),
        *("2024/01/31 18:30:00", "31/01/2024 18:30", "1/31/24 6:30 PM", "31.01.2024 18:30", "31-Jan-2024 18:30"),
        *("January 31st, 2024 6:30 pm", "Wed, 31 Jan 2024 19:30:00 +0100", "1,706,725,800", "45322,7708333333"),
    ],
)
def test_times_in_any_spelling(spelling, write):
    assert read_events(write(log_of("date", [spelling]))).times.tolist() == [MOMENT]


def test_typed_times_and_a_clock_beside_a_date(write):
    moments = pl.Series([datetime(2024, 1, 31, 19, 30)]).dt.replace_time_zone("Europe/Paris")
    assert read_events(pl.DataFrame({"user": 1, "item": 1, "time": moments})).times == [MOMENT]
    assert read_events({"user": [1], "item": [1], "date": [date(1970, 1, 2)]}).times == [86400]
    assert read_events(write("user,item,Date,Time\n1,1,31/01/2024,18:30\n")).times == [MOMENT]


def test_day_or_month_first_is_settled_by_any_file_or_asked_about(write):
    doubtful, telling = write(log_of("date", ["01/02/1970"]), "a.csv"), write(log_of("date", ["13/01/1970"]), "b.csv")
    with pytest.raises(rb.DataError, match=r"line 2, column 'date': '01/02/1970'.*--day-first or --month-first"):
        rb.load(doubtful)
    assert read_events(doubtful, Reading(day_first=False)).times == [86400]
    assert (read_events([doubtful, telling]).times / 86400).tolist() == [31, 12]
    with pytest.raises(rb.DataError, match=r"line 3.*'01/13/1970' is not a time"):
        rb.load(write(log_of("date", ["13/01/1970", "01/13/1970"])))


def test_an_event_with_no_time_is_kept_as_the_oldest(write, notes):
    assert read_events(write(log_of("time", [7, "", 5]))).times.tolist() == [7, 5, 5]
    assert "kept 1 row with no time, as the oldest (line 3)" in notes()


def test_nothing_to_learn_from_is_a_clear_error_and_one_row_is_enough(write, notes):
    for empty in (write("user,item,rating\n"), pl.DataFrame({"user": [], "item": []}), {"user": [None], "item": [1]}):
        with pytest.raises(rb.DataError, match="no usable rows"):
            rb.load(empty)
    with pytest.raises(rb.DataError, match="nobody likes anything"):
        rb.load(write(log_of("liked", [0, 0])))
    data = rb.load(write("user,item,rating\n1,1,4\n"))
    assert (data.histories.shape, data.histories.values.tolist()) == ((1, 1), [4])


def test_the_order_of_rows_changes_nothing(pairs):
    rng = np.random.default_rng(1)
    log = pl.DataFrame({name: rng.integers(1, 9, 300) for name in ("user", "item", "time")})
    log = log.with_columns(event=rng.choice(["view", "buy", "return", "dislike"], 300))
    assert list(pairs(log).items()) == list(pairs(log.sample(fraction=1, shuffle=True, seed=2)).items())
