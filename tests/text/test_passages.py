"""Which documents a source becomes: passages, no duplicates, and columns from paths."""

import random
from dataclasses import replace

import dask.bag
import pandas as pd
import pytest
from helpers.ingest import bags, contents
from helpers.pages import text_in
from helpers.texts import sentences

import dask_apm
from dask_apm.cli import main
from dask_apm.reading.request import Request
from dask_apm.text.cleaning.settings import FIRST_METHOD

LONG = " ".join(sentences(4))


def labels(corpus, name):
    return corpus.counts[name].values.tolist()


@pytest.mark.parametrize(
    ("text", "paragraphs"),
    [
        ("One ends.\nIt goes on.\n \n\nTwo", ["One ends.\nIt goes on.", "Two"]),
        ("One.\r\nTwo.\r\n", ["One.", "Two."]),
        (f"Title\n\n{LONG}\n{LONG}\nEnd", ["Title", LONG, LONG, "End"]),
        ("One is\nso\nwrapped.\nTwo is\ntoo.", ["One is\nso\nwrapped.", "Two is\ntoo."]),
        ("<p>One</p><p>Two<br>lines</p>", ["One", "Two\nlines"]),
    ],
)  # fmt: skip
def test_paragraphs(text, paragraphs, ingest):
    assert labels(ingest([text], split="paragraph", preview="all"), "preview") == paragraphs


@pytest.mark.parametrize("split", ["paragraph", 1, 7, 10**12])
def test_passages_add_up_to_their_source(split, ingest, small_batches):
    rng = random.Random(0)
    texts = [
        "".join(sentence + rng.choice(" \n") * 2 for sentence in sentences(n % 4, n))
        for n in range(9)
    ]
    table = pd.DataFrame({"id": list("abcdefghi"), "year": range(9), "text": texts})
    corpus = ingest(table, split=split, metadata_columns=["year"])
    sums = pd.DataFrame(bags(corpus)).groupby(labels(corpus, "source")).sum()
    assert [row[row > 0].to_dict() for _, row in sums.iterrows()] == bags(ingest(texts))
    assert ["abcdefghi"[year] for year in labels(corpus, "year")] == labels(corpus, "source")
    assert labels(corpus, "id")[:2] == ["a#1", "b#1"]
    if split == 7:
        assert corpus.to_scipy().sum(axis=1).tolist()[:6] == [0, 7, 1, 7, 7, 2]


def test_boilerplate_goes_before_the_text_is_cut(ingest):
    notice = "This message is confidential and meant only for the named addressee."
    texts = [f"{sentence} {notice}" for sentence in sentences(9)]
    assert bags(ingest(texts, split=5, boilerplate="drop")) == bags(ingest(sentences(9), split=5))


def test_a_passage_is_not_taken_for_a_line_that_it_happens_to_be(ingest):
    corpus = ingest(["otter heron great service"], split=2, boilerplate=["Great service"])
    assert bags(corpus)[1] == {"great": 1, "service": 1}


def test_a_refit_of_raw_text_drops_duplicates_as_the_corpus_did(ingest, tmp_path):
    corpus = ingest([["C"], ["C++"]], duplicates="drop")
    model = dask_apm.fit(
        corpus, 1, model="multinomial", min_df=1, out=tmp_path / "m", progress=False
    )
    with pytest.warns(dask_apm.IngestWarning, match="skipped 1 document"):
        model = dask_apm.refit([["C"], ["C++"], ["C"], ["C#"]], model, progress=False)
    assert model.dataset.sizes["document"] == 3


def test_passages_of_appends_and_new_documents(tmp_path):
    store, texts = tmp_path / "store", dask.bag.from_sequence(["aa\nbb", "cc"], npartitions=2)
    dask_apm.ingest(texts, store, split="paragraph")
    corpus = dask_apm.ingest(["dd\nee"], store, append=True)
    assert labels(corpus, "source") == ["0", "0", "1", "2", "2"]
    with pytest.raises(dask_apm.Error, match="stored with split='paragraph'"):
        dask_apm.ingest(["ff"], store, append=True, split=3)
    model = dask_apm.fit(
        corpus, 1, model="multinomial", min_df=1, out=tmp_path / "model", progress=False
    )
    assert model.transform(["aa\nbb"]).sizes["document"] == 1
    assert model.transform(["aa\nbb"], split="paragraph").source.values.tolist() == ["0", "0"]
    refitted = dask_apm.refit(["aa\nbb\ncc\ndd\nee\nff"], model, progress=False)
    assert refitted.dataset.sizes["document"] == 6


def test_passages_of_other_sources(ingest):
    assert labels(ingest(["aa bb", "cc"], split=1, ids=["x", "y"]), "id") == ["x#1", "x#2", "y#1"]
    assert bags(ingest([["a", "b", "c"]], split=2)) == [{"a": 1, "b": 1}, {"c": 1}]
    ingest.refuses([["a"]], "has no paragraphs", split="paragraph")
    ingest.refuses(
        [{"id": 1, "text": "aa bb"}] * 2, "the id '1' is a duplicate", split=1, id_column="id"
    )
    book = ingest(ingest.file("book.txt", "One is\nwrapped.\n\nTwo"), split="paragraph")
    assert labels(book, "id") == ["book.txt#1", "book.txt#2"]
    news = ingest.noting([{"text": "aa", "source": "BBC"}], split=1, metadata_columns=["source"])
    assert (labels(news, "source_"), labels(news, "source")) == (["BBC"], ["0"])
    assert "kept as 'source_'" in ingest.notes


def test_duplicates_are_skipped_and_counted(ingest, small_batches):
    texts = [
        "Otters are back https://t.co/a",
        "",
        "Not otters",
        "RT @ann: otters  are BACK! https://t.co/b",
    ]
    texts += ["", "Otters", "Not otters", "Back are otters", "Otters 2", "Not otters"]
    corpus = ingest.noting(texts, duplicates="drop", ids=list("abcdefghij"))
    assert ingest.notes == "skipped 3 documents that repeat an earlier one"
    assert "".join(labels(corpus, "id")) == "abcefhi"
    assert corpus.words == ["otters", "back"]
    assert corpus.cleaning[["rule", "n_documents"]].values.tolist() == [["duplicate", 3]]


def test_an_append_drops_what_the_corpus_has(tmp_path):
    dask_apm.ingest(["Otters", "Eels"], tmp_path, duplicates="drop")
    for texts, n_documents in ((["eels!", "Herons"], 3), (["herons"], 3)):
        with pytest.warns(dask_apm.IngestWarning) as caught:
            assert dask_apm.ingest(texts, tmp_path, append=True).n_documents == n_documents
        assert any("skipped 1 document that repeats" in str(warning.message) for warning in caught)
    dask_apm.ingest(["Otters"], tmp_path, overwrite=True)
    with pytest.warns(dask_apm.IngestWarning, match="stored without the duplicates option"):
        dask_apm.ingest(["Eels"], tmp_path, append=True, duplicates="drop")


def test_columns_from_paths(ingest, tmp_path):
    for name in ("in/a b/1999-Ann.txt", "in/a b/2001-Bob-2.txt", "in/c/2002-Zoe\u0308.txt"):
        ingest.file(name, "otters")
    store = tmp_path / "store"
    assert (
        main(
            ["ingest", str(tmp_path / "in"), str(store), "--path-pattern", "{group}/{year}-{name}*"]
        )
        == 0
    )
    corpus = dask_apm.ingest([ingest.file("later/d/2003-Carl.txt", "eels")], store, append=True)
    assert labels(corpus, "group") == ["a b", "a b", "c", "d"]
    assert labels(corpus, "year") == [1999, 2001, 2002, 2003]
    assert labels(corpus, "name") == ["Ann", "Bob", "Zoë", "Carl"]
    record = {"id": "x", "text": "pike", "year": 2004}
    with pytest.warns(dask_apm.IngestWarning, match="left blank"):
        corpus = dask_apm.ingest([record], store, append=True, metadata_columns=["year"])
    assert labels(corpus, "year")[-1] == 2004


def test_every_row_of_a_file_keeps_its_paths_columns(ingest):
    for year in (2020, 2021):
        ingest.file(
            f"in/{year}.jsonl", f'{{"text": "aa", "n": 1}}\n{{"text": "b{year}", "n": 2}}\n'
        )
    corpus = ingest(ingest.folder / "in", path_pattern="{year}.jsonl", metadata_columns=["n"])
    assert labels(corpus, "year") == [2020, 2020, 2021, 2021]
    assert labels(corpus, "n") == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{year}-{name}.txt", "does not fit .*notes.txt"),
        ("{group}/*", "different depths"),
        ("*.txt", "at least one column"),
        ("{a}{a}", "each only once"),
        ("{a", "each pair of braces"),
        ("{year:d}*", "neither"),
    ],
)
def test_a_pattern_that_does_not_fit_is_refused(pattern, message, ingest):
    for name in ("in/a/1999-Ann.txt", "in/notes.txt"):
        ingest.file(name, "otters")
    ingest.refuses(ingest.folder / "in", message, path_pattern=pattern)


def test_whole_texts_are_kept_and_the_page_can_do_without_them(ingest, tmp_path):
    texts = [f"{sentence} {LONG} ending" for sentence in sentences(9)]
    ingest(texts[:8], preview="all", boilerplate="keep")
    corpus = dask_apm.ingest(texts[8:], tmp_path / ".store-1", append=True)
    assert contents(corpus)[2]["preview"] == texts
    model = dask_apm.fit(corpus, 1, model="multinomial", progress=False)
    page = text_in(model.report(tmp_path / "page.html", corpus=corpus))
    assert any(text in page for text in texts)
    page = text_in(model.report(tmp_path / "page.html", corpus=corpus, whole_texts=False))
    assert any(text[:200] in page for text in texts)
    assert not any(text[:221] in page for text in texts)
    ingest(texts[:1])
    with pytest.raises(dask_apm.Error, match="stored with preview=True"):
        dask_apm.ingest(texts, tmp_path / ".store-2", append=True, preview="all")


def test_passages_of_the_first_rules_stay_unmarked_so_that_an_append_knows_them():
    rules = Request(boilerplate=["Sent from my phone"]).text_rules([])
    first = replace(rules, cleaning=replace(rules.cleaning, method=FIRST_METHOD))
    for given, expected in (rules, "Oil rose … Gas fell"), (first, "Oil rose Gas fell"):
        (text,) = given.before_splitting(
            ["Oil rose\nSent from my phone\nGas fell"], given.new_tally()
        )
        assert " ".join(text.quoted([text.text])[0].split()) == expected
