from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from recblend.data.catalogue import Catalogue, Facts
from recblend.data.ids import Ids
from recblend.errors import DataError, RecblendWarning, SettingError
from recblend.storage.model_file import read_model, write_model

FILMS = pl.DataFrame(
    {
        "item": [1, 2, 3, 4],
        "title": ["Toy Story (1995)", "Toy Story 2 (1999)", "The Heat (1995)", "The Ring (2002)"],
        "genres": ["Animation|Comedy", "Animation|Comedy", "Crime|Dark Comedy", None],
        "minutes": [81, 92, 170, None],
        "price": [9.5, 7.0, 9.5, float("nan")],
        "colour": [True, True, False, None],
        "added": [date(2020, 1, day) for day in (1, 2, 3, 4)],
        "emb": [[0.5, 1], [0.5, 0.9], [-1.0, 0.1], None],
    }
)
TAGS = pl.DataFrame(
    {
        "user": [7, 8, 7, 8, 9],
        "item": [1, 1, 2, 3, 3],
        "tag": ["pixar", "pixar", "Pixar", "bank heist", "heist"],
    }
)
IDS = Ids.of(FILMS["item"])


def facts(*frames):
    return [
        Facts(one["item"], one.drop("item", "user", strict=False), one.get_column("user", default=None))
        for one in frames
    ]


def assert_alike(one, other):
    assert one.table.equals(other.table)
    np.testing.assert_allclose(one.features.dense(), other.features.dense(), atol=1e-6)


@pytest.fixture(scope="module")
def films():
    return Catalogue.of(IDS, facts(FILMS, TAGS))


def test_tfidf_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.zipf(1.5, 80) % 300) for _ in range(50)]
    ids = pl.int_range(50, eager=True)
    catalogue = Catalogue.of(Ids.of(ids), [Facts(ids, pl.DataFrame({"abstract": texts}))])
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray()
    np.testing.assert_allclose(catalogue.blocks[0].matrix().dense(), expected, atol=1e-6)
    counts = (expected > 0).sum(axis=0)
    common_first = np.argsort(-counts, kind="stable")[: (counts > 1).sum()]
    np.testing.assert_allclose(catalogue.features.dense(), expected[:, common_first], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_order_of_rows_does_not_matter(seed):
    frames = pl.concat([FILMS, FILMS.with_columns(item=pl.col("item").reverse()).head(3)]), TAGS
    shuffled = [frame.sample(fraction=1, shuffle=True, seed=seed) for frame in frames]
    assert_alike(Catalogue.of(IDS, facts(*shuffled)), Catalogue.of(IDS, facts(*frames)))


def test_many_rows_for_one_item():
    lines = pl.DataFrame(
        {"item": [1, 1, 1, 2], "name": ["RED MUG", "damaged", "RED MUG", "BLUE MUG"], "price": [2, 900, 3, 4]}
    )
    catalogue = Catalogue.of(Ids.of([1, 2, 3]), facts(lines))
    assert catalogue.table.rows() == [("RED MUG", 3), ("BLUE MUG", 4), (None, None)]
    assert "damaged" not in catalogue.blocks[0].vocabulary


def test_a_tag_counts_once_for_each_user(films):
    tags = next(block for block in films.blocks if block.kind == "tags")
    assert list(tags.vocabulary) == ["bank", "bank heist", "heist", "pixar"]
    assert tags.counts.dense().tolist() == [[0, 0, 0, 2], [0, 0, 0, 1], [1, 1, 2, 0], [0, 0, 0, 0]]


def test_without_remarks_is_as_if_they_were_never_written(films):
    without = films.without_remarks(pl.Series(["7", "9", "9"]), pl.Series([1, 2, 0]))
    assert_alike(without, Catalogue.of(IDS, facts(FILMS, TAGS[[0, 1, 3]])))
    assert films.without_remarks(pl.Series([9]), pl.Series([0])) is films
    assert films.without_remarks(TAGS["user"], TAGS["item"] - 1).table["tag"].count() == 0


@pytest.mark.parametrize(
    ("column", "values", "rows"),
    [
        ("genres", "comedy", [0, 1]),
        ("GENRES", ["Crime", "Western"], [2]),
        ("genres", "Animation|Comedy", [0, 1]),
        ("genres", [], []),
        ("tag", "PIXAR", [0, 1]),
        ("tag", "bank", []),
        ("title", "the heat (1995)", [2]),
        ("minutes", "92.0", [1]),
        ("price", [7, "9.50"], [0, 1, 2]),
        ("colour", False, [2]),
        ("colour", "yes", [0, 1]),
        ("added", "2020-01-02", [1]),
        ("year", "1995", [0, 2]),
    ],
)
def test_matching(films, column, values, rows):
    films.matching(column, values)[:] = True  # A caller cannot spoil the next answer.
    assert np.flatnonzero(films.matching(column, values)).tolist() == rows


def test_matching_names_its_mistakes(films):
    with pytest.raises(SettingError, match="The columns are: title, genres"):
        films.matching("genre", "Comedy")
    with pytest.raises(SettingError, match="holds numbers"):
        films.matching("price", "cheap")


def test_shared(films):
    assert set(films.shared(0, 1)) == {"Comedy", "Animation", "colour"}
    assert Catalogue.of(IDS, facts(FILMS["item", "title"])).shared(0, 2) == ()
    assert films.shared(2, 3) == ()


def test_an_added_copy_gets_the_features_of_the_original(films):
    added = films.updated(IDS.extended([0, 9]), facts(FILMS[1].with_columns(item=9), TAGS[2].with_columns(item=9)))
    expected = films.features.dense()
    np.testing.assert_allclose(added.features.dense(), [*expected, 0 * expected[0], expected[1]], atol=1e-6)
    assert added.table.row(5) == films.table.row(1)
    assert added.is_sound()
    assert len(films.table) == 4


@pytest.mark.parametrize("seed", range(5))
def test_updates_replace_only_the_cells_given(films, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(4)[:2], list(rng.choice(FILMS.columns[1:], 3, replace=False))
    change = FILMS[rng.permutation(4)[:2]].select(columns).with_columns(item=FILMS["item"].gather(rows))
    whole = FILMS.update(change, on="item", include_nulls=True)
    assert_alike(films.updated(IDS, facts(change)), films.updated(IDS, facts(whole)))
    assert_alike(films.updated(IDS, facts(change)).updated(IDS, facts(FILMS)), films)


def test_updates_as_json_gives_them(films):
    given = {"item": [5], "Title": [1917], "genres": [["War"]], "minutes": ["119.5"], "added": ["2021-05-06"]}
    added = films.updated(IDS.extended([5]), facts(pl.DataFrame(given | {"emb": [[1, 2]], "price": [None]})))
    assert added.table.row(4) == ("1917", "War", 119.5, None, None, date(2021, 5, 6), None)
    assert added.matching("genres", "war")[4]


def test_bad_updates_are_named(films):
    with pytest.raises(DataError, match="'minutes' holds numbers, so it cannot be 'long'"):
        films.updated(IDS, facts(pl.DataFrame({"item": [1], "minutes": ["long"]})))
    with pytest.raises(DataError, match="have 2 numbers each, and a new one has 3"):
        films.updated(IDS, facts(pl.DataFrame({"item": [1], "emb": [[1.0, 2, 3]]})))
    with pytest.warns(RecblendWarning, match="'shelf' was not there in training"):
        shelved = Catalogue.of(IDS).updated(IDS, facts(pl.DataFrame({"item": [2], "shelf": ["top"]})))
    assert shelved.matching("shelf", "top").tolist() == [False, True, False, False]


def test_a_saved_catalogue_takes_the_same_updates(films, tmp_path):
    write_model(films, 4, tmp_path / "catalogue")
    change = IDS.extended([5]), facts(FILMS[0].with_columns(item=5, title=pl.lit("Zork Story")))
    assert_alike(read_model(tmp_path / "catalogue", Catalogue).updated(*change), films.updated(*change))


def test_unsound_catalogues_are_noticed(films):
    assert not replace(films, feature_blocks=films.feature_blocks + 1).is_sound()
    assert not replace(films, feature_columns=films.feature_columns - 1).is_sound()
    assert not replace(films, table=films.table.head(3)).is_sound()
    assert not replace(films.blocks[0], vocabulary=pl.Series(["a"])).is_sound()


@pytest.mark.parametrize("height", [0, 1])
def test_hardly_any_facts_give_no_features(height):
    catalogue = Catalogue.of(IDS, facts(FILMS.head(height), TAGS.head(height)))
    assert catalogue.is_sound()
    assert catalogue.features.shape == (4, 0)
