from typing import get_args

import numpy as np
import pytest
from every_model import EVERY_MODEL

import recblend as rb
from recblend.record import layouts
from recblend.scoring.protocol import Model
from recblend.scoring.settings import settings_of
from recblend.storage.names import MODELS, model_class
from recblend.storage.specs import read_spec, write_spec


def any_model(rng, depth=1):
    def one_of(choices):
        return choices[rng.integers(len(choices))]

    kind = model_class(one_of(list(MODELS)) if depth < 4 else "ease")
    given = {}
    for key, declared in settings_of(kind).items():
        hint = layouts(kind)[key].type
        number = next((one for one in (int, float) if one in (hint, *get_args(hint))), None)
        if declared.search and rng.random() < 0.7:
            given[key] = number(rng.uniform(*declared.search)) if number else one_of(declared.search)
    for key, layout in layouts(kind).items():
        if layout.type is Model:
            given[key] = any_model(rng, depth + 1)
        elif layout.type == tuple[Model, ...]:
            given[key] = [any_model(rng, depth + 1) for _ in range(rng.integers(3))]
        elif key == "members":
            given[key] = [(any_model(rng, depth + 1), rng.random()) for _ in range(rng.integers(1, 4))]
    return kind(**given)


def test_any_model_survives_toml(tmp_path):
    rng = np.random.default_rng(0)
    for model in [*EVERY_MODEL.values(), *(any_model(rng) for _ in range(100))]:
        write_spec(model, tmp_path / "spec.toml")
        assert read_spec(tmp_path / "spec.toml") == model


def spec(text, folder):
    (folder / "spec.toml").write_text(text, "utf-8")
    return read_spec(folder / "spec.toml")


def test_a_member_may_be_a_name_and_a_key_may_have_hyphens(tmp_path):
    text = '\ufeffmodel = "weighted"\nuser-ramp = 2\nmembers = ["ease", {model = "als", factors = 8, weight = 3}]'
    assert spec(text, tmp_path) == rb.Weighted([(rb.EASE(), 1), (rb.ALS(8), 3)], user_ramp=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names its model"),
        ("model = als", "not valid TOML"),
        ("model = 3", "no model named 3"),
        ('model = "ALS"', "Did you mean 'als'"),
        ('model = "als"\nfactor = 3', "no setting 'factor'. It has: factors"),
        ('model = "als"\nfactors = 0', "from 1 to 4,096, not 0"),
        ('model = "als"\nfactors = 2.5', "whole number"),
        ('model = "als"\nfactors = true', "whole number"),
        ('model = "als"\nalpha = nan', "not nan"),
        (f'model = "weighted"\nuser_ramp = {10**400}', "a number"),
        ('model = "ease"\nvalues = ["seen"]', "one of preference"),
        ('model = "weighted"\nmembers = "als"', "must be a list"),
        ('model = "weighted"\nmembers = []', "at least one member"),
        ('model = "weighted"\nmembers = [{model = "als", weight = -1}]', "weight of als"),
        ('model = "cascade"\nfirst = 3', "names its model"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=range(16),
)
def test_a_wrong_spec_names_its_file_and_the_cause(text, cause, tmp_path):
    with pytest.raises(rb.SettingError, match=f"spec.toml.*{cause}"):
        spec(text, tmp_path)


def test_hybrids_nest_eight_deep_and_hold_sixteen_members(tmp_path):
    def nested(depth):
        return spec(
            'model = "cascade"\n' + "".join(f'{"first." * n}model = "cascade"\n' for n in range(1, depth - 1)), tmp_path
        )

    assert nested(8).depth == 8 and len(rb.Mixed([rb.EASE()] * 16).members) == 16
    for too_much in lambda: nested(9), lambda: nested(200), lambda: rb.Cascade(nested(8)):
        with pytest.raises(rb.LimitError, match="8 deep"):
            too_much()
    with pytest.raises(rb.LimitError, match="16 members"):
        rb.Mixed([rb.EASE()] * 17)
