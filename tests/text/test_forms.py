"""The forms of a word count as one, under a form that the corpus has."""

import zlib
from collections import Counter

import pytest
from helpers import slow
from helpers.ingest import bags
from helpers.texts import around, sentences, without_fillers
from simplemma.strategies.dictionaries import DefaultDictionaryFactory

import dask_apm
from dask_apm.text.cleaning.first_lemmas import first_lemma


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("en", "Families, family, taxes, tax, mice, mouse", "family family tax tax mouse mouse"),
        ("en", "playing, plays, play, wives, greed, gifs", "play play play wives greed gifs"),
        ("en", "intercrop, intercropped, intercropping", "intercrop intercrop intercrop"),
        ("en", "zorgles, zorgle, studied, studies", "zorgle zorgle studied studied"),
        ("en", "paintings, painting, painted, paint", "painting painting paint paint"),
        ("en", "media, medium, arms, arm, goods, good", "media medium arms arm goods good"),
        ("fr", "Les chevaux étaient beaux, le cheval", "cheval cheval beaux"),
        ("es", "El Estado y los estados han estado", "estado estado estado"),
        slow("de", "die Straßen, die Straße, die Häuser", "strasse strasse häuser"),
        slow("de", "der Krieg, sie kriegt, der Reis, die Reise", "krieg kriegt reis reise"),
        slow("de", "die Fragen, die Frage, er fragt, sie fragte", "frage frage fragt fragt"),
        slow("ru", "Войны, война", "война война"),
        ("fr,en", "chevaux, cheval, children, child", "cheval cheval child child"),
        ("ar", "المدرسة، مدرسة، بالمدرسة", "مدرسة مدرسة مدرسة"),
        ("zh", "families, family", "families family"),
    ],
)
def test_forms_count_as_one_word_that_the_text_has(language, text, words, ingest):
    assert bags(ingest([text], clean=True, language=language)) == [Counter(words.split())]


def test_a_word_is_shown_in_its_usual_form(ingest):
    corpus = ingest(around(["troops"] * 9 + ["troop"] + ["taxes"] * 6 + ["tax"] * 4), clean=True)
    assert without_fillers(bags(corpus)) == [{"troops": 1}] * 10 + [{"tax": 1}] * 10


def test_a_name_is_not_taken_for_a_form(ingest):
    inserts = ["Mars", "mar", "AIDS", "aid", "the Serbs", "Serb", "Williams", "William"]
    found = without_fillers(bags(ingest(around(inserts * 5), lemmas="en")))
    words = ["mars", "mar", "aids", "aid", "serb", "serb", "williams", "william"]
    assert found[:8] == [{word: 1} for word in words]


def test_a_plural_with_a_capital_stays_with_its_singular(ingest):
    corpus = ingest(around(["the States", "a State", "a state", "a state"] * 5), clean=True)
    assert without_fillers(bags(corpus)) == [{"state": 1}] * 20


@pytest.mark.parametrize(
    ("language", "first", "later"),
    [("en", "otters, badger", "otter, badgers"), ("fr", "chevaux, hibou", "cheval, hiboux")],
)
def test_a_new_form_joins_its_word_in_an_append_and_in_transform(language, first, later, tmp_path):
    store = tmp_path / "store"
    corpus = dask_apm.ingest([first, *around([first] * 2)], store, clean=True, language=language)
    model = dask_apm.fit(corpus, 2, model="multinomial", min_df=1, progress=False)
    expected = model.transform([first]).values
    for source in ([later], iter([later])):  # One is counted at once, and the other ingested.
        weights = model.transform(source)
        assert (weights.n_unknown_tokens, weights.values.tolist()) == (0, expected.tolist())
    grown = dask_apm.ingest([later], store, append=True)
    assert (grown.words, bags(grown)[-1]) == (corpus.words, bags(corpus)[0])


def test_a_stop_word_takes_its_later_forms_with_it(tmp_path):
    dask_apm.ingest(["otters"], tmp_path, clean=True, extra_stop_words=["film", "pilot study"])
    grown = dask_apm.ingest(["films", "pilot studies, otter"], tmp_path, append=True)
    assert bags(grown) == [{"otters": 1}, {}, {"otters": 1}]


def test_english_lemmas_of_the_first_rules_are_those_of_release_0_2():
    """The checksum is of what that release, with lemminflect, made of the whole dictionary."""
    words = sorted({word.lower() for word in DefaultDictionaryFactory().get_dictionary("en")})
    lemmas = " ".join(first_lemma(word, ("en",)).lower() for word in words)
    assert zlib.crc32(lemmas.encode()) == 2669756251


def test_a_phrase_is_not_linked_to_its_parts_and_kin_do_not_lead(ingest):
    pairs = ["Jackie Chan, Chan", "works, not works", "moral, morality", "otter, heron"]
    corpus = ingest(around(pairs * 40) + sentences(600), clean=True, phrases=["jackie chan"])
    model = dask_apm.fit(corpus, 1, progress=False)

    def edges(**options):
        table = model.top_edges(100_000, **options)
        return [{a, b} for a, b in zip(table.word, table.neighbor, strict=True)]

    assert {"jackie_chan", "chan"} in edges(min_z=0)
    assert edges()[:2] == [{"otter", "heron"}, {"moral", "morality"}]
    assert not {"chan", "works"} & set().union(*edges())
