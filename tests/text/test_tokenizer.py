"""How text becomes words, and how a model splits new text."""

import random
import string
import unicodedata
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import regex
from helpers import slow
from helpers.ingest import bags
from sklearn.feature_extraction.text import CountVectorizer

import dask_apm
from dask_apm.text import tokenizer
from dask_apm.text.markup import as_arrow


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Café CAFE\u0301 cafe", "café café cafe"),
        ("Straße STRASSE ΟΔΟΣ οδος İzmir izmir", "strasse strasse οδοσ οδοσ izmir izmir"),
        ("हिन्दी भाषा, தமிழ் மொழி", "हिन्दी भाषा தமிழ் மொழி"),
        ("Привет, МИР! м’ясо м'ясо", "привет мир мʼясо мʼясо"),
        ("كـــتاب، قلم؟ می\u200cروم", "كتاب قلم میروم"),
        ("צה״ל col·legi a·b", "צה״ל col·legi"),
        ("ﬁne ＷＩＤＥ soft\u00adware zero\u200bwidth", "fine wide software zero width"),
        ("Apple™ CO₂ note¹ 👩\u200d🔬 ok\ud83d", "apple co2 note ok"),
        ("l’école O'Brien's well-known snake_case", "école brien well known snake case"),
        ("中 文 한 x 7 42 3D no\u00a0break\x00nul", "中 文 한 42 3d no break nul"),
        (f"{'a' * 255} {'b' * 256}", "a" * 255),
    ],
)
def test_words_of_many_scripts(text, words, ingest):
    corpus = ingest([text], stop_words=None)
    assert bags(corpus) == [Counter(words.split())]
    assert corpus.words == list(dict.fromkeys(words.split()))


def plain_tokens(text):
    """The rules, one character at a time, for text with no Hebrew marks or Catalan dots."""
    kept = []
    for c in text:
        if unicodedata.category(c) in ("So", "No") or c == "\u200b":
            kept.append(" ")
        elif not regex.match(r"[\p{Default_Ignorable_Code_Point}\u0640]", c):
            kept.append(c)
    text = unicodedata.normalize("NFKC", "".join(kept)).casefold().replace("i\u0307", "i")
    text, words = unicodedata.normalize("NFKC", text), [""]
    for before, c, after in zip(f" {text}", text, f"{text[1:]} ", strict=False):
        kind = unicodedata.category(c)[0]
        if c in "'’ʼ":
            if all("CYRILLIC" in unicodedata.name(side, "") for side in (before, after)):
                words[-1] += "ʼ"
            else:
                words.append("")
        elif kind in "LN" or (kind == "M" and words[-1]):
            words[-1] += c
        else:
            words.append("")
    return [w for w in words if len(w) > 1 or unicodedata.name(w or " ")[:3] in ("CJK", "HAN")]


@pytest.mark.parametrize("seed", [0, 1, slow(2), slow(3)])
def test_random_text_is_split_as_by_the_plain_rules(seed, monkeypatch):
    monkeypatch.setattr(tokenizer, "PART_BYTES", 1 << 22 if seed % 2 else 15)
    rng = random.Random(seed)
    alphabets = [
        string.printable,
        "aEiI ",
        "éÉßİıǅŉſµÅÅ",
        "ΣςσΐЖжЙйє",
        "'’ʼ",
        " \u00a0\u2028\u3000",
    ]
    alphabets += ["\u0301\u0307\u0338\u093f\u200d\u200b\u00ad\ufe0f", "中한\u1112\u1161कبﷺﬁ™½²<…´"]
    texts = [
        "".join(rng.choice(rng.choice(alphabets)) for _ in range(rng.randrange(60)))
        for _ in range(600)
    ]
    counts, words = tokenizer.count_texts(as_arrow(texts), ())
    expected = [plain_tokens(text) for text in texts]
    assert words.to_pylist() == list(dict.fromkeys(word for tokens in expected for word in tokens))
    for row, tokens in zip(counts.toarray(), expected, strict=True):
        assert {words[w].as_py(): row[w] for w in np.flatnonzero(row)} == Counter(tokens)


def test_plain_text_is_counted_as_by_scikit_learn(ingest, small_batches):
    rng = random.Random(0)
    texts = ["".join(rng.choices("abAé1 ,.-'\n", k=80)) for _ in range(20)]
    vectorizer = CountVectorizer()
    expected = vectorizer.fit_transform(texts).toarray()
    corpus = ingest(texts, stop_words=None)
    assert sorted(corpus.words) == list(vectorizer.get_feature_names_out())
    np.testing.assert_array_equal(
        corpus.to_scipy().toarray()[:, np.argsort(corpus.words)], expected
    )


@pytest.mark.parametrize(
    ("stop_words", "words"),
    [
        ("auto", "world won dans été covid 19"),
        ("English", "world won dans été covid 19"),
        ("fr", "the world won will été"),
        ("fr, en", "world won été"),
        ("none", "the world won will dans été covid 19"),
        ({"WORLD", "E\u0301te\u0301", "COVID-19"}, "the won will dans"),
        ([], "the world won will dans été covid 19"),
    ],
)
def test_stop_lists(stop_words, words, ingest):
    text = "The world won, 'won’t' WILL dans l'été" + " covid-19" * ("fr" not in stop_words)
    assert ingest([text], stop_words=stop_words).words == words.split()


def test_stop_lists_spare_the_words_of_topics(ingest):
    words = "state research état valeur trabajo recht menschen россия война"
    assert ingest([f"{words} de и"], stop_words="en,fr,es,de,ru").words == words.split()
    assert ingest(["the cat said no"], extra_stop_words=["Said"]).words == ["cat"]
    assert ingest(["और भाषा"], stop_words="hi").words == ["भाषा"]


@pytest.mark.parametrize(
    "words",
    [
        "da danish og", "de german und", "en english and", "es spanish pero", "fr french mais",
        "it italian anche", "nl dutch maar", "no norwegian ikke", "pt portuguese mas",
        "ru russian но", "sv swedish och",
    ],
)  # fmt: skip
def test_every_short_stop_list_is_there(words, ingest):
    *names, stopped = words.split()
    for name in names:
        assert ingest([f"{stopped} zebra"], stop_words=name).words == ["zebra"]


def test_a_contraction_is_stopped_whole(ingest):
    assert bags(ingest(["We won, and won’t lose."])) == [{"won": 1, "lose": 1}]


def test_a_stop_list_in_a_file(ingest):
    path = ingest.file("stop.txt", "\ufeffcat\r\n\r\n Dog \r\n")
    for given in (path, str(path)):
        assert ingest(["the cat dog"], stop_words=given).words == ["the"]
    ingest.refuses(["text"], "neither a file nor one of the languages af, ar", stop_words="elvish")
    ingest.refuses(["text"], "stop_words must be", stop_words=3)


def test_given_tokens_are_kept_as_they_are(ingest):
    documents = [["The", "a", "New York", " ", "e\u0301", "é"], None, iter(["a"])]
    assert bags(ingest(documents)) == [{"The": 1, "a": 1, "New York": 1, "é": 2}, {}, {"a": 1}]
    assert ingest(documents[:1], stop_words="en").words == ["New York", "é"]


def test_a_function_splits_the_raw_text(ingest):
    def like_spacy(text):
        return (SimpleNamespace(text=part) for part in text.split("/"))

    corpus = ingest(["The/C++/我/C++", ""], tokenizer=like_spacy)
    assert bags(corpus) == [{"C++": 2, "我": 1}, {}]
    ingest.refuses(
        ["a b"], "must return tokens, and gave a str for document 0", tokenizer=str.lower
    )
    ingest.refuses(["a b"], "token 3, which is not a string", tokenizer=lambda text: [len(text)])
    ingest.refuses(["a b"], "must be a function", tokenizer="jieba")
    with pytest.raises(ValueError, match="raised this for document 1"):
        ingest(["1", "x"], tokenizer=lambda text: [str(int(text))])


def test_text_without_spaces_gets_a_warning(ingest):
    ingest.noting(["今天天气很好我们去公园。", "明天可能会下雨吧。"])
    assert 'language="zh"' in ingest.notes


TEXTS = [f"Le {'chat miaule' if n % 2 else 'chien aboie'} the fort{n % 5}" for n in range(40)]


def fitted(corpus):
    return dask_apm.fit(corpus, 2, model="multinomial", progress=False)


def test_new_text_is_split_like_the_corpus(ingest):
    corpus = ingest(TEXTS, stop_words="fr")
    model = fitted(corpus)
    expected = model.transform(corpus).values
    table = ingest.file(
        "new.csv", "Key;text\n" + "".join(f"0{n};{t}\n" for n, t in enumerate(TEXTS))
    )
    for new in (
        model.transform([t.upper() for t in TEXTS]),
        model.transform(table, id_column="key"),
    ):
        np.testing.assert_array_equal(new.values, expected)
        assert new.n_unknown_tokens == 0  # "le" is stopped, and "the" is not.
    assert new.id.values[7] == "07"
    assert dask_apm.pseudo_likelihood(model, table).per_token == (
        dask_apm.pseudo_likelihood(model, corpus).per_token
    )
    for text, n_unknown in (("zebra zebra", 2), ("le", 0), ("", 0)):
        unknown = model.transform([text])
        assert (unknown.n_unknown_tokens, unknown.values.tolist()) == (n_unknown, [[0.5, 0.5]])

    for source, options, message in [
        (TEXTS, {"tokenizer": str.split}, "built-in tokenizer"),
        (TEXTS, {"stop_words": None}, "stop_words is no option"),
        (corpus, {"text_column": "text"}, "has been read already"),
        ("le chat miaule", {}, "a text goes in a list"),
    ]:
        with pytest.raises(dask_apm.Error, match=message):
            model.transform(source, **options)


def test_new_records_use_the_same_column(ingest):
    records = [{"text": "other", "Abstract": text} for text in TEXTS]
    model = fitted(ingest(records, text_column="abstract"))
    assert model.transform(records).n_unknown_tokens == 0


def test_a_function_is_asked_for_again(ingest):
    corpus = ingest(TEXTS, tokenizer=str.split)
    model, tokens = fitted(corpus), [text.split() for text in TEXTS]
    with pytest.raises(dask_apm.Error, match=r"function str\.split, and no code is stored"):
        model.transform(TEXTS)
    for new in (model.transform(TEXTS, tokenizer=str.split), model.transform(tokens)):
        np.testing.assert_array_equal(new.values, model.transform(corpus).values)
        assert new.n_unknown_tokens == 0
    with pytest.raises(dask_apm.Error, match="made of lists of tokens"):
        fitted(tokens).transform(TEXTS)


def test_a_model_of_counts_cannot_split_text(model):
    with pytest.raises(dask_apm.Error, match="made of counts"):
        model.transform(["w1 w2"])
    assert model.transform([["w1", "absent"]]).n_unknown_tokens == 1
