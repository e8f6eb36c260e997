"""The explorer, in headless Chromium."""

import shutil

import pytest
from serving import history, items_of, launched, listed, ok

CHROMIUM = shutil.which("chromium")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = '<img src=x onerror="document.title=1"> & <b>zebra</b>'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")


@pytest.fixture(scope="module")
def server(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    arguments = "serve", files / "rated.recblend", "--port", 0, "--store", folder / "store"
    with launched(folder, *arguments, RECBLEND_API_KEY="a-key") as client:
        client.headers["x-api-key"] = "a-key"
        ok(client.put("/v1/items/900", json={"title": MARKUP, "genres": "Horror"}))
        yield client


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser, server):
    page, asked, errors = browser.new_page(viewport={"width": 360, "height": 740}, reduced_motion="reduce"), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(str(server.base_url))
    page.get_by_label("This server needs its API key").fill("a-key")
    page.keyboard.press("Enter")
    page.wait_for_selector("#list li")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not errors
    assert all(url.startswith(str(server.base_url)) for url in asked)
    page.close()


def wait_for_list(page, items):
    assert items
    rows = " + ".join(f'li[data-item="{item}"]' for item in items)
    page.wait_for_selector(f'#list[aria-busy="false"] > {rows}:nth-child({len(items)}):last-child')


def test_liking_by_keyboard_changes_the_list_and_titles_stay_text(page, server):
    page.get_by_label("Catalogue").last.fill("zebra")
    page.wait_for_selector("#found li:only-child")
    assert page.inner_text("#found .title") == MARKUP
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    wait_for_list(page, items_of(server.post("/v1/recommendations", json={"history": [900]})))
    assert page.evaluate("document.activeElement.ariaPressed") == "true"
    assert MARKUP in page.inner_text("#taste") and MARKUP in page.inner_text("#list .why")
    assert "% content" in page.get_attribute("#list .shares", "aria-label")
    assert page.locator("main img").count() == 0

    disliked = {"item": page.get_attribute("#list li", "data-item"), "rating": 1}
    page.click("#list .dislike")
    wait_for_list(page, items_of(server.post("/v1/recommendations", json={"history": [900, disliked]})))


def test_a_user_with_filters_diversity_and_more_pages(page, server):
    before = history(server, 1)
    page.fill("#user", "1")
    page.keyboard.press("Enter")
    wait_for_list(page, listed(server, 1))
    page.click("#more")
    wait_for_list(page, listed(server, 1, k=20))
    page.locator("#diversity").press("End")
    wait_for_list(page, listed(server, 1, diversity=1))
    page.get_by_label("Filter by genres").select_option("Drama")
    dramas = listed(server, 1, diversity=1, where="genres=Drama")
    wait_for_list(page, dramas)
    page.click("#list .similar")
    wait_for_list(page, items_of(server.get(f"/v1/items/{dramas[0]}/similar?where=genres=Drama")))
    page.click("#list .like")
    page.get_by_text("with your changes").wait_for()
    assert history(server, 1) == before
