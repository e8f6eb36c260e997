"""Variants in a config file, and who gets which."""

import tomllib
from collections import Counter

import pytest
from scipy import stats

import recblend as rb
from recblend.rules import Config

TWO = "[placements.home.variants.a]\n[placements.home.variants.b]\n"


def config(text):
    return Config.of(tomllib.loads(text))


def test_users_are_split_by_the_shares_and_anew_in_each_experiment():
    home = config(TWO + "[placements.home.variants.c]\nshare = 0.1").experiments["home"]
    other = config(TWO.replace("home", "basket")).experiments["basket"]
    counts = Counter((home.assign(str(user)), other.assign(str(user))) for user in range(20_000))
    expected = {(own, side): 10_000 * share for own, share in enumerate([0.45, 0.45, 0.1]) for side in (0, 1)}
    assert stats.chisquare([counts[cell] for cell in expected], list(expected.values())).pvalue > 0.01


def test_only_a_change_to_the_variants_starts_a_new_experiment():
    def key(text):
        return config(text).experiments["home"].key

    assert key(TWO + "k = 3\nshare = 0.5") == key(TWO + "share = 0.5\nk = 3") != key(TWO + "share = 0.4\nk = 3")
    assert key(TWO) == key("[placements.home]\npin = { mug = 1 }\ngoal = 'revenue'\n" + TWO)


def test_a_variants_settings_replace_the_placements_one_by_one():
    a, b = config("[placements.home]\nk = 4\nat-most = { brand = 1 }\n" + TWO + "at_most = {}").variants["home"]
    assert (a.k, a.rules.caps, b.k, b.rules.caps) == (4, (("brand", 1),), 4, ())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[placements.home.variants.a]", "2 to 10 variants, not 1"),
        ("[placements.home]\nvariants = ['a', 'b']", r"begins with \[placements.home.variants.NAME\]"),
        (TWO + "share = 50", "above 0 and below 1"),
        (TWO.replace("]\n", "]\nshare = 0.4\n"), "add up to 0.8"),
        (TWO.replace("]\n", "]\nshare = 0.5\n") + "[placements.home.variants.c]", "leaves nothing"),
        (TWO + "model = 3", "name of a model file"),
        (TWO + "filtre = 'x'", "placement 'home': variant 'b': There is no setting 'filtre'"),
        (TWO + "goal = 'revenue'", "belong to the placement"),
        ("[placements.home]\ngoal = 'sales'\n" + TWO, "goal is one of"),
        ("[placements.home]\nexplore = 5", "from 0 to 0.5"),
        ("[placements.home]\nmax_impressions = -1", "whole number"),
        ("[measuring]\nwindow_days = 31", "at most 30"),
        ("[measuring]\nwindow = 3", "no setting 'window'"),
    ],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(rb.SettingError, match=complaint):
        config(text)
