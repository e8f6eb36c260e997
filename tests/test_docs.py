"""Runs the examples of README.md and docs/, each page in a scratch folder of generated films.

The `python` blocks of a page share their names. A `toml` block whose first line is `# NAME.toml` is written to that
file. Blocks in any other language, such as `text` and `console`, are not run.
"""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from textwrap import dedent

import pytest

from recblend.demo.films import generated

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^( *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^\1```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")
SECONDS_A_BLOCK = 600


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    for name, table in generated(n_users=300, n_films=300)._asdict().items():
        table.write_csv(folder / f"{name}.csv")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


def run_shell(code, place, page_end):
    """What a block leaves in the background, such as a server, runs until the end of the page."""
    with tempfile.TemporaryFile("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-euc", code],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        page_end.callback(stop_group, shell.pid)
        failed = shell.wait(SECONDS_A_BLOCK)
        output.seek(0)
        assert not failed, f"{place} failed:\n{code}\n{output.read()[-3000:]}"


def stop_group(leader):
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGTERM)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_run(page, example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    with ExitStack() as page_end:
        for block in BLOCK.finditer(text):
            code, lines_before = dedent(block["code"]), text.count("\n", 0, block.start("code"))
            if block["language"] == "python":
                exec(compile("\n" * lines_before + code, page, "exec"), names)
            elif block["language"] == "sh":
                run_shell(code, f"{name_of(page)}:{lines_before}", page_end)
            elif block["language"] == "toml" and (named := re.match(r"# ([\w-]+\.toml)\n", code)):
                Path(named[1]).write_text(code, "utf-8")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=name_of)
def test_links_lead_somewhere(page):
    targets = LINK.findall(BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
