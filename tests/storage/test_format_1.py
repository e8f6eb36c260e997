import json
import lzma
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from every_model import scores_of_members
from numpy.testing import assert_allclose

import recblend as rb

HERE = Path(__file__).parent


def test_single_models_and_hybrids_keep_their_scores(tmp_path):
    (tmp_path / "old").write_bytes(lzma.decompress((HERE / "version-1.recblend.xz").read_bytes()))
    expected = [json.loads(line) for line in (HERE / "version-1.jsonl").read_text().splitlines()]
    with pytest.warns(rb.RecblendWarning, match="fitted again"):
        rec = rb.Recommender.load(tmp_path / "old")
    for (name, *scores), found in zip(expected, scores_of_members(rec), strict=True):
        if name != "auto":
            assert_allclose(np.array(found, float), np.array(scores, float), rtol=2e-3, atol=2e-4, err_msg=name)
    grown = rec.update(items=pl.DataFrame({"item": [7], "genres": ["Polka"]}))
    assert grown.recommend(users=[1], where={"genres": "Polka"}, explain=True)["item"].to_list() == [7]
