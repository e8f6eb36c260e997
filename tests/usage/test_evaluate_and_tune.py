import json
from pathlib import Path

import pytest

import recblend as rb


def test_the_tables_and_the_json_say_what_python_says(run):
    expected = rb.evaluate(rb.load("ratings.csv", liked=5), ["ease", "svd"], split="random", folds=2, k=[5, 20], seed=3)
    line = "evaluate ratings.csv --model ease --model svd --liked 5 --split random --folds 2 -k 5 -k 20 --seed 3"
    printed = run(line)
    assert f"\n{expected.verdict}\n" in printed.out and f"{expected.value('svd', 'recall@20'):.4f}" in printed.out
    assert "Left out" in printed.err and "Left out" not in printed.out
    assert json.loads(run(f"{line} --json").out)["models"]["svd"]["recall@20"] == expected.value("svd", "recall@20")


def test_another_tool_gets_the_same_cut_and_its_lists_are_evaluated(run):
    run("evaluate ratings.csv --save-split cut")
    run("train cut/train.csv --model ease --output theirs.recblend")
    run("recommend theirs.recblend --output today.csv")
    for data in ("ratings.csv", "cut/train.csv --test cut/test.csv --items items.csv --kind genres=list"):
        models = json.loads(run(f"evaluate {data} --model ease --answers today.csv --json").out)["models"]
        assert models["today"]["ndcg@10"] == pytest.approx(models["ease"]["ndcg@10"], abs=0.01)


def test_a_replay_of_a_placement_says_what_python_says(run):
    expected = rb.evaluate(rb.load("ratings.csv"), "ease", split="replay", steps=2, placement="similar")
    printed = json.loads(
        run("evaluate ratings.csv --model ease --split replay --steps 2 --placement similar --json").out
    )
    assert printed["models"]["ease"]["ndcg@10"] == expected.value("ease") and printed["protocol"]["steps"] == 2


def test_many_models_fit_a_narrow_terminal_with_their_figures_whole(on_terminal):
    shown = on_terminal("evaluate ratings.csv --model ease --model svd --model rp3 --model bias", width=80)
    rows = [line for line in shown.splitlines() if line.startswith("Recall@10")]
    assert [row.count("±") for row in rows] == [3, 2] and max(map(len, rows)) <= 80


@pytest.mark.filterwarnings("ignore:Validation has only")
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
