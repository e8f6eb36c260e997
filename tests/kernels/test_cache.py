"""The cache of machine code: never stale, and never the reason for a failure."""

import os
import pkgutil
import subprocess
import sys
import time
from collections import namedtuple
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numba.extending import is_jitted

import recblend
from recblend import progress
from recblend.kernels import cache, fingerprint
from recblend.kernels.jit import kernel, subroutine

SOURCE = """
FACTOR = 2
TABLE = np.array([10, 20])

@subroutine
def inner(number):
    return number * FACTOR

@kernel
def middle(number, extra=100):
    return inner(number) + TABLE[0] + extra

@kernel
def outer(number):
    return middle(number) + 1
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")
    return tmp_path / "cache"


def define(source=SOURCE, **names):
    """New kernels, as another process would have them."""
    names |= {"__name__": __name__, "np": np, "kernel": kernel, "subroutine": subroutine}
    exec(source, names)
    return names["outer"]


def was_loaded(function):
    return bool(function.stats.cache_hits) and not function.stats.cache_misses


def test_the_same_code_is_loaded_wherever_it_stands():
    assert define()(3) == 117
    moved = define("# A comment, and another function.\ndef other(): pass\n" + SOURCE)
    assert moved(3) == 117 and was_loaded(moved)
    assert moved(0.25) == 111.5


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("FACTOR = 2", "FACTOR = 3", 120), ("* FACTOR", "- FACTOR", 112), ("[10,", "[11,", 118), ("=100", "=0", 17)],
    ids=["a constant", "a callee's callee", "an array", "a default"],
)
def test_a_change_in_anything_that_a_kernel_uses_reaches_it(old, new, expected):
    assert define()(3) == 117
    assert define(SOURCE.replace(old, new))(3) == expected


def test_a_change_in_the_intrinsics_compiles_again(monkeypatch):
    define()(3)
    monkeypatch.setattr(fingerprint, "_LANES_SOURCE", "another")
    changed = define()
    assert changed(3) == 117 and not was_loaded(changed)


def test_the_order_of_an_arguments_fields_counts(monkeypatch):
    for fields in "low high", "high low":
        monkeypatch.setattr(cache, "Span", namedtuple("Span", fields, module=cache.__name__), raising=False)
        assert define("@kernel\ndef outer(span): return span.high")(cache.Span(low=1, high=2)) == 2


def test_a_kernel_that_uses_what_cannot_be_followed_is_not_cached(folder):
    settings = type(sys)("settings")
    for settings.FACTOR in 2, 3:
        assert define("@kernel\ndef outer(): return settings.FACTOR", settings=settings)() == settings.FACTOR
    assert not folder.exists()


def test_every_kernel_of_the_package_can_be_cached():
    modules = pkgutil.walk_packages(recblend.__path__, "recblend.")
    names = [one.name for one in modules if "@kernel" in Path(one.module_finder.find_spec(one.name).origin).read_text()]
    kernels = {value for name in names for value in vars(import_module(name)).values() if is_jitted(value)}
    assert len({fingerprint.describe_function(one.py_func) for one in kernels}) == len(kernels) > 20


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 99)])
def test_an_emptied_or_damaged_cache_is_filled_again(folder, damage):
    define()(3)
    for path in list(folder.iterdir()):
        damage(path)
    assert define()(3) == 117
    assert (mended := define())(3) == 117 and was_loaded(mended)


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.touch()
    assert define()(3) == 117


def test_a_full_disk_leaves_nothing_behind(folder, tmp_path):
    script = tmp_path / "script.py"
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    script.write_text(f"import numpy as np\nfrom recblend.kernels.jit import *\n{limit}\n{SOURCE}\nprint(outer(3))")
    environment = os.environ | {cache.FOLDER_VARIABLE: str(folder)}
    assert subprocess.check_output([sys.executable, script], env=environment, text=True) == "117\n"
    assert not list(folder.iterdir())


def test_a_read_only_cache_is_used(monkeypatch):
    def refuse(*_, **__):  # Permissions would not stop root.
        raise PermissionError

    define()(3)
    for owner, name in (os, "utime"), (Path, "mkdir"), (Path, "write_bytes"):
        monkeypatch.setattr(owner, name, refuse)
    assert (again := define())(3) == 117 and was_loaded(again)
    assert again(0.25) == 111.5


def test_only_entries_that_are_long_unused_are_removed(folder):
    define()(3)
    (folder / "notes.txt").touch()
    for path in folder.iterdir():
        os.utime(path, (time.time() - 2 * cache.UNUSED_SECONDS,) * 2)
    define()(3)  # Loads `outer`, which holds its own copy of `middle`.
    cache._remove_unused.cache_clear()
    define("@kernel\ndef added(): return 1\nouter = added")()
    assert sorted(path.name.partition("-")[0] for path in folder.iterdir()) == ["added", "notes.txt", "outer"]


def test_watchers_hear_of_compiling_and_not_of_loading():
    heard = []
    progress.compile_watchers.append(lambda: heard.append("compiling"))
    try:
        for _ in range(2):
            define("@kernel\ndef outer(): return 1")()
    finally:
        progress.compile_watchers.pop()
    assert heard == ["compiling"]
