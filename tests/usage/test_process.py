"""What happens to the process itself: a fork, Ctrl-C while it starts, and a container's memory limit."""

import subprocess
import sys

import pytest

from recblend import memory

AFTER_A_FORK = """
import os, signal, recblend as rb
from concurrent.futures import ThreadPoolExecutor

def outcome(call):
    try:
        return "right" if eval(call).equals(expected.get(call)) else "wrong"
    except rb.RecblendError as error:
        return "advice" if "--preload" in str(error) and "damaged" not in str(error) else repr(error)

rec = rb.Recommender.load("films.recblend")
answered = ["rec.recommend([1, 2, 99999])", "rec.recommend(history=[101], explain=True)", "rec.similar(101)"]
refused = [
    "rec.recommend([1], where={'genres': 'Action'})",
    "rec.update('ratings.csv')",
    "rb.load('ratings.csv')",
    "rb.Recommender.load('films.recblend')",
]
expected = {call: eval(call) for call in answered}
if not os.fork():
    signal.alarm(60)
    print(*ThreadPoolExecutor(8).map(outcome, answered + refused), flush=True)
    os._exit(0)
os.wait()
"""
# Sends Ctrl-C as a module is first looked for. `reaction` is what that module's loading makes of it.
INTERRUPTED_IMPORT = """
import signal, sys, time

def plainly():
    signal.raise_signal(signal.SIGINT)

def as_an_import_error():
    try:
        plainly()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def in_a_finaliser():
    type("Doomed", (), dict(__del__=lambda _: plainly()))()
    for _ in range(600):
        time.sleep(0.05)

class Finder:
    def find_spec(name, *_):
        if name == {module!r}:
            {reaction}()

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder)
from recblend.__main__ import main
main()
"""


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether Polars' threads have started")
def test_after_a_fork_a_call_is_right_or_says_what_to_do(folder):
    done = python(AFTER_A_FORK)
    assert done.stdout.split() == ["right"] * 3 + ["advice"] * 4, done.stderr


@pytest.mark.parametrize(
    ("module", "reaction"), [("typer", "plainly"), ("numpy", "as_an_import_error"), ("typer", "in_a_finaliser")]
)
def test_ctrl_c_during_imports_is_quiet(module, reaction):
    done = python(INTERRUPTED_IMPORT.format(module=module, reaction=reaction), "recommend", "films.recblend")
    assert (done.returncode, done.stderr) == (130, "")


V2 = {"memory.max": 9000, "memory.current": 5000, "memory.stat": "anon 3000\nactive_file 500\ninactive_file 1500"}
V1 = {"memory.limit_in_bytes": 9000, "memory.usage_in_bytes": 5000, "memory.stat": "total_inactive_file 2000"}


@pytest.mark.parametrize(
    ("membership", "groups", "left"),
    [
        ("0::/", {"": V2}, 6000),
        ("0::/pod/app", {"pod": V2, "pod/app": V2 | {"memory.max": "max"}}, 6000),
        ("0::/pod/app", {"pod": V2, "pod/app": V2 | {"memory.max": 4000}}, 1000),
        ("0::/", {"": V2 | {"memory.max": 2000}}, 0),
        ("5:cpu:/x\n4:memory:/a/b\n0::/", {"memory/a": V1, "memory/a/b": V1 | {"memory.limit_in_bytes": 2**63}}, 6000),
        ("4:memory:/docker/known-only-to-the-host", {"memory": V1}, 6000),
    ],
    ids=["v2", "outer limit", "inner limit", "over the limit", "v1, nested", "v1, in a container"],
)
def test_free_memory_is_what_the_tightest_control_group_has_left(tmp_path, monkeypatch, membership, groups, left):
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(f"{content}\n")
    (tmp_path / "own").write_text(f"{membership}\n")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.available_bytes() == left
