"""`recblend compile`, and the notice that other commands give while they compile."""

import sys

import recblend as rb
from recblend.cli import console
from recblend.kernels import cache
from recblend.kernels.jit import kernel
from recblend.progress import compile_watchers
from recblend.workflows.compiling import compile_all

# Counts the kernels that a command has to compile.
COUNTING = """
import atexit, sys
from recblend.progress import compile_watchers
compiled = []
compile_watchers.append(lambda: compiled.append(1))
atexit.register(lambda: print(len(compiled), "compiled", file=sys.stderr))
"""


def test_after_compile_a_new_process_answers_without_compiling(start, tmp_path, monkeypatch):
    rb.train(rb.load("ratings.csv"), "popular").save("popular.recblend")
    (tmp_path / "image").mkdir()
    for entry in cache.FOLDER.glob(f"[!ds]*{cache.SUFFIX}"):  # Most of the cache, to be quick, but not `select_among`.
        (tmp_path / "image" / entry.name).symlink_to(entry)
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path / "image"))
    assert not start("compile popular.recblend", COUNTING).communicate()[1].endswith("\n0 compiled\n")
    for line in "--user 1 --explain", "-k 3":
        assert start(f"recommend popular.recblend {line}", COUNTING).communicate()[1] == "0 compiled\n"


def test_generated_data_reaches_the_kernels_that_real_data_needs(folder, start):
    compile_all(["item-knn"])
    command = "train ratings.csv --items items.csv --model item-knn --output knn.recblend"
    assert start(command, COUNTING).communicate()[1].endswith("\n0 compiled\n")


def test_compile_fails_where_its_work_cannot_be_kept(run, folder, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", folder / "ratings.csv" / "kernels")
    new_kernel = kernel(lambda: 1)
    monkeypatch.setattr("recblend.workflows.compiling.compile_all", new_kernel)
    assert cache.FOLDER_VARIABLE in run("compile", 2).err


def test_only_a_terminal_is_told_of_compiling_and_only_once(capsys, monkeypatch):
    for is_terminal in False, True:
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with console.compile_notice():
            for watcher in compile_watchers * 2:
                watcher()
        assert capsys.readouterr().err.count("Compiling") == is_terminal
