"""What the page and `Corpus.documents` quote is what the source says, with every cut marked."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers.models import word_names
from helpers.pages import blocks_of, lists_of, text_in

import dask_apm

WIRE = "Shr loss seven cts vs loss 1.77 dlrs, revs 15.0 mln vs 13.3 mln, see http://a.example/b"
NOTICE = "This message is confidential and is meant for its addressee alone."


def as_read(source):
    """What a reader of the source sees, with single spaces."""
    text = re.sub(r"(?i)<(?:br|hr|p|i|em|/[a-z]+) ?/?>", " ", source)
    return " ".join(re.sub(r"&#?\w+;", lambda found: html.unescape(found[0]), text).split())


def is_true(excerpt, source, *, is_part=False):
    """Whether it is the source, or a part of that, once each mark of a cut is filled."""
    pieces = [re.escape(piece.strip()) for piece in excerpt.split("…")]
    return bool((re.search if is_part else re.fullmatch)(".*?".join(pieces), as_read(source)))


def excerpts_of(page):
    return {(one["id"], one["passage"]) for listed in lists_of(page).values() for one in listed}


def test_the_check_finds_a_cut_without_a_mark():
    assert is_true("… loss seven … vs 13.3 mln, …", WIRE)
    for excerpt in "… seven vs 13.3 mln …", "loss seven cts …", "… 13.3 mln", "… revs … seven …":
        assert not is_true(excerpt, WIRE)


@pytest.mark.data
@pytest.mark.parametrize(
    "name", ["newsgroups/posts.jsonl.gz", "reviews/reviews.csv.gz", "vital/fr.jsonl.gz"]
)
def test_every_excerpt_of_a_real_corpus_is_in_its_source(data, tmp_path, name):
    table = pd.read_csv(data / name) if "csv" in name else pd.read_json(data / name, lines=True)
    page = dask_apm.explore(data / name, tmp_path, n_topics=6, progress=False).page
    sources, excerpts = dict(zip(table.id, table.text, strict=True)), excerpts_of(page)
    assert len(excerpts) > 5000
    assert [pair for pair in excerpts if not is_true(pair[1], sources[pair[0]])] == []
    assert page.stat().st_size < 10**7


@pytest.fixture(scope="module")
def wires(ample_counts):
    """With figures, a link and a recurring notice amid their words."""
    halves = [np.array_split(np.repeat(word_names(40), row), 2) for row in ample_counts[:600]]
    texts = [
        f"{' '.join(first)} {n}.5 &amp; {n} http://a.example/{n}\n{NOTICE}\n{' '.join(last)} {n}"
        for n, (first, last) in enumerate(halves)
    ]
    return pd.DataFrame({"id": [f"n{n}" for n in range(600)], "text": texts, "desk": "home"})


@pytest.mark.parametrize("split", [False, 12])
def test_figures_stay_and_dropped_lines_are_marked(wires, tmp_path, split):
    options = {"clean": True, "preview": "all", "split": split, "phrases": False}
    with pytest.warns(dask_apm.IngestWarning, match="dropped"):
        corpus = dask_apm.ingest(wires, tmp_path / "c", **options)
    model = dask_apm.fit(corpus, 2, penalty=0.02, progress=False)
    excerpts = excerpts_of(model.report(tmp_path / "a.html", corpus=corpus))
    sources = wires.set_index("id").text
    for name, excerpt in excerpts:
        assert is_true(excerpt, sources[name.partition("#")[0]], is_part=bool(split))
        assert "confidential" not in excerpt
    assert any(re.search(r"\.5 & \d+ http\S+ … w\d", excerpt) for _, excerpt in excerpts)


def test_whole_texts_can_be_left_out(prose, tmp_path):
    model, corpus, page = prose
    longest = max((text for block in blocks_of(page, "whole-texts") for text, *_ in block), key=len)
    assert len(longest) > 500
    assert longest in set(corpus.counts.preview.values)
    lean = model.report(tmp_path / "a.html", corpus=corpus, whole_texts=False)
    assert longest not in text_in(lean)
    assert excerpts_of(lean) == excerpts_of(page)


def test_documents_by_id(wires, tmp_path):
    options = {"preview": "all", "metadata_columns": ["desk"], "boilerplate": "keep"}
    corpus = dask_apm.ingest(wires, tmp_path / "c", **options)
    expected = wires.loc[[599, 3, 599]].reset_index(drop=True)
    assert corpus.documents(expected.id).to_dict("list") == expected.to_dict("list")
    assert corpus.documents("n3").text[0] == wires.text[3]
    assert corpus.documents([]).shape == (0, 3)
    for lacking in dask_apm.remove(tmp_path / "c", ids=["n3"]), corpus.where("id != 'n3'"):
        with pytest.raises(ValueError, match=r"no document with the id 'n3'$"):
            lacking.documents(["n4", "n3"])


def test_a_split_text_gives_its_passages_and_a_cut_text_says_so(tmp_path):
    table = pd.DataFrame({"id": ["a", "b"], "text": ["Oil rose.\n\nGas fell.", "word " * 100]})
    corpus = dask_apm.ingest(table, tmp_path / "c", split="paragraph")
    assert list(corpus.documents(["a#2", "a"]).text) == ["Gas fell.", "Oil rose.", "Gas fell."]
    with pytest.warns(UserWarning, match="only the first 200 characters"):
        corpus.documents("b")
