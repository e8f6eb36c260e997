import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import polars as pl
import pytest

import recblend as rb
from recblend.cli import main
from recblend.demo import movielens
from recblend.demo.films import generated


def run(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(["demo", *map(str, words)])
    return stop.value.code, *capsys.readouterr()


def test_the_generated_films_are_seeded_and_well_formed():
    films = generated(200, 150)
    assert all(one.equals(other) for one, other in zip(films, generated(200, 150), strict=True))
    assert not films.ratings.equals(generated(200, 150, seed=1).ratings)
    assert not films.ratings.select("user", "item").is_duplicated().any()
    assert films.movies["title"].is_unique().all()
    assert set(films.ratings["rating"]) <= {halves / 2 for halves in range(1, 11)}
    assert films.tags.join(films.ratings, on=["user", "item"], how="anti").is_empty()


def test_both_behaviour_and_content_have_something_to_teach():
    films = generated(seed=1)
    results = rb.evaluate(rb.load(films.ratings, items=[films.movies, films.tags]), [rb.ALS(content=0), "content"])
    assert min(results.value("als"), results.value("content")) > results.value("popular")


def test_the_demo_shows_lists_with_reasons_and_a_comparison(capsys, tmp_path):
    (tmp_path / "quick.toml").write_text('model = "auto"\neffort = "low"')  # .ci/run has the demo at its own effort.
    code, out, _ = run(capsys, "--model", tmp_path / "quick.toml")
    assert code == 0
    for expected in ("generated", "For user 1", "because you liked", "new visitor", "NDCG@10", "two-step", "auto"):
        assert expected in out


def test_the_data_can_be_saved_but_overwrites_nothing(capsys, tmp_path):
    assert run(capsys, "--save-data", tmp_path / "new")[0] == 0
    assert pl.read_csv(tmp_path / "new" / "ratings.csv").equals(generated().ratings)
    (tmp_path / "tags.csv").write_text("mine")
    code, _, err = run(capsys, "--save-data", tmp_path)
    assert (code, (tmp_path / "tags.csv").read_text()) == (2, "mine")
    assert "exists already" in err
    assert not (tmp_path / "ratings.csv").exists()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Where to put the file that a server on loopback gives in place of GroupLens's."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(movielens, "ADDRESS", f"http://127.0.0.1:{server.server_port}/films.zip")
        monkeypatch.setattr(movielens, "cache_folder", lambda: tmp_path / "cache")
        yield tmp_path / "films.zip"
        server.shutdown()


def pack(archive, files):
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in files.items():
            packed.writestr(f"ml-latest-small/{name}", content)


@pytest.fixture
def release(monkeypatch):
    """Small files in MovieLens's layout, which are the ones expected."""
    tables = generated(100, 80)._asdict()
    names = {"user": "userId", "item": "movieId"}
    files = {f"{name}.csv": tables[name].rename(names, strict=False).write_csv().encode() for name in movielens.TABLES}
    files["README.txt"] = b"The terms."
    monkeypatch.setattr(movielens, "SHA256", {name: hashlib.sha256(files[name]).hexdigest() for name in files})
    return files


def test_movielens_is_downloaded_once_and_again_if_damaged(capsys, archive, release, tmp_path):
    pack(archive, release)
    code, out, err = run(capsys, "movielens", "--model", "weighted")
    assert code == 0
    assert "No commercial" in out
    assert "For user 1" in out
    assert "Downloading" in err
    assert "Downloading" not in run(capsys, "movielens", "--save-data", tmp_path / "a")[2]
    (tmp_path / "cache" / "ratings.csv").write_text("cut short")
    assert "Downloading" in run(capsys, "movielens", "--save-data", tmp_path / "b")[2]
    assert (tmp_path / "cache" / "ratings.csv").read_bytes() == release["ratings.csv"]


@pytest.mark.parametrize(
    ("serve", "message"),
    [
        (lambda archive, files: pack(archive, files | {"tags.csv": b"changed"}), "the hash of tags.csv differs"),
        (lambda archive, files: pack(archive, {"other.txt": b""}), "is not the release"),
        (lambda archive, files: archive.write_text("<html>Please sign in</html>"), "Cannot fetch"),
        (lambda archive, files: None, "404"),
    ],
)
def test_a_wrong_download_is_refused_and_nothing_is_kept(capsys, archive, release, tmp_path, serve, message):
    serve(archive, release)
    code, _, err = run(capsys, "movielens")
    assert code == 2
    assert message in err
    assert not (tmp_path / "cache").exists()


def test_the_hashes_are_those_of_the_real_files(shared_data):
    assert movielens.damaged_files(shared_data / "ml-latest-small") == []
