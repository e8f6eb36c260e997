"""The explorer, in headless Chromium, on a phone's screen."""

import json
import os
import shutil
import subprocess
import time

import polars as pl
import pytest
from browser import DESKTOP, PHONE, chromium, cut_off
from samples import sample_frames
from serving import history, items_of, launched, listed, ok

import recblend as rb

MARKUP = '<img src=x onerror="document.title=1"> & <b>zebra</b>'
LISTS = "**/v1/recommendations"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    events, items, _ = sample_frames(n_items=90)
    items = items.with_columns(price=pl.col("item") % 10)
    blend = rb.Weighted([(rb.ALS(factors=8), 0.6), (rb.Content(), 0.4)])
    rb.train(rb.load(events, items), blend).save(folder / "model")
    (folder / "site.toml").write_text('[placements.bargains]\nplacement = "trending"\nfilter = "price < 2"')
    arguments = "serve", folder / "model", "--port", 0, "--store", folder / "store", "--config", folder / "site.toml"
    with launched(folder, *arguments, RECBLEND_API_KEY="a-key") as client:
        client.headers["x-api-key"] = "a-key"
        ok(client.put("/v1/items/900", json={"title": MARKUP, "genres": "Horror"}))
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def locked(browser, server):
    """The page before it has the key. Afterwards it must have fitted the screen, and kept to its own server."""
    page, asked, errors = (
        browser.new_page(viewport=PHONE, reduced_motion="reduce", base_url=str(server.base_url)),
        [],
        [],
    )
    page.set_default_timeout(20_000)
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto("/")
    yield page
    assert not cut_off(page) and not errors
    assert all(url.startswith(str(server.base_url)) for url in asked)
    page.close()


@pytest.fixture
def page(locked):
    unlock(locked, "a-key")
    shown(locked)
    return locked


@pytest.fixture(scope="module")
def keen_user(server):
    """One with more events than the page shows at first."""
    return next(user for user in range(1, 80) if len(history(server, user)) > 15)


def unlock(page, key):
    page.get_by_label("This server needs its API key").fill(key)
    page.keyboard.press("Enter")


def shown(page):
    page.wait_for_selector('#list[aria-busy="false"]', state="attached")
    return page.eval_on_selector_all("#list li", "rows => rows.map((row) => Number(row.dataset.item))")


def asked(server, **body):
    items = items_of(server.post("/v1/recommendations", json=body))
    assert items
    return items


def press(page, selector):
    """By keyboard, which the guard against double clicks leaves alone."""
    page.locator(selector).first.press("Enter")


def has_focus(page, selector):
    return page.evaluate("selector => document.activeElement.matches(selector)", selector)


def is_on_screen(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= page.viewport_size["height"]


def test_liking_by_keyboard_changes_the_list_and_titles_stay_text(page, server):
    page.fill("#search", "zebra")
    page.wait_for_selector("#found li:only-child")
    assert page.inner_text("#found .title") == MARKUP
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert shown(page) == asked(server, history=[900]) and has_focus(page, '#found .like[aria-pressed="true"]')
    assert MARKUP in page.inner_text("#taste") and page.locator("main img").count() == 0
    assert "% content" in page.get_attribute("#list .shares", "aria-label")
    disliked = {"item": shown(page)[0], "rating": 1}
    page.click("#list .dislike")
    assert shown(page) == asked(server, history=[900, disliked])


def test_a_user_with_filters_diversity_and_more_pages(page, server):
    before = history(server, 1)
    page.fill("#user", "1")
    page.keyboard.press("Enter")
    assert shown(page) == listed(server, 1)
    page.click("#more")
    assert shown(page) == listed(server, 1, k=20) and has_focus(page, "#list li:nth-child(11) button")
    page.locator("#diversity").press("End")
    page.get_by_label("Filter by genres").select_option("Drama")
    assert shown(page) == listed(server, 1, k=20, diversity=1, where="genres=Drama")
    page.click("#list .like")
    page.get_by_text("with your changes").wait_for()
    assert history(server, 1) == before


def test_its_lists_stay_out_of_the_statistics(page):
    with page.expect_response(LISTS) as response:
        page.click("#more")
    assert response.value.json()["recommendation"] is None


def test_search_goes_on_past_its_first_matches(page):
    page.wait_for_selector("#found li:nth-child(20):last-child")
    page.click("#more-found")
    page.wait_for_selector("#found li:nth-child(40):last-child")
    assert has_focus(page, "#found li:nth-child(21) button")


def test_the_view_survives_a_reload_and_back_returns_from_similar(page, server):
    liked = shown(page)[0]
    press(page, "#list .like")
    page.get_by_label("Filter by genres").select_option("Horror")
    page.fill("#search", "ghost")
    before, chips = shown(page), page.inner_text("#taste")
    page.reload()
    assert shown(page) == before == asked(server, history=[liked], where={"genres": "Horror"})
    assert page.inner_text("#taste") == chips and page.input_value("#search") == "ghost"
    press(page, "#list .similar")
    assert shown(page) != before and "Similar to The" in page.inner_text("#results-heading")
    also_liked = shown(page)[0]
    press(page, "#list .like")
    page.go_back()
    page.get_by_text("Recommended for you").wait_for()
    assert shown(page) == asked(server, history=[liked, also_liked], where={"genres": "Horror"})


def test_starting_again_leaves_nothing_behind(page, server):
    page.goto("/?user=1&like=101&where.genres=Drama&diversity=0.5&q=ghost&seen=on&k=30&filter=price>1")
    page.click("#reset")
    assert shown(page) == asked(server, history=[]) and "?" not in page.url
    values = [page.input_value(field) for field in ("#search", "#user", "#facets select", "#filter", "#diversity")]
    assert values == ["", "", "", "", "0"] and not page.is_checked("[name=seen]")


def test_a_dislike_far_down_keeps_the_list_long_and_in_place(page):
    page.goto("/?like=101&k=40")
    disliked = shown(page)[35]
    page.click("#list li:nth-child(36) .dislike")
    assert len(shown(page)) == 40 and disliked not in shown(page)
    assert is_on_screen(page, "#list li:nth-child(36)")


def test_a_whole_history_opens_with_its_ratings_and_leads_to_similar_items(page, server, keen_user):
    page.goto(f"/?user={keen_user}")
    page.click("#all-chips")
    chips = page.eval_on_selector_all(
        "#taste li", "rows => rows.map((row) => [row.dataset.item, row.querySelector('small').textContent])"
    )
    assert {int(item): float(note[1:]) for item, note in chips} == history(server, keen_user)
    for place in "#taste .name", "#found .similar":
        item = page.locator(place).first.evaluate("button => button.closest('li').dataset.item")
        press(page, place)
        assert shown(page) == asked(server, user=keen_user, placement="similar", context=[item])


def test_a_new_list_opens_at_its_top_and_everything_is_large_enough_to_tap(page, keen_user):
    page.goto(f"/?user={keen_user}&k=30")
    page.click("#list li:nth-child(30) .similar")
    assert len(shown(page)) == 10 and is_on_screen(page, "#results-heading")
    page.click("#rules summary")
    boxes = [target.bounding_box() for target in page.locator("button:visible, select:visible, summary:visible").all()]
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44


def test_focus_is_kept_after_unlocking_and_after_the_last_chip_goes(page):
    assert has_focus(page, "main")
    press(page, "#list .like")
    press(page, "#taste .remove")
    assert has_focus(page, "#taste-heading")


def test_a_slow_double_click_likes_one_item(page):
    page.set_viewport_size(DESKTOP)
    page.goto("/?like=101")
    shown(page)
    box, devtools = page.locator("#list .like").first.bounding_box(), page.context.new_cdp_session(page)
    mouse = {"x": box["x"] + 17, "y": box["y"] + 17, "button": "left", "clickCount": 1}
    started, likes = time.time(), []
    for seconds in 0, 0.7, 2:  # These are stamped on the clicks, so the machine's speed does not matter.
        for kind in "mousePressed", "mouseReleased":
            devtools.send("Input.dispatchMouseEvent", mouse | {"type": kind, "timestamp": started + seconds})
        shown(page)
        likes.append(page.locator("#taste li").count())
    assert likes == [2, 2, 3]


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda route: route.abort(), "The server cannot be reached."),
        (lambda route: route.fulfill(status=502, body="<html>Bad Gateway</html>"), "no usable answer (HTTP 502)"),
        (lambda route: route.fulfill(status=503, json={"detail": "The store is down."}), "The store is down."),
    ],
)
def test_a_failure_is_shown_on_screen_in_place_of_a_stale_list_and_can_be_retried(page, server, fail, message):
    page.route(LISTS, fail)
    disliked = {"item": shown(page)[-1], "rating": 1}
    page.click("#list li:last-child .dislike")
    assert shown(page) == [] and page.is_hidden("#more")
    assert message in page.inner_text("#trouble") and is_on_screen(page, "#trouble")
    page.unroute(LISTS)
    page.get_by_role("button", name="Try again").click()
    assert shown(page) == asked(server, history=[disliked]) and page.is_hidden("#trouble")


def test_a_failed_search_shows_no_earlier_matches(page):
    page.wait_for_selector("#found li")
    page.route("**/v1/items?*", lambda route: route.abort())
    page.fill("#search", "zebra")
    page.wait_for_selector("#trouble.failed")
    assert page.locator("#found li").count() == 0


def test_a_hung_request_says_so_and_then_gives_up(page):
    page.clock.install()
    page.route(LISTS, lambda route: None)
    before = shown(page)
    page.click("#more")
    page.clock.fast_forward(2_000)
    assert "Waiting for the server" in page.inner_text("#trouble")
    page.clock.fast_forward(15_000)
    assert shown(page) == before and "did not answer in 15 seconds" in page.inner_text("#trouble")


def test_more_rows_asked_for_during_a_slow_request_are_of_the_new_list(page, server):
    held = []
    page.route(LISTS, lambda route: held.append(route), times=1)
    with page.expect_request(LISTS):
        page.get_by_label("Filter by genres").select_option("Horror")
    page.click("#more")
    assert shown(page) == asked(server, history=[], where={"genres": "Horror"}, k=20) and held


def test_a_wrong_key_is_called_wrong_whatever_it_holds(locked):
    for key, complaint in ("it\N{RIGHT SINGLE QUOTATION MARK}s", "only ASCII"), ("other", "That is not the key."):
        unlock(locked, key)
        locked.get_by_text(complaint).wait_for()
        assert locked.is_hidden("#trouble") and has_focus(locked, "#key")


def test_a_blank_user_id_is_not_sent(page):
    page.fill("#user", "  ")
    page.keyboard.press("Enter")
    assert page.locator("#user:invalid").count() == 1 and "user" not in page.url and page.is_hidden("#trouble")


def test_there_is_a_way_back_from_an_item_that_is_gone(page, server):
    ok(server.put("/v1/items/901", json={"title": "Soon gone"}))
    page.fill("#search", "soon gone")
    page.wait_for_selector("#found li:only-child")
    ok(server.delete("/v1/items/901"))
    page.click("#found .similar")
    shown(page)
    page.click("#back")
    assert shown(page) == asked(server, history=[])


@pytest.mark.parametrize(
    ("placement", "items"),
    [("bought-together", 1), ("basket", 2), ("rerank", 3), ("buy-again", 0), ("trending", 0), ("bargains", 0)],
)
def test_each_placement_gives_the_servers_list(page, server, keen_user, placement, items):
    page.goto(f"/?user={keen_user}")
    page.get_by_label("Placement").select_option(placement)
    assert not items or (shown(page) == [] and "with + in the catalogue" in page.inner_text("#remark"))
    context = [page.get_attribute(f"#found li:nth-child({place + 1})", "data-item") for place in range(items)]
    for item in context:
        press(page, f'#found [data-item="{item}"] .add')
    assert shown(page) == asked(server, user=keen_user, placement=placement, context=context or None)


def test_an_audience_leads_to_its_users(page, server):
    page.goto("/?placement=audience&item=101")
    users = [row["user"] for row in ok(server.get("/v1/items/101/audience"))["users"]]
    assert shown(page) == users
    page.click("#list button")
    assert shown(page) == listed(server, users[0])


def test_rules_apply_and_the_shown_request_gives_the_list(page, server):
    page.click("#rules summary")
    for field, text in {"#filter": "price < 8 AND title <> 'it''s'", "#boost": "price = 3", "#pin": "101"}.items():
        page.fill(field, text)
    page.get_by_label("Column to cap").select_option("price")
    items = shown(page)
    assert items[0] == 101 and all(item % 10 < 8 for item in items) and [item % 10 for item in items].count(3) == 2
    assert "pin" in page.inner_text("#list .rule") and "price: 1" in page.inner_text("#list .facts")
    assert page.inner_text("#list .tag") == "promoted"
    page.click("#request summary")
    command = page.inner_text("#curl")
    assert "a-key" not in command
    if not shutil.which("curl"):
        pytest.skip("curl is not on the PATH")
    variables = {"PATH": os.environ["PATH"], "RECBLEND_API_KEY": "a-key"}
    answer = subprocess.run(command, shell=True, env=variables, capture_output=True, check=True, timeout=60)
    assert [row["item"] for row in json.loads(answer.stdout)["items"]] == items


def test_a_mistake_in_a_rule_is_shown_beside_it(page):
    page.click("#rules summary")
    page.fill("#filter", "prize < 5")
    page.keyboard.press("Enter")
    assert shown(page) == [] and "prize" in page.inner_text("#refusal") and page.is_hidden("#trouble")
