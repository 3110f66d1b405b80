"""The fixed-length models on real text: the authors' figures, and soundness by default."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import ROOT
from helpers.fixed import topics_of

import dask_apm

pytestmark = pytest.mark.data


@pytest.fixture(scope="module")
def both(data, classic3, tmp_path_factory):
    """The training documents and then the test documents, so that one set of chains serves."""
    test = scipy.io.mmread(data / "classic3/test.mtx.gz", spmatrix=False)
    counts, store = sp.vstack([classic3[1], test]), tmp_path_factory.mktemp("both") / "store"
    return dask_apm.ingest(counts, store, words=classic3[0].words)


def train_and_test(log_likelihood, lengths):
    parts = slice(3501), slice(3501, None)
    return [float(np.exp(-log_likelihood[part].sum() / lengths[part].sum())) for part in parts]


@pytest.fixture(scope="module")
def published(classic3):
    @functools.cache
    def fit(kind, n_topics, penalty="auto", length_scale="auto"):
        options = {"penalty": penalty, "length_scale": length_scale, "progress": False}
        return dask_apm.fit(classic3[0], n_topics, model=kind, variant="paper", **options)

    return fit


@pytest.mark.parametrize(
    ("settings", "expected", "tolerance"),
    [
        (("multinomial", 1), [46.3678, 47.3477], {"abs": 5e-5}),
        (("multinomial-mixture", 3), [29.57, 30.27], {"rel": 0.001}),
        (("multinomial", 3), [29.41, 30.03], {"rel": 0.001}),
        (("lpmrf", 1, 0.00297635, 2), [27.84, 33.89], {"rel": 0.006}),
        (("lpmrf-mixture", 3, 0.00615848, 1.25), [21.88, 26.40], {"rel": 0.006}),
        (("lpmrf", 3, 0.00885867, 1.5), [23.32, 26.50], {"rel": 0.006}),
    ],
)
@pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning")
def test_the_published_table(published, both, settings, expected, tolerance):
    result = dask_apm.perplexity(published(*settings), both)
    found = train_and_test(result.log_likelihood, result.length)
    assert found == pytest.approx(expected, **tolerance)
    assert result.refuted == settings[0].startswith("lpmrf")


def test_the_single_lpmrf(published, both, data):
    model, counts = published("lpmrf", 1, 0.00297635, 2), both.to_scipy().toarray()
    (topic,) = topics_of(model)
    assert np.count_nonzero(topic.edges) == pytest.approx(78_396, rel=0.01)
    found = train_and_test(topic.approximate(counts, 0.002773), counts.sum(axis=1))
    assert found == pytest.approx([27.840, 33.888], rel=0.0005)

    with pytest.warns(dask_apm.RefutedWarning, match="(?=.*'united')(?=.*'states')"):
        result = dask_apm.log_partition(model).isel(topic=0)
    assert result.refuted.all()
    assert (result.lower_bound - result.multinomial).sel(length=49) >= 615
    lengths, estimates, spreads = np.loadtxt(
        data / "classic3/ais_reference.csv", delimiter=",", skiprows=1, unpack=True
    )
    np.testing.assert_array_equal(result.length, lengths)
    np.testing.assert_allclose(result.estimate - result.multinomial, estimates, rtol=0.03)
    assert result.spread.mean() <= 1.3 * spreads.mean()


def assert_varied(model, n_documents, n_sweeps):
    """At the length where the edges pull hardest. Real documents have about 0.7."""
    dataset = model.dataset
    for topic, mean_length in enumerate(dataset.mean_length.values):
        length = round(dataset.attrs["length_scale"] * mean_length)
        samples = model.sample(n_documents, length=length, topic=topic, n_sweeps=n_sweeps)
        assert np.diff(samples.indptr).min() > 0.5 * length
        assert np.unique(samples.indices).size > 1.5 * length


@pytest.mark.parametrize(("n_topics", "most"), [(1, 37.5), (3, 27.5)])
def test_the_default_on_classic3(classic3, both, n_topics, most):
    model = dask_apm.fit(classic3[0], n_topics, model="lpmrf", progress=False)
    result = dask_apm.perplexity(model, both)
    assert not result.refuted
    assert train_and_test(result.log_likelihood, result.length)[1] <= most
    assert_varied(model, 10, 1000)


def test_the_default_on_bbc(data, tmp_path):
    corpus = dask_apm.ingest(
        data / "bbc/bbc.mtx.gz", tmp_path / "bbc", words=data / "bbc/bbc.terms"
    )
    model = dask_apm.fit(corpus, 1, model="lpmrf", progress=False)
    assert not dask_apm.perplexity(model, corpus).refuted
    assert_varied(model, 4, 500)


def test_the_example_draws_three_words(data, tmp_path):
    script, folder = ROOT / "examples/three_words.py", data / "classic3"
    command = [sys.executable, script, folder / "train.mtx.gz", folder / "words.txt"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    multinomial, _, far_cut, lpmrf = map(float, re.findall(r"\d\.\d+", result.stdout))
    assert lpmrf < 0.6 * multinomial
    assert lpmrf < far_cut
    assert (tmp_path / "three_words.png").stat().st_size > 10_000
