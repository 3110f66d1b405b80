"""The options `synonyms` and `term_separator`."""

import pandas as pd
import pytest
from helpers.ingest import bags

import dask_apm
from dask_apm.cli import main

THESAURUS = {"Corn": "maize", "zea mays": "corn", "heart attack": "cardiac event", "study": ""}


@pytest.mark.parametrize("clean", [False, True])
def test_synonyms_replace_words_and_phrases(clean, ingest):
    texts = ["corn, Zea mays, maize, mays", "A study of a heart attack, a cardiac event, a heart"]
    assert bags(ingest(texts, synonyms=THESAURUS, clean=clean)) == [
        {"maize": 3, "mays": 1},
        {"cardiac_event": 2, "heart": 1},
    ]


def test_synonyms_take_the_forms_of_their_words(ingest):
    synonyms = {"auto": "voiture", "pomme de terre": "patate"}
    texts = ["les autos, les voitures", "des pommes de terre"]
    corpus = ingest(texts, synonyms=synonyms, clean=True, language="fr")
    assert bags(corpus) == [{"voiture": 2}, {"patate": 1}]


def test_synonyms_hold_against_the_stop_list_and_the_splitting(ingest):
    synonyms = {"information technology": "IT", ".NET": "dotnet", "R": "rlang", "cpp": "C++"}
    text = "Information technology, a net, R, C, (c++), cpp, .Net, ASP.NET"
    assert bags(ingest([text], synonyms=synonyms)) == [
        {"it": 1, "net": 2, "rlang": 1, "c++": 2, "dotnet": 1, "asp": 1}
    ]


def test_a_plural_that_a_synonym_counts_as_keeps_its_singular(ingest):
    assert bags(ingest(["child, kids"], synonyms={"kid": "children"}, clean=True)) == [
        {"children": 2}
    ]


def test_terms_are_duplicates_only_if_they_are_the_same(ingest):
    texts = ["C++; R&amp;D", "C#; R&D", "a b; c", "a; b c", "c++；r&d"]
    assert bags(ingest.noting(texts, term_separator=";", duplicates="drop")) == [
        dict.fromkeys(terms, 1)
        for terms in (["c++", "r&d"], ["c#", "r&d"], ["a b", "c"], ["a", "b c"])
    ]


@pytest.mark.parametrize(
    "content",
    [
        "label\treplace by\ncorn\tmaize\nstudy\t\n",
        "\ufeffLabel\tReplace by\r\ncorn\tmaize\r\n\r\nstudy\r\n",
        '"from","to"\n"corn","maize"\n"study",""\n',
        "My thesaurus,,\nnote,replace by,label\nfood,maize,corn\n,,\n,,study\n",
        "corn;maize\nstudy;\n",
        "study,\ncorn, maize",
    ],
)
def test_a_thesaurus_in_a_file(content, ingest):
    corpus = ingest(["corn study label"], synonyms=ingest.file("thesaurus.txt", content))
    assert bags(corpus) == [{"maize": 1, "label": 1}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"synonyms": {"a": "b", "b": "a"}}, "go round in a circle"),
        ({"synonyms": {"corn": "maize", "Corn": "grain"}}, "by 'maize' and by 'grain'"),
        ({"synonyms": {"maize": ["corn"]}}, "one string for each"),
        ({"synonyms": {"": "x"}}, "has no letter or digit"),
        ({"synonyms": ["corn"]}, "must be a file, or a dict"),
        ({"term_separator": ""}, "term_separator must be a string"),
        ({"term_separator": ";", "split": 5}, "neither tokenizer nor split"),
    ],
)
def test_bad_options_are_refused(options, message, ingest):
    ingest.refuses(["corn"], message, **options)


def test_a_bad_thesaurus_is_refused(ingest):
    for content, message in (("corn maize\n", "two columns"), ("a,b\nc,d,e\n", "line 2 of")):
        ingest.refuses(["corn"], message, synonyms=ingest.file("thesaurus.txt", content))


@pytest.mark.parametrize("clean", [False, True])
def test_each_term_is_a_word(clean, ingest):
    table = pd.DataFrame(
        {
            "author": ["Machine  Learning; C++;;", "Qualité de l’air ; IT", None],
            "index": ["ML", "machine; learning", "state of the art in it"],
        }
    )
    options = {"term_separator": ";", "synonyms": {"ml": "machine learning"}, "clean": clean}
    assert bags(ingest(table, text_column=["author", "index"], **options)) == [
        {"machine learning": 2, "c++": 1},
        {"qualité de l'air": 1, "it": 1, "machine": 1, "learning": 1},
        {"state of the art in it": 1},
    ]


def test_both_are_stored_for_appends_and_transform(ingest, tmp_path):
    source = ingest.file("a.csv", "text\nsweet corn|soil health\nmaize|public health\n")
    thesaurus, store = ingest.file("b.txt", "sweet corn\tmaize\n"), str(tmp_path / "store")
    flags = "--term-separator", "|", "--synonyms", str(thesaurus)
    assert main(["ingest", str(source), store, *flags]) == 0
    model = dask_apm.fit(store, 2, model="multinomial", min_df=1, progress=False)
    assert model.transform(["Sweet corn | soil health"]).n_unknown_tokens == 0
    grown = dask_apm.ingest(["Sweet corn | soil health"], store, append=True, synonyms=thesaurus)
    assert bags(grown)[2] == bags(grown)[0] == {"maize": 1, "soil health": 1}
    for option in ({"synonyms": {"a": "b"}}, {"term_separator": ";"}):
        with pytest.raises(dask_apm.Error, match=f"another value of the {next(iter(option))}"):
            dask_apm.ingest(["otter"], store, append=True, **option)
