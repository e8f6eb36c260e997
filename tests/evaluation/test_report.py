import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import polars as pl
import pytest
from samples import sample_frames

import recblend as rb
from recblend.workflows.weight_curve import weight_curve

TITLE = '<img src="x" onerror="document.title=1"></svg> & {{ 7 * 7 }}'
NAME = "<script>document.title=2</script>"
CHROMIUM = shutil.which("chromium")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += [name for name, _ in attributes]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results():
    events, items, _ = sample_frames(n_users=150)
    data = rb.load(events, items=items.with_columns(title=pl.col("title") + TITLE))
    return rb.evaluate(data, {NAME: rb.Weighted([(rb.Content(), 0.3), (rb.EASE(), 0.7)]), "ease": "ease"})


@pytest.fixture(scope="module")
def report(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    results.report(path)
    return path


def test_the_page_has_the_verdict_the_figures_and_every_chart(results, report):
    page = Page(report.read_text("utf-8"))
    assert results.verdict in page.text and f"{results.value('ease', 'recall'):.4f}" in page.text
    assert page.tags.count("svg") == 11 and "Weight of content; the rest goes to ease" in page.text


def test_it_needs_nothing_else_and_titles_stay_text(results, report):
    html = report.read_text("utf-8")
    for page in Page(html), Page(results._repr_html_()):
        assert NAME in page.text and not {"script", "img", "link", "iframe"} & set(page.tags)
        assert not {"src", "href", "xlink:href", "onerror"} & set(page.attributes)
    assert TITLE in Page(html).text and not re.search(r"url\((?!#)|@import", html)


def test_the_curve_of_weights_passes_through_the_evaluated_models(results):
    curve = weight_curve(results.comparison, results.comparison.cut(0)[0], results.metric, 10)
    assert curve.points["value"][3] == pytest.approx(results.value(NAME))
    assert curve.points["value"][0] == pytest.approx(results.value("ease"), abs=0.005)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ({"user": [1, 2], "item": ["a", "b"]}, {"user": [1], "item": ["b"]}),
        ({"user": [1, 2], "item": [1, 2], "rating": [5, 2]}, {"user": [3], "item": [9], "rating": [2]}),
    ],
)
def test_the_least_data_still_gives_a_page(train, test, tmp_path):
    results = rb.evaluate(rb.load(pl.DataFrame(train)), "item-knn", test=pl.DataFrame(test), k=1)
    results.report(tmp_path / "report.html")
    assert "Too few users to judge" in (tmp_path / "report.html").read_text("utf-8") and results.to_json()


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")
def test_a_browser_shows_it(results, report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    shown = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", report.as_uri()], capture_output=True, check=True, timeout=300
    )
    page = Page(shown.stdout.decode())
    assert b"<title>recblend evaluation</title>" in shown.stdout
    assert results.verdict in page.text and page.tags.count("svg") == 11 and "img" not in page.tags
