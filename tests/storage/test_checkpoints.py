"""A fit that is stopped in any way goes on, with the same call, to the same model."""

import contextlib
import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import warnings

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import slow
from helpers.cluster import files_of, interrupt, wait_until
from helpers.stores import assert_identical

import dask_apm
from dask_apm.errors import StoreError
from dask_apm.storage import versions
from dask_apm.storage.checkpoints import Checkpoint, latest_record
from dask_apm.storage.location import Location

pytestmark = [
    pytest.mark.usefixtures("unfinished"),
    pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning"),
]


def fit(corpus, n_topics=2, **options):
    defaults = {"max_iter": 2, "penalty": 0.02, "max_words": 12, "progress": False}
    return dask_apm.fit(corpus, n_topics, **defaults | options)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def on_save(monkeypatch):
    """Call a function after each save of a new position."""
    save = Checkpoint.save

    def install(function):
        def saving(self, position, states):
            is_new = position is not self.record.position
            save(self, position, states)
            if is_new:
                function()

        monkeypatch.setattr(Checkpoint, "save", saving if function else save)

    return install


@pytest.fixture(scope="module")
def undisturbed(corpus):
    with warnings.catch_warnings(action="ignore"):
        return fit(corpus)


@pytest.fixture(scope="module")
def stopped_once(corpus, tmp_path_factory):
    def saving(self, position, states):
        save(self, position, states)
        if position:
            interrupt()

    save, out = Checkpoint.save, tmp_path_factory.mktemp("stopped") / "model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "save", saving)
        with pytest.raises(KeyboardInterrupt):
            fit(corpus, out=out)
    return out


@pytest.fixture
def stopped(stopped_once, out):
    """A fit that was stopped after its first checkpoint."""
    return shutil.copytree(stopped_once, out)


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 3},
        slow({"penalty": "auto"}),
        slow({"variant": "paper"}),
        slow({"model": "pmrf-mixture"}),
        slow({"model": "lpmrf", "max_iter": 2}),
        slow({"model": "lpmrf-mixture", "variant": "paper", "length_scale": 2, "max_iter": 2}),
        slow({"model": "multinomial", "penalty": "auto"}),
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_stopped_at_every_checkpoint(corpus, out, on_save, options):
    options = {"max_iter": 3, "max_words": 40} | options
    expected, model, stops = fit(corpus, 3, **options), None, 0
    on_save(interrupt)
    while model is None:
        try:
            model = fit(corpus, 3, out=out, **options)
        except KeyboardInterrupt as error:
            stops += 1
            notes = error.__notes__
        assert stops < 40
        assert len(list(out.glob("checkpoint/records/*/"))) == (model is None)
    assert "The same call resumes" in notes[0]
    assert stops >= len(expected.history)
    assert_identical(model, expected)
    assert not (out / "checkpoint").exists()
    assert len(list(out.glob("data/*/"))) == 1


def test_another_call_touches_nothing(stopped, corpus, counts):
    before, swapped = files_of(stopped), counts[[1, 0, *range(2, len(counts))]]
    for store, options, message in [
        (corpus, {"seed": 4}, r"unfinished fit with seed=0 \(not 4\)"),
        (corpus, {"init": np.ones((len(counts), 2))}, "another init"),
        (swapped, {"words": corpus.words}, "another corpus"),
    ]:
        with pytest.raises(dask_apm.Error, match=message):
            fit(store, out=stopped, **options)
        assert files_of(stopped) == before
    with pytest.raises(dask_apm.Error, match="holds no finished model"):
        dask_apm.open_model(stopped)
    assert_identical(fit(corpus, out=stopped, seed=4, overwrite=True), fit(corpus, seed=4))


def test_edited_code_does_not_resume(stopped, corpus, undisturbed, capsys):
    (file,) = stopped.glob("checkpoint/records/*/zarr.json")
    record = json.loads(file.read_text())
    call = record["attributes"]["call"]
    call["release"] = re.sub(r"\(source \w+\)", "(source edited)", call["release"])
    file.write_text(json.dumps(record))
    before = files_of(stopped)
    with pytest.raises(dask_apm.Error, match=r"other code: .*\(source edited\).*\(source \w+\)"):
        fit(corpus, out=stopped)
    assert files_of(stopped) == before
    assert_identical(fit(corpus, out=stopped, overwrite=True, progress=True), undisturbed)
    assert "Resuming" not in capsys.readouterr().err


def labelled(counts, corpus):
    ids = corpus.counts.id.values.tolist()
    return xr.DataArray(counts, {"document": ids, "word": corpus.words}, ("document", "word"))


def test_the_same_counts_in_another_form_resume(stopped, corpus, undisturbed, counts, capsys):
    model = fit(labelled(counts, corpus), out=stopped, memory="50MB", progress=True)
    assert "Resuming from the checkpoint" in capsys.readouterr().err
    np.testing.assert_array_equal(model.dataset.weights, undisturbed.dataset.weights)


def test_the_old_model_stays_until_the_new_one_is_finished(
    corpus, undisturbed, model_path, out, on_save
):
    old = dask_apm.open_model(model_path)
    old.save(out)
    on_save(interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(corpus, out=out, overwrite=True)
    assert_identical(dask_apm.open_model(out), old)
    on_save(None)
    assert_identical(fit(corpus, out=out, overwrite=True), undisturbed)


def test_a_second_process_takes_over(corpus, undisturbed, out, on_save):
    def rival():
        on_save(None)
        fit(corpus, out=out)

    on_save(rival)
    with pytest.raises(dask_apm.Error, match="another process has taken over"):
        fit(corpus, out=out)
    assert_identical(dask_apm.open_model(out), undisturbed)


def test_a_failure_at_the_commit_keeps_the_checkpoint(
    corpus, undisturbed, out, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.setattr(versions.Draft, "commit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit(corpus, out=out)
    assert_identical(fit(corpus, out=out, progress=True), undisturbed)
    assert "iteration 1/2" not in capsys.readouterr().err


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ESTALE, "stale")])
def test_a_failed_look_at_the_new_manifest_removes_nothing(
    corpus, undisturbed, out, failure, monkeypatch
):
    commit, stat = versions.Draft.commit, os.stat

    def failing(path, **options):
        if "manifests/1/" in str(path):
            monkeypatch.setattr(os, "stat", stat)
            raise failure
        return stat(path, **options)

    def committing(*arguments):
        version = commit(*arguments)
        monkeypatch.setattr(os, "stat", failing)
        return version

    monkeypatch.setattr(versions.Draft, "commit", committing)
    with pytest.raises(KeyboardInterrupt) if failure.args == () else contextlib.nullcontext():
        fit(corpus, out=out)
    assert_identical(dask_apm.open_model(out), undisturbed)


def test_stopped_after_the_commit_and_then_again(corpus, undisturbed, out, monkeypatch):
    for place in (Checkpoint, "remove"), (versions.Draft, "commit"):
        with monkeypatch.context() as patch:
            patch.setattr(*place, interrupt)
            with pytest.raises(KeyboardInterrupt):
                fit(corpus, out=out)
    assert_identical(fit(corpus, out=out), undisturbed)


def test_another_call_spares_a_fit_that_has_no_position_yet(corpus, undisturbed, out, on_line):
    def rival():
        assert not list(out.glob("checkpoint/states/*/"))
        with pytest.raises(dask_apm.Error, match="unfinished fit with seed=0"):
            fit(corpus, out=out, seed=5)

    on_line("Fitting 2 topics", rival)
    assert_identical(fit(corpus, out=out, progress=True), undisturbed)


def test_a_checkpoint_that_moves_on_while_the_counts_are_stored(
    stopped, corpus, undisturbed, counts
):
    def read(block):
        running = Checkpoint(root, latest_record(root))
        running.save(running.position, [running.states / name for name in running.record.states])
        return block

    root, source = Location.of(stopped), da.from_array(counts).map_blocks(read, meta=counts[:0])
    model = fit(labelled(source, corpus), out=stopped)
    np.testing.assert_array_equal(model.dataset.weights, undisturbed.dataset.weights)


@pytest.mark.parametrize(
    ("name", "is_ours"),
    [
        ("data/2024010112000000/notes.txt", False),
        ("data/2024010112000000/zarr.json", False),
        ("checkpoint/weights.pt", False),
        ("zarr.json.0123456789abcdef", True),
        ("data/0123456789abcdef/dask-apm-0123456789abcdef/batch", True),
        ("checkpoint/states/0123456789abcdef/tiles/0/weights/c/0/0", True),
    ],
)
def test_only_the_leavings_of_a_writer_are_written_over(corpus, model, out, name, is_ours):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("{}")
    if is_ours:
        model.save(out)
        assert_identical(dask_apm.open_model(out), model)
    else:
        with pytest.raises(dask_apm.Error, match="not a model store"):
            fit(corpus, out=out, overwrite=True)
        assert (out / name).read_text() == "{}"


def test_a_damaged_checkpoint_is_named(stopped, corpus):
    chunks = [path for path in stopped.glob("checkpoint/states/*/**/c/**/*") if path.is_file()]
    max(chunks, key=lambda path: path.stat().st_size).unlink()
    with pytest.raises(StoreError, match="checkpoint") as failed:
        fit(corpus, out=stopped)
    assert "To start again, remove" in failed.value.__notes__[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "status", "flags"),
    [
        (signal.SIGKILL, -9, []),
        (signal.SIGINT, 130, ["--workers", "2"]),
        (signal.SIGTERM, 143, []),
    ],
)
def test_a_signal_to_the_command(corpus, out, number, status, flags, capsys):
    store = corpus._stored.version.root.url
    command = [sys.executable, "-m", "dask_apm", "fit", store, out, *flags]
    command += ["--n-topics", "3", "--penalty", "0.02", "--max-iter", "8", "--tol", "1e-6"]
    command += ["--max-words", "40"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as driver:
        wait_until(lambda: list(out.glob("checkpoint/records/*[3-9]/zarr.json")))
        os.killpg(driver.pid, number)  # As a terminal does: to the workers too.
        said = driver.communicate(timeout=100)[1]
    assert driver.returncode == status
    assert "Traceback" not in said
    model = fit(corpus, 3, out=out, max_words=40, max_iter=8, tol=1e-6, progress=True)
    assert "Resuming from the checkpoint after iteration" in capsys.readouterr().err
    assert_identical(model, fit(corpus, 3, max_words=40, max_iter=8, tol=1e-6))
    assert len(list(out.glob("data/*/"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("tol", ["auto", 0])
def test_a_fit_resumes_from_every_checkpoint_in_turn(corpus, out, on_save, tol):
    options = {"max_iter": 3, "tol": tol, "n_topics": 3, "max_words": 40}
    expected = fit(corpus, **options)
    on_save(interrupt)
    for _ in range(len(expected.history) + 1):
        with pytest.raises(KeyboardInterrupt):
            fit(corpus, out=out, **options)
    on_save(None)
    assert_identical(fit(corpus, out=out, **options), expected)
