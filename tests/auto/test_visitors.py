"""A visitor's list follows a theme where there is one, on MovieLens, whose hits pull every list the same way."""

import polars as pl

import recblend as rb

THEMES = [  # three likes of one kind
    ("Children|Animation", [1, 364, 588]),
    ("Children|Animation", [6377, 4886, 4306]),
    ("Horror", [1258, 1997, 1982]),
    ("Horror", [1407, 1347, 8957]),
    ("Western", [1201, 1266, 1209]),
    ("Western", [553, 2951, 1283]),
]


def test_likes_of_one_kind_get_that_kind_and_a_mixed_taste_stays_mixed(shared_data):
    folder = shared_data / "ml-latest-small"
    rec, films = rb.train(rb.load(folder / "ratings.csv", folder / "movies.csv")), pl.read_csv(folder / "movies.csv")

    def share(kind, likes):
        listed = rec.recommend(history=likes).join(films, left_on="item", right_on="movieId")
        return listed["genres"].str.contains(kind).mean()

    assert sum(share(*theme) for theme in THEMES) / len(THEMES) >= 0.6
    mixed = [1, 1258, 364, 1997]
    assert 0 < share("Children|Animation", mixed) < 1 and 0 < share("Horror", mixed) < 1
