"""Runs the examples of README.md, CONTRIBUTING.md and docs/, each page in a scratch folder of generated films.

The `python` blocks of a page share their names. A `toml` block whose first line is `# NAME.toml` is written to that
file. Blocks in any other language, such as `text` and `console`, are not run.
"""

import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from textwrap import dedent

import pytest

import recblend as rb
from recblend.auto import scenarios, sources
from recblend.demo.films import generated

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^( *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^\1```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")
HEADING = re.compile(r"^#+ (.+)", re.MULTILINE)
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


@pytest.fixture
def scratch_folder(example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def with_free_ports(text):
    """The port that a page shows may be another program's, or another test run's."""
    for port in set(re.findall(r"--port ([1-9]\d+)", text)):
        with socket.create_server(("127.0.0.1", 0)) as free:
            text = re.sub(rf"(--port |:){port}\b", rf"\g<1>{free.getsockname()[1]}", text)
    return text


def run_examples(page):
    """Returns the names that the page's Python has defined."""
    text, names = with_free_ports(page.read_text("utf-8")), {"__name__": "__main__"}
    with ExitStack() as page_end:
        for block in BLOCK.finditer(text):
            code, lines_before = dedent(block["code"]), text.count("\n", 0, block.start("code"))
            if block["language"] == "python":
                exec(compile("\n" * lines_before + code, page, "exec"), names)
            elif block["language"] == "sh":
                run_shell(code, f"{name_of(page)}:{lines_before}", page_end)
            elif block["language"] == "toml" and (named := re.match(r"# ([\w-]+\.toml)\n", code)):
                Path(named[1]).write_text(code, "utf-8")
    return names


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_run(page, scratch_folder):
    run_examples(page)


def test_the_entries_that_contributing_shows_reach_the_ranker(scratch_folder, monkeypatch):
    names = run_examples(ROOT / "CONTRIBUTING.md")
    source, scenario, features = names["source"], names["scenario"], ["its share of dislikes", "the user, is new"]
    table, built_in = sources._table, scenarios.SCENARIOS
    monkeypatch.setattr(sources, "_table", lambda *arguments: [*table(*arguments), source])
    for name, module in list(sys.modules.items()):
        if name.startswith("recblend.auto.") and hasattr(module, "SCENARIOS"):
            monkeypatch.setattr(module, "SCENARIOS", (scenario, *built_in))

    rec = rb.train(names["data"], rb.Auto(effort="low", features=features), split="future")

    assert {source.name, *features} <= set(rec.scorer.ranker.features)
    assert scenario.name in rec.scorer.ranker.scenarios
    assert len(rec.recommend(users=[1], k=5)) == 5


def test_the_api_reference_and_the_stub_are_current():
    generated_files = runpy.run_path(str(ROOT / "docs/make_api.py"))["GENERATED"]
    for path, make in generated_files.items():
        assert path.read_text("utf-8") == make(), "Run: python docs/make_api.py"


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """As GitHub makes them from headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in HEADING.findall(prose_of(page))}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    def is_broken(path, anchor):
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors_of(target))

    assert [link for link in LINK.findall(prose_of(page)) if is_broken(*link)] == []


def test_the_readme_lists_every_page():
    linked = {ROOT / path for path, _ in LINK.findall(prose_of(ROOT / "README.md"))}
    assert [name_of(page) for page in PAGES[1:] if page not in linked] == []
