"""The same model on any scheduler and in any memory, and what a running fit shows."""

import gc
import io
import os
import re
import sys
import time
import warnings
import weakref
from functools import partial
from typing import NamedTuple

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import get_task_stream
from helpers import cluster
from helpers.cluster import loopback_client
from helpers.groups import with_columns
from helpers.ingest import contents
from helpers.models import assert_same_model, planted_corpus

import dask_apm
from dask_apm.engine.cluster import ClusterRunner
from dask_apm.engine.plan import Plan, Ranges, plan_step
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import tasks_over
from dask_apm.fitting.poisson import alternation
from dask_apm.fitting.solver.passes import Designs, Passes, Placement
from dask_apm.formulas.pieces import settled

# A few rounds, cold and warm, take every path that many would.
fit = partial(cluster.fit, max_iter=2, tol=0.05)
quick_fit = partial(fit, max_words=32)


@pytest.fixture(scope="module")
def client():
    with loopback_client() as client:
        yield client


@pytest.fixture(scope="module")
def threads_client():
    """Its workers are threads of this process, which start at once."""
    with loopback_client(processes=False) as client:
        yield client


@pytest.fixture(scope="module")
def expected(tiled):
    with warnings.catch_warnings(action="ignore", category=dask_apm.FitWarning):
        return quick_fit(tiled)


@pytest.fixture
def small_ranges(monkeypatch):
    """Even a small corpus is summed in as many ranges as its tiles allow."""
    monkeypatch.setattr(Ranges, "of", lambda n, *_: Ranges(range(n), n.bit_length() - 1))


def change_plans(monkeypatch, **changes):
    monkeypatch.setattr(alternation, "plan_step", lambda *a: plan_step(*a)._replace(**changes))


def workers_that_ran(stream, name):
    return {record["worker"] for record in stream.data if str(record["key"]).startswith(name)}


def test_same_model_with_any_threads_and_memory(tiled, expected, unfinished):
    with dask.config.set(num_workers=5):
        assert_same_model(quick_fit(tiled, memory="60MB"), expected, 0)


def test_same_model_on_a_cluster(tiled, expected, threads_client, unfinished):
    with get_task_stream(threads_client) as stream:
        assert_same_model(quick_fit(tiled, client=threads_client), expected, 0)
    assert workers_that_ran(stream, "phi_step")


@pytest.mark.usefixtures("small_ranges", "unfinished")
def test_same_bits_when_threads_take_ranges_of_documents(tiled):
    """Sixteen words are one block, so that a second thread has nothing to do but take a range."""
    with dask.config.set(num_workers=1):
        whole = fit(tiled, max_words=16)
    with dask.config.set(num_workers=7):
        assert_same_model(fit(tiled, max_words=16), whole, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "variant"), [("apm", "robust"), ("apm", "paper"), ("pmrf-mixture", "robust")]
)
def test_same_model_everywhere(tiled, client, model, variant, unfinished):
    options = {"model": model, "variant": variant}
    expected = fit(tiled, **options)
    with get_task_stream(client) as stream:
        assert_same_model(fit(tiled, client=client, **options), expected)
    assert len(workers_that_ran(stream, "phi_step")) == 2
    with dask.config.set(num_workers=5):
        assert_same_model(fit(tiled, **options), expected)
    assert_same_model(fit(tiled, memory="20MB", **options), expected)


@pytest.mark.slow
def test_same_evidence_and_contrast_everywhere(model, client, tmp_path):
    counts = planted_corpus(n_documents=5000, n_words=40, n_edges=6, seed=1).counts  # Two tiles.
    rows = np.arange(len(counts))
    corpus = with_columns(counts, tmp_path / "corpus", party=rows % 2, author=rows % 37)
    graph = partial(model.graph, min_z=0, corpus=corpus, cluster="author")
    contrast = partial(dask_apm.contrast, model, corpus, "party", cluster="author")
    with get_task_stream(client) as stream, warnings.catch_warnings(action="ignore"):
        assert graph(client=client).equals(graph())
        here, there = contrast(), contrast(client=client)
    assert len(here.edges)
    assert here.edges.equals(there.edges)
    assert here.words.equals(there.words)
    assert workers_that_ran(stream, "sum_pairs")
    assert workers_that_ran(stream, "tally")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:no number of topics")
def test_same_choice_of_topics_everywhere(corpus, client):
    choose = partial(dask_apm.choose_topics, corpus, [2, 3], penalty=0.05, progress=False)
    with get_task_stream(client) as stream:
        assert choose(client=client).equals(choose())
    assert workers_that_ran(stream, "half_topics")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"model": "lpmrf", "penalty": "auto", "max_iter": 2},
        {"model": "lpmrf-mixture", "variant": "paper", "length_scale": 2, "max_iter": 1},
    ],
    ids=["robust", "paper"],
)
def test_same_fixed_length_model_everywhere(tiled, client, options, monkeypatch, unfinished):
    monkeypatch.setattr("dask_apm.fitting.common.holdout.SAMPLE_ENTRIES", 50_000)
    expected = fit(tiled, **options)
    with get_task_stream(client) as stream:
        assert_same_model(fit(tiled, client=client, **options), expected)
    for name in ("regress_block", "run_chains", "move_documents"):
        assert len(workers_that_ran(stream, name)) == 2
    with dask.config.set(num_workers=5):
        assert_same_model(fit(tiled, memory="20MB", **options), expected)

    for function, argument in [(dask_apm.log_partition, [9]), (dask_apm.perplexity, tiled)]:
        here, there = (function(expected, argument, n_chains=6, client=c) for c in (None, client))
        assert here.identical(there)
    assert not (expected.sample(40) != expected.sample(40, client=client)).nnz


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "auto", "max_iter": 2},
        {"variant": "paper", "max_iter": 2},
        {"model": "lpmrf-mixture", "length_scale": 2, "max_iter": 1},
    ],
    ids=["robust", "paper", "fixed-length"],
)
@pytest.mark.usefixtures("small_ranges", "unfinished")
def test_same_bits_when_workers_take_ranges_of_documents(tiled, client, options):
    small = partial(fit, tiled, max_words=16, **options)
    with dask.config.set(num_workers=1):
        whole = small()
    with get_task_stream(client) as stream:
        assert_same_model(small(client=client), whole, 0)
    assert len(workers_that_ran(stream, "sum_range")) == 2
    with dask.config.set(num_workers=7):
        assert_same_model(small(), whole, 0)


@pytest.mark.slow
def test_workers_keep_a_range_of_tiles_from_pass_to_pass(client):
    def decode(tile):
        return tile, os.getpid(), time.time_ns(), np.zeros(10**7, np.uint8)

    class Origins:
        """A pass that tells, by tile, which process decoded it and when."""

        dtype = np.int64
        batches = staticmethod(lambda *_: [(None, None)])
        size = staticmethod(lambda _: 8)
        finish = staticmethod(lambda _, sums: sums.reshape(2, 4))

        def add(self, design, _, sums):
            sums[design[0] :: 4] = design[1:3]

    plan = Plan(Ranges(range(4), 1), keeps_tiles=True, by_range=True, batch_bytes=1, n_blocks=1)
    passes = Passes(Designs("tiles", decode), Placement(plan, ClusterRunner(client=client)))
    first, second = (passes.run(Origins(), None)[0][1] for _ in range(2))
    assert set(first[0]) == set(client.run(os.getpid).values())
    np.testing.assert_array_equal(first, second)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*near copies")
def test_same_default_fit_everywhere(tiled, client):
    fit = partial(dask_apm.fit, tiled, 14, progress=False)
    assert_same_model(fit(client=client), fit(), 0)


@pytest.mark.slow
def test_same_penalty_path_everywhere(tiled, client, monkeypatch, unfinished):
    monkeypatch.setattr("dask_apm.fitting.common.holdout.SAMPLE_ENTRIES", 50_000)
    expected, found = (
        fit(tiled, penalty="auto", max_iter=1, **options)
        for options in ({}, {"client": client, "memory": "20MB"})
    )
    assert_same_model(found, expected)
    pd.testing.assert_frame_equal(
        *(m.penalty_path.drop(columns="seconds") for m in (found, expected))
    )


@pytest.mark.slow
def test_same_scores_on_a_cluster(tiled, client, unfinished):
    model = fit(tiled, penalty=0.03, max_iter=1)
    rated = pd.DataFrame({"word": range(69), "neighbor": range(1, 70), "score": range(69)})
    for evaluate, data, name in [
        (dask_apm.word_prediction, tiled, "predict_words"),
        (dask_apm.pseudo_likelihood, tiled, "score_span"),
        (dask_apm.coherence, tiled, "count_meetings"),
        (dask_apm.evocation, rated, "pick_pairs"),
    ]:
        with get_task_stream(client) as stream:
            result = evaluate(model, data, client=client)
        assert result.identical(evaluate(model, data))
        assert workers_that_ran(stream, name)


@pytest.mark.slow
def test_same_model_when_every_word_is_a_batch(tiled, monkeypatch, unfinished):
    expected = fit(tiled, max_words=20)
    change_plans(monkeypatch, batch_bytes=1)
    assert_same_model(fit(tiled, max_words=20), expected)


@pytest.mark.slow
def test_same_model_however_the_corpus_was_cut(expected, large, tmp_path, unfinished):
    corpus = dask_apm.ingest(da.from_array(large, (2500, 30)), tmp_path / "other")
    assert_same_model(quick_fit(corpus), expected, 0)


@pytest.mark.slow
def test_tiles_are_decoded_once_while_they_fit(tiled, monkeypatch, unfinished):
    def noted(*given, **options):
        design = build(*given, **options)
        built.append(weakref.ref(design.offsets))
        return design

    built, build = [], settled.build_owned_design
    monkeypatch.setattr(settled, "build_owned_design", noted)
    with dask.config.set(num_workers=1):
        fit(tiled, max_iter=1)
        assert len(built) == 3
        change_plans(monkeypatch, keeps_tiles=False, n_blocks=1)
        fit(tiled, max_iter=1)
    assert len(built) > 30
    assert all(offsets() is None for offsets in built)


@pytest.mark.slow
def test_the_current_client_and_relative_paths(large, client, tmp_path, monkeypatch, unfinished):
    monkeypatch.chdir(tmp_path)  # The workers stay where they were.
    da.from_array(large, (3000, -1)).to_zarr("plain.zarr")
    with client.as_current(), get_task_stream(client) as stream:
        model = fit("plain.zarr", out="model.zarr")
    assert workers_that_ran(stream, "write_segments")
    assert_same_model(model, fit(large))
    weights = model.transform("plain.zarr")
    np.testing.assert_array_equal(weights.compute(scheduler=client), weights.compute())


def test_an_error_on_a_worker_reaches_the_caller(large, threads_client, tmp_path):
    bad = large.copy()
    bad[8000, 41] = -2
    with pytest.raises(dask_apm.Error, match="row 8000, column 41"):
        dask_apm.ingest(da.from_array(bad, (3000, 30)), tmp_path / "store", client=threads_client)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("convert", [iter, lambda texts: db.from_sequence(texts, npartitions=4)])
def test_text_is_split_on_the_workers(convert, client, ingest):
    texts = [f"Word{number % 700} and café{number % 13}" for number in range(20_000)]
    with get_task_stream(client) as stream:
        corpus = ingest(convert(texts), client=client, tokenizer=lambda text: text.split())
    assert workers_that_ran(stream, "count_batches")
    assert contents(corpus) == contents(ingest(texts, tokenizer=str.split))
    ingest.refuses(convert([*texts, b"bytes", *texts]), "neither a string", client=client)


@pytest.mark.slow
def test_a_store_that_workers_cannot_see(tiled, client):
    with pytest.raises(dask_apm.Error, match="a worker cannot see memory://"):
        fit(tiled, client=client, out="memory://only-here/model")
    corpus = dask_apm.ingest(np.ones((9, 9)), "memory://only-here/corpus")
    with pytest.raises(dask_apm.Error, match="a worker cannot see memory://"):
        fit(corpus, client=client)
    with pytest.raises(dask_apm.Error, match="this process cannot see it"):
        corpus.counts.compute(scheduler=client)


@pytest.mark.slow
def test_persisting_the_weights_of_a_plain_array(model, counts, corpus, client):
    with client.as_current():
        persisted = client.persist(model.transform(counts, words=corpus.words).data)
    gc.collect()
    np.testing.assert_array_equal(client.compute(persisted).result(), model.transform(corpus))


@pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning")
@pytest.mark.parametrize("options", [{}, {"model": "multinomial-mixture", "variant": "paper"}])
def test_no_task_of_a_tile_depends_on_all_tiles(corpus, options, monkeypatch, unfinished):
    """Each task carries its ancestors, so the driver's memory would grow with the tiles squared."""
    compute, graphs = Runner.compute, []

    def watched(runner, tasks):
        graphs.append({key_split(key) for task in tasks for key in task.dask})
        return compute(runner, tasks)

    monkeypatch.setattr(Runner, "compute", watched)
    fit(corpus, max_iter=1, **options)
    found = {frozenset(names & {"sample_tile", "store_start"}) for names in graphs}
    assert sorted(map(list, found)) == [[], ["sample_tile"], ["store_start"]]


def test_a_sum_holds_few_parts_at_once():
    class Part(NamedTuple):
        value: np.ndarray

    alive, counted = weakref.WeakValueDictionary(), []

    def part(number):
        alive[number] = value = np.array([number])
        counted.append(len(alive))
        return Part(value)

    with dask.config.set(num_workers=1):
        assert Runner().sum(tasks_over(part, range(500))).value == sum(range(500))
    assert max(counted) < 30


def test_log_lines_off_a_terminal(corpus, capsys, unfinished):
    fit(corpus, variant="paper", tol=0, progress=True)
    out, err = capsys.readouterr()
    assert re.findall(r"iteration (\d)/2: objective", err) == ["1", "2"]
    assert out == ""
    assert "\r" not in err
    fit(corpus, variant="paper")
    assert capsys.readouterr() == ("", "")


def test_a_bar_on_a_terminal(corpus, monkeypatch, unfinished):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    fit(corpus, max_iter=2, progress=True)
    assert re.search(r"\rfitting weights +\|.*\| 1/2", sys.stderr.getvalue())
