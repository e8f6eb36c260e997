import sys
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.data.content.embedding import embedded, folder_of, pinned
from recblend.errors import RecblendError, SettingError

ITEMS = pl.DataFrame({"item": [1, 2, 3], "title": ["Training your puppy", "Baking sourdough bread", "Tax law"]})
EVENTS = pl.DataFrame({"user": [1, 2], "item": [1, 2]})
needs_extra = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs Python 3.14 and the 'embeddings' extra")


@pytest.fixture(scope="module")
def encoder():
    try:
        name = pinned("Xenova/all-MiniLM-L6-v2")
    except RecblendError as error:
        pytest.skip(f"the encoder cannot be had: {error}")
    return name


@needs_extra
def test_an_added_item_is_placed_by_its_meaning(encoder, tmp_path):
    rb.train(rb.load(EVENTS, items=ITEMS, embed=encoder), rb.Content()).save(tmp_path / "model")
    new = pl.DataFrame({"item": [4, 5], "title": ["Obedience for dogs", "A loaf from the oven"]})
    rec = rb.Recommender.load(tmp_path / "model").update(items=new)
    assert [rec.similar(item, k=1)["item"][0] for item in (4, 5)] == [1, 2]


@needs_extra
def test_a_vector_depends_on_neither_the_batch_nor_where_the_encoder_lies(encoder):
    texts = ["a dog", "word " * 5000, "a cat", "three little pigs"]
    folder = pinned(folder_of(encoder))
    np.testing.assert_allclose(embedded(encoder, texts), [embedded(folder, [text])[0] for text in texts], atol=1e-5)


@needs_extra
def test_a_folder_that_is_no_encoder(tmp_path):
    with pytest.raises(SettingError, match=r"needs tokenizer\.json"):
        embedded(str(tmp_path), ["a"])
    for name in "tokenizer.json", "model.onnx":
        (tmp_path / name).write_text("{}")
    with pytest.raises(SettingError, match="not a sentence encoder"):
        embedded(str(tmp_path), ["a"])


@needs_extra
def test_without_the_extra_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(RecblendError, match=r"recblend\[embeddings\]"):
        pinned("some/encoder")
