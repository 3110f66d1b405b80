"""A few documents are weighed as a corpus of them would be, with no file written."""

import os
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from helpers.cluster import fit

import dask_apm
from dask_apm.reading import iterables
from dask_apm.storage import location

pytestmark = pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")

WORDS = [
    "cats",
    "dogs",
    "New York",
    "café",
    "owls",
    "rivers",
    "banks",
    "rates",
    "goals",
    "covid-19",
]
RANDOM = np.random.default_rng(0)
TEXTS = [" ".join(RANDOM.choice(WORDS, 12)) + ".\nSent from my old phone" for _ in range(80)]
NEW = [
    " Cats and <b>dogs</b> in New York, &amp; a CAFÉ at https://owls.example.org ",
    "",
    "Unheard-of words, unheard of",
    "From: ann@example.org\nSubject: Re: rates\n\nBanks cut ra-\ntes.\nSent from my old phone",
    "河 rivers 2020",
]


@pytest.fixture(
    scope="module",
    params=[({}, {}), ({"clean": True}, {}), ({"tokenizer": str.split}, {"model": "multinomial"})],
    ids=["plain", "clean", "function"],
)
def served(request, tmp_path_factory):
    reading, options = request.param
    with warnings.catch_warnings(action="ignore", category=dask_apm.IngestWarning):
        corpus = dask_apm.ingest(TEXTS, tmp_path_factory.mktemp("served"), **reading)
    return fit(corpus, max_iter=1, **options), {"tokenizer": reading.get("tokenizer")}


def through_a_store(model, source, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(iterables, "SMALL_DOCUMENTS", 0)
        return model.transform(iter(source) if isinstance(source, list) else source, **options)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (NEW, {}),
        (NEW[:1], {}),
        ([""], {}),
        ([["cats", "New York"], [], ["Unknown", "cats", "cats"]], {}),
        (["['cats', 'dogs']", None], {}),
        (NEW, {"ids": list("abcde")}),
        (pd.DataFrame({"text": NEW, "day": range(5)}), {"metadata_columns": ["day"]}),
        (sp.csr_array([[1, 2]]), {"words": ["café", "unknown"], "tokenizer": None}),
    ],
)
def test_the_result_is_that_of_a_stored_corpus(served, monkeypatch, source, options):
    model, options = served[0], served[1] | options
    expected = through_a_store(model, source, monkeypatch, **options)
    for owner, name in (location, "publish"), (os, "mkdir"), (tempfile, "gettempdir"):
        monkeypatch.delattr(owner, name)
    found = model.transform(source, **options)
    xr.testing.assert_identical(found, expected)
    assert (found.chunks, found.id.dtype) == (expected.chunks, expected.id.dtype)
    assert np.isfinite(model.log_rates(source, **options)).all()


def test_a_few_texts_may_make_several_tiles_of_passages(served, monkeypatch):
    model, options = served[0], served[1] | {"split": 2}
    texts = [" ".join(TEXTS)] * 7
    found, expected = (
        model.transform(texts, **options),
        through_a_store(model, texts, monkeypatch, **options),
    )
    xr.testing.assert_identical(found, expected)
    assert found.chunks == expected.chunks
    assert len(found.chunks[0]) > 1


def test_results_need_no_scheduler_and_share_nothing(served):
    model, options = served
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("a scheduler was used")):
        first, second = (model.transform([text], **options) for text in ("cats", "unknown"))
        values = first.values
        first.values[:] = 7
    np.testing.assert_array_equal(first.compute(), values)
    assert (first.n_unknown_tokens, second.n_unknown_tokens) == (0, 1)
    assert xr.concat([first, model.transform(NEW, **options)], "document").values.shape == (6, 3)
    first[0, 0], first["day"] = 5, ("document", [1])
    assert first.values[0, 0] == 5
    assert "day" not in model.transform(["cats"], **options).coords


def test_threads_share_a_model(served):
    (model, options), texts = served, TEXTS[:24]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: model.transform([text], **options).values[0], texts))
    np.testing.assert_array_equal(found, model.transform(texts, **options))
