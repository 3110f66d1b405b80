"""Stores of every released format open whole, and can go on growing."""

import functools
import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import zarr
from formats.write import OPTIONS, SEEDED, model_values
from helpers import ROOT, slow
from helpers.ingest import bags, contents
from helpers.models import released_stores

import dask_apm
from dask_apm.fitting.jobs.refit import Inheritance
from dask_apm.storage.versions import FORMAT_VERSION

FORMATS = ROOT / "tests/formats"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Gives the folder of a format's stores. Tests change only copies of them."""
    return functools.cache(lambda version: released_stores(version, tmp_path_factory.mktemp("v")))


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def version(request):
    return request.param


@pytest.fixture
def copy(tmp_path):
    return lambda store: shutil.copytree(store, tmp_path / store.name)


def version_of(store):
    (manifest,) = (store / "manifests").glob("*/zarr.json")
    return json.loads(manifest.read_text())["attributes"]["format_version"]


def test_a_cleaned_corpus_keeps_what_it_learnt(released, copy, tmp_path):
    store = copy(released(2) / "cleaned")
    letter = "Otters of New York.\nSent from my phone\n\nIn New York, otters nests, day1."
    (tmp_path / "mail-3.csv").write_text(f'text\n"{letter}"\n')
    with pytest.warns(dask_apm.IngestWarning, match="skipped 1 document that repeats"):
        corpus = dask_apm.ingest(tmp_path / "mail-3.csv", store, append=True)
    assert bags(corpus)[-1] == {"otter": 1, "new_york": 1}
    last = corpus.counts.isel(document=-1)
    assert (last.day, last.source, last.preview) == (3, "14", "Otters of New York.")


def test_a_model_knows_its_lines_by_their_hashes(released):
    model = dask_apm.open_model(released(3) / "letters")
    assert "my phone" not in json.dumps(model._stored.manifest)
    assert model._stored.manifest["corpus"]["where"] == "day == 2"
    assert bags(dask_apm.Corpus(model._pin(["Otters.\nSent from my phone"], {}))) == [{"otters": 1}]


def test_an_old_corpus_knows_a_mail_that_now_gives_more_words(tmp_path):
    """Its rules dropped the summary, which here lies beyond the preview."""
    header = f"From: a@example.org\nSubject: Tides\nPath: {'x' * 200}"
    texts = [f"{header}\nSummary: {word}" for word in ("eels", "pike")]
    dask_apm.ingest([header], store := tmp_path / "corpus", ids=["a"], boilerplate="drop")
    manifest = zarr.open_group(store / "manifests/1").attrs
    rules = manifest["tokenizer"]
    del rules["cleaning"]["n_characters_read"], rules["cleaning"]["n_characters"]
    manifest.update({"tokenizer": rules, "format_version": 2})
    with pytest.warns(dask_apm.IngestWarning, match="skipped 1 document that is stored"):
        corpus = dask_apm.ingest(texts, store, ids=["a", "b"], append=True)
    assert bags(corpus) == [{"tides": 1}, {"tides": 1, "pike": 1}]


def test_a_checksum_of_bytecode_gives_no_false_warning(tmp_path):
    dask_apm.ingest(["otters"], tmp_path, tokenizer=str.split)
    manifest = zarr.open_group(tmp_path / "manifests/1").attrs
    manifest["tokenizer"] = manifest["tokenizer"] | {"function_checksum": 223132457}
    dask_apm.ingest(["eels"], tmp_path, append=True, tokenizer=str.split)
    with pytest.warns(dask_apm.IngestWarning, match="str.split, and this by str.splitlines"):
        dask_apm.ingest(["pike"], tmp_path, append=True, tokenizer=str.splitlines)


def test_an_old_model_is_fitted_again_even_to_the_same_corpus(released):
    """It then gets the current evidence, and loses the traces of any removed documents."""
    model = dask_apm.open_model(released(2) / "apm")
    corpus = dask_apm.open_corpus(released(2) / "corpus")
    assert not Inheritance.of(model._stored, {}).is_current(corpus._stored)


def test_an_edited_corpus_knows_what_it_has(released, copy):
    table = pd.concat(pd.read_csv(released(2) / f"day-{day}.csv") for day in (1, 2))
    table.loc[table.id == "2/0", "text"] = "rain"
    # Format 2 forgot the ids that were removed before its last compaction, and knows 2/23.
    with pytest.warns(dask_apm.IngestWarning, match="skipped (45 documents|1 document that was)"):
        corpus = dask_apm.ingest(table, copy(released(2) / "edited"), append=True)
    expected = table.iloc[[*range(2, 47), 0, 1]]
    assert contents(corpus)[2]["id"] == list(expected.id)
    assert bags(corpus) == [Counter(text.split()) for text in expected.text]


def test_the_corpus_holds_its_sources(released, version):
    folder = released(version)
    table = pd.concat(pd.read_csv(folder / f"day-{day}.csv") for day in (1, 2))
    corpus = dask_apm.open_corpus(folder / "corpus")
    assert bags(corpus) == [Counter(text.split()) for text in table.text]
    labels = contents(corpus)[2]
    assert (labels["id"], labels["preview"]) == (list(table.id), list(table.text))
    np.testing.assert_array_equal(corpus.counts.price, table.price)
    np.testing.assert_array_equal(corpus.counts.date, pd.to_datetime(table.date, dayfirst=True))


def test_a_seeded_model_keeps_its_names_and_seeds(released, copy):
    model = dask_apm.refit(released(2) / "edited", copy(released(2) / "seeded"), progress=False)
    assert model.names == ["Weather", "Food"]
    assert model.dataset.attrs["options"]["seed_words"] == {"Weather": ["rain"]}


def models(*quick):
    return [name if name in quick else slow(name) for name in (*OPTIONS, *SEEDED, "robust-1")]


@pytest.mark.parametrize("name", models("apm", "lpmrf"))
def test_a_model_gives_the_values_that_it_did(released, version, name):
    expected = json.loads((FORMATS / f"version-{version}.json").read_text())
    if f"{name}/1" not in expected:
        pytest.skip("this format's stores have no such model")
    for number in (1, 2):
        found = model_values(dask_apm.open_model(released(version) / name, version=number))
        for key, values in expected[f"{name}/{number}"].items():
            if np.asarray(values).dtype.kind != "f":
                assert found[key] == values, key
            else:
                tolerance = 1e-3 if key in ("transform", "log_rates") else 1e-12  # if it is solved
                np.testing.assert_allclose(found[key], values, 0, tolerance, err_msg=key)


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning", "ignore::dask_apm.RefutedWarning")
@pytest.mark.parametrize("names", [["apm"], slow({*OPTIONS, "robust-1"} - {"apm"})])
def test_they_know_what_they_have_and_take_more(released, version, copy, names):
    folder = released(version)
    corpus, table = copy(folder / "corpus"), pd.read_csv(folder / "day-2.csv")
    for source, message in [(folder / "day-1.csv", "a file"), (table, "24 documents")]:
        with pytest.warns(dask_apm.IngestWarning, match=f"skipped {message}"):
            dask_apm.ingest(source, corpus, append=True)
    before = contents(dask_apm.open_corpus(corpus))
    # Every version's corpus goes on with its own rules: the first knew no markup.
    after = dask_apm.ingest(
        table.assign(id=table.id + "b", text=table.text + "<br>"), corpus, append=True
    )
    assert ("br" in after.words) == (version == 1)
    assert version_of(corpus) == FORMAT_VERSION
    assert bags(after)[:48] == before[1]
    assert after.cleaning.empty
    for model in folder.iterdir():
        if model.name in names:
            assert (
                dask_apm.refit(corpus, copy(model), progress=False).dataset.sizes["document"] == 72
            )


@pytest.mark.filterwarnings("ignore:the fit stopped", "ignore:the model has no edges")
def test_a_store_of_the_first_format_is_edited(released, copy):
    store, model = copy(released(1) / "corpus"), copy(released(1) / "apm")
    old = dask_apm.open_model(model)
    before = contents(dask_apm.open_corpus(released(1) / "corpus"))
    dask_apm.remove(store, before[2]["id"][:5])
    corpus = dask_apm.compact(store)
    assert bags(corpus) == before[1][5:]
    found = old.top_documents(50, corpus=corpus)
    weights = old.dataset.weights.values[found.document + 5, found.topic]
    np.testing.assert_array_equal(found.weight, weights)
    assert dask_apm.refit(store, model, progress=False).dataset.sizes["document"] == 43
