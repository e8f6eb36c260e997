"""The types of the catalogue's columns, changes to their cells, and the terms that reasons name."""

import warnings
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recblend.data.catalogue import Catalogue, Facts
from recblend.data.ids import Ids
from recblend.errors import DataError, RecblendError

IDS = Ids.of([0, 1, 2])
SHOP = {
    "title": ["Red Mug (1999)", "Blue Mug (2004)", "Teapot"],
    "countries": ["UK|France", "France", None],
    "sizes": [[38.5, 39.0], [40.0], None],
    "price": ["$4.50", "1,200", None],
    "stock": [3, 0, 12],
    "organic": ["TRUE", "false", None],
    "gift": ["yes", "no", "no"],
    "added": ["2024-01-31", None, "2024-02-01"],
    "sold at": ["2024-01-31T10:00:00+05:30", "2024-01-31 10:00", None],
}
TYPED = SHOP | {
    "countries": [["UK", "France"], ["France"], None],
    "price": [4.5, 1200, None],
    "organic": [True, False, None],
    "gift": [True, False, False],
    "added": [date(2024, 1, 31), None, date(2024, 2, 1)],
    "sold at": [datetime(2024, 1, 31, 4, 30), datetime(2024, 1, 31, 10), None],
    "year": [1999, 2004, None],
}


def facts(columns, ids=None):
    frame = pl.DataFrame(columns)
    return [Facts(pl.Series(ids or range(len(frame))), frame)]


@pytest.fixture
def shop():
    return Catalogue.of(IDS, facts(SHOP))


@pytest.mark.parametrize("kinds", [{}, dict.fromkeys(SHOP.keys() - {"title"}, "ignore")])
def test_filters_see_real_types_whether_or_not_a_column_is_content(kinds):
    catalogue = Catalogue.of(IDS, facts(SHOP), kinds)
    assert {name: catalogue.typed(name).to_list() for name in catalogue.filter_columns} == TYPED
    assert catalogue.matching("countries", "france").tolist() == [True, True, False]
    assert catalogue.matching("sizes", 39).tolist() == [True, False, False]
    assert catalogue.table.row(0)[1:6] == ("UK|France", [38.5, 39], 4.5, 3, True)


def test_a_change_of_stock_leaves_content_and_other_columns_as_they_are(shop):
    countries = shop.typed("countries")
    changed = shop.updated(IDS, facts({"stock": [7]}, [1]))
    assert changed.typed("stock").to_list() == [3, 7, 12]
    assert changed.features is shop.features and changed.typed("countries") is countries


def test_cells_are_written_without_touching_content(shop):
    assert shop.matching("price", 4.5).tolist() == [True, False, False]
    changed = shop.with_cells(np.int32([2, 0]), pl.DataFrame({"Price": [4.5, None]}))
    assert changed.matching("price", 4.5).tolist() == [False, False, True]
    assert changed.blocks is shop.blocks and shop.table["price"].to_list() == [4.5, 1200, None]


@pytest.mark.parametrize(
    ("name", "cell", "column"),
    [
        ("organic", "yes", [True, False, True]),
        ("organic", 0, [True, False, False]),
        ("stock", "5", [3, 0, 5]),
        ("sizes", [41], [[38.5, 39], [40], [41]]),
        ("sizes", "XL", [["38.5", "39"], ["40"], ["XL"]]),
        ("countries", ["Peru", "Chile"], ["UK|France", "France", "Peru|Chile"]),
    ],
)
def test_a_column_keeps_its_type_when_a_cell_comes_in_another(shop, name, cell, column):
    assert shop.updated(IDS, facts({name: [cell]}, [2])).table[name].to_list() == column


@pytest.mark.parametrize("name", ["stock", "organic"])
def test_a_word_cannot_spoil_a_column_that_filters_rely_on(shop, name):
    with pytest.raises(DataError, match="cannot be 'lots'"):
        shop.updated(IDS, facts({name: ["lots"]}))


SCALARS = [
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1) | st.integers(0, 2),
    st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.5, 38.5]),
    st.text(max_size=4) | st.sampled_from(["true", "2024-13-45", "[0.5, 1]", "[]", "1 2 3 4", "1e400", "a|b", "{"]),
]
CELLS = st.one_of(*SCALARS, *(st.lists(one, min_size=1, max_size=9) for one in SCALARS))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(name=st.sampled_from(["x", "tags", "title", "stock", "brand_id"]), cells=st.lists(CELLS, min_size=1, max_size=3))
def test_no_mix_of_cells_stops_training_or_crashes_an_update(name, cells):
    tables = [one for row, cell in enumerate(cells) for one in facts({name: [cell]}, [row])]
    with warnings.catch_warnings(action="ignore"):
        catalogue = Catalogue.of(IDS, tables)
        assert catalogue.is_sound() and np.isfinite(catalogue.features.values).all()
        try:
            changed = Catalogue.of(IDS, tables[:1]).updated(IDS, tables[1:])
        except RecblendError:
            return
    assert all(len(one.typed(column)) == 3 for one in (catalogue, changed) for column in one.filter_columns)


def test_shared_terms_are_those_that_a_customer_would_say():
    twins = {
        "title": ["Lantern 2000 (1995)", "Plain thing"],
        "brand": ["Acme", "Zeta"],
        "is_gluten_free": [True, False],
        "adult": ["False", "True"],
        "margin": [0.4, 0.1],
        "aisle_id": [17, 18],
        "colour": ["unknown", "red"],
        "language": ["en", "fr"],
        "status": ["active", "draft"],
        "department": ["Home", "Home"],
    }
    columns = {name: [ours] * 2 + [others] * 28 for name, (ours, others) in twins.items()}
    assert set(Catalogue.of(Ids.of(range(30)), facts(columns)).shared(0, 1)) == {"Acme", "gluten free", "lantern"}
