"""A rename among a store's other versions and writers."""

import contextlib
import itertools
import json
import os

import pytest
from helpers import slow
from helpers.cluster import files_of
from helpers.faults import Bucket, Faults
from helpers.kills import append
from helpers.models import released_stores
from helpers.rivals import at_the_last_moment, meanwhile
from helpers.stores import assert_identical

import dask_apm
from dask_apm.storage import versions
from dask_apm.storage.versions import Draft


@pytest.fixture
def path(folder):
    """Of a model that is behind its corpus."""
    return folder / "model"


def refit(path, **options):
    return dask_apm.refit(path.parent / "corpus", path, **{"progress": False, **options})


def rename(path, names):
    return dask_apm.open_model(path).rename(names)


def numbers(path):
    return sorted(int(folder.name) for folder in path.glob("manifests/*/"))


def n_folders(path):
    return len(list(path.glob("data/*/")))


def test_a_rename_adds_a_manifest_and_nothing_else(tmp_path):
    path = released_stores(1, tmp_path) / "apm"
    before = set(path.rglob("*"))
    model = rename(path, {1: "Weather"})
    assert set(path.rglob("*")) ^ before == {path / "manifests/3", path / "manifests/3/zarr.json"}
    manifest = json.loads((path / "manifests/3/zarr.json").read_text())["attributes"]
    assert [topic.get("name") for topic in manifest["topics"]] == [None, "Weather"]
    assert manifest["format_version"] == 3
    assert_identical(model, dask_apm.open_model(path, version=2))
    model.save(tmp_path / "saved")
    assert dask_apm.open_model(tmp_path / "saved").names == model.names


def test_names_last_and_take_no_version_s_place(path, capsys):
    first = dask_apm.open_model(path)
    rename(path, {0: "Oil"}).rename({1: "Tax"})
    first.save(path)  # It is still the latest fit.
    assert refit(path, keep=2, progress=True).names == ["Oil", "Tax"]
    said = capsys.readouterr().err
    assert "Version 3 to 4: " in said
    assert "Topic 1 (Tax): " in said
    rename(path, {0: "Gas"})
    assert refit(path, keep=2).names == ["Gas", "Tax"]  # There is nothing to do.
    assert (numbers(path), n_folders(path)) == ([1, 2, 3, 4, 5], 2)

    first.save(path, overwrite=True)
    rolled_back = dask_apm.open_model(path)
    assert rolled_back.names == ["Gas", "Tax"]
    assert_identical(rolled_back, first)
    assert refit(path, keep=3).names == ["Gas", "Tax"]
    assert (numbers(path), n_folders(path)) == ([4, 5, 6, 7], 3)


def test_only_the_latest_fit_can_be_renamed(path):
    old = dask_apm.open_model(path)
    refit(path)
    before = files_of(path)
    with pytest.raises(
        dask_apm.Error, match=r"this is version 1 .* another fit as version 2; open"
    ):
        old.rename({0: "Oil"})
    assert files_of(path) == before


@pytest.mark.parametrize(
    "moment", [slow("before the draft"), slow("Using penalty"), "at the commit"]
)
def test_a_rename_during_a_refit(path, refitted, monkeypatch, on_line, moment):
    def rival():
        rename(path, {0: "Oil"}).rename({1: "Tax"})

    if moment == "before the draft":
        meanwhile(monkeypatch, versions, "next_number", rival)
    elif moment == "at the commit":
        at_the_last_moment(monkeypatch, rival)
    else:
        on_line(moment, rival)
    model = refit(path, keep=1, progress=True)
    assert model.names == dask_apm.open_model(path).names == ["Oil", "Tax"]
    assert_identical(model, refitted)
    assert (numbers(path), n_folders(path)) == ([4], 1)
    assert model._stored.manifest["changes"]["new_version"] == 4
    assert sorted(os.listdir(path)) == ["data", "manifests", "zarr.json"]


@pytest.mark.parametrize("n_refits", [1, slow(2)])
def test_a_refit_that_ends_during_a_rename(path, monkeypatch, n_refits):
    """The second re-fit removes the very manifest that would have refused the rename."""

    def rival():
        for _ in range(n_refits):
            refit(path, keep=1)
            if n_refits > 1 and numbers(path) == [2]:
                append(path.parent)

    at_the_last_moment(monkeypatch, rival)
    with pytest.raises(FileExistsError, match="another process wrote"):
        rename(path, {0: "Oil"})
    assert (numbers(path), n_folders(path)) == ([1 + n_refits], 1)
    assert rename(path, {0: "Oil"}).names[0] == "Oil"


def test_two_renames_at_once(path, monkeypatch):
    at_the_last_moment(monkeypatch, lambda: rename(path, {1: "Tax"}))
    assert rename(path, {0: "Oil"}).names == ["Oil", "Tax"]
    at_the_last_moment(monkeypatch, lambda: rename(path, {1: "Gas"}))
    with pytest.raises(ValueError, match="both be called 'Gas'"):
        rename(path, {0: "Gas"})
    assert (dask_apm.open_model(path).names, n_folders(path)) == (["Oil", "Gas"], 1)


@pytest.mark.parametrize("job", ["refit", slow("init")])
def test_a_checkpoint_outlasts_a_rename(path, on_line, capsys, unfinished, job):
    def run():
        options = {"tol": 0, "max_iter": 3, "progress": True}
        if job == "refit":
            return refit(path, **options)
        corpus, out = path.parent / "corpus", path.parent / "other"
        return dask_apm.fit(corpus, 2, penalty=0.03, init=path, out=out, **options)

    def stop():
        raise KeyboardInterrupt

    on_line("iteration 2/", stop)
    with pytest.raises(KeyboardInterrupt):
        run()
    rename(path, {0: "Oil"})
    capsys.readouterr()
    assert (run().names[0] == "Oil") == (job == "refit")
    assert "Resuming" in capsys.readouterr().err


def test_a_new_fit_in_its_place_is_not_lost_and_takes_no_names(path, monkeypatch):
    meanwhile(monkeypatch, Draft, "commit", lambda: rename(path, {0: "Oil"}))
    options = {"model": "multinomial", "overwrite": True, "progress": False}
    assert dask_apm.fit(path.parent / "corpus", 1, out=path, **options).names != ["Oil"]
    assert (numbers(path), n_folders(path)) == ([3], 1)


@pytest.mark.slow
def test_a_rename_that_returns_took_effect_and_one_that_raises_did_not(path, tmp_path):
    storage, outcomes = Bucket(tmp_path), set()
    dask_apm.open_model(path).save(storage.url)
    with storage.undone(), storage.failing(Faults()) as rehearsal:
        rename(storage.url, {0: "Oil"})
    for at, when in itertools.product(range(len(rehearsal.calls)), ["before", "after"]):
        with storage.undone():
            is_done, chosen = False, {at: when}
            faults = Faults(lambda n, *_, chosen=chosen: chosen.get(n))
            with storage.failing(faults), contextlib.suppress(dask_apm.Error):
                is_done = bool(rename(storage.url, {0: "Oil"}))
            assert (
                dask_apm.open_model(storage.url).top_words(1).get("name") is not None
            ) == is_done
            outcomes.add(is_done)
    assert outcomes == {True, False}
