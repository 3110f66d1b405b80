"""The memory plan: what it promises, what it refuses, and what a dry run shows."""

import re
import tracemalloc

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from helpers.cluster import fit
from helpers.models import assert_same_model

import dask_apm
from dask_apm.cli import main
from dask_apm.engine.memory import Needs, Resources
from dask_apm.engine.plan import Load, Ranges, deal_blocks, plan_step
from dask_apm.errors import TooLargeError


def test_blocks_are_balanced():
    blocks = deal_blocks(np.array([1, 9, 2, 8, 5]), 2)
    assert [block.tolist() for block in blocks] == [[3, 4], [0, 1, 2]]
    zipf = 1000 / np.arange(10, 5010)
    blocks = deal_blocks(zipf, 16)
    assert sorted(np.concatenate(blocks)) == list(range(5000))
    assert max(zipf[block].sum() for block in blocks) < 1.001 * zipf.sum() / 16


def test_a_plan_stays_within_its_memory():
    random, seen = np.random.default_rng(0), set()
    for _ in range(500):
        n_tiles, n_words, entries, threads, processes = (
            int(most ** random.random()) for most in (3000, 20_000, 10**6, 16, 100)
        )
        ranges = Ranges.of(n_tiles, n_tiles * entries, n_words)
        load = Load(ranges, n_words, 6, 20 * entries * n_tiles, 20 * entries, entries)
        memory = int(threads * load.least_bytes * 100 ** random.random())
        plan = plan_step(Resources(threads * processes, threads, processes, 10**14, memory), load)
        per_thread = load.decoding_bytes + (ranges.depth + 1) * plan.batch_bytes
        if plan.by_range:
            waiting = np.log2(max(1, ranges.n_ranges / (threads * processes)))  # in one branch
            per_thread = load.decoding_bytes + (3 + waiting) * plan.batch_bytes
            if processes > 1 and plan.batch_bytes > load.panel_bytes:  # which cannot shrink
                per_thread += 3 * plan.batch_bytes  # in transit
        n_tasks = plan.n_blocks * (ranges.n_ranges if plan.by_range else 1)
        share = min(1, -(-n_tasks // processes) / ranges.n_ranges) if plan.by_range else 1
        if not (plan.keeps_tiles and ranges.depth) or plan.by_range:
            assert plan.keeps_tiles * share * load.all_tiles + threads * per_thread <= memory
        assert n_tasks >= min(threads * processes, load.n_panels * ranges.n_ranges)
        seen.add((plan.keeps_tiles, plan.by_range))
    assert len(seen) == 4


def test_a_refusal_names_the_limit_that_is_enough():
    needs = Needs(300 * 10**6, remedy="lower max_words")
    with pytest.raises(TooLargeError) as refused:
        needs.require(Resources(4, 2, 2, 750 * 10**6), "a worker")
    assert str(refused.value) == (
        "the job needs a memory limit of 1.3GB for each process, and a worker has 750MB; give it "
        "more memory, or give each worker fewer threads, or lower max_words"
    )
    needs.require(Resources(4, 2, 2, 1300 * 10**6), "a worker")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["apm", "multinomial-mixture"])
def test_the_memory_that_a_refusal_names_is_enough(tiled, tmp_path, model, unfinished):
    options = {"model": model, "max_iter": 1, "penalty": 0.02 if model == "apm" else "auto"}
    expected = fit(tiled, **options)
    with pytest.raises(TooLargeError, match="raise the memory option") as refused:
        fit(tiled, memory="1MB", out=tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())
    needed, peaks = re.search(r"needs (\d+MB)", str(refused.value))[1], []

    def note_peak(*_):
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    tracing = Callback(pretask=lambda *_: tracemalloc.start(), posttask=note_peak)
    with dask.config.set(num_workers=1), tracing:
        assert_same_model(fit(tiled, memory=needed, **options), expected)
    assert max(peaks) <= dask.utils.parse_bytes(needed) <= 4 * max(peaks)


def test_an_evaluation_that_cannot_fit_is_refused(model, corpus, monkeypatch):
    monkeypatch.setattr("dask_apm.engine.runner.machine_memory", lambda: 400 * 10**6)
    for evaluate in (dask_apm.word_prediction, dask_apm.pseudo_likelihood, dask_apm.coherence):
        with pytest.raises(TooLargeError, match="this machine has 400MB"):
            evaluate(model, corpus)


@pytest.fixture
def dry_run(tmp_path, capsys):
    def run(store, *flags):
        assert main(["fit", str(store), str(tmp_path / "model"), "--dry-run", *flags]) == 0
        assert not (tmp_path / "model").exists()
        return capsys.readouterr().out

    return run


def test_a_dry_run(tiled, dry_run):
    shown = dry_run(tiled, "--memory", "200MB")
    assert "9,000" in shown
    assert "200MB" in shown
