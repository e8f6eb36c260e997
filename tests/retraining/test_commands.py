import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import recblend as rb
from recblend.cli import main
from recblend.retraining.versions import MOST_KEPT, Versions

pytestmark = pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")

MODEL = "shop.recblend"
# Dies before or after the nth rename, which is how each file here comes into being.
KILL = """
import os, pathlib, sys
from recblend.cli import main
steps, rename = iter(range(int(sys.argv[1]), -1, -1)), pathlib.Path.replace
def dying(draft, target):
    if draft.suffix == ".part" and not next(steps):
        os.kill(os.getpid(), 9)
    return rename(draft, target)
pathlib.Path.replace = dying
main(sys.argv[2:])
"""


@pytest.fixture
def run(capsys):
    def command(line, code=0):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed.out + printed.err

    return command


@pytest.fixture
def export(log, tmp_path, monkeypatch, run):
    """Writes a share of the log. The model has been trained on 0.7."""

    def write(share):
        log[0].head(int(share * len(log[0]))).write_csv(tmp_path / "ratings.csv")

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECBLEND_STORE", raising=False)
    log[1].write_csv("items.csv")
    write(0.7)
    run(f"train ratings.csv --items items.csv --model ease --output {MODEL}")
    return write


def version(path=MODEL):
    return rb.Recommender.load(path).version


def outcomes():
    return [(entry.action, entry.outcome) for entry in Versions(MODEL).history()]


def unrelated(log):
    return rb.train(rb.load(log[0].with_columns(pl.col("item") + 500)), "popular")


def test_retraining_gives_what_training_with_the_same_options_would(log, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    events = log[0].select(a="user", b="item", c="rating", d="timestamp")
    options = "--column user=a --column item=b --column rating=c --column time=d --liked 3 --seed 4 --model als"
    Path("parts").mkdir()
    events[:4000].write_csv("parts/1.csv")
    run(f"train parts/*.csv {options} --output {MODEL}")
    events[4000:].write_csv("parts/2.csv")
    run(f"train parts/*.csv {options} --output expected.recblend")
    monkeypatch.chdir("parts")
    assert "NDCG@10 is" in run(f"retrain ../{MODEL}")
    found, expected = rb.Recommender.load(f"../{MODEL}"), rb.Recommender.load("../expected.recblend")
    assert len(found.data.histories.items) == len(events) and found.data.feedback.liked == 3
    assert found.recommend().equals(expected.recommend())


def test_a_query_is_run_again(log, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)

    def insert(events):
        with closing(sqlite3.connect("shop.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS orders (user, item)")
            database.executemany("INSERT INTO orders VALUES (?, ?)", events["user", "item"].rows())

    insert(log[0][:5000])
    rb.train(rb.load(rb.Query("sqlite:///shop.db", "SELECT * FROM orders")), "ease").save(MODEL)
    insert(log[0][5000:])
    run(f"retrain {MODEL}")
    assert len(rb.Recommender.load(MODEL).data.histories.items) == len(log[0])


def test_a_model_without_sources_learns_from_what_it_was_updated_with(log, tmp_path, run):
    rb.train(rb.load(log[0][:4000]), "ease").update(log[0][4000:]).save(tmp_path / MODEL)
    assert "no sources" in run(f"retrain {tmp_path / MODEL}")
    found, expected = rb.Recommender.load(tmp_path / MODEL), rb.train(rb.load(log[0]), "ease")
    assert found.recommend([1, 2, 3])["item"].equals(expected.recommend([1, 2, 3])["item"])


def test_with_nothing_new_the_file_stays(export, run):
    before = Path(MODEL).stat().st_mtime_ns
    assert "Nothing is new" in run(f"retrain {MODEL}")
    assert Path(MODEL).stat().st_mtime_ns == before


def test_a_cut_off_export_is_refused_unless_forced(export, run):
    before = Path(MODEL).read_bytes()
    export(0.3)
    assert "cut off" in run(f"retrain {MODEL}", code=3)
    assert Path(MODEL).read_bytes() == before
    assert Versions(MODEL).history()[-1].failed_checks == ["collapse"] and "shrunk" in run(f"versions {MODEL}")
    run(f"retrain {MODEL} --force")
    run(f"rollback {MODEL}")
    assert Path(MODEL).read_bytes() == before


def test_a_worse_model_is_refused(export, run, monkeypatch):
    export(1)
    monkeypatch.setattr(rb.EASE, "fit", lambda _, data: rb.Popular().fit(data))
    assert "It is worse: NDCG@10" in run(f"retrain {MODEL}", code=3)


def test_a_missing_source_is_an_error_in_the_history(export, run):
    Path("ratings.csv").unlink()
    assert "ratings.csv" in run(f"retrain {MODEL}", code=2)
    assert outcomes() == [("found", "live"), ("retrain", "failed")]


def test_each_rollback_goes_one_version_further_back(export, run):
    assert "no earlier version" in run(f"rollback {MODEL}", code=2)
    Path(MODEL).chmod(0o600)
    made = [version()]
    for step in range(1, MOST_KEPT + 1):
        export(0.7 + step / 20)
        run(f"retrain {MODEL}")
        made.append(version())
    kept = list(Path(f"{MODEL}.versions").glob("*.recblend"))
    assert {path.stem for path in kept} == set(made[1:]) and len(kept) == MOST_KEPT
    assert {stat.S_IMODE(path.stat().st_mode) for path in [*kept, Path(MODEL)]} == {0o600}
    for expected in made[-2:0:-1]:
        run(f"rollback {MODEL}")
        assert version() == expected
    assert "no earlier version" in run(f"rollback {MODEL}", code=2)
    assert "is not kept" in run(f"rollback {MODEL} --to ../{MODEL}", code=2)
    run(f"rollback {MODEL} --to {made[-1]}")
    assert version() == made[-1]


def test_rollback_mends_a_damaged_file_and_never_installs_a_damaged_copy(export, run):
    first = version()
    export(1)
    run(f"retrain {MODEL}")
    second = version()
    for damage in b"", Path(MODEL).read_bytes().replace(b"\0" * 8, b"\1" * 8, 3):
        Path(MODEL).write_bytes(damage)
        run(f"rollback {MODEL}")
        assert version() == second
    Path(f"{MODEL}.versions/{first}.recblend").write_bytes(b"RECBLEND")
    assert "damaged" in run(f"rollback {MODEL}", code=2) and version() == second


def test_a_file_that_a_server_refused_stays_refused_until_it_is_promoted(export, run, log):
    live, other = rb.Recommender.load(MODEL), unrelated(log)
    other.save(MODEL)
    for _ in ["two", "servers"]:
        assert [problem.check for problem in Versions(MODEL).admit(live, other)] == ["ids"]
    assert outcomes() == [("found", "live"), ("replace", "refused")]
    assert version(Versions(MODEL).live_file()) == live.version
    run(f"retrain {MODEL}")
    assert version() == live.version
    other.save("other")
    run(f"promote other {MODEL}", code=3)
    run(f"promote other {MODEL} --force")
    assert version(Versions(MODEL).live_file()) == other.version and Versions(MODEL).admit(live, other) == []
    run(f"rollback {MODEL}")
    assert version() == live.version and Versions(MODEL).admit(other, live) == []


def test_a_file_that_a_server_took_can_be_rolled_back(export, run, log):
    live, later = rb.Recommender.load(MODEL), rb.train(rb.load(*log), "popular")
    later.save(MODEL)
    assert Versions(MODEL).admit(live, later) == []
    run(f"rollback {MODEL}")
    assert version() == live.version


def test_a_server_that_cannot_keep_versions_still_checks(export, log):
    Path(f"{MODEL}.versions").touch()
    assert Versions(MODEL).live_file() == Path(MODEL)
    assert Versions(MODEL).admit(rb.Recommender.load(MODEL), unrelated(log))


def test_two_retrainings_never_run_at_once_and_none_undoes_a_change_made_meanwhile(export, run, log, monkeypatch):
    export(1)
    with Versions(MODEL).training_alone():
        assert "Another process" in run(f"retrain {MODEL}", code=2)
    other, fit = unrelated(log), rb.EASE.fit
    monkeypatch.setattr(rb.EASE, "fit", lambda model, data: other.save(MODEL) or fit(model, data))
    assert "in the meantime" in run(f"retrain {MODEL}", code=2) and version() == other.version


def test_a_kill_at_any_step_leaves_a_model_and_a_true_history(export, run, tmp_path):
    first, fates = version(), set()
    export(1)
    shutil.copy(MODEL, "first")
    for step in range(5):
        shutil.rmtree(f"{MODEL}.versions", ignore_errors=True)
        shutil.copy("first", MODEL)
        ended = subprocess.run(
            [sys.executable, "-c", KILL, str(step), "retrain", MODEL, "--force"], capture_output=True
        )
        assert ended.returncode == -signal.SIGKILL, ended.stderr
        fates.add(has_changed := version() != first)
        assert (("retrain", "live") in outcomes()) == has_changed
        run(f"retrain {MODEL}")
        run(f"rollback {MODEL}")
        assert version() == first and not list(Path(f"{MODEL}.versions").glob("*.part"))
    assert fates == {False, True}
