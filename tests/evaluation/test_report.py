import re
from datetime import date
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from samples import sample_frames

import recblend as rb
from recblend.evaluation.measures import MEASURES
from recblend.report.examples import examples
from recblend.workflows.weight_curve import weight_curve

TITLE = '<img src="x" onerror="document.title=1"></svg> & {{ 7 * 7 }}'
NAME = "<script>document.title=2</script>"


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
    assert page.tags.count("figure") == 8 and "Blending ease with content" in page.text
    assert results.advice in page.text and all(sentence in page.text for sentence in results.weaknesses)
    assert str(date.today().year) in page.text and results.protocol["files"] == []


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
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "Too few users to judge" in html and results.to_json()
    assert "tag best" not in html and "Ship" not in html and not re.search(r'class="good">\s*<span class="model', html)


def text_of(results, tmp_path):
    results.report(tmp_path / "report.html")
    body = (tmp_path / "report.html").read_text("utf-8").partition("<body>")[2]
    return " ".join(Page(body).text.split())


def test_every_metric_says_what_it_means_and_which_way_is_good(results, report):
    lines = dict(re.findall(r'<p><b>(.+?)</b> <span class="aside">(.+?)</span>', report.read_text("utf-8")))
    assert len(lines) == len(MEASURES)
    assert all(re.search("(Higher|Lower) is better|Near 1 is best", line) for line in lines.values())
    assert "Lower" in lines["RMSE"] and "Higher" in lines["Recall@10"]


def test_a_shops_page_has_no_word_of_ratings(tmp_path):
    events, _, _ = sample_frames(n_users=150, ratings=False)
    orders = events.with_columns(quantity=pl.int_range(pl.len()) % 7 * 2 - 1)
    text = text_of(rb.evaluate(rb.load(orders), "item-knn"), tmp_path)
    assert not re.findall(r"\b(RMSE|MAE|likes?d|likes|rating\w*|rated)\b", text, re.IGNORECASE)


def test_the_page_names_its_files_and_the_rows_that_were_not_used(tmp_path):
    events, items, _ = sample_frames(n_users=150)
    events = events.head(1000).with_columns(user=pl.when(pl.int_range(1000) % 4 > 0).then("user"))
    events.write_csv(tmp_path / "log & co.csv")
    items.write_csv(tmp_path / "films.csv")
    with pytest.warns(rb.RecblendWarning):
        data = rb.load(tmp_path / "log & co.csv", items=tmp_path / "films.csv")
    text = text_of(rb.evaluate(data, "popular"), tmp_path)
    assert text.count("log & co.csv") == text.count("films.csv") == 2 and "from 2020-09-" in text
    assert "25% of the 1,000 rows were not used" in text


def test_with_new_items_coverage_names_its_base_and_constants_are_left_out(results, tmp_path):
    new = rb.evaluate(results.data, "content", split="new-items")
    text = text_of(new, tmp_path)
    assert "the 11 new items (18% of the catalogue) that are in at least one list" in text
    assert "Novelty@10" not in text and "Popularity bias@10" not in text and "head" not in text


def test_models_without_the_deciding_metric_are_named(results, tmp_path):
    text = text_of(rb.evaluate(results.data, ["bias", "rp3"], metric="rmse"), tmp_path)
    assert "There is no RMSE for rp3 or popular, for lack of predicted ratings." in text
    assert "An extra blend that is not among the compared models" in text


def test_examples_have_different_scores_and_show_what_was_missed(results):
    shown = examples(results, results.comparison.cut(0)[0], results.metric)
    scores = dict(results.per_user().filter(model=results.best).select("user", "value").iter_rows())
    assert len({scores[int(example.user)] for example in shown}) == 3
    assert f"as for {np.mean(np.array(list(scores.values())) == 0):.1%} of users" in shown[-1].caption
    liked = results.split_tables()["test"].filter(pl.col("rating") >= 4)
    titles = dict(zip(results.data.items.values, results.data.catalogue.table["title"], strict=True))
    for example in shown:
        relevant = {titles[item] for item in liked.filter(user=int(example.user))["item"]}
        listed = {entry.title for entry in example.lists[results.best].entries}
        assert {entry.title for entry in example.missed.entries} == relevant - listed
