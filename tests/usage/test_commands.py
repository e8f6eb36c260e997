import io
import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import recblend as rb

LIST_COLUMNS = ["user", "item", "rank", "score", "source", "title"]


def table(printed):
    return pl.read_csv(io.StringIO(printed.out))


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_dtypes=False)


def test_train_writes_what_python_trains_and_talks_on_standard_error(run):
    options = "--items items.csv --user-features users.csv --liked 5 --split random --seed 3 --threads 1"
    printed = run(f"train ratings.csv --model als {options} --output new.recblend")
    assert printed.out == "" and "80 users, 60 items" in printed.err and "new.recblend" in printed.err
    expected = rb.train(rb.load("ratings.csv", "items.csv", "users.csv", liked=5), rb.ALS(), seed=3)
    loaded = rb.Recommender.load("new.recblend")
    assert_frame_equal(loaded.recommend(), expected.recommend())
    assert loaded.data.split == "random"


def test_the_default_model_is_auto_and_a_spec_names_another(run):
    run("train ratings.csv --items items.csv --output auto.recblend")
    Path("spec.toml").write_text('model = "ease"\nregularization = 7')
    run("train ratings.csv --model spec.toml --output ease.recblend")
    assert [rb.Recommender.load(f"{name}.recblend").model for name in ("auto", "ease")] == [rb.Auto(), rb.EASE(7)]


def test_with_nobody_named_everybody_gets_a_list(run, films):
    printed = run("recommend films.recblend")
    lists = table(printed)
    assert lists.columns == LIST_COLUMNS and printed.err == ""
    assert lists["user", "rank"].rows() == [(user, rank) for user in range(1, 81) for rank in range(1, 11)]
    assert_same(lists, films.recommend())


def test_users_come_from_options_and_a_table_in_the_order_given(run):
    Path("some.csv").write_text("user\n9\n3\n7\n")
    assert table(run("recommend films.recblend --user 7 --user 2 --users some.csv -k 1"))["user"].to_list() == [
        7,
        2,
        9,
        3,
    ]


def test_an_unknown_user_gets_a_marked_list_and_a_note(run):
    printed = run("recommend films.recblend --user nobody -k 2")
    assert table(printed)["user", "source"].rows() == [("nobody", "fallback:popular")] * 2
    assert printed.err == "Note: Unknown user, answered by a fallback: 'nobody'.\n"


def test_a_history_answers_for_its_own_users(run, films):
    Path("visits.csv").write_text("user,item,rating\nann,101,5\nann,105,4\nbob,102,5\nbob,777,5\n")
    printed = run("recommend films.recblend --history visits.csv -k 3")
    assert table(printed)["user"].to_list() == ["ann"] * 3 + ["bob"] * 3 and "777" in printed.err
    assert_same(table(printed).head(3).drop("user"), films.recommend(history={101: 5, 105: 4}, k=3).drop("user"))


def test_all_filters_hold_at_once(run):
    pl.DataFrame({"item": range(101, 151)}).write_csv("only.csv")
    pl.DataFrame({"item": [101, 102]}).write_csv("not.csv")
    line = "recommend films.recblend --user 1 -k 99 --only only.csv --exclude not.csv"
    line += " --where genres=Action --where genres=horror"
    wanted = {item for item in range(103, 151) if (item - 101) % 4 in (0, 3)}
    seen = set(pl.read_csv("ratings.csv").filter(user=1)["item"])
    assert wanted & seen and set(table(run(line))["item"]) == wanted - seen
    assert set(table(run(f"{line} --include-seen"))["item"]) == wanted


def test_explanations_and_diversity_are_those_of_python(run, films):
    lists = table(run("recommend films.recblend --user 1 --explain --diversity 0.6"))
    assert lists.columns[:7] == [*LIST_COLUMNS, "reason"]
    assert_same(lists, films.recommend([1], explain=True, diversity=0.6))


@pytest.mark.parametrize(
    ("name", "read"), [("a.CSV", pl.read_csv), ("a.jsonl", pl.read_ndjson), ("a.parquet", pl.read_parquet)]
)
def test_the_ending_picks_the_format_and_batches_join_up(run, films, name, read, monkeypatch):
    monkeypatch.setattr("recblend.recommender.batches.ROWS_A_BATCH", 1)
    assert run(f"recommend films.recblend --output {name}").out == ""
    monkeypatch.setattr("recblend.recommender.batches.ROWS_A_BATCH", 10**6)
    assert_same(read(name), films.recommend())


def test_predict_answers_each_row_in_order(run, films):
    pairs = [(2, 110), (1, 103), (2, 110), (999, 103), (1, 999)]
    pl.DataFrame(pairs, ["user", "item"], orient="row").write_csv("pairs.csv")
    printed = run("predict films.recblend pairs.csv")
    predicted = table(printed)
    assert predicted.columns == ["user", "item", "prediction"] and predicted["user", "item"].rows() == pairs
    assert predicted["prediction"].is_between(1, 5).all() and printed.err.count("Note: Unknown") == 2
    assert_same(predicted.head(3), films.predict(pairs[:3]))


def test_similar_lists_other_items(run, films):
    found = table(run("similar films.recblend 101 -k 4"))
    assert found.columns == LIST_COLUMNS[1:] and len(found) == 4 and 101 not in found["item"]
    assert_same(found, films.similar(101, 4))


def test_inspect_knows_a_model_by_its_content(run):
    Path("films.recblend").rename("films.bin")
    shown = run("inspect films.bin").out
    assert all(fact in shown for fact in ("80 users, 60 items", "1 to 5, liked from 4", 'model = "item-knn"'))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train absent.csv -o m", "absent.csv"),
        ("train ratings.csv --model alz -o m", "Did you mean 'als'?"),
        ("train ratings.csv --model absent.toml -o m", "absent.toml"),
        ("train ratings.csv --model content -o m", "--items"),
        ("train ratings.csv --model ease --liked 7 -o m", "from 1 to 5"),
        ("recommend absent", "Cannot read absent"),
        ("recommend ratings.csv", "not a recblend model"),
        ("recommend films.recblend -k 0", "at least 1"),
        ("recommend films.recblend -k 100001", "100,000 at most"),
        ("recommend films.recblend --diversity 2", "from 0 to 1"),
        ("recommend films.recblend --diversity nan", "from 0 to 1"),
        ("recommend films.recblend --where genres", "NAME=VALUE"),
        ("recommend films.recblend --where colour=red", "title, genres"),
        ("recommend films.recblend --user 1 --history ratings.csv", "not both"),
        ("recommend films.recblend --user ''", "empty"),
        ("recommend films.recblend --only absent.csv", "absent.csv"),
        ("recommend films.recblend --output lists.docx", ".parquet"),
        ("predict films.recblend users.csv", "item"),
        ("similar films.recblend 7", "no item '7'"),
        ("inspect absent.recblend", "absent.recblend"),
    ],
)
def test_a_mistake_is_one_message_and_exit_code_2(run, line, cause):
    printed = run(line, 2)
    *notes, message = printed.err.splitlines()
    assert printed.out == "" and message.startswith("Error: ") and cause in message
    assert all(note.startswith(("Read ", "Columns: ")) for note in notes) and not Path("m").exists()


@pytest.mark.parametrize("line", ["train ratings.csv", "recommend films.recblend -k many", "recomend", "similar"])
def test_a_wrong_command_line_points_to_the_help(run, line):
    printed = run(line, 2)
    assert printed.err.count("Error: ") == 1 and "--help" in printed.err


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "demo train recommend predict similar evaluate tune inspect serve"),
        ("train", "--items --user-features --model --liked --split --seed --threads --output --cluster switching"),
        ("recommend", "--user --users --history -k --only --exclude --where --include-seen --diversity --explain"),
        ("predict", "MODEL PAIRS --output"),
        ("similar", "MODEL ITEM -k"),
    ],
)
def test_the_help_names_every_option(run, command, words):
    shown = run(f"{command} --help").out
    assert [word for word in words.split() if word not in shown] == []


def test_the_help_loads_no_heavy_library(start):
    spy = "import atexit, sys; atexit.register(lambda: print({'numpy', 'polars', 'numba'} & set(sys.modules)))"
    assert start("train --help", spy).communicate()[0].endswith("set()\n")


def test_a_terminal_shows_progress(on_terminal):
    shown = on_terminal("train ratings.csv --model als -o new.recblend")
    assert "Fitting factors" in shown and "━" in shown and shown.endswith("saved it as new.recblend.\n")


def test_a_terminal_shows_a_table_that_fits(on_terminal, films):
    shown = on_terminal("recommend films.recblend --user 1 -k 3 --explain", width=80).splitlines()
    assert shown[0].split() == LIST_COLUMNS and max(map(len, shown)) <= 80
    best = films.recommend([1], 1, explain=True).row(0, named=True)
    assert shown[2].split()[:5] == ["1", str(best["item"]), "1", f"{best['score']:.4f}", "item-knn"]
    assert sum(any(words in line for words in ("because you", "suits your", "popular")) for line in shown) == 3


def test_a_terminal_says_when_it_shows_only_the_first_rows(run, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setattr("recblend.recommender.batches.ROWS_A_BATCH", 1)
    monkeypatch.setattr("recblend.cli.output.ROWS_ON_A_TERMINAL", 70)
    printed = run("recommend films.recblend -k 1")
    assert len(printed.out.splitlines()) == 72 and "the first 70 rows" in printed.err


def test_json_lines_are_plain_json(run):
    run("similar films.recblend 101 -k 1 -o one.jsonl")
    assert list(json.loads(Path("one.jsonl").read_text())) == LIST_COLUMNS[1:]
