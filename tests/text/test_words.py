"""Stop lists, negation, general verbs, placeholders, and scripts with rules of their own."""

import json
from collections import Counter

import pytest
from helpers import slow
from helpers.ingest import bags
from helpers.texts import around, sentences, without_fillers

import dask_apm
from dask_apm.cli import main
from dask_apm.text import scripts
from dask_apm.text.stop_lists import all_languages, negation_roles, stop_list


def words_of(ingest, text, **options):
    (bag,) = bags(ingest([text], **options))
    return Counter(bag)


@pytest.mark.parametrize(
    ("language", "stopped", "kept"),
    [
        ("es", "el de que", "estado sentido trabajo nuevo"),
        ("de", "der und mit", "recht zeit ende gut"),
        ("it", "il che per", "stato governo lavoro"),
        ("pl", "się na jest", "rok czas dobry"),
        ("fi", "ja että on", "aika hyvä suuri"),
        ("id", "yang dan di", "hari besar baik"),
        ("zh", "的 了 我们", "好 问题 重要"),
    ],
)
def test_a_stop_list_holds_no_noun_or_adjective(language, stopped, kept, ingest):
    text = ", ".join(f"{stopped} {kept}".split())
    assert ingest([text], language=language).words == kept.split()


def test_every_language_stops_its_list(ingest):
    assert len(all_languages()) == 58
    for code in all_languages():
        assert len(stop_list(code)) > 25
        assert {word for word, (_, shape) in negation_roles([code]).items() if shape} <= set(
            stop_list(code)
        )


@pytest.mark.parametrize("clean", [False, True])
@pytest.mark.parametrize(
    ("language", "entry", "text", "words"),
    [
        ("en", "Pilot study", "A pilot study. The pilot will study", "pilot study"),
        ("en", "new_york", "New York is new", "new"),
        ("en", "eel, pike; carp", "eel and carp and bream", "bream"),
        ("fr", "pomme de terre", "Une pomme de terre, une pomme, la terre", "pomme terre"),
        ("zh", "人工智能", "人工智能，人工", "人工"),
    ],
)
def test_a_stop_entry_of_several_words_stops_that_phrase(
    clean, language, entry, text, words, ingest
):
    options = {"clean": clean, "language": language, "extra_stop_words": [entry]}
    assert words_of(ingest, text, **options) == Counter(words.split())


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("en", "The parcel has not arrived", "parcel not_arrived"),
        ("en", "The parcel hasn’t arrived", "parcel not_arrived"),
        ("en", "It is not really tasty, and I don't like it", "not_tasty not_like"),
        ("en", "Not only cheap. No, tasty", "cheap tasty"),
        ("en", "whether it works or not. Fine", "works fine"),
        ("fr", "Le colis n'est pas arrivé", "colis pas_arrivé"),
        ("fr", "Je ne mange pas de viande", "pas_mange viande"),
        ("en", "Good coffee but no more. My wife does not.", "good coffee wife"),
        ("fr", "Il ne mange que du pain, mais ça marche pas", "mange pain pas_marche"),
        ("es", "Es buena pero no para mí", "buena"),
        ("ko", "음식 안 좋다", "음식 안_좋다"),
        ("zh", "很好吃。不是很好吃。我不喜欢", "好吃 不好吃 不喜欢"),
        ("es", "La comida no es buena", "comida no_buena"),
        slow("de", "Das Essen schmeckt nicht.", "essen nicht_schmeckt"),
        ("zh", "好吃。不好吃。不太满意", "好吃 不好吃 不满意"),
        ("th", "อร่อย ไม่อร่อย", "อร่อย ไม่อร่อย"),
    ],
)
def test_a_negation_joins_its_word(language, text, words, ingest):
    assert words_of(ingest, text, clean=True, language=language) == Counter(words.split())


def test_a_negation_keeps_to_its_document(ingest):
    assert bags(ingest(["otter", "not", "heron"], clean=True)) == [{"otter": 1}, {}, {"heron": 1}]


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("en", "She said they got going and used, in fact, glue", "glue"),
        ("es", "Sin embargo, dijo que hicieron un embargo", "embargo"),
        ("fr", "Il a été dit en été", "été"),
    ],
)
def test_general_verbs_and_set_phrases_go(language, text, words, ingest):
    assert words_of(ingest, text, clean=True, language=language) == Counter(words.split())


@pytest.mark.parametrize("closing", [" Reuter", "\n REUTER\n\x03", " 12 AFP"])
def test_a_sign_off_goes(closing, ingest):
    texts, name = sentences(40), closing.strip("\x03\n 12").lower()
    corpus = ingest([text + closing for text in texts] + [f"{name} otter"], clean=True)
    assert without_fillers(bags(corpus)) == [{}] * 40 + [{name: 1, "otter": 1}]


def test_closing_answers_are_no_sign_off(ingest):
    texts = [f"{text} {'Good' if n % 4 else 'Bad'}" for n, text in enumerate(sentences(40))]
    assert without_fillers(bags(ingest(texts, clean=True)))[:2] == [{"bad": 1}, {"good": 1}]


def test_a_phrase_does_not_take_over_a_short_text(ingest):
    """Its words are then what such texts share with those that put it otherwise."""
    queries = ["verify identity", "identity", "verify", "identity", "verify"] * 10
    short = [
        f"{query} {text.split()[0]}" for query, text in zip(queries, sentences(50), strict=True)
    ]
    assert "verify_identity" not in ingest(short + sentences(400, 1), clean=True).words
    long = [
        f"{query} {text}" for query, text in zip(queries, sentences(50, length=20), strict=True)
    ]
    assert "verify_identity" in ingest(long + sentences(400, 1), clean=True).words


def test_a_phrase_takes_in_the_word_that_always_stands_beside_it(ingest):
    corpus = ingest(around(["world war ii"] * 6 + ["world"] * 400), clean=True)
    assert corpus.cleaning.text.tolist() == ["world_war_ii"]


@pytest.mark.parametrize(
    ("language", "phrase", "fragment"),
    [("en", "cost of living", "construct a widget"), ("fr", "chemin de fer", "ouvrir une porte")],
)
def test_a_phrase_does_not_run_on_through_any_stop_word(language, phrase, fragment, ingest):
    corpus = ingest(around([phrase, fragment] * 9), clean=True, language=language)
    assert corpus.cleaning.text.tolist() == [phrase.replace(" ", "_")]


@pytest.mark.parametrize("clean", [False, True])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rake<U+0001F600><U+0001F600>seed", "rake seed"),
        ("caf<U+00E9> <U+0440><U+0435><U+043A><U+0430><U+000A>", "café река"),
        ("rake <ed><U+00A0><U+00BD><ed><U+00B8><U+0080> <f0><9f><98><80>", "rake"),
        ("rake [link] [URL], seed[image] {link} <user> [lien]", "rake seed"),
        ("a link [python]", "link python"),
    ],
)
def test_escapes_and_marks_give_no_words(text, words, clean, ingest):
    assert words_of(ingest, text, clean=clean) == Counter(words.split())


@pytest.mark.parametrize("clean", [False, True])
@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("zh", "今天的公交车在iPhone上", "今天 公交车 iphone"),
        ("ja", "東京の図書館でデータを", "東京 図書館 データ"),
        ("th", "แมวกินปลา", "แมว กิน ปลา"),
        ("ko", "학교는, 학교가, 학교에서, 학교를", "학교 학교 학교 학교"),
        ("fa", "كتاب قديمي، کتاب قدیمی", "کتاب قدیمی کتاب قدیمی"),
        ("ar", "أحمد، احمد، مَدْرَسَة، مدرسة", "احمد احمد مدرسة مدرسة"),
    ],
)
def test_a_script_is_split_and_spelt_in_one_way(language, text, words, clean, ingest):
    assert words_of(ingest, text, clean=clean, language=language) == Counter(words.split())


def test_a_unit_stays_with_its_number(ingest):
    assert ingest(["2008年的比赛"], language="zh").words == ["2008年", "比赛"]
    assert ingest(["2008年的比赛"], language="zh", clean=True).words == ["比赛"]


def test_the_splitter_is_stored_by_name(ingest, tmp_path, monkeypatch):
    source = ingest.file("a.jsonl", json.dumps("我们今天在公园") + "\n")
    store = str(tmp_path / "store")
    assert main(["ingest", str(source), store, "--language", "zh"]) == 0
    assert bags(dask_apm.ingest(["今天的公园"], store, append=True)) == [{"今天": 1, "公园": 1}] * 2
    monkeypatch.setattr(scripts, "splitter_name", lambda: "icu-999")
    with pytest.raises(dask_apm.Error, match=r"split into words by icu-\d+, and here is icu-999"):
        dask_apm.ingest(["公园"], store, append=True)


def test_arabic_stop_words_are_known_among_given_tokens(ingest):
    assert ingest([["في", "إلى", "أن", "مدرسة"]], language="ar").words == ["مدرسة"]


def test_an_append_cannot_bring_a_language_with_rules_of_its_own(tmp_path):
    dask_apm.ingest(["otter"], tmp_path, stop_words="none")
    with pytest.raises(dask_apm.Error, match="leave out the language"):
        dask_apm.ingest(["公园"], tmp_path, append=True, language="zh", stop_words="none")


def test_korean_without_its_language_is_told_how(ingest):
    ingest.noting(["학교는 멀다", "학교가 크다"])
    assert 'language="ko"' in ingest.notes


def test_a_language_goes_with_other_stop_words(ingest):
    corpus = ingest(["les chevaux, le cheval"], clean=True, language="fr", stop_words=["le"])
    assert bags(corpus) == [{"les": 1, "cheval": 2}]
    ingest.refuses(["text"], "language is 'elvish', which is not one of af", language="elvish")


def test_many_copies_of_one_text_get_a_warning(ingest):
    ingest.noting(sentences(280) + sentences(1, 1) * 16)
    assert "15 of the 296 documents are copies" in ingest.notes
