import json
import shlex
from pathlib import Path

import pytest
from samples import sample_frames

import recblend as rb
from recblend.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    events, items, _ = sample_frames(n_users=200)
    monkeypatch.chdir(tmp_path)
    events.write_csv("ratings.csv")
    items.write_csv("items.csv")

    def command(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        assert (stop.value.code or 0) == code, printed.err
        return printed

    return command


def test_the_tables_and_the_json_say_what_python_says(run):
    expected = rb.evaluate(rb.load("ratings.csv", liked=5), ["ease", "svd"], split="random", folds=2, k=[5, 20], seed=3)
    line = "evaluate ratings.csv --model ease --model svd --liked 5 --split random --folds 2 -k 5 -k 20 --seed 3"
    printed = run(line)
    assert printed.out.endswith(expected.verdict + "\n") and f"{expected.value('svd', 'recall@20'):.4f}" in printed.out
    assert "Left out" in printed.err and "Left out" not in printed.out
    assert json.loads(run(f"{line} --json").out)["models"]["svd"]["recall@20"] == expected.value("svd", "recall@20")


def test_another_tool_gets_the_same_cut_and_its_lists_are_marked(run):
    run("evaluate ratings.csv --save-split cut")
    run("train cut/train.csv --model ease --output theirs.recblend")
    run("recommend theirs.recblend --output today.csv")
    for data in ("ratings.csv", "cut/train.csv --test cut/test.csv --items items.csv --kind genres=list"):
        models = json.loads(run(f"evaluate {data} --model ease --answers today.csv --json").out)["models"]
        assert models["today"]["ndcg@10"] == pytest.approx(models["ease"]["ndcg@10"], abs=0.01)


def test_a_tuned_spec_trains(run):
    assert "In 3 trials" in run("tune ratings.csv --items items.csv --model weighted --trials 3 --output best.toml").err
    assert "Trained weighted" in run("train ratings.csv --items items.csv --model best.toml --output m.recblend").err
    assert not Path("best.toml.trials").exists()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("evaluate ratings.csv --model ease --report ratings.csv", "also an input"),
        ("evaluate ratings.csv --model ease --report nowhere/report.html", "Cannot write"),
        ("evaluate ratings.csv --model ease --save-split ratings.csv", "Cannot make the folder"),
        ("evaluate ratings.csv --model content", "needs item content"),
        ("evaluate ratings.csv --answers items.csv", "no user column"),
        ("tune ratings.csv --model ease --output best.json", "must end in .toml"),
    ],
)
def test_a_mistake_is_one_message(run, line, complaint):
    assert complaint in run(line, code=2).err
