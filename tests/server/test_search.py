import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.server.search import search_items

# The least popular come last, so that popularity cannot put them first.
TITLES = {
    2012: "Back to the Future Part III (1990)",
    1: "Hercules (1997)",
    2: "Talk to Her (Hable con Ella) (2002)",
    3: "Life of Pi (2012)",
    4: "Pirates of the Caribbean (2003)",
    5: "Italian Job, The (2003)",
    6: "Matrix Reloaded, The (2003)",
    7: "Spider-Man 2 (2004)",
    8: "Wall Street (1987)",
    9: "Her (2013)",
    10: "Pi (1998)",
    11: "It (2017)",
    12: "2012 (2009)",
    13: "Matrix, The (1999)",
    14: "Spider-Man (2002)",
    15: "WALL·E (2008)",
    16: "Schindler's List (1993)",
    17: "Ocean's Eleven (2001)",
    18: "Amélie (2001)",
    19: "Fast & Furious (2009)",
    20: "千と千尋の神隠し",
    21: "(500) Days of Summer (2009)",
    777: None,
}


@pytest.fixture(scope="module")
def data():
    events = [(user, item) for place, item in enumerate(TITLES) for user in range(len(TITLES) - place)]
    items = pl.DataFrame({"item": list(TITLES), "title": list(TITLES.values())})
    return rb.load(pl.DataFrame(events, ["user", "item"], orient="row"), items=items)


def found(data, text, available=None):
    return data.items.values.gather(search_items(data, text, available)).to_list()


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("wall-e", [15]),
        ("walle", [15]),
        ("Schindler\N{RIGHT SINGLE QUOTATION MARK}s List", [16]),
        ("oceans eleven", [17]),
        ("spiderman", [14, 7]),
        ("spider m", [7, 14]),
        ("the matrix!", [13, 6]),
        ("matrix", [13, 6]),
        ("matrix 1999", [13]),
        ("her", [9, 2, 1]),
        ("it", [11, 5]),
        ("pi", [10, 3, 4]),
        ("2012", [12, 3]),
        ("AMELIE", [18]),
        ("fast and furious", [19]),
        ("千尋", [20]),
        ("500 days of summer", [21]),
        ("777", [777]),
        ("16", [16]),
        ("[*", []),
        ("  ", list(TITLES)),
        ("z" * 512, []),
    ],
)
def test_titles_are_found_as_people_type_them(data, text, items):
    assert found(data, text) == items


def test_items_that_cannot_be_listed_are_not_found(data):
    assert found(data, "matrix", np.array(data.items.values != 13)) == [6]
