"""One whole experiment through a real server with two workers, and the statistics page that shows it."""

import re
from pathlib import Path

import numpy as np
import pytest
from browser import PHONE, chromium, cut_off
from prometheus_client.parser import text_string_to_metric_families
from serving import launched, ok, post, until

import recblend as rb
from recblend.demo.shoppers import Shoppers

MARKUP = "<b>personal</b>"
CONFIG = f"""
[placements.home.variants.popular]
model = "popular"
[placements.home.variants."{MARKUP}"]
"""
N_SHOPPERS = 800


@pytest.fixture(scope="module")
def shoppers():
    return Shoppers.generated(N_SHOPPERS, 200)


@pytest.fixture(scope="module")
def server(tmp_path_factory, shoppers):
    folder = tmp_path_factory.mktemp("stats")
    log = shoppers.past(np.arange(200), 1_700_000_000, np.random.default_rng(0), days=400)
    rb.train(rb.load(log, shoppers.products), "ease").save(folder / "model")
    (folder / "site.toml").write_text(CONFIG)
    arguments = "serve", folder / "model", "--port", 0, "--config", folder / "site.toml", "--workers", 2
    with launched(folder, *arguments, RECBLEND_API_KEY="a-key") as client:
        client.headers["x-api-key"] = "a-key"
        yield client


@pytest.fixture(scope="module")
def truth(server, shoppers):
    """Runs the experiment. For each variant, it has a row for each user: the expected clicks, and the real ones."""
    rng, rows, events = np.random.default_rng(0), {"popular": [], MARKUP: []}, []
    for user in np.arange(N_SHOPPERS)[:, None]:
        # Now and then a new connection, which may reach the other worker.
        headers = {"connection": "close"} if user[0] % 20 == 0 else {}
        answer = ok(server.get(f"/v1/users/{user[0]}/recommendations?placement=home&k=30", headers=headers))
        listed = np.array([[card["item"] for card in answer["items"]]])
        clicks = shoppers.reactions(user, listed, 0, rng).filter(type="click").select("user", "item", "type")
        events += [click | {"recommendation": answer["recommendation"]} for click in clicks.to_dicts()]
        rows[answer["variant"]].append((shoppers.click_chances(user, listed).sum(), len(clicks)))
    for start in [*range(0, len(events), 500)] * 2:
        ok(post(server, *events[start : start + 500]))
    until(lambda: sum(row["lists"] for row in ok(server.get("/v1/stats"))["placements"]) == N_SHOPPERS)
    return {variant: np.array(own) for variant, own in rows.items()}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    page, errors = browser.new_page(viewport=PHONE, base_url=str(server.base_url)), []
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    yield page
    assert not cut_off(page) and not errors
    page.close()


def test_the_experiment_finds_the_true_lift(server, truth):
    stats = ok(server.get("/v1/stats"))
    (experiment,) = stats["experiments"]
    counted = {row["variant"]: (row["lists"], row["clicks"]) for row in stats["placements"]}
    assert counted == {variant: (len(rows), rows[:, 1].sum()) for variant, rows in truth.items()}
    assert [one["users"] for one in experiment["variants"]] == [len(rows) for rows in truth.values()]
    personal, true_lift = experiment["variants"][1], truth[MARKUP][:, 0].mean() / truth["popular"][:, 0].mean() - 1
    assert personal["lift"]["low"] < true_lift < personal["lift"]["high"]
    assert personal["outcome"] == "better" and experiment["warning"] is None


def test_the_statistics_need_the_key(server):
    assert server.get("/v1/stats", headers={"x-api-key": "wrong"}).status_code == 401


def test_every_metric_that_the_docs_name_is_served(server, truth):
    families = text_string_to_metric_families(server.get("/metrics").text)
    served = {family.name for family in families} | {"recblend_model_swaps", "recblend_config_reloads"}  # None so far.
    text = "".join(
        (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text() for name in ("measuring", "deploying")
    )
    named = {re.sub("_(total|bucket)$", "", name) for name in re.findall(r"recblend_\w+", text)}
    assert len(named) > 10 and named <= served


def test_the_page_shows_the_verdict_and_the_figures(page, server, truth):
    page.goto("/stats")
    page.fill("#key", "a-key")
    page.keyboard.press("Enter")
    assert f"“{MARKUP}” is better than “popular”" in page.inner_text(".verdict")
    assert page.is_hidden("#begin") and page.locator(".interval").count() == 1
    clicks = page.get_by_label("Clicks", exact=True)
    assert clicks.locator(".readings li").all_inner_texts() == [
        f"{rows[:, 1].sum():,.0f} {variant}" for variant, rows in truth.items()
    ]
    by_position = page.get_by_label("Clicks by position")
    by_position.press("ArrowLeft")
    assert "position 20" in by_position.locator("figcaption").inner_text()
    with page.expect_request("**/v1/stats?days=7"):
        page.select_option("#days", "7")


def test_with_no_data_the_page_says_how_to_begin_and_lists_the_models(page, server):
    refusal = {"time": "2027-01-01T00:00:00+00:00", "action": "retrain", "outcome": "refused", "notes": [MARKUP]}
    stats = ok(server.get("/v1/stats")) | {"placements": [], "experiments": [], "models": [refusal] * 9}
    page.route("**/v1/stats*", lambda route: route.fulfill(json=stats))
    page.goto("/stats")
    page.wait_for_selector("#stats")
    assert "Nothing has been counted yet" in page.inner_text("#begin")
    assert page.is_visible("#no-experiments") and MARKUP in page.inner_text("#models")
    page.click("#all-models")
    assert page.locator("#models li").count() == 9


def test_the_demo_says_that_its_shoppers_are_simulated_and_they_keep_coming(tmp_path):
    with launched(tmp_path, "demo", "--serve", "--simulate", "--model", "popular", BROWSER="true") as client:
        first = ok(client.get("/v1/stats"))
        assert "simulated" in first["note"] and len(first["placements"][0]["days"]) >= 14
        assert all(row["clicks"] and row["purchases"] and row["revenue"] for row in first["placements"])
        until(lambda: ok(client.get("/v1/stats"))["placements"] != first["placements"])
