"""Each public corpus goes in with one command, has its published totals, and fits."""

import json

import pytest

import dask_apm
from dask_apm.cli import main

pytestmark = pytest.mark.data


@pytest.mark.parametrize(
    ("arguments", "totals"),
    [
        ("classic3/train.mtx.gz --words classic3/words.txt", (3501, 1000, None)),
        ("imdb/counts.npz --words imdb/words.txt", (100_000, 10_000, None)),
        ("wikipedia/train.npz --words wikipedia/words.txt", (4000, 1688, None)),
        ("bbc/bbc.mtx.gz --words bbc/bbc.terms --ids bbc/bbc.docs", (2225, 9635, None)),
        ("kos/docword.kos.txt.gz", (3430, 6906, 467_714)),
        ("ap/ap.dat.gz --words ap/vocab.txt", (2246, 10_473, 435_838)),
        ("vital/en.jsonl.gz", (10_033, None, None)),
        ("vital/fr.jsonl.gz --stop-words fr", (9955, None, None)),
        ("state_union --encoding latin-1", (65, None, None)),
    ],
)
def test_one_command(arguments, totals, data, tmp_path, monkeypatch, capsys, unfinished):
    monkeypatch.chdir(data)
    assert main(["ingest", *arguments.split(), str(tmp_path / "store"), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    for name, total in zip(("n_documents", "n_words", "n_tokens"), totals, strict=True):
        assert total in (facts[name], None)
    model = dask_apm.fit(tmp_path / "store", 2, max_words=30, penalty=0.01, max_iter=1, tol=0)
    assert len(model.top_edges(3, min_z=0)) == 6


def test_speeches_become_paragraphs_with_columns_and_phrases(data, tmp_path):
    flags = "--encoding latin-1 --clean --split paragraph --path-pattern {year}-{president}*"
    assert main(["ingest", str(data / "state_union"), str(tmp_path), *flags.split()]) == 0
    corpus = dask_apm.open_corpus(tmp_path)
    assert {"social_security", "united_states", "state_of_the_union"} <= set(corpus.words)
    assert 6000 < corpus.n_documents < 7000
    table = corpus.counts.document.to_dataframe()
    assert (table.source.nunique(), table.president.nunique()) == (65, 11)
    assert set(table.president[table.year == 1963]) == {"Johnson", "Kennedy"}


def test_raw_posts_are_warned_of_and_cleaned(data, ingest):
    source, fields = data / "newsgroups/posts.jsonl.gz", ["subject", "organization", "nntp", "edu"]
    plain = ingest.noting(source)
    assert "mail headers" in ingest.notes
    for corpus, least, most in ((plain, 4000, 6000), (ingest(source, clean=True), 0, 400)):
        n_documents = dict(zip(corpus.words, (corpus.to_scipy() > 0).sum(axis=0), strict=True))
        assert least < max(n_documents.get(word, 0) for word in fields) < most


def test_files_that_are_not_utf_8_are_named(data, ingest):
    ingest.refuses(data / "state_union", r"1954-Eisenhower\.txt is not UTF-8.*encoding option")


def test_a_word_list_with_a_stray_last_line(data, ingest):
    source, words = (
        data / "kos/docword.kos.txt.gz",
        (data / "kos/vocab.kos.txt").read_text().split(),
    )
    ingest.refuses(source, "the first too many is 'temp'", words=[*words[:6906], "temp"])
    corpus = ingest(source, words=words[:6906])
    assert corpus.words[corpus.to_scipy().sum(axis=0).argmax()] == "bush"
