"""The page's size, and how promptly Chromium opens it and answers a click."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from helpers.measure import DATA
from helpers.page import table
from playwright.sync_api import sync_playwright

import dask_apm

_N_VISITS = 9
# The milliseconds from a click, or else from the request, to the end of the next frame.
_PAINTED = """async (selector) => {
    const began = selector ? performance.now() : 0;
    if (selector) document.querySelector(selector).click();
    while (!document.querySelector("#summary .card, #listed .chip")) await new Promise(setTimeout);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - began;
}"""


def time_visits(paths):
    """By page: the milliseconds to open it, a topic and an edge. The pages take turns."""

    def visit(path):
        with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
            page.goto(path.as_uri(), wait_until="commit")
            return [page.evaluate(_PAINTED, step) for step in (None, "#card-1", "#listed .chip")]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        return np.median([list(map(visit, paths)) for _ in range(_N_VISITS)], axis=0)


def pages(bench):
    with tempfile.TemporaryDirectory() as folder:
        options = {"clean": True, "preview": "all", "metadata_columns": ["group"]}
        source, store = DATA / "newsgroups/posts.jsonl.gz", Path(folder, "corpus")
        corpus, paths = dask_apm.ingest(source, store, progress=False, **options), {}
        for k in bench.size((8, 100), (8,)):
            model = dask_apm.fit(corpus, k, max_words=bench.size(5000, 1000), progress=False)
            for has, given in ("No", None), ("Yes", corpus):
                paths[k, has] = model.report(Path(folder, f"{k}-{has}.html"), corpus=given)
        rows = [
            (*case, f"{path.stat().st_size / 1e6:.2f} MB", *(f"{time:.0f} ms" for time in times))
            for (case, path), times in zip(paths.items(), time_visits(paths.values()), strict=True)
        ]
    return table(("k", "With documents", "Size", "Opening", "A topic", "An edge"), rows)
