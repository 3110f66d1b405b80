"""Numbers, phrases and lemmas, and that cleaning is the same wherever it is applied."""

import json
import random
import string
from collections import Counter

import dask.bag
import numpy as np
import pytest
from helpers import slow
from helpers.cluster import loopback_client
from helpers.ingest import bags, contents
from helpers.texts import around, sentences, without_fillers

import dask_apm
from dask_apm.cli import main
from dask_apm.corpus_store.ingesting import documents
from dask_apm.text.cleaning import lemmas, phrases, streams


def test_numbers_and_handles_go_and_compounds_stay_whole(ingest):
    cases = {
        "COVID-19 and SARS-CoV-2, 12,000 in 2020 (95%) 10.5-14.2": "covid-19 sars-cov-2",
        "U.S., U.S and U.S.-led, e.g. the U.K.'s": "u.s. u.s. u.s. led u.k.",
        "new_york __init__ _stress_ #RiverLife 3D 1990s": "new_york init stress riverlife 3d 1990s",
        "RT @park_watch: otter .@ann/@bob u/carl rt ratio": "otter rt ratio",
        "X-ray, well-known 10-year covid-19-related": "x-ray well known year covid-19 related",
        "Qur'an, otter's, she'll, l'otter Amazon.com": "qur'an otter otter amazon",
    }
    found = bags(ingest(list(cases), clean=True, lemmas=False))
    assert found == [Counter(words.split()) for words in cases.values()]
    assert ingest(["@ann 12,000 covid-19"], numbers="drop").words == ["ann", "covid-19"]
    assert ingest(["@ann 12,000 7"], clean=True, numbers="keep").words == ["12,000"]


def test_a_stop_word_may_be_a_compound_a_phrase_or_a_lemma(ingest):
    stopped = ["COVID-19", "new_york", "film"]
    text = "covid-19 covid New York, new films"
    corpus = ingest([text], clean=True, phrases=["new york"], extra_stop_words=stopped)
    assert bags(corpus) == [{"covid": 1, "new": 1}]


@pytest.mark.parametrize(("seed", "n_texts"), [(0, 40), slow(1, 300), slow(2, 300)])
def test_with_nothing_to_drop_random_text_has_the_plain_words(seed, n_texts, ingest, monkeypatch):
    """The two ways of splitting text share no code for it."""
    monkeypatch.setattr(streams, "PART_CHARACTERS", 70)
    rng = random.Random(seed)
    alphabets = [
        string.ascii_letters,
        "aEiI 12",
        "éÉßİıǅſµÅ",
        "ΣςΐЖжЙй",
        ",.-_/(\n",
        " \u00a0\u2028",
    ]
    alphabets += ["\u0301\u200d\u200b\u00ad", "中한كبﬁ™½²…"]

    def word():
        return "".join(rng.choice(rng.choice(alphabets)) for _ in range(rng.randrange(9)))

    stock = ["won't", "O'Brien's", "l’été", "м'ясо", "col·legi", "'quoted'", "the"]
    texts = [
        " ".join(rng.choice([word(), rng.choice(stock)]) for _ in range(12)) for _ in range(n_texts)
    ]
    plain, cleaned = ingest.noting(texts), ingest.noting(texts, boilerplate=[])
    assert bags(cleaned) == bags(plain)


def test_phrases_are_found(ingest):
    inserts = [
        "United States",
        "State of the Union",
        "tax cuts",
        "World War II",
        "Côte d'Ivoire",
    ] * 8
    inserts += ["tax cut", "united, states", "United\nStates", "united\n\nstates", "rare pair"] * 2
    corpus = ingest(around(inserts), clean=True)
    names = ["united_states", "state_of_the_union", "tax_cuts", "world_war_ii", "côte_d'ivoire"]
    found = without_fillers(bags(corpus))
    assert found[:5] == [{name: 1} for name in names]
    assert [len(bag) for bag in found[40:45]] == [1, 2, 1, 2, 2]
    listed = corpus.cleaning.set_index("text").n_documents.to_dict()
    assert listed == dict(zip(names, [10, 8, 10, 8, 8], strict=True))
    assert bags(ingest(around(inserts), clean=True, phrases=list(listed))) == bags(corpus)


def test_found_phrases_are_those_of_gensims_score(ingest):
    models = pytest.importorskip("gensim.models.phrases")
    rng = random.Random(0)
    inserts = [
        f"left{n} right{n}" if rng.random() < n / 40 else rng.choice([f"left{n}", f"right{n}"])
        for n in range(20)
        for _ in range(150)
    ]
    texts = [f"{a[:-1]} {b}" for a, b in zip(sentences(3000), around(inserts), strict=True)]
    tokens = [text.lower().rstrip(".").split() for text in texts]
    theirs = models.Phrases(tokens, min_count=5, threshold=0.6, scoring="npmi").export_phrases()
    assert 5 < len(theirs) < 19
    assert set(ingest(texts, phrases="auto").cleaning.text) == set(theirs)


def test_listed_phrases(ingest):
    given = ingest.file("phrases.txt", "New York\nnew_york times\nR & D\ncatch 22\nalone\nof the\n")
    texts = ["The New York Times, new-york", "R&D: Catch 22 of the new", "York"]
    assert bags(ingest(texts, phrases=given, numbers="drop")) == [
        {"new_york_times": 1, "new_york": 1},
        {"r_d": 1, "catch_22": 1, "of_the": 1, "new": 1},
        {"york": 1},
    ]


@pytest.mark.parametrize("seed", range(5))
def test_phrases_are_placed_as_by_plain_search(seed):
    rng = np.random.default_rng(seed)
    keys = [*rng.integers(3, size=200).tolist(), 9]
    listed = [rng.integers(3, size=rng.integers(2, 5)).tolist() for _ in range(6)]
    taken, expected = set(), []
    for number, phrase in enumerate(listed):
        for start in range(len(keys)):
            span = range(start, start + len(phrase))
            if keys[start : span.stop] == phrase and taken.isdisjoint(span):
                taken.update(span)
                expected.append((start, span.stop, number))
    assert list(zip(*phrases.find_places(np.array(keys), listed), strict=True)) == sorted(expected)


def test_tokens_and_a_tokenizer_are_cleaned_too(ingest):
    texts = [f"{text}\nSent from my phone" for text in around(["New York 12 @ann taxes"] * 6)]
    found = ingest(texts, clean=True, tokenizer=lambda text: text.lower().replace(".", "").split())
    assert without_fillers(bags(found)) == [{"new_york": 1, "taxes": 1}] * 6
    lists = [text.lower()[:-1].split() for text in around(["new york 12 @ann taxes , the"] * 6)]
    assert without_fillers(bags(ingest(lists, clean=True)))[0] == {
        "new_york": 1,
        "taxes": 1,
        "the": 1,
    }


INSERTS = ["New York", "otters, 12", "@ann covid-19", "New York taxes \ud83d"] * 15
TEXTS = [text + "\nSent from my phone" * (n > 40) for n, text in enumerate(around(INSERTS))]


def test_appends_and_transform_use_what_was_learnt(ingest, tmp_path):
    first = dask_apm.ingest(TEXTS, store := tmp_path / "store", clean=True)
    assert {"Sent from my phone", "new_york"} <= set(first.cleaning.text)
    model = dask_apm.fit(first, 2, model="multinomial", min_df=1, progress=False)
    model.save(tmp_path / "model")
    new = dask_apm.open_model(tmp_path / "model").transform(TEXTS[-2:])
    assert new.n_unknown_tokens == 0
    np.testing.assert_array_equal(new.values, model.transform(first).values[-2:])

    dask_apm.ingest(TEXTS[-1:], store, append=True, clean=True, stop_words="en")
    later = dask_apm.ingest(around(["Los Angeles"] * 9), store, append=True)
    assert bags(later)[60] == bags(first)[-1]
    assert "los_angeles" not in later.words
    assert later.cleaning.equals(first.cleaning)
    for option in ({"phrases": False}, {"phrases": ["a b"]}, {"numbers": "keep"}, {"lemmas": "fr"}):
        with pytest.raises(dask_apm.Error, match=f"another value of the {next(iter(option))}"):
            dask_apm.ingest(["otter"], store, append=True, **option)
    ingest(["otter"])
    with pytest.raises(dask_apm.Error, match="another value of the clean"):
        dask_apm.ingest(["otter"], tmp_path / ".store-1", append=True, clean=True)


def test_another_dictionary_gets_a_warning(tmp_path, monkeypatch):
    dask_apm.ingest(["otters"], tmp_path, lemmas="en")
    monkeypatch.setattr(lemmas, "version", lambda name: "99")
    with pytest.warns(dask_apm.IngestWarning, match="here are simplemma 99"):
        dask_apm.ingest(["eels"], tmp_path, append=True)


def test_the_sample_spans_the_source_however_it_is_cut(ingest, monkeypatch):
    monkeypatch.setattr(documents, "SAMPLE_CHARACTERS", 15_000)
    texts = sentences(200) + [f"{text}\nSent from my phone" for text in sentences(100, 1)]
    texts += around(["New York"] * 100)
    whole = ingest(texts, clean=True)
    assert whole.cleaning.n_documents.tolist() == [100, 100]
    for source in (iter(texts), dask.bag.from_sequence(texts, npartitions=7)):
        assert contents(ingest(source, clean=True)) == contents(whole)


@pytest.mark.slow
def test_a_cluster_gives_the_same_corpus(ingest, small_batches):
    options = {"clean": True, "split": 5, "duplicates": "drop", "preview": "all"}
    expected = ingest.noting(TEXTS + TEXTS[:3], **options)
    with loopback_client() as client:
        found = ingest.noting(TEXTS + TEXTS[:3], client=client, **options)
    assert contents(found) == contents(expected)
    assert found.cleaning.equals(expected.cleaning)


def test_the_commands_clean_and_say_what_went(ingest, tmp_path, capsys):
    source = ingest.file("a.jsonl", "".join(json.dumps(text) + "\n" for text in TEXTS))
    store, model = str(tmp_path / "store"), str(tmp_path / "model")
    assert main(["ingest", str(source), store, "--clean", "--lemmas", "none"]) == 0
    printed = capsys.readouterr().out
    assert "lemmas: none" in printed
    assert "boilerplate        19  Sent from my phone" in printed
    dask_apm.fit(store, 1, model="multinomial", out=model, progress=False)
    table = dask_apm.open_corpus(store).cleaning
    for path, expected in (
        (store, table),
        (model, table.replace("Sent from my phone", "(withheld)")),
    ):
        main(["info", path, "--json"])
        assert json.loads(capsys.readouterr().out)["cleaning"] == expected.to_dict("records")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clean": "no"}, "clean must be True or False"),
        ({"boilerplate": "remove"}, "boilerplate must be 'keep', 'drop', a list or a file"),
        ({"numbers": False}, "numbers must be one of"),
        ({"phrases": True}, "phrases must be 'auto'"),
        ({"phrases": [1]}, "phrases must be a list"),
        ({"lemmas": "elvish"}, "lemmas must be False, or a language"),
        ({"duplicates": True}, "duplicates must be one of"),
        ({"split": 0}, "split must be 'paragraph' or a number"),
        ({"preview": "some"}, "preview must be"),
        ({"clean": True}, "no words .* what cleaning drops"),
    ],
)
def test_bad_options_are_refused(options, message, ingest):
    ingest.refuses(["12 @ann", ""], message, **options)


def test_counts_cannot_be_cleaned(ingest):
    for option in ({"clean": True}, {"split": 3}, {"duplicates": "drop"}, {"path_pattern": "{a}"}):
        ingest.refuses(np.eye(2, dtype=int), "option does not apply", **option)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    ["<", "@", "\u0301\u0316", "otter ", "ha ", "<!--<b>", "a.", "-\n", "> ", "'", "From: a\n"],
)  # fmt: skip
def test_ten_megabytes_of_one_thing_come_through(unit, ingest):
    """Any rule whose time grew with the square of the length would take days here."""
    texts = ["Herons.", unit * (10**7 // len(unit))]
    for options in ({}, {"clean": True, "phrases": ["ha ha"], "duplicates": "drop"}):
        assert bags(ingest(texts, **options))[0] in ({"herons": 1}, {"heron": 1})
