"""Nothing is lost, and users' text stays text."""

import csv
import io
import os
import signal
import stat
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import recblend as rb

pytestmark = pytest.mark.filterwarnings("ignore:.*the columns have no names")

TRAIN = "train ratings.csv --model popular --output films.recblend"
# Sends the process a signal when part of the new model has been written.
STRIKE = """
import os, signal
from recblend.storage import objects
signal.signal(signal.SIGINT, signal.default_int_handler)
objects.Encoder.encode = lambda encoder, _: (encoder._append([bytes(9999)]), os.kill(os.getpid(), {}))
"""
# To a process, a limit on the size of files is a disk that fills up.
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_ctrl_c_leaves_everything_as_it_was(start, folder):
    before, process = files_in(folder), start(TRAIN, STRIKE.format(int(signal.SIGINT)))
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert files_in(folder) == before


def test_a_kill_leaves_the_earlier_model_whole(start, folder):
    before = files_in(folder)
    assert start(TRAIN, STRIKE.format(int(signal.SIGKILL))).wait() == -signal.SIGKILL
    assert files_in(folder).items() >= before.items()


@pytest.mark.parametrize(
    "line", [TRAIN, "recommend films.recblend -o users.csv", "recommend films.recblend -o a.parquet"]
)
def test_a_full_disk_leaves_everything_as_it_was(start, folder, line):
    before, process = files_in(folder), start(line, SMALL_DISK)
    complaint = process.communicate()[1]
    assert process.returncode == 2 and "Error: Cannot write" in complaint and "Traceback" not in complaint
    assert files_in(folder) == before


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_behind_standard_output_is_a_message_and_a_failure(start, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with Path("lists.csv").open("w") as lists:
        process = start("recommend films.recblend", SMALL_DISK, stdout=lists)
        complaint = process.communicate()[1]
    assert process.returncode and complaint.startswith("Error: ") and complaint.count("\n") == 1


def test_a_closed_pipe_ends_the_command_quietly(start):
    process = start("recommend films.recblend -k 60")
    assert process.stdout.readline().startswith("user,item")
    process.stdout.close()
    assert process.stderr.read() == ""


@pytest.mark.parametrize("output", ["absent/model", ".", "ratings.csv/model", "x" * 300])
def test_an_unwritable_output_fails_before_any_reading(run, output):
    printed = run(f"train ratings.csv --output {output}", 2)
    assert printed.err.startswith(f"Error: Cannot write {output}") and printed.err.count("\n") == 1


@pytest.mark.parametrize(
    "line",
    [
        "train ratings.csv -o ./ratings.csv",
        "train ratings.csv -o link",
        "train ratings.csv -o twin",
        "train 'rat*.csv' -o ratings.csv",
        "train '~/ratings.csv' -o ratings.csv",
        "train ratings.csv --items items.csv -o items.csv",
        "train ratings.csv --user-features users.csv -o users.csv",
        "train ratings.csv --model spec.toml -o spec.toml",
        "train 'book.xlsx#Sheet1' -o book.xlsx",
        "train 'all.zip#ratings.csv' -o all.zip",
        "train parts -o parts/day=1/0.parquet",
        "recommend films.recblend --users users.csv -o users.csv",
        "recommend films.recblend --history parts -o parts/day=1/0.parquet",
        "recommend films.recblend --only items.csv -o items.csv",
        "recommend films.recblend --exclude items.csv -o items.csv",
        "predict films.recblend ratings.csv -o ratings.csv",
        "evaluate ratings.csv --model popular --report ratings.csv",
        "tune ratings.csv --model spec.toml -o spec.toml",
    ],
)
def test_an_output_never_overwrites_an_input(run, folder, line, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    ratings = pl.read_csv("ratings.csv").head(30)
    ratings.write_excel("book.xlsx")
    ratings.write_parquet("parts/day=1/0.parquet", mkdir=True)
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("ratings.csv")
    Path("spec.toml").write_text('model = "ease"')
    Path("link").symlink_to("ratings.csv")
    os.link("ratings.csv", "twin")
    before = files_in(folder)
    assert "is also an input" in run(line, 2).err and files_in(folder) == before


def test_a_replaced_file_keeps_its_permissions_and_its_links(run):
    Path("films.recblend").chmod(0o600)
    Path("current").symlink_to("films.recblend")
    run("train ratings.csv --model popular --output current")
    assert Path("current").is_symlink() and rb.Recommender.load("films.recblend").model == rb.Popular()
    assert stat.S_IMODE(Path("films.recblend").stat().st_mode) == 0o600


def test_dense_ease_on_half_a_million_items_is_refused_with_an_alternative():
    cells = np.arange(500_000)
    data = rb.load(csr_array((np.ones(len(cells)), (cells, cells))))
    with pytest.raises(rb.LimitError, match=r"needs about 1,\d{3}\.\d GB.*head"):
        rb.train(data, "ease")


def test_an_answer_too_large_for_memory_is_refused_but_comes_in_batches(monkeypatch):
    cells = np.arange(20_000)
    rec = rb.train(rb.load(pl.DataFrame({"user": cells, "item": cells})), "popular")
    monkeypatch.setattr("recblend.memory.available_bytes", lambda: 10**9)
    with pytest.raises(rb.LimitError, match=r"400,000,000 rows.*recommend_in_batches"):
        rec.recommend(k=20_000)
    assert 0 < len(next(rec.recommend_in_batches(k=20_000))) < 10**6


def test_text_has_a_limit_that_its_error_states():
    def load(length):
        return rb.load([(1, 1), (1, 2)], pl.DataFrame({"item": [1, 2], "plot": ["a b", "x" * length]}))

    assert load(1_000_000).n_items == 2
    with pytest.raises(rb.LimitError, match=r"'plot' of 2 .* limit is 1,000,000"):
        load(1_000_001)


TITLES = ["=1+1", "+2", "-3", "@SUM(A1)", "\t=4", "[bold]loud[/]", ":smile:", "\x1b]0;own\x07", "\x9b2J", 'a,"b"\nc']


@pytest.fixture
def odd_titles(folder):
    items = pl.DataFrame({"item": range(len(TITLES)), "title": TITLES})
    events = pl.DataFrame(
        [(user, item) for user in range(9) for item in range(user + 2)], ["user", "item"], orient="row"
    )
    rb.train(rb.load(events, items), "rp3").save("odd.recblend")
    return "recommend odd.recblend --user 8 --include-seen --explain"


def test_a_title_stays_text_in_csv(run, odd_titles):
    printed = run(odd_titles).out
    titles = {int(row["item"]): row["title"] for row in csv.DictReader(io.StringIO(printed))}
    assert [titles[item] for item in range(5)] == ["'=1+1", "'+2", "'-3", "'@SUM(A1)", "'=4"]
    assert [titles[item] for item in (5, 6, 9)] == [TITLES[5], TITLES[6], TITLES[9]]
    assert not {"\x1b", "\x07", "\x9b"} & set(printed)


def test_a_title_is_unchanged_in_parquet(run, odd_titles):
    run(f"{odd_titles} -o lists.parquet")
    assert pl.read_parquet("lists.parquet").sort("item")["title"].to_list() == [title.strip() for title in TITLES]


def test_a_title_stays_text_on_a_terminal(on_terminal, odd_titles):
    shown = on_terminal(f"{odd_titles} --user '\x1b[2J'", width=200)
    assert all(text in shown for text in ("=1+1", "[bold]loud[/]", ":smile:", r"\x1b]0;own\x07", r"\x1b[2J"))
    assert not {"\x1b", "\x07", "\x9b"} & set(shown)


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "07", "0"],
        ["-5", "0", str(2**53 + 1), str(2**63 - 1)],
        [str(2**64 + 1), str(2**64 + 2), "1", "2"],
        ["1e5", "100000", "1.50", "1.5"],
        ["=a", "+44 20", 'x,"y"', "Ünï 日本"],
        ["true", "True", "2024-01-02", "0x1F"],
    ],
    ids=lambda ids: ids[0],
)
def test_ids_come_back_exactly(run, ids):
    with Path("log.csv").open("w", newline="", encoding="utf-8") as log:
        csv.writer(log).writerows([("user", "item"), *((user, item) for user in ids for item in ids if user != item)])
    run("train log.csv --model ease -o ids.recblend")
    expected = sorted((one, one) for one in ids)  # Each user lacks only the item of the same name.
    assert (
        sorted(tuple(row[:2]) for row in list(csv.reader(io.StringIO(run("recommend ids.recblend").out)))[1:])
        == expected
    )
    run("recommend ids.recblend -o lists.csv")
    run("recommend ids.recblend --users lists.csv --only lists.csv -o lists.parquet")
    assert sorted(pl.read_parquet("lists.parquet")["user", "item"].cast(pl.String).rows()) == expected
    for one in ids:
        assert list(map(str, rb.Recommender.load("ids.recblend").recommend([one]).row(0)[:2])) == [one, one]


def test_a_title_that_the_terminals_encoding_lacks_is_escaped(start):
    rb.train(rb.load([(1, "José"), (2, "b")]), "popular").save("names.recblend")
    process = start(
        "recommend names.recblend",
        "import sys; sys.stdout.reconfigure(encoding='ascii'); sys.stdout.isatty = lambda: True",
    )
    assert r"Jos\xe9" in process.communicate()[0] and process.returncode == 0
