"""A model follows its corpus: the same topics, new words, and versions that stay whole."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import slow
from helpers.cluster import files_of
from helpers.fixed import subject_corpus
from helpers.models import Twin, assert_same_model, dense, word_names

import dask_apm
from dask_apm.fitting.solver.regressions import Regressions
from dask_apm.options import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning")

COUNTS, WORDS = subject_corpus(500, seed=0)[0], word_names(60)


class Growing:
    """A corpus of the first 400 documents, and its model."""

    def __init__(self, folder):
        self.store, self.path = folder / "corpus", folder / "model"

    def start(self, n_topics=3, **options):
        self.append(COUNTS[:400])
        return dask_apm.fit(self.store, n_topics, out=self.path, progress=False, **options)

    def append(self, counts=COUNTS[400:], more_words=()):
        return dask_apm.ingest(counts, self.store, words=[*WORDS, *more_words], append=True)

    def refit(self, **options):
        return dask_apm.refit(self.store, self.path, **{"progress": False, **options})

    def version(self, number=None):
        return dask_apm.open_model(self.path, version=number)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("growing")
    Growing(folder).start()
    return folder


@pytest.fixture
def growing(started, tmp_path):
    return Growing(shutil.copytree(started, tmp_path / "copy"))


def main_topics(model):
    return model.dataset.weights.values.argmax(axis=1)


def with_a_new_word(rows):
    """It comes whenever w10 does."""
    random = np.random.default_rng(0)
    is_with = random.random(len(rows)) < 0.7
    counts = rows.copy()
    counts[:, 10] *= 3 * is_with
    return np.column_stack([counts, counts[:, 10]])


@pytest.mark.parametrize(
    "options",
    [
        {"model": "apm", "penalty": 0.03},
        *(slow({"model": name}) for name in MODELS if name != "apm" and "lpmrf" not in name),
        {"model": "lpmrf", "penalty": 0.03, "length_scale": 2},
        slow({"model": "lpmrf-mixture", "penalty": 0.03, "length_scale": 2}),
        slow({"variant": "paper", "penalty": 0.1}),
    ],
    ids=lambda options: next(iter(options.values())),
)
def test_every_kind_keeps_its_topics_and_learns_a_word(tmp_path, options):
    growing = Growing(tmp_path)
    old = growing.start(**options)
    growing.append(with_a_new_word(COUNTS[400:]), ["novel"])
    new = growing.refit()
    assert new.dataset.sizes["document"] == 500
    assert np.mean(main_topics(new)[:400] == main_topics(old)) > 0.95
    for name in ("model", "variant", "penalty"):
        assert new.dataset.attrs[name] == old.dataset.attrs[name]
    share = new.dataset.share.sel(word=["novel", "w10"]).values
    assert share[:, 0].argmax() == share[:, 1].argmax()
    if "multinomial" not in options.get("model", ""):
        word, neighbor = new.dataset.indexes["word"].get_indexer(["novel", "w10"])
        assert dense(new.dataset.edges)[:, word, neighbor].max() > 0
    with pytest.raises(dask_apm.Error, match="none of the model's words"):
        dask_apm.refit(COUNTS, growing.path)
    assert_same_model(growing.refit(), new, 0)


def test_a_refit_is_a_minimum_of_the_whole_objective(growing):
    growing.append()
    with pytest.warns(dask_apm.FitWarning, match="max_iter"):
        growing.refit(max_iter=1, tol=1e-4)
    model = growing.refit(mean_length="auto", tol=1e-8, max_iter=200)
    twin = Twin(model, COUNTS)
    assert twin.objective() == pytest.approx(model.history.objective.iloc[-1], rel=1e-10)
    assert twin.violations().max() < 0.01
    assert twin.weight_gaps().max() < 0.01


def test_the_mean_length_is_inherited(growing):
    def length(model):
        return model.dataset.attrs["corpus_mean_length"]

    growing.append(3 * COUNTS[400:420])
    assert length(growing.refit()) == length(growing.version(1)) == COUNTS[:400].sum() / 400
    measured = (COUNTS[:400].sum() + 3 * COUNTS[400:420].sum()) / 420
    assert length(growing.refit(mean_length="auto")) == pytest.approx(measured)
    assert length(growing.refit(mean_length=20)) == 20


def test_where_a_refit_starts(growing, monkeypatch):
    starts = []
    monkeypatch.setattr(
        "dask_apm.fitting.poisson.fit.unit_rows", lambda _, rows: starts.append(rows) or rows
    )
    old = growing.version()
    growing.append()
    growing.refit()
    np.testing.assert_array_equal(starts[0][:400], old.dataset.weights)
    np.testing.assert_allclose(starts[0][400:], old.transform(COUNTS[400:], words=WORDS))


def test_words_are_matched_by_name_in_another_corpus(growing):
    old = growing.version()
    new = dask_apm.refit(COUNTS[::-1, :0:-1], growing.path, words=WORDS[:0:-1], progress=False)
    assert set(new.dataset.word.values) == set(WORDS[1:])
    assert np.mean(main_topics(new)[::-1][:400] == main_topics(old)) > 0.95
    assert dask_apm.compare(old, new).topics.word_shift.max() < 0.15
    with pytest.warns(dask_apm.FitWarning, match="has 400 documents.*fitted to 500"):
        growing.refit()


def test_an_unchanged_corpus_costs_nothing(growing, capsys):
    penalty, before = growing.version().dataset.attrs["penalty"], files_of(growing.path)
    for overrides in ({}, {"penalty": penalty, "seed": 0}, {"penalty": "auto"}):
        growing.refit(progress=True, **overrides)
        assert capsys.readouterr().err.startswith("Nothing to do: version 1")
    assert files_of(growing.path) == before


@pytest.mark.slow
def test_overrides_are_inherited_in_turn(growing):
    model = growing.refit(penalty=0.03, max_words=50)
    assert (model.dataset.attrs["penalty"], model.dataset.sizes["word"]) == (0.03, 50)
    growing.append()
    model = growing.refit()
    assert (model.dataset.attrs["penalty"], model.dataset.sizes["word"]) == (0.03, 50)
    model = growing.refit(model="multinomial", max_words=None)
    assert (model.dataset.attrs["model"], model.dataset.sizes["word"]) == ("multinomial", 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_topics": 4}, "keeps the model's 3 topics"),
        ({"penalti": 1}, "penalti is no option"),
        ({"penalty": -1}, "penalty"),
        ({"keep": 0}, "keep"),
        ({"mean_length": "long"}, "mean_length"),
    ],
)
def test_bad_options(growing, options, message):
    before = files_of(growing.path)
    with pytest.raises(dask_apm.Error, match=message):
        growing.refit(**options)
    assert files_of(growing.path) == before


def test_paths_that_are_wrong(growing):
    with pytest.raises(dask_apm.Error, match="is a corpus store, not a model"):
        dask_apm.refit(growing.path, growing.store)
    with pytest.raises(FileNotFoundError, match="no model store"):
        dask_apm.refit(growing.store, growing.path / "absent")


def test_only_the_last_versions_are_kept(growing):
    first = growing.version()
    weights, expected = first.dataset.weights, first.dataset.weights.values
    for row in (400, 401):
        growing.append(COUNTS[[row]])
        growing.refit()
    np.testing.assert_array_equal(first.dataset.weights, expected)
    growing.append(COUNTS[[402]])
    growing.refit(keep=2)
    assert [growing.version(n).dataset.sizes["document"] for n in (3, 4)] == [402, 403]
    assert len(list(growing.path.glob("data/*/"))) == 2
    with pytest.raises(FileNotFoundError, match=r"no version 2; it has \[3, 4\]"):
        growing.version(2)
    for read in (
        weights.compute,
        first.top_edges,
        lambda: first.transform(COUNTS, words=WORDS).values,
    ):
        with pytest.raises(dask_apm.Error, match="replaced or removed"):
            read()


def test_an_overflow_is_repaired_for_that_word_alone(tmp_path, monkeypatch):
    growing = Growing(tmp_path)
    old = growing.start(1, variant="paper", penalty=0.1)
    extreme = COUNTS[400:401].copy()
    extreme[0, 0] = 50_000
    assert old.log_rates(extreme, words=WORDS).max() > 709
    growing.append(extreme)

    starts, solve = [], Regressions.solve

    def spy(self, working, accuracy, *more):
        if np.ndim(accuracy):
            starts.extend(zip(working.words, np.diff(working.indptr) > 1, strict=True))
        return solve(self, working, accuracy, *more)

    monkeypatch.setattr(Regressions, "solve", spy)
    with pytest.warns(dask_apm.FitWarning, match="one huge count"):
        model = growing.refit()
    has_edges = np.array([is_warm for _, is_warm in sorted(starts)])
    before = dense(old.dataset.coefficients)
    untouched = before.any(axis=(0, 2)) & ~before[:, :, 0].any(axis=0) & (np.arange(60) > 0)
    assert untouched.sum() > 10
    assert has_edges[untouched].all()
    assert not has_edges[old.log_rates(extreme, words=WORDS).values[0] > 709].any()
    counts = np.vstack([COUNTS[:400], extreme])
    assert Twin(model, counts).objective() == pytest.approx(model.history.objective.iloc[-1])


def test_compare_against_dense_arrays(growing, capsys):
    growing.append(with_a_new_word(COUNTS[400:]), ["novel"])
    old, new = growing.version(), growing.refit(progress=True, max_words=55)
    changes = dask_apm.compare(old, growing.path, min_z=0)
    printed = re.sub(r"  typicality .*\n(?: {16}.*\n)*", "", capsys.readouterr().err)
    assert printed.endswith(f"{dask_apm.compare(old, growing.path)}\n")
    assert "400 to 500 documents; words: " in str(changes)

    words = pd.Index([*WORDS, "novel"])

    def spread(model, name):
        at, full = words.get_indexer(model.dataset.word.values), np.zeros((3, 61, 61))
        full[np.ix_(range(3), at, at)] = dense(model.dataset[name])
        return full

    before, after = spread(old, "edges"), spread(new, "edges")
    edges = changes.edges
    at = edges.topic, words.get_indexer(edges.word), words.get_indexer(edges.neighbor)
    in_old, in_new = (words.isin(model.dataset.word.values) for model in (old, new))
    assert len(edges) == np.sum(np.sign(before) != np.sign(after)) / 2 > 10
    assert not (in_old & in_new)[np.r_[at[1], at[2]]].all()
    found = changes.words.groupby("change").word.agg(set)
    assert set(words[in_old & ~in_new]) == found["left"]
    assert set(words[in_new & ~in_old]) == found.get("entered", set())
    np.testing.assert_allclose(edges[["old_weight", "new_weight"]].T, [before[at], after[at]])
    kinds = np.select([before[at] == 0, after[at] == 0], ["appeared", "vanished"], "changed sign")
    assert list(edges.change) == list(kinds)
    strength = np.maximum(*(np.abs(spread(model, "strength")[at]) for model in (old, new)))
    np.testing.assert_allclose(edges.strength, strength)
    novelty = strength * abs(after[at] - before[at]) / np.maximum(abs(before[at]), abs(after[at]))
    assert novelty[np.lexsort((-novelty, edges.topic))] == pytest.approx(novelty)

    shares = [
        model.dataset.share.compute().reindex(word=words, fill_value=0) for model in (old, new)
    ]
    np.testing.assert_allclose(
        changes.topics.word_shift, abs(shares[1] - shares[0]).sum("word") / 2
    )
    moved = new.dataset.weights.mean("document") - old.dataset.weights.mean("document")
    np.testing.assert_allclose(changes.topics.prevalence_change, moved)


def test_compare_a_sign_and_a_model_with_itself(model):
    edges = np.array([[[0, 0.2], [0.2, 0]]])
    old, new = (
        dask_apm.from_parameters(np.zeros((1, 2)), sign * edges, mean_length=5, words=["a", "b"])
        for sign in (1, -1)
    )
    assert list(dask_apm.compare(old, new).edges.change) == ["changed sign"]
    same = dask_apm.compare(model, model)
    assert same.edges.empty
    assert not same.topics.word_shift.any()
    with pytest.raises(dask_apm.Error, match="the models have 1 and 3"):
        dask_apm.compare(old, model)
