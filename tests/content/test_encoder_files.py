"""What an encoder's folder may hold besides its network: pooling settings, and weights in further files."""

import json
import shutil
import sys

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.data.content import embedding
from recblend.data.content.embedding import embedded, folder_of, pooling_of

TEXT = "three little pigs"


@pytest.fixture(scope="module")
def download():
    try:
        return folder_of("Xenova/all-MiniLM-L6-v2")
    except rb.RecblendError as error:
        pytest.skip(f"the encoder cannot be had: {error}")


@pytest.fixture(scope="module")
def folder(download, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    shutil.copy(download / "tokenizer.json", folder)
    (folder / "model.onnx").symlink_to(download / "onnx/model.onnx")
    return folder


@pytest.fixture(scope="module")
def tokens(folder):
    """The network's own vector for each token of TEXT."""
    tokenizer, network = embedding._loaded(str(folder))
    ids = np.array([tokenizer.encode(TEXT).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return network.run(None, inputs)[0][0]


def set_pooling(folder, **settings):
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(settings))


@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
        ({"pooling_mode_lasttoken": True}, lambda x: x[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda x: np.array([1, 2, 3, 4, 5]) @ x / 15),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, lambda x: [*x.max(0), *x.mean(0)]),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda x: x.sum(0) / np.sqrt(5)),
        ({"pooling_mode": ["mean", "cls"]}, lambda x: [*x.mean(0), *x[0]]),
    ],
)
def test_tokens_are_pooled_as_the_encoder_says(folder, tokens, settings, formula):
    set_pooling(folder, **settings)
    np.testing.assert_allclose(embedded(str(folder), [TEXT], pooling_of(str(folder)))[0], formula(tokens), atol=1e-5)


def test_added_items_are_pooled_as_the_first_ones_were(folder, tokens, tmp_path):
    set_pooling(folder, pooling_mode="cls")
    items = pl.DataFrame({"item": [1, 2], "title": [TEXT, "tax law"]})
    data = rb.load(pl.DataFrame({"user": [1, 2], "item": [1, 2]}), items=items, embed=folder)
    rb.train(data, "popular").save(tmp_path / "model")
    set_pooling(folder, pooling_mode="max")
    rec = rb.Recommender.load(tmp_path / "model").update(items=[{"item": 3, "title": TEXT}])
    (block,) = [block for block in rec.data.catalogue.blocks if block.kind == "embedding"]
    np.testing.assert_allclose(block.vectors[[0, 2]], [tokens[0] / np.linalg.norm(tokens[0])] * 2, atol=1e-3)


def test_an_unknown_pooling_is_refused(tmp_path):
    set_pooling(tmp_path, pooling_mode="median")
    with pytest.raises(rb.SettingError, match="'median'"):
        pooling_of(str(tmp_path))


def test_weights_beside_the_network_are_downloaded_and_read(download, tokens, tmp_path, monkeypatch):
    import huggingface_hub
    import onnxruntime

    repository = tmp_path / "repository"
    (repository / "onnx").mkdir(parents=True)
    shutil.copy(download / "tokenizer.json", repository)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(repository / "onnx/model.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "model.onnx_data")
    onnxruntime.InferenceSession(str(download / "onnx/model.onnx"), options)
    (repository / "onnx/model_int8.onnx").touch()
    snapshot = tmp_path / "snapshot"

    def snapshot_download(_, revision, **patterns):
        """Like the hub's cache, it links to files that lie in a folder each."""
        (snapshot / "onnx").mkdir(parents=True)
        names = [str(path.relative_to(repository)) for path in repository.rglob("*.*")]
        for number, name in enumerate(huggingface_hub.utils.filter_repo_objects(names, **patterns)):
            (tmp_path / str(number)).mkdir()
            (snapshot / name).symlink_to((repository / name).rename(tmp_path / str(number) / "blob"))
        return snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    np.testing.assert_allclose(embedded("large/encoder", [TEXT])[0], tokens.mean(0), atol=1e-4)
    assert {path.name for path in (snapshot / "onnx").iterdir()} == {"model.onnx", "model.onnx_data"}


def test_a_python_without_onnx_runtime_is_told_which_has_it(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(rb.RecblendError, match=r"needs Python 3\.14"):
        embedding.pinned("some/encoder")
