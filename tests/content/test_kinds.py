from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from recblend.data.catalogue import Catalogue, Facts
from recblend.data.content.cells import MAX_TEXT
from recblend.data.ids import Ids
from recblend.errors import DataError, LimitError, RecblendWarning, SettingError

N = 40
WORDS = "river stone light paper winter garden engine market silver harbour signal forest".split()  # noqa: SIM905
rng = np.random.default_rng(0)
SENTENCES = [", ".join(" ".join(rng.choice(WORDS, 7)) for _ in range(3)) + "." for _ in range(N)]
FLOATS = rng.normal(size=(N, 5)).round(3)


def catalogue_of(columns, **options):
    frame = pl.DataFrame(columns)
    ids = pl.int_range(len(frame), eager=True)
    return Catalogue.of(Ids.of(ids), [Facts(ids, frame)], **options)


def kinds(catalogue):
    return {note.name: note.kind for note in catalogue.describe()}


def terms(block, row):
    return sorted(block.vocabulary.gather(block.counts.row(row)[0]))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("colour", ["red", "dark blue"] * 20, "category"),
        ("x", ["Action|Comedy", "Drama"] * 20, "list"),
        ("x", ["Action, Comedy", "Drama"] * 20, "list"),
        ("x", ["Home > Kitchen", "Home > Bath"] * 20, "list"),
        ("x", ["['Action', 'Comedy']", "[]"] * 20, "list"),
        ("x", [["Action", "Comedy"], []] * 20, "list"),
        ("x", [[3, 17], [4]] * 20, "list"),
        ("x", ["[3, 17]", "[4]"] * 20, "list"),
        ("x", [[38.5, 39.0, 40.0], [41.0, 42.5]] * 20, "list"),
        ("x", [[0.5, 1.0, 2.0], [0.25, 1.0]] * 20, "list"),
        ("x", [" ".join(rng.permutation(WORDS[:6])[: 1 + n % 3]) for n in range(N)], "list"),
        ("x", [f"{n} {7 * n}" for n in range(N)], "list"),
        ("x", ["dark blue", "blue", "dark red", "light red", "red"] * 8, "category"),
        ("flags", ["True", "false"] * 20, "flag"),
        ("flags", ["yes", "no"] * 20, "flag"),
        ("images", [[{"url": f"/{n}", "size": "big"}] for n in range(N)], "ignore"),
        ("body", [f"<p>{text}</p>" for text in SENTENCES], "text"),
        ("stock", range(N), "ignore"),
        ("Gross margin", FLOATS[:, 0], "ignore"),
        ("keywords", ["time travel|robots", "heist"] * 20, "tags"),
        ("abstract", SENTENCES, "text"),
        ("description", [f"{WORDS[n % 12]} mug no {n}" for n in range(N)], "title"),
        ("column_2", [f"{WORDS[n % 12]} and stone {n}" for n in range(N)], "title"),
        ("productName", [f"{WORDS[n % 12]}{n}x y" for n in range(N)], "title"),
        ("price", FLOATS[:, 0], "number"),
        ("price", [f"${n},000.50" for n in range(1, N + 1)], "number"),
        ("price index", FLOATS[:, 0], "number"),
        ("pages", range(100, 100 + N), "number"),
        ("added", [date(2020, 1, 1) + timedelta(n) for n in range(N)], "date"),
        ("released", [f"01-Jan-{1950 + n}" for n in range(N)], "date"),
        ("x", FLOATS, "vector"),
        ("x", [str(row.tolist()) for row in FLOATS], "vector"),
        ("x", [str(row) for row in FLOATS], "vector"),
        ("x", [" ".join(map(str, row)) for row in FLOATS], "vector"),
        ("aisle_id", [3, 4] * 20, "category"),
        ("zip", ["02139", "10001"] * 20, "category"),
        ("imdbId", range(1000, 1000 + N), "ignore"),
        ("tmdbId", [None, *np.arange(1.0, N)], "ignore"),
        ("Unnamed: 0", range(N), "ignore"),
        ("ref", [f"tt{n:07}" for n in range(N)], "ignore"),
        ("poster", [f"https://example.org/a b {n}" for n in range(N)], "ignore"),
        ("empty", [None] * N, "ignore"),
    ],
)
def test_kind_of_a_column(name, values, kind):
    catalogue = catalogue_of({name: values})
    assert kinds(catalogue) == {name: kind}
    assert catalogue.has_content == (kind != "ignore")


@pytest.mark.parametrize(
    "written",
    [
        "Sci-Fi|Film Noir",
        "Sci-Fi, Film Noir",
        "Sci-Fi;Film Noir",
        '["Sci-Fi","Film Noir"]',
        "['Sci-Fi', 'Film Noir']",
        "[{'id': 1, 'name': 'Sci-Fi'}, {'id': 2, 'name': 'Film Noir'}]",
        [{"name": "Sci-Fi"}, {"name": "Film Noir"}],
    ],
)
def test_members_of_a_list_stay_whole(written):
    assert terms(catalogue_of({"genres": [written] * 3}).blocks[0], 0) == ["film noir", "sci-fi"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat's <b>HAT</b> &amp; hat", ["cat", "hat"]),
        ("Fanto\u0302mas FANTÔMAS", ["fantômas"]),
        ("Война и мир", ["война", "и", "мир"]),
        ("हिन्दी फ़िल्म", ["फ़िल्म", "हिन्दी"]),
        ("東京物語 4K", ["4k", "京", "東", "物", "語"]),
    ],
)
def test_words_in_any_language(text, expected):
    assert terms(catalogue_of({"title": [text]}).blocks[0], 0) == expected


def test_pairs_of_words_do_not_cross_items():
    assert list(catalogue_of({"title": ["red shoe", "blue hat"]}).blocks[1].vocabulary) == ["blue hat", "red shoe"]


def test_year_in_a_title_is_a_number():
    catalogue = catalogue_of({"title": ["2001: A Space Odyssey (1968)", "1917", "Lost (2004-2010)"]})
    np.testing.assert_array_equal(catalogue.blocks[-1].values, [1968, np.nan, 2004])
    assert list(np.sign(np.nan_to_num(catalogue.numbers["year"]))) == [-1, 0, 1]


def test_bins_overlap_more_the_closer_two_numbers_are():
    rows = catalogue_of({"size": np.arange(200.0)}).features.dense()
    overlaps = rows[[100, 101, 104, 115, 140, 199]] @ rows[100]
    assert overlaps[0] == pytest.approx(1)
    assert (np.diff(overlaps) < 0).all()


def test_numbered_columns_are_a_vector_and_yes_no_columns_a_list():
    columns = {f"emb_{n}": FLOATS[:, n] for n in range(5)} | {"war": [1, 0] * 20, "noir": [True] * N}
    catalogue = catalogue_of(columns)
    assert kinds(catalogue) == {"emb": "vector", "flags": "flag"}
    np.testing.assert_allclose(catalogue.blocks[0].vectors, FLOATS / np.linalg.norm(FLOATS, axis=1)[:, None], atol=1e-6)
    assert [terms(catalogue.blocks[1], row) for row in (0, 1)] == [["noir", "war"], ["noir"]]


def test_kinds_can_be_given():
    columns = {"job": [1, 2, 3] * 5, "secret": ["a", "b", "c"] * 5}
    given = {"job": "category", "secret": "ignore"}
    assert kinds(catalogue_of(columns, kinds=given)) == given
    with pytest.raises(SettingError, match="one of category, list"):
        catalogue_of(columns, kinds={"job": "class"})
    with pytest.raises(SettingError, match="columns are: job, secret"):
        catalogue_of(columns, kinds={"work": "category"})
    with pytest.raises(DataError, match="must hold vectors"):
        catalogue_of(columns, kinds={"secret": "vector"})
    with pytest.raises(DataError, match="holds no numbers"):
        catalogue_of(columns, kinds={"secret": "number"})


def test_a_vector_of_another_length_is_left_out_with_a_warning():
    with pytest.warns(RecblendWarning, match="vectors of 5 numbers.*left out: 1"):
        catalogue = catalogue_of({"x": [*FLOATS.tolist(), [0.5, 1.0]]})
    assert catalogue.blocks[0].vectors.any(axis=1).tolist() == [True] * N + [False]


def test_limit_on_the_length_of_text():
    assert catalogue_of({"body": ["é" * MAX_TEXT]}).blocks
    with pytest.raises(LimitError, match="'body' of 1 holds 1,000,001 characters"):
        catalogue_of({"body": ["a", "b" * (MAX_TEXT + 1)]})


def test_a_name_that_reads_as_a_pattern_is_refused():
    with pytest.raises(DataError, match="Rename it"):
        catalogue_of({"^price$": [1, 2]})


def test_rare_repeats_are_noticed_in_a_large_catalogue():
    assert kinds(catalogue_of({"seller_id": np.arange(30_000) // 3})) == {"seller_id": "category"}
