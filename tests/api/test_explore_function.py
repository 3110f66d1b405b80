"""`explore` in Python: its sources, what it tells the user, and its page in a notebook."""

import html
import pickle
import re
import shutil
import warnings

import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers.cluster import loopback_client
from helpers.models import assert_same_model, word_names
from helpers.pages import content_of
from helpers.subjects import blended_corpus

import dask_apm
from dask_apm.cli import main

MARKUP = '"></iframe><img src=x onerror="top.broken=1">'
NOTICE = "Imprimé par la Loutre de Lille, qui ne répond pas de ce qui est dit dans les pages. " * 6
OPTIONS = {"title": MARKUP, "extra_stop_words": {"w0", "w1"}, "max_words": 25}

pytestmark = pytest.mark.filterwarnings("ignore:the model has no edges")


@pytest.fixture(scope="module")
def table():
    """French, with a notice that recurs and a heading that is markup."""
    counts = blended_corpus(2, n_documents=200)[0]
    texts = [" et des ".join(np.repeat(word_names(60), row)) + f"\n{NOTICE}" for row in counts]
    return pd.DataFrame({"text": texts, MARKUP[:25]: ["home", "abroad"] * 100})


@pytest.fixture(scope="module")
def explored(table, tmp_path_factory):
    with warnings.catch_warnings(action="ignore"):
        return dask_apm.explore(table, tmp_path_factory.mktemp("api") / "news", **OPTIONS)


@pytest.fixture
def folder(explored, tmp_path):
    return shutil.copytree(explored.page.parent, tmp_path / "news")


def test_it_returns_the_model_with_its_decisions_and_its_page(explored):
    assert isinstance(explored, dask_apm.Model)
    assert_same_model(explored, dask_apm.open_model(explored.page.with_name("model.zarr")), 0)
    assert content_of(explored.page)["title"] == MARKUP
    said = " ".join(explored.decisions)
    for part in ("language to be fr", "add language=CODE", "Cleaning dropped", "Took 2 topics"):
        assert part in said
    assert "--" not in said
    assert not {"w0", "des", "loutre"} & set(explored.dataset.word.values)
    assert pickle.loads(pickle.dumps(explored)).names == explored.names


def test_equal_texts_go_on_and_others_are_refused(explored, table, folder, capsys):
    again = dask_apm.explore(table.astype(object), folder, seed=0, language=None, **OPTIONS)
    said = capsys.readouterr().err
    assert (said.count("done already"), again.decisions) == (2, explored.decisions)
    assert "Took 2 topics" in said
    assert said.endswith(f"{(folder / 'report.html').as_uri()}\n")
    for source, options, what in [
        (table.replace("home", "away"), OPTIONS, "texts"),
        (table, {"extra_stop_words": ["w0"]}, "stop words"),
        (table, OPTIONS | {"tokenizer": str.split}, "options"),
        (table, OPTIONS | {"n_topics": 3}, "topics"),
    ]:
        with pytest.raises(FileExistsError, match=f"with other {what};"):
            dask_apm.explore(source, folder, **options)


def test_an_iterator_is_read_like_a_list(table, tmp_path, capsys):
    texts = [text.removesuffix(NOTICE) for text in table.text]
    options = {"language": "fr", "max_words": 25, "progress": False}
    model = dask_apm.explore(iter(texts), tmp_path / "notes", 1, **options)
    assert (model.dataset.sizes["document"], model.decisions) == (200, [])
    assert content_of(model.page)["title"] == "Topics in notes"
    assert capsys.readouterr() == ("", "")
    with pytest.raises(FileExistsError, match="with other topics;"):  # The corpus is the same.
        dask_apm.explore(texts, tmp_path / "notes", 2, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"clean": False}, "clean is no option for explore"),
        ({"out": None}, "out must be the path of a folder"),
        ({"out": "s3://bucket/a"}, "out must be a local folder"),
        ({"source": np.eye(3, dtype=int)}, "explore reads texts"),
        ({"source": {"a": "Otters"}}, "the source must be"),
        ({"title": 3}, "title must be a string"),
        ({"overwrite": "no"}, "overwrite must be True or False"),
        ({"client": "threads"}, "client must be"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(table, tmp_path, arguments, message):
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.explore(**{"source": table, "out": tmp_path / "a"} | arguments)
    assert not list(tmp_path.iterdir())


def test_a_notebook_gets_the_whole_page_and_no_markup_of_the_users(explored):
    before, framed, after = re.split('srcdoc="([^"]*)"', explored._repr_html_())
    assert explored.page.read_text("utf-8").partition("<head>")[2] in html.unescape(framed)
    assert (before + after).count("</iframe>") == 1
    assert "<img" not in before + after
    assert html.escape(MARKUP[:25]) in before


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_works_inside_a_notebook(explored, tmp_path):
    from playwright.sync_api import sync_playwright

    (notebook := tmp_path / "notebook.html").write_text(explored._repr_html_(), "utf-8")
    with sync_playwright() as playwright:
        page, errors = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            [],
        )
        page.on("pageerror", errors.append)
        page.goto(notebook.as_uri())
        frame = page.frames[1]
        assert frame.inner_text("#title") == MARKUP
        frame.click("#topic-1")
        frame.wait_for_url("about:srcdoc#topic=1")
        assert (errors, page.evaluate("window.broken"), page.url) == ([], None, notebook.as_uri())


@pytest.mark.slow
def test_the_command_goes_on_from_the_function(table, tmp_path, capsys):
    table.to_csv(source := tmp_path / "news.csv", index=False)
    with warnings.catch_warnings(action="ignore"):
        dask_apm.explore(source, tmp_path / "a", 1, lemmas="none", language="fr", max_words=None)
    flags = "--max-words all --n-topics 1 --stop-words fr --lemmas none"
    assert main(["explore", str(source), "--out", str(tmp_path / "a"), *flags.split()]) == 0
    assert capsys.readouterr().err.count("done already") == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:cleaning dropped")
def test_dask_collections_on_a_client(explored, table, tmp_path):
    with loopback_client(1) as client:
        frame, n_tasks = dd.from_pandas(table, 2), client.cluster.scheduler.n_tasks
        model = dask_apm.explore(frame, tmp_path / "a", client=client, **OPTIONS)
        assert client.cluster.scheduler.n_tasks > n_tasks + 20
    assert_same_model(model, explored, 0)
    bag = db.from_sequence(table.to_dict("records"), npartitions=2)
    assert_same_model(dask_apm.explore(bag, tmp_path / "b", **OPTIONS), explored, 0)


def test_overwriting_follows_a_tokenizer_that_has_changed_unseen(table, tmp_path):
    texts, dropped = [text.removesuffix(NOTICE) for text in table.text], set()
    options = {"max_words": 25, "progress": False, "overwrite": True}

    def split(text):
        words = text.encode("latin-1").decode("latin-1").split()  # It refuses other scripts.
        return [word for word in words if word not in dropped]

    before = dask_apm.explore(texts, tmp_path, 1, tokenizer=split, **options).dataset.word.values
    dropped.add(before[0])
    after = dask_apm.explore(texts, tmp_path, 1, tokenizer=split, **options).dataset.word.values
    assert before[0] not in after


def test_counts_are_refused_before_their_own_options_are_asked_for(tmp_path):
    path = tmp_path / "counts.mtx"
    path.write_text("%%MatrixMarket matrix coordinate integer general\n2 3 1\n1 1 1\n")
    with pytest.raises(dask_apm.Error, match="explore reads texts"):
        dask_apm.explore(path, tmp_path / "out")
