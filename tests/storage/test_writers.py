"""Appends and re-fits that are killed, or that meet another process at the same store."""

import json
import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from helpers import ROOT, slow
from helpers.ingest import contents
from helpers.kills import JOBS, append, refit
from helpers.rivals import meanwhile
from helpers.stores import assert_identical

import dask_apm
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.storage import versions
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft


def held(job, folder):
    if job is append:
        return contents(dask_apm.open_corpus(folder / "corpus"))
    model = dask_apm.open_model(folder / "model")._stored  # A dataset takes far longer to build.
    arrays = [model.by_document("weights", 0), model.by_document("id", 0), model.by_word("nodes")]
    for topic in model.topics:
        arrays += [model.matrix("coefficients", topic).toarray(), *model.evidence(topic)]
    return [array.tolist() for array in arrays]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("job", JOBS)
def test_sigkill_leaves_the_old_version_or_the_new(started, tmp_path, job):
    command = [sys.executable, "-m", "helpers.kills", job, started, tmp_path]
    result = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [-signal.SIGKILL] * 50

    job, seen = JOBS[job], []
    old, new = held(job, started), held(job, tmp_path / "whole")
    assert old != new
    for folder in tmp_path.glob("killed-*"):
        seen.append([old, new].index(held(job, folder)))
        job(folder)
        assert held(job, folder) == new
    assert (len(seen), set(seen)) == (50, {0, 1})


def test_of_two_appends_the_later_is_refused(folder, monkeypatch):
    def rival():
        dask_apm.ingest([["rival"]], folder / "corpus", ids=["rival"], append=True)

    n_before = dask_apm.open_corpus(folder / "corpus").n_documents
    meanwhile(monkeypatch, Draft, "commit", rival)
    with pytest.raises(FileExistsError, match="another process wrote"):
        append(folder)
    assert contents(dask_apm.open_corpus(folder / "corpus"))[2]["id"][n_before:] == ["rival"]
    assert contents(append(folder))[2]["id"][n_before:] == ["rival", "next"]


def test_an_append_that_is_compacted_at_once_has_still_won(folder, monkeypatch):
    def make_group(location, attributes=None):
        is_made = original(location, attributes)
        if location.parent.name == "manifests" and waiting:
            dask_apm.compact(waiting.pop())
        return is_made

    original, waiting = versions.make_group, [folder / "corpus"]
    monkeypatch.setattr(versions, "make_group", make_group)
    assert append(folder).n_documents == 141
    assert contents(dask_apm.open_corpus(folder / "corpus"))[2]["id"][-1] == "next"
    assert len(list(folder.glob("corpus/*/*/"))) == 2


@pytest.mark.parametrize("action", ["open", "append"])
def test_a_version_that_is_replaced_just_after_it_was_listed(tmp_path, monkeypatch, action):
    def add(name):
        return dask_apm.ingest([["word"]], tmp_path, ids=[name], append=True)

    def stale_names(folder):
        listed = names(folder)
        if folder.name == "manifests" and waiting:
            add(waiting.pop())
        return listed

    add("first")
    names, waiting = Location.names, ["rival"]
    monkeypatch.setattr(Location, "names", stale_names)
    if action == "open":
        assert contents(dask_apm.open_corpus(tmp_path))[2]["id"] == ["first", "rival"]
    else:
        assert contents(add("next"))[2]["id"] == ["first", "rival", "next"]


@pytest.mark.parametrize("moment", ["Using penalty", slow("commit")])
def test_of_two_refits_one_is_refused(folder, refitted, monkeypatch, on_line, moment):
    when = partial(meanwhile, monkeypatch, Draft) if moment == "commit" else on_line
    when(moment, lambda: refit(folder))
    with pytest.raises(dask_apm.Error, match="another"):
        refit(folder, progress=True)
    assert_identical(dask_apm.open_model(folder / "model"), refitted)
    assert sorted(os.listdir(folder / "model")) == ["data", "manifests", "zarr.json"]


@pytest.mark.slow
def test_processes_that_append_at_once_lose_nothing(tmp_path):
    script = """
import sys, dask_apm
for number in range(12):
    while True:
        try:
            dask_apm.ingest([["word"]], sys.argv[1], ids=[f"{sys.argv[2]}{number}"], append=True)
            break
        except FileExistsError as error:
            assert "another process wrote" in str(error)
"""
    dask_apm.ingest([["word"]], tmp_path, ids=["first"])
    writers = [subprocess.Popen([sys.executable, "-c", script, tmp_path, name]) for name in "ab"]
    while any(writer.poll() is None for writer in writers):
        corpus = dask_apm.open_corpus(tmp_path)
        assert corpus.to_scipy().sum() == corpus.n_documents
    assert [writer.returncode for writer in writers] == [0, 0]
    ids = contents(dask_apm.open_corpus(tmp_path))[2]["id"]
    assert sorted(ids) == sorted(["first", *(f"{n}{i}" for n in "ab" for i in range(12))])


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
def test_a_fit_sees_only_the_documents_it_began_with(folder, monkeypatch):
    def many_appends():  # Enough to join the segments that the fit is reading.
        for ids in np.arange(600).reshape(10, 60):
            dask_apm.ingest(np.ones((60, 2)), store, words=["w0", "late"], ids=ids, append=True)

    store, options = folder / "corpus", {"penalty": 0.03, "max_iter": 1, "progress": False}
    expected = dask_apm.fit(store, 2, **options)
    meanwhile(monkeypatch, StoredCorpus, "tiles", many_appends)
    assert_identical(dask_apm.fit(store, 2, **options), expected)
    assert "late" in dask_apm.open_corpus(store).words
