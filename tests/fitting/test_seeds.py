"""Topics that start from given words."""

import json

import numpy as np
import pytest
from helpers import slow
from helpers.models import word_names
from helpers.subjects import blended_corpus, matched_correlations

import dask_apm
from dask_apm.cli import main

COUNTS, TRUTH = blended_corpus(5)
WORDS = word_names(COUNTS.shape[1])
SEEDS = {"last": ["w80", "w81"], "first": ["w0", "w1", "w2"]}


def fit(counts=COUNTS, n_topics=5, **options):
    defaults = {"penalty": 0.05, "progress": False, "words": WORDS, "seed_words": SEEDS}
    return dask_apm.fit(counts, n_topics, **defaults | options)


def subjects(model):
    """The planted subject of each topic's most relevant words."""
    words = model.top_words(5, by="relevance")
    return [
        set(blocks) for _, blocks in (words.word.str[1:].astype(int) // 20).groupby(words.topic)
    ]


@pytest.mark.parametrize("model", ["apm", slow("pmrf-mixture")])
def test_seeded_topics_come_first_and_the_free_ones_take_the_rest(model):
    fitted = fit(model=model)
    assert fitted.names[:2] == ["last", "first"]
    assert subjects(fitted)[:2] == [{4}, {0}]
    assert matched_correlations(fitted.dataset.weights.values, TRUTH).min() > 0.85
    assert list(fitted.dataset.attrs["options"]["seed_words"].items()) == list(SEEDS.items())


@pytest.mark.slow
def test_a_subject_too_small_to_be_found_gets_its_topic():
    counts = COUNTS[(TRUTH[:, 4] < 0.1) | (np.arange(len(COUNTS)) < 120)]
    assert not any(4 in found for found in subjects(fit(counts, 3, seed_words=None)))
    assert subjects(fit(counts, 3, seed_words={"small": "w80, w81, w82"}))[0] == {4}


def test_seeds_and_names_last_through_refits(tmp_path):
    store, out = tmp_path / "corpus", tmp_path / "model"
    fit(dask_apm.ingest(COUNTS[:300], store, words=WORDS), words=None, out=out).rename({1: "One"})
    dask_apm.ingest(COUNTS[300:], store, words=WORDS, append=True)
    model = dask_apm.refit(store, out, progress=False)
    assert model.names[:2] == ["last", "One"]
    assert subjects(model)[:2] == [{4}, {0}]
    seeds = model.dataset.prior_topics.sel(word=SEEDS["last"]).values
    assert seeds[1:].max() < 0.01 * seeds[0].min()

    kept = [column for column, word in enumerate(WORDS) if word not in SEEDS["last"]]
    with pytest.warns(dask_apm.FitWarning) as caught:
        dask_apm.refit(COUNTS[:, kept], out, words=np.array(WORDS)[kept], progress=False)
    assert any("'w80' is not in the corpus" in str(warning.message) for warning in caught)
    with pytest.raises(TypeError, match="seed_words is no option that a re-fit can override"):
        dask_apm.refit(store, out, seed_words={"other": ["w3"]})


def test_absent_seeds_are_reported_with_the_reason():
    counts = COUNTS.copy()
    counts[1:, 3], counts[0, 3] = 0, 1
    with pytest.warns(dask_apm.FitWarning) as caught:
        fit(counts, seed_words={"first": ["w0", "w3", "ww10"]})
    (message,) = (str(warning.message) for warning in caught)
    assert "'w3' is in too few documents" in message
    assert "'ww10' is not in the corpus, which has 'w10'" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed_words": ["w0"]}, "must map topics' names to words"),
        ({"seed_words": {0: ["w0"]}}, "must map topics' names to words"),
        ({"seed_words": {"a": []}}, "has no seed words"),
        ({"seed_words": {"a": [1]}}, "must be strings"),
        ({"seed_words": {"": ["w0"]}}, "cannot be empty"),
        ({"seed_words": {"a": ["w0"], " a": ["w1"]}}, "same name"),
        ({"seed_words": {"a": ["oil"]}}, "no seed word of 'a' is in the vocabulary"),
        ({"init": TRUTH}, "give only one"),
        ({"n_topics": 1}, "names 2 topics, and n_topics is 1"),
        ({"variant": "robust-1"}, "variant must be one of"),
        ({"model": "lpmrf"}, "need the default variant"),
    ],
)
def test_bad_seeds_leave_nothing(options, message, tmp_path):
    with pytest.raises(dask_apm.Error, match=message):
        fit(out=tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


@pytest.mark.filterwarnings("ignore:the model has no edges")
def test_the_flag_takes_words_as_people_write_them(tmp_path, capsys):
    random = np.random.default_rng(0)
    vocabularies = [["rain", "cloud", "storm", "wind"], ["tax", "bank", "loan", "new york"]]
    texts = [" and ".join(random.choice(vocabularies[row % 2], 8)) for row in range(80)]
    dask_apm.ingest(texts, store := tmp_path / "corpus", lemmas="english", phrases=["new york"])
    seeds = ["--seed-words", "Money=Taxes", "--seed-words", "Money=New York"]
    assert main(["fit", str(store), str(tmp_path / "m"), "--n-topics", "2", *seeds, "--json"]) == 0
    output = capsys.readouterr()
    assert "left out" not in output.err
    assert json.loads(output.out)["names"] == {"0": "Money"}
    with pytest.raises(ValueError, match="'bank loan' is several words to this corpus"):
        dask_apm.fit(store, 2, seed_words={"Money": "bank loan"})
    words = dask_apm.open_model(tmp_path / "m").top_words(4).query("topic == 0").word
    assert set(words) == {"tax", "bank", "loan", "new_york"}


@pytest.mark.parametrize(
    "seeds",
    [{"a": ["w0", "w20"], "b": ["w21", "w20"]}, {"a": ["w0", "w21"], "b": ["w20"]}],
)
def test_a_seed_of_another_subject_does_not_empty_its_topic(seeds):
    fitted = fit(seed_words=seeds)
    assert matched_correlations(fitted.dataset.weights.values, TRUTH).min() > 0.8
    assert np.corrcoef(fitted.dataset.weights[:, 0], TRUTH[:, 0])[0, 1] > 0.8


def test_a_star_stands_for_any_letters():
    starred = fit(seed_words={"last": ["W8*"]})
    listed = fit(seed_words={"last": [word for word in WORDS if word.startswith("w8")]})
    np.testing.assert_array_equal(starred.dataset.weights, listed.dataset.weights)
    with pytest.warns(dask_apm.FitWarning, match=r"'w\[8\]\*' matches none"):
        fit(seed_words={"last": ["w80", "w[8]*"]})
    with pytest.raises(dask_apm.Error, match="would match every word"):
        fit(seed_words={"all": ["*"]})
