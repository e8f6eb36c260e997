"""Tables about items and users, the real data sets, and `recblend inspect`."""

import polars as pl
import pytest

import recblend as rb
from recblend.cli import main
from recblend.data.loading import read_fact_tables, read_facts

LOG = "user,item,rating\n1,10,4\n1,20,2\n2,10,5\n"


def test_ids_match_across_types_or_the_error_shows_both(write, notes):
    films = pl.DataFrame({"item": ["10", "30.0"], "title": ["Ten", "Thirty"]})
    data = rb.load(write(LOG), films)
    assert data.items.values.to_list() == [10, 20, 30]
    assert data.catalogue.table["title"].to_list() == ["Ten", None, "Thirty"]
    assert rb.load(write(LOG), {"item": ["10", "x"], "title": ["A", "B"]}).items.values.to_list() == ["10", "20", "x"]
    with pytest.raises(rb.DataError, match=r"no item in common.*'tt10', 'tt30' in 'item'.*10, 20 in 'item'"):
        rb.load(write(LOG), films.with_columns(item=pl.Series(["tt10", "tt30"])))


def test_ids_that_lost_their_zeros_in_one_table_are_pointed_out(write, notes):
    rb.load(write("user,item\n1,007\n1,10\n"), {"item": [7, 10], "title": ["Bond", "Ten"]})
    assert "1 item would match" in notes()


def test_the_id_column_is_the_logs_or_a_plain_id_or_a_named_one(write):
    log = write("user,isbn\n1,b\n")
    for header, options in [("ean,ISBN", {}), ("product,id", {}), ("x,ref", {"columns": {"item": ["isbn", "ref"]}})]:
        assert rb.load(log, write(f"{header}\na,b\n", "books.csv"), **options).n_items == 1


def test_numbers_are_typed_and_codes_stay_text(write, notes):
    text = ";item;price;year;zip;size\n0;1;1.200,50 €;1999;01234;80s\n1;2;n/a;;98765;90s\n;Total;1.200,50;;;\n"
    facts = read_facts(write(text), "item")
    assert facts.ids.to_list() == [1, 2]
    assert facts.columns.rows() == [(1200.5, 1999, "01234", "80s"), (None, None, "98765", "90s")]


def test_who_wrote_a_tag_and_when_is_not_content(write):
    for text in ("userId,movieId,tag,rating,timestamp\n7,10,funny,5,1445714994\n", "7::10::funny::1445714994\n"):
        (facts,) = read_fact_tables(write(text), "item")
        assert (facts.ids[0], facts.authors[0], facts.columns.to_dicts()) == (10, 7, [{"tag": "funny"}])


def test_kinds_go_to_the_table_that_has_the_column(write):
    users = {"user": [1, 2], "age": [30, 40]}
    data = rb.load(write(LOG), {"item": [10, 20], "size": [1, 2]}, users, kinds={"age": "category", "size": "number"})
    assert [note[:2] for note in data.catalogue.describe() + data.attributes.describe()] == [
        ("size", "number"),
        ("age", "category"),
    ]


def test_movielens_100k_layout(write, notes):
    def film(number, title, *genres):
        flags = "|".join(str(int(place in genres)) for place in range(19))
        return f"{number}|{title}|01-Jan-1995||http://example.org/{number}|{flags}\n"

    log = write("196\t1\t3\t881250949\n186\t2\t5\t891717742\n", "u.data")
    films = write(film(1, "Misérables, Les (1995)", 8, 12) + film(2, "Movie (1996)", 5), "u.item", "latin-1")
    data = rb.load(log, films, write("186|24|M|artist|85711\n196|53|F|other|T8H1N\n", "u.user"))
    assert data.catalogue.table.select("title", "genres").rows() == [
        ("Misérables, Les (1995)", "Drama|Musical"),
        ("Movie (1996)", "Comedy"),
    ]
    assert data.attributes.table.row(0) == (24, "M", "artist", "85711")
    assert (data.histories.values.tolist(), data.histories.times.tolist()) == ([5, 3], [891717742, 881250949])


def test_only_the_logs_columns_that_describe_the_item_are_content():
    rows = [
        {"user": user, "item": item, "colour": "rgb"[item], "city": "xy"[user % 2], "review": f"{user} on {item}"}
        for user in range(8)
        for item in range(3)
    ]
    log = pl.DataFrame(rows).with_columns(description=pl.when(user=0).then(pl.lit("damaged")).otherwise("colour"))
    assert rb.load(log).catalogue.table.to_dicts() == [{"colour": one, "description": one} for one in "rgb"]
    added = rb.train(rb.load(log), "popular").update({"user": 1, "item": 3, "description": "new", "city": "x"})
    assert added.data.catalogue.table.row(3) == (None, "new")


def test_movietweetings_as_it_is(shared_data, notes):
    data = rb.load(*(shared_data / "movietweetings-100k" / name for name in ("ratings.dat", "movies.dat")))
    assert (len(data.histories.items), data.n_users, data.n_items, data.feedback.liked) == (100_000, 16_554, 10_506, 8)
    assert data.catalogue.table.row(data.items.find(["0004936"])[0]) == ("The Bank (1915)", "Comedy|Short")


def test_online_retail_as_it_is(shared_data, notes):
    path = shared_data / "online-retail" / "transactions.csv.gz"
    data = rb.load(path)
    lines = pl.read_csv(path, infer_schema=False).drop_nulls("CustomerID")
    net = lines.group_by("CustomerID", "StockCode").agg(pl.col("Quantity").cast(int).sum())["Quantity"]
    assert (len(data.histories.items), data.feedback.is_liked(data.histories.values).sum()) == (len(net), sum(net > 0))
    assert 17850 in data.users.values and data.has_times
    assert data.catalogue.table["Description"][int(data.items.find(["71053"])[0])] == "WHITE METAL LANTERN"
    assert len(data.anonymous.items) == 135_080 and data.catalogue.kinds["UnitPrice"] == "number"


def inspected(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(["inspect", *map(str, words)])
    assert stop.value.code == 0
    return " ".join(capsys.readouterr().out.split())


def test_inspect_shows_how_a_log_was_understood(write, capsys):
    log = write("who,item,stars,note\n1,10,4,[red]\x1b[2J\n1,20,2,\n2,10,5,\n,10,5,\n")
    films = write("item,title\n10,Ten\n30,Thirty\n", "films.csv")
    shown = inspected(capsys, log, "--items", films, "--column", "user=who")
    for fact in ("rows used 3", "rows left out 1 with no user", "(line 5)", "ratings 2 to 5", "liked from 4"):
        assert fact in shown
    for fact in ("who user", "stars rating", r"note not used [red]\x1b[2J", "missing from it 1: 20", "no events 1: 30"):
        assert fact in shown


def test_inspect_knows_a_catalogue_from_a_log(write, capsys):
    assert "items 2, in 'column 1'" in inspected(capsys, write("1::A (1999)::x|y\n2::B (2001)::x\n"))
    assert "users 1, in 'user_id'" in inspected(capsys, write("user_id,age\n1,30\n"))
