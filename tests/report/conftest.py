import shutil

import numpy as np
import pandas as pd
import pytest
from helpers.models import ODD, word_names
from helpers.pages import DATES, MARKUP

import dask_apm

#: As they are written, and as a cleaned corpus counts them.
FORMS = {"Straße": "strasse", "κόσμος": "κόσμοσ", "Health care": "health_care", "mice": "mouse"}
FORMS |= {"États-Unis": "états_unis"}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Any complaint in the console, and any request but for the file, fails the test."""
    faults, context = [], browser.new_context(offline=True, has_touch=True)
    context.grant_permissions(["clipboard-read"])
    context.set_default_timeout(15_000)

    def visit(shown, view="", width=1400, height=900, **options):
        """Of a model, or of the path of a report."""
        path = shown.report(tmp_path / "a.html", **options) if hasattr(shown, "report") else shown
        address, page = path.as_uri(), context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("console", lambda said: said.type in ("error", "warning") and faults.append(said))
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r))
        page.goto(f"{address}#{view}")
        page.locator("h2").wait_for()
        return page

    yield visit
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def news(ample_counts, tmp_path_factory):
    """A model of dated texts with odd ids, fitted and re-fitted; its corpus, texts and report."""
    texts = [f"{MARKUP} {' '.join(np.repeat(word_names(40), row))}" for row in ample_counts]
    ids = [f"{ODD[n % len(ODD)]}{MARKUP}{n}" for n in range(len(texts))]
    desks = np.where(ample_counts[:, 0] > 0, MARKUP, "home")
    table = pd.DataFrame({"id": ids, "text": texts, MARKUP: DATES, f"desk {MARKUP}": desks})
    folder = tmp_path_factory.mktemp("news")
    corpus, model, stop = folder / "c", folder / "m", ["img", "src", "onerror", "console", "error"]
    dask_apm.ingest(table[:1500], corpus, metadata_columns=table.columns[2:], extra_stop_words=stop)
    dask_apm.fit(corpus, 3, penalty=0.01, tol=0.01, out=model, progress=False)
    dask_apm.ingest(table[1500:], corpus, append=True)
    model = dask_apm.refit(corpus, model, progress=False)
    page = model.report(folder / "news.html", corpus=corpus, title=MARKUP)
    return model, corpus, table.set_index("id"), page


@pytest.fixture(scope="session")
def prose(ample_counts, ample_path, tmp_path_factory):
    """A model of long texts and of headings, whose strongest edges join the words of `FORMS`; its
    corpus, and its report.
    """
    edges = dask_apm.open_model(ample_path).graph(sign="positive").sort_values("strength")[::-1]
    linked = dict.fromkeys(edges[["word", "neighbor"]].to_numpy().ravel())
    written = dict(zip(linked, FORMS, strict=False))
    words, random = [written.get(word, word) for word in word_names(40)], np.random.default_rng(0)
    filler = ", and then there was some more of it. "
    texts = [filler.join(random.permutation(np.repeat(words, row))) for row in ample_counts]
    folder = tmp_path_factory.mktemp("prose")
    options = {"phrases": ["health care", "états unis"], "lemmas": "en", "preview": "all"}
    options["synonyms"] = {"mice": "mouse"}
    corpus = dask_apm.ingest([*texts, *words], folder / "c", boilerplate="keep", **options)
    model = dask_apm.fit(corpus, 3, penalty=0.01, tol=0.01, out=folder / "m", progress=False)
    return model, corpus, model.report(folder / "prose.html", corpus=corpus)


@pytest.fixture(scope="session")
def forms():
    return FORMS
