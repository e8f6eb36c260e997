import json
import os
import pickle
import struct
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from every_model import EVERY_MODEL
from polars.testing import assert_frame_equal
from samples import sample_dataset, sample_frames
from xxhash import xxh3_128

import recblend as rb
from recblend.storage import model_file

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def rec():
    return rb.train(sample_dataset(n_users=12, n_items=30), rb.EASE(head=8))


@pytest.fixture
def path(rec, tmp_path):
    rec.save(tmp_path / "model.recblend")
    return tmp_path / "model.recblend"


def test_answering_from_a_file_loads_no_library_that_only_training_needs(tmp_path):
    rb.train(sample_dataset()).save(tmp_path / "auto")
    script = """
import sys, recblend
rec = recblend.Recommender.load(sys.argv[1])
rec.recommend([1]), rec.recommend(history=range(101, 131))
print(sorted({"scipy.linalg", "sklearn"} & set(sys.modules)))"""
    # The first run may have kernels to compile.
    runs = [subprocess.check_output([sys.executable, "-c", script, tmp_path / "auto"], text=True) for _ in range(2)]
    assert runs[1].strip() == "[]"


def load_bytes(content, folder):
    (folder / "other").unlink(missing_ok=True)
    (folder / "other").write_bytes(content)
    return rb.Recommender.load(folder / "other")


def load_edited(path, edit):
    """Takes the file apart and signs it again as docs/model-file.md describes."""
    content = path.read_bytes()
    (start,) = struct.unpack("<Q", content[-8:])
    manifest = json.loads(content[start:-8])
    edit(manifest)
    body = content[28:start] + json.dumps(manifest).encode() + content[-8:]
    return load_bytes(content[:12] + xxh3_128(body, seed=2).digest() + body, path.parent)


def entry(manifest, key, value):
    return next(one for one in manifest["objects"] if one.get(key) == value)


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(HERE.parent)}
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment)


def test_a_file_cut_short_anywhere_is_refused(path):
    content = path.read_bytes()
    for length in {*range(70), *range(0, len(content), 211), *range(len(content) - 12, len(content))}:
        with pytest.raises(rb.ModelFileError, match="cut short" if length >= 8 else "not a recblend model"):
            load_bytes(content[:length], path.parent)


def test_a_flipped_bit_anywhere_is_refused(path):
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(40), *rng.integers(len(content), size=200), *range(-8, 0)]:
        flipped = bytearray(content)
        flipped[place] ^= 1 << rng.integers(8)
        with pytest.raises(rb.ModelFileError):
            load_bytes(flipped, path.parent)
    with pytest.raises(rb.ModelFileError, match="damaged"):
        load_bytes(content + b"\n", path.parent)


@pytest.mark.parametrize("content", [b"", b"user,item\n1,2\n" * 9, pickle.dumps(list(range(99))), bytes(999)])
def test_a_foreign_file_is_named_as_such(content, tmp_path):
    with pytest.raises(rb.ModelFileError, match="other is not a recblend model file"):
        load_bytes(content, tmp_path)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in tmp_path / "absent", tmp_path:
        with pytest.raises(rb.ModelFileError, match=f"Cannot read {path}"):
            rb.Recommender.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    content = path.read_bytes()
    with pytest.raises(rb.ModelFileError, match=r"has format 3.*Upgrade"):
        load_bytes(content[:8] + struct.pack("<I", 3) + content[12:], path.parent)


def test_a_record_or_field_of_a_later_release_asks_for_an_upgrade(path):
    with pytest.raises(rb.ModelFileError, match=r"'Telepathy'.*Upgrade"):
        load_edited(path, lambda manifest: entry(manifest, "record", "popular-scorer").update(record="Telepathy"))
    with pytest.raises(rb.ModelFileError, match=r"'ease\.flair'.*Upgrade"):
        load_edited(path, lambda manifest: entry(manifest, "record", "ease")["fields"].update(flair=1))


def test_a_field_that_an_older_file_lacks_takes_its_default(rec, path):
    older = load_edited(path, lambda manifest: entry(manifest, "record", "dataset")["fields"].pop("split"))
    assert_frame_equal(older.recommend(), rec.recommend())


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest.clear(),
        lambda manifest: manifest.update(items=29),
        lambda manifest: manifest.update(objects=[]),
        lambda manifest: manifest["objects"].pop(),
        lambda manifest: manifest["objects"].reverse(),
        lambda manifest: entry(manifest, "array", "int32").update(array="object"),
        lambda manifest: entry(manifest, "array", "int32").update(shape=[10**12]),
        lambda manifest: entry(manifest, "array", "int32").update(bytes=[0, 10**12]),
        lambda manifest: entry(manifest, "table", "Series").update(bytes=[0, 64]),
        lambda manifest: entry(manifest, "record", "popular-scorer").update(fields={}),
        lambda manifest: entry(manifest, "record", "popular-scorer")["fields"].update(totals={"object": 10**6}),
    ],
)
def test_a_wrong_manifest_with_a_right_checksum_is_refused(path, edit):
    with pytest.raises(rb.ModelFileError, match="damaged"):
        load_edited(path, edit)


def test_wrong_sizes_types_and_indices_never_reach_a_kernel(tmp_path):
    run = python(HERE / "tamper.py", tmp_path / "model")
    lines = run.stdout.splitlines()
    assert run.returncode == 0, (lines[-1:], run.stderr[-2000:])
    assert [line for line in lines if "FAILED" in line] == []
    assert Counter(line.split()[-1] for line in lines)["refused"] > 20 * len(EVERY_MODEL)


def test_a_users_own_model_is_saved_apart_from_one_of_the_same_name(tmp_path):
    @dataclass(frozen=True)
    class Popular(rb.Popular):
        flair: int = 3

    for model in Popular(5), rb.Popular():
        rb.train(sample_dataset(), model).save(tmp_path / "model")
        assert rb.Recommender.load(tmp_path / "model").model == model


def test_a_loaded_model_outlives_the_replacement_of_its_file(rec, path):
    loaded = rb.Recommender.load(path)
    rb.train(sample_dataset(seed=4), "popular").save(path)
    assert_frame_equal(loaded.recommend(), rec.recommend())
    loaded.save(path)
    assert_frame_equal(rb.Recommender.load(path).recommend(), rec.recommend())


@pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")
@pytest.mark.parametrize("seed", range(8))
def test_any_data_survives_saving_and_loading(seed, tmp_path):
    rng = np.random.default_rng(seed)
    events, *tables = sample_frames(int(rng.integers(2, 30)), 30, seed, ratings=seed & 1, times=seed & 2)
    if seed & 4:
        as_text = pl.col("^user$|^item$").cast(pl.String) + 'é,"☃'
        events, *tables = (table.with_columns(as_text) for table in (events, *tables))
    data = rb.load(events, *tables[: rng.integers(3)])
    rec = rb.train(data, str(rng.choice(["ease", "als", "item-knn", "user-knn"])), seed=seed)
    rec.save(tmp_path / "first")
    loaded = rb.Recommender.load(tmp_path / "first")
    assert_frame_equal(loaded.recommend(explain=True, k=2), rec.recommend(explain=True, k=2), check_exact=True)
    loaded.save(tmp_path / "second")
    assert_frame_equal(rb.Recommender.load(tmp_path / "second").recommend(), rec.recommend(), check_exact=True)


def test_copying_over_the_file_does_not_change_a_loaded_model(rec, path, tmp_path):
    loaded = rb.Recommender.load(path)
    rb.train(sample_dataset(seed=4), "als").save(tmp_path / "other")
    for content in (tmp_path / "other").read_bytes(), b"":
        path.write_bytes(content)
        assert_frame_equal(loaded.recommend(), rec.recommend())


def test_copying_over_the_file_while_it_is_read_is_an_error_that_says_so(path, monkeypatch):
    content = path.read_bytes()
    monkeypatch.setattr(model_file, "check_record", lambda *_, **__: path.write_bytes(content[:-1]))
    with pytest.raises(rb.ModelFileError, match="overwritten while"):
        rb.Recommender.load(path)


def test_a_file_too_large_for_memory_is_mapped_with_a_note(rec, path, monkeypatch):
    monkeypatch.setattr(model_file, "SURELY_FITS", 0)
    monkeypatch.setattr(model_file, "available_bytes", lambda: 1000)
    with pytest.warns(rb.RecblendWarning, match="may not fit in memory"):
        assert_frame_equal(rb.Recommender.load(path).recommend(), rec.recommend())


def test_a_version_names_a_training_and_lasts_through_updates_and_saving(rec, path):
    data = sample_dataset(n_users=12, n_items=30)
    assert rb.train(data, rb.EASE(head=8)).version == rec.version == model_file.version_in(path)
    assert rb.Recommender.load(path).update({"user": [1], "item": [101]}).version == rec.version
    others = rb.train(data, rb.EASE(head=9)), rb.train(sample_dataset(n_users=13, n_items=30), rb.EASE(head=8))
    assert rec.version not in [other.version for other in others]


def test_a_users_class_keeps_its_stored_name_when_it_is_renamed(tmp_path):
    @dataclass(frozen=True)
    class Old(rb.Popular):
        flair: int = 3

    rb.train(sample_dataset(), Old(5)).save(tmp_path / "model")

    @dataclass(frozen=True)
    class New(rb.Popular, saved_as=f"{Old.__module__}.{Old.__qualname__}"):
        flair: int = 3

    assert rb.Recommender.load(tmp_path / "model").model == New(5)
