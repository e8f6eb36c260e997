"""What releases have stored. Users' files hold the same, so fix the code and never these records."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from every_model import scores_of_members

import recblend as rb
from recblend.storage import schema

HERE = Path(__file__).parent


@pytest.mark.parametrize("names", sorted(HERE.glob("*/*.names")), ids=lambda path: path.stem)
def test_no_released_name_has_changed_or_gone(names):
    released = {name: fields for name, *fields in map(str.split, names.read_text().splitlines())}
    stored = {name: entry["fields"] for name, entry in schema.entries().items()}
    assert [name for name in released if name not in stored] == []
    assert [f"{name}.{field}" for name in released for field in released[name] if field not in stored[name]] == []


@pytest.mark.parametrize("scores", sorted(HERE.glob("released/*.jsonl")), ids=lambda path: path.stem)
def test_every_model_of_a_release_keeps_its_scores(scores, tmp_path):
    (tmp_path / "model").write_bytes(lzma.decompress(scores.with_suffix(".recblend.xz").read_bytes()))
    found = scores_of_members(rb.Recommender.load(tmp_path / "model"))
    for (name, *expected), own in zip(map(json.loads, scores.read_text().splitlines()), found, strict=True):
        np.testing.assert_allclose(np.array(own, float), np.array(expected, float), rtol=2e-3, atol=2e-4, err_msg=name)
