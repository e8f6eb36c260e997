"""Tables that are not one event a row, or not one column a property."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import recblend as rb
from recblend.data.loading import read_facts
from recblend.data.reading.options import LAYOUTS

rng = np.random.default_rng(0)
GRID = rng.integers(1, 6, (20, 6)) * (rng.random((20, 6)) < 0.6)
GRID[GRID.sum(axis=1) == 0, 0] = 3
ITEMS = {user: rng.choice(np.arange(100, 130), 2 + user % 6, replace=False).tolist() for user in range(12)}
PAIRS = {(user, item): 1 for user, items in ITEMS.items() for item in items}


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def rated(users, items, grid=GRID):
    return {(users[row], items[column]): grid[row, column] for row, column in zip(*np.nonzero(grid), strict=True)}


USERS, NUMBERS, TITLES = list(range(101, 121)), [3, 5, 8, 13, 21, 34], ["Up", "Heat", "Jaws", "Big", "Elf", "1917"]
BLANKS = [[cell or "" for cell in row] for row in GRID]
LABELLED = [[user, *row] for user, row in zip(USERS, BLANKS, strict=True)]
BY_PLACE = rated(range(1, 21), range(1, 7))
MATRICES = {
    "a pivot table": (lines([["userId", *NUMBERS], *LABELLED]), rated(USERS, NUMBERS)),
    "ids that are also ratings": (lines([["user", *range(1, 7)], *LABELLED]), rated(USERS, range(1, 7))),
    "an empty corner": (lines([["", *NUMBERS], *LABELLED]), rated(USERS, NUMBERS)),
    "titles": (lines([["user", *TITLES], *LABELLED], ";"), rated(USERS, TITLES)),
    "titles and an empty corner": (lines([["", *TITLES], *LABELLED]), rated(USERS, TITLES)),
    "a survey": (
        lines([["Timestamp", "Email", *TITLES], *(["2024-01-31 10:00", *row] for row in LABELLED)]),
        rated(USERS, TITLES),
    ),
    "totals and remarks": (
        lines([["user", *TITLES, "Total", "remark"], *([*row, 30, "fine"] for row in LABELLED), ["Total", *[60] * 7]]),
        rated(USERS, TITLES),
    ),
    "no corner, as R writes it": (
        lines([TITLES, *([user, *(cell or "NA" for cell in row)] for user, row in zip(USERS, GRID, strict=True))], " "),
        rated(USERS, TITLES),
    ),
    "items by users": (
        lines([["movieId", *USERS], *zip(NUMBERS, *BLANKS, strict=True)]),
        rated(USERS, NUMBERS),
    ),
    "zeros and no header": (lines(GRID, " "), BY_PLACE),
    "blanks and no header": (lines(BLANKS), BY_PLACE),
    "users and no header": (lines(LABELLED), rated(USERS, range(1, 7))),
    "a count in front, and 99 for none": (
        lines([np.count_nonzero(row), *np.where(row, row, 99)] for row in GRID),
        BY_PLACE,
    ),
    "ones and zeros": (lines(np.sign(GRID)), dict.fromkeys(BY_PLACE, 1)),
    "plays": (
        lines([["user", *TITLES], *np.column_stack([USERS, GRID**4])]),
        rated(USERS, TITLES, GRID**4),
    ),
}


@pytest.mark.parametrize("form", MATRICES)
def test_a_matrix_gives_an_event_for_each_filled_cell(form, write, pairs, notes):
    text, expected = MATRICES[form]
    assert pairs(write(text)) == expected
    assert "read as a matrix" in notes()


def test_a_pivoted_frame_and_a_dict_of_dicts_are_matrices(write, pairs):
    frame = pd.DataFrame(GRID, pd.Index(USERS, name="user"), NUMBERS).replace(0, np.nan)
    assert pairs(frame) == rated(USERS, NUMBERS)
    critics = {"Ann": {"Up": 4, "Elf": 2.5}, "Bob": {"Up": 1}}
    expected = {("Ann", "Up"): 4, ("Ann", "Elf"): 2.5, ("Bob", "Up"): 1}
    assert pairs(critics) == pairs(write(json.dumps(critics))) == expected


def test_the_layout_can_be_said(write, pairs):
    assert pairs(write("4,0\n0,5\n"), layout="matrix") == {(1, 1): 4, (2, 2): 5}
    assert pairs(write("1 7\n2 7 8\n"), layout="lists") == {(1, 7): 1, (2, 7): 1, (2, 8): 1}
    assert set(pairs(write("5 7\n6 7 8\n"), layout="baskets")) == {(1, 5), (1, 7), (2, 6), (2, 7), (2, 8)}
    with pytest.raises(rb.DataError, match="line 2, column 'column 2': 'five' is not a number"):
        rb.load(write("4,0\n0,five\n"), layout="matrix")


def test_a_wide_log_of_numbers_is_no_matrix_and_no_list(write, pairs):
    rows = [(1 + n // 4, 50 + n, 1 + n % 5, 1_700_000_000 + n, n % 2, n % 3 // 2) for n in range(40)]
    assert pairs(write(lines(rows))) == {row[:2]: row[2] for row in rows}
    rows = [(7 * n % 41, 50 + n, 1 + n % 5, 1_700_000_000 + n) for n in range(40)]
    assert pairs(write(lines(rows))) == {row[:2]: row[2] for row in rows}


ROWS = [[user, *items] for user, items in ITEMS.items()]
LISTS = {
    "spaces": lines(ROWS, " "),
    "commas under a header": "user,items\n" + lines(ROWS),
    "padded": lines([*row, *[""] * (8 - len(row))] for row in ROWS),
    "a colon": lines(([f"{user}:", *items] for user, items in ITEMS.items()), " "),
    "a tab, then commas": "".join(f"{user}\t{lines([items])}" for user, items in ITEMS.items()),
    "numbered columns": lines([["user", *(f"item {n}" for n in range(1, 8))], *ROWS]),
    "a cell with spaces": "user,history\n" + "".join(f"{user},{lines([items], ' ')}" for user, items in ITEMS.items()),
    "a cell with bars": "user,item\n" + "".join(f"{user},{lines([items], '|')}" for user, items in ITEMS.items()),
    "a cell with brackets": "user,item_ids\n" + "".join(f'{user},"{items}"\n' for user, items in ITEMS.items()),
    "JSON Lines": lines([json.dumps({"user": user, "products": items})] for user, items in ITEMS.items()),
    "dicts as Python prints them": lines(
        [{"user": user, "items": [{"id": one} for one in items]}] for user, items in ITEMS.items()
    ),
    "such dicts in a cell": "user,items\n"
    + lines((user, f'"{[{"sku": one} for one in items]}"') for user, items in ITEMS.items()),
    "a key for each user": json.dumps(ITEMS),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_user_and_their_items(form, write, pairs):
    assert {(int(user), item): value for (user, item), value in pairs(write(LISTS[form])).items()} == PAIRS


def test_a_count_in_front_of_a_list_is_no_item(write, pairs):
    text = lines(([len(items), *items] for items in ITEMS.values()), " ")
    assert pairs(write(text)) == {(user + 1, item): 1 for user, item in PAIRS}


def test_blocks_under_an_items_id(write, pairs):
    text = "7:\n100,3,2005-09-06\n101,5,2005-09-07\n8:\n100,4,2005-09-08\n"
    assert pairs(write(text)) == {(100, 7): 3, (101, 7): 5, (100, 8): 4}


def test_lists_of_one_length_hold_no_ratings(write, pairs):
    rows = [[user, *rng.choice(60, 5, replace=False)] for user in range(30)]
    assert pairs(write(lines(rows, " "))) == {(user, item): 1 for user, *items in rows for item in items}


@pytest.mark.parametrize("width", [0, 7])
def test_rows_of_items_alone_are_baskets(width, write, pairs):
    goods = ["whole milk", "beer", "eggs", "rye bread", "salt", "tea", "jam", "figs"]
    baskets = [rng.choice(goods, 1 + n % 6, replace=False).tolist() for n in range(30)]
    text = lines([*basket, *[""] * (width - len(basket))] for basket in baskets)
    assert set(pairs(write(text))) == {(n, item) for n, basket in enumerate(baskets, 1) for item in basket}


def test_orders_with_nested_lines(write, pairs):
    def order(number, customer, **quantities):
        lines = [{"id": 10 * number + len(sku), "sku": sku, "quantity": count} for sku, count in quantities.items()]
        return {"id": number, "customer": {"id": customer}, "line_items": lines}

    orders = [order(1, 7, a=2, b=1), order(2, 8), order(3, 7, a=3)]
    for source in orders, write(json.dumps({"count": 3, "orders": orders})):
        assert pairs(source) == {(7, "a"): 5, (7, "b"): 1}
        assert len(set(rb.load(source).events.baskets)) == 2


def test_lists_side_by_side_and_the_line_of_a_fault(write, pairs):
    assert pairs(write("user,items,ratings\n1,a|b,4|2\n2,a,5\n")) == {(1, "a"): 4, (1, "b"): 2, (2, "a"): 5}
    assert pairs({"user": [1], "item": [["a", "b"]], "rating": [[4, 2]]}) == {(1, "a"): 4, (1, "b"): 2}
    with pytest.raises(rb.DataError, match="line 3, column 'rating': 'x'"):
        rb.load(write("user,items,ratings\n1,a|b,4|2\n2,a|b,5|x\n"))


def test_titles_as_items_are_not_split(write, pairs):
    titles = ["Up", "Big, Bad Love", "I, Robot 2", "Me, Myself, Irene"]
    assert set(pairs(write("user,item\n" + "".join(f'1,"{title}"\n' for title in titles)))) == {(1, t) for t in titles}


@pytest.mark.parametrize(("gap", "spelled"), [(",,,", ",,,"), (",,,", ',"", ,'), ("paid,a\n", "paid,a\n,,,\n")])
def test_an_orders_fields_on_its_first_row_hold_for_all_its_rows(gap, spelled, write, pairs):
    text = (
        "Order,Customer ID,Status,SKU\n#1,7,paid,a\n#1,,,b\n#2,8,refunded,a\n#2,,,c\n#3,,paid,a\n#3,,,d\n#4,9,paid,c\n"
    )
    text += "#5,6,paid,a\n#5,,,b\n#5,,,c\n"
    signs = {
        pair: np.sign(value)
        for pair, value in pairs(write(text.replace(gap, spelled)), columns={"basket": None}).items()
    }
    assert {pair for pair, sign in signs.items() if sign > 0} == {
        (7, "a"),
        (7, "b"),
        (9, "c"),
        *((6, x) for x in "abc"),
    }
    assert {pair for pair, sign in signs.items() if sign <= 0} == {(8, "a"), (8, "c")}


def test_merged_cells_are_filled_and_guests_are_not(write, pairs):
    merged = [(user if item == items[0] else "", item) for user, items in ITEMS.items() for item in items]
    assert pairs(write(lines([("user", "item"), *merged]))) == PAIRS
    with_guests = [row for pair in PAIRS for row in (pair, ("", 100))]
    assert pairs(write(lines([("user", "item"), *with_guests]))) == PAIRS


def test_a_guest_who_takes_the_same_item_stays_a_guest(write, pairs):
    assert pairs(write("user,email,item\nann,a@x,b\nbob,b@x,a\n,,a\n")) == {("ann", "b"): 1, ("bob", "a"): 1}


def test_rows_of_properties_become_columns(write, notes):
    text = "timestamp,itemid,property,value\n20,1,price,5\n10,1,price,9\n10,1,tag,a\n10,1,tag,b\n10,2,price,7\n"
    facts = read_facts(write(text), "item")
    assert (facts.ids.to_list(), facts.columns.to_dicts()) == (
        [1, 2],
        [{"price": 5, "tag": "a|b"}, {"price": 7, "tag": None}],
    )


@pytest.mark.parametrize("header", [[("id", "feature", "value")], []])
def test_items_that_share_no_property_have_nothing_in_common(header, write, notes):
    rows = [(item, name, f"{name}{item % 2}") for item in range(8) for name in ("genre", "maker")]
    data = rb.load({"user": [1] * 8, "item": range(8)}, write(lines([*header, *rows])))
    assert data.catalogue.table.columns == ["genre", "maker"]
    features = data.catalogue.features.dense()
    assert (features @ features[0] > 0).tolist() == [True, False] * 4


def test_a_header_may_say_that_cells_are_lists(write):
    text = "item_id:token\tname:token_seq\tclass:token_seq\n1\tThe Big Sleep\tCrime Drama\n2\tUp\tComedy\n"
    catalogue = rb.load({"user": [1, 1], "item": [1, 2]}, write(text)).catalogue
    assert catalogue.table.rows() == [("The Big Sleep", ["Crime", "Drama"]), ("Up", ["Comedy"])]
    assert catalogue.matching("class:token_seq", "drama").tolist() == [True, False]


@pytest.mark.parametrize("as_text", [False, True])
def test_an_objects_fields_are_columns_and_never_the_title(as_text, write):
    labels = [{"topics": ["db", f"t{n}"], "embedding": [n / 10, -0.5]} for n in range(4)]
    records = [{"item": n, "Labels": json.dumps(one) if as_text else one} for n, one in enumerate(labels)]
    catalogue = rb.load({"user": [1], "item": [1]}, write(json.dumps(records))).catalogue
    assert catalogue.kinds == {"topics": "list", "embedding": "vector"}


@pytest.mark.parametrize(("rest", "plot"), [("goes on,1998,90", "It goes on"), ("goes on,x,y,1998-03-21", "It")])
def test_a_row_that_broke_in_two_makes_no_item(rest, plot, write, notes):
    rows = [(1000 * n, n, "A tale", 2000 + n, 90) for n in range(1, 21)]
    text = lines([("budget", "id", "plot", "year", "minutes"), *rows]) + f"5,99,It\n{rest}\n"
    facts = read_facts(write(text), "item")
    assert facts.ids.to_list() == [*range(1, 21), 99] and facts.columns["plot"][-1] == plot
    assert "line 23" in notes()


TEXTS = [
    *(text for text, _ in MATRICES.values()),
    *LISTS.values(),
    "7:\n1,3\n2,4\n",
    "id,key,value\n1,a,x\n1,b,y\n2,a,z\n",
]


@settings(max_examples=80, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    text=st.sampled_from(TEXTS),
    span=st.tuples(st.integers(0, 60), st.sampled_from([0, 1, 5, 10_000])),
    junk=st.text(',\n "[]{}x0', max_size=3),
    layout=st.sampled_from([None, None, *LAYOUTS]),
)
def test_a_mangled_layout_loads_or_gets_a_clear_error(text, span, junk, layout, write, notes):
    path = write(text[: span[0]] + junk + text[sum(span) :])
    try:
        assert rb.load(path, layout=layout).is_sound()
    except rb.RecblendError as error:
        assert "log.csv" in str(error)
