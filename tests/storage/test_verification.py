import os
import shutil

import pytest
from samples import sample_dataset

import recblend as rb
from recblend.errors import ModelFileError
from recblend.storage import model_file, verification


@pytest.fixture
def checked(monkeypatch, tmp_path):
    """The records that loading has checked."""
    records = []
    monkeypatch.setattr(verification, "SMALLEST", 0)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(model_file, "check_record", lambda record, n_items: records.append(record))
    rb.train(sample_dataset(), rb.EASE()).save(tmp_path / "model")
    return records


def test_a_large_file_is_checked_once_after_it_is_copied_and_not_after_it_is_saved(checked, tmp_path):
    rb.Recommender.load(tmp_path / "model")
    assert not checked
    rb.Recommender.load(copy := shutil.copy2(tmp_path / "model", tmp_path / "copy"))
    count = len(checked)
    rb.Recommender.load(copy)
    assert len(checked) == count > 0


def test_a_change_is_found_even_if_the_time_of_modification_is_put_back(checked, tmp_path):
    path = tmp_path / "model"
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"damage")
    while True:  # until the file system's clock has ticked
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if path.stat().st_ctime_ns != before.st_ctime_ns:
            break
    for _ in range(2):
        with pytest.raises(ModelFileError, match="checksum"):
            rb.Recommender.load(path)


def test_without_a_cache_every_load_checks(checked, tmp_path):
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    for _ in range(2):
        checked.clear()
        rb.Recommender.load(tmp_path / "model")
        assert checked
