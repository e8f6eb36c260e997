"""The report of twelve models, on a desktop, a phone and paper, in light and dark."""

from itertools import combinations

import numpy as np
import pytest
from browser import DESKTOP, PHONE, chromium, cut_off
from samples import sample_frames

import recblend as rb

A4 = {"width": 688, "height": 1017}  # less the margins
SCREENS = {"desktop": (DESKTOP, "screen"), "phone": (PHONE, "screen"), "paper": (A4, "print")}
# As red, green and blue, whichever way the style sheet spells it.
COLOURS = """(elements, property) => elements.map((element) => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.fillStyle = getComputedStyle(element)[property];
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
})"""
BOXES = "elements => elements.map((element) => element.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def results():
    events, items, _ = sample_frames(n_users=400)
    models = {f"ease {penalty}": rb.EASE(regularization=penalty) for penalty in (1, 3, 10, 30, 100, 300, 1000, 3000)}
    models |= {"a_very_long_name_from_a_spec_file_v2": "content", "bias": "bias", "rp3": "rp3"}
    return rb.evaluate(rb.load(events, items=items), models, split="future", folds=3, k=[5, 20])


@pytest.fixture(scope="module")
def page(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    with chromium() as browser:
        results.report(path)
        page = browser.new_page()
        page.goto(path.as_uri())
        yield page


def show(page, screen, scheme="light"):
    page.set_viewport_size(SCREENS[screen][0])
    page.emulate_media(media=SCREENS[screen][1], color_scheme=scheme)


def colours(page, selector, name):
    return np.array(page.eval_on_selector_all(selector, COLOURS, name))


def contrast(first, second):
    """As WCAG defines it."""
    linear = [np.where(one <= 10, one / 255 / 12.92, ((one / 255 + 0.055) / 1.055) ** 2.4) for one in (first, second)]
    a, b = (one @ [0.2126, 0.7152, 0.0722] + 0.05 for one in linear)
    return np.maximum(a / b, b / a)


@pytest.mark.parametrize("screen", SCREENS)
def test_nothing_is_cut_off_and_the_winner_is_furthest_right(page, results, screen):
    show(page, screen)
    assert not cut_off(page)
    dots = page.eval_on_selector_all(".ranking .value", BOXES)
    places, values = [dot["x"] + dot["width"] / 2 for dot in dots], [figure.value for figure in results.ranked]
    assert len(dots) == 12 and np.corrcoef(places, values)[0, 1] > 0.999 and places[0] - places[-1] > 60


@pytest.mark.parametrize("screen", SCREENS)
def test_labels_are_legible_and_do_not_collide(page, screen):
    show(page, screen)
    for chart in page.locator("figure > svg, thead .plot > svg").all():
        boxes = chart.locator("text:not([opacity='0'], :empty)").evaluate_all(BOXES)
        assert min(min(box["height"], box["width"] * 2) for box in boxes) >= 9
        for a, b in combinations(boxes, 2):
            assert (
                a["right"] <= b["left"]
                or b["right"] <= a["left"]
                or abs(a["y"] - b["y"]) > 0.8 * min(a["height"], b["height"])
            )


@pytest.mark.parametrize(
    ("screen", "scheme", "is_dark"), [("phone", "light", False), ("phone", "dark", True), ("paper", "dark", False)]
)
def test_text_and_symbols_stand_out_in_each_scheme(page, screen, scheme, is_dark):
    show(page, screen, scheme)
    card = colours(page, ".card", "backgroundColor")[0]
    assert (card.mean() < 60) == is_dark
    assert contrast(colours(page, "main :is(h3, td, .aside)", "color"), card).min() >= 4.5
    assert contrast(colours(page, "figure text", "fill"), card).min() >= 4.5
    symbols = colours(page, ".ranking .model path", "fill")
    assert contrast(symbols, card).min() >= 2.3
    assert min(np.linalg.norm(a - b) for a, b in combinations(symbols, 2)) > 35


def test_a_blend_that_was_not_compared_has_no_models_colour(page):
    show(page, "desktop")
    (curve,) = colours(page, "figure:has-text('An extra blend') .mark-line path", "stroke")
    assert np.linalg.norm(colours(page, ".ranking .model path", "fill") - curve, axis=1).min() > 35


def test_bars_of_segments_are_as_long_as_their_figures(page):
    show(page, "desktop")
    table = page.locator(".segments").last
    values = [float(text) for text in table.locator("td:has(rect)").all_inner_texts()]
    widths = np.array([box["width"] for box in table.locator("rect").evaluate_all(BOXES)])
    assert 0 in values and widths / widths.max() == pytest.approx(np.array(values) / max(values), abs=0.01)
