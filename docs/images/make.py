"""Remakes the pictures beside this file, on generated films: `python docs/images/make.py [MODEL]`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from playwright.sync_api import Page, sync_playwright

import recblend as rb
from recblend.demo.films import generated

HERE = Path(__file__).parent


def report(page: Page, data: rb.Dataset, folder: Path) -> None:
    rb.evaluate(data, ["weighted", "two-step", "item-knn", "content"], folds=3).report(folder / "report.html")
    page.set_viewport_size({"width": 1060, "height": 800})
    page.goto((folder / "report.html").as_uri())
    bottom = page.locator(".card:has(.segments)").first.evaluate("card => card.getBoundingClientRect().bottom")
    page.screenshot(
        path=HERE / "report.png", full_page=True, clip={"x": 0, "y": 0, "width": 1060, "height": bottom + 12}
    )


def explorer(page: Page, model: Path, likes: list[int]) -> None:
    command = [sys.executable, "-m", "recblend", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.]+:\d+", line)))
            page.set_viewport_size({"width": 1360, "height": 760})
            page.goto(f"{address}/?{urlencode({'like': likes}, doseq=True)}")
            page.wait_for_selector("#list li")
            page.wait_for_selector("#found li")
            page.screenshot(path=HERE / "explorer.png", animations="disabled")
        finally:
            server.terminate()


def main() -> None:
    films = generated()
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        data = rb.load(films.ratings, items=[films.movies, films.tags])
        rb.train(data, sys.argv[1] if sys.argv[1:] else "auto").save(folder / "films.recblend")
        items = data.catalogue.table.with_columns(item=data.items.values, events=data.histories.item_counts)
        likes = [items.filter(genres=genre).top_k(1, by="events")["item"].item() for genre in ("Sci-Fi", "Horror")]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        report(page, data, folder)
        explorer(page, folder / "films.recblend", likes)


if __name__ == "__main__":
    main()
