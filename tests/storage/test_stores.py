"""Nothing is lost, and damage is an error rather than zeros."""

import copy
import gc
import itertools
import json
import pickle
import re
import shutil
import tempfile
import warnings
from functools import partial

import numpy as np
import pytest
import zarr
from helpers import slow
from helpers.cluster import files_of, interrupt
from helpers.stores import assert_identical

import dask_apm
from dask_apm.cli import commands
from dask_apm.cli.arguments import parse
from dask_apm.storage import arrays
from dask_apm.storage.location import Location
from dask_apm.storage.versions import draft, kind_of, make_group, open_version


def fit(corpus, **options):
    return dask_apm.fit(corpus, 1, penalty=0.03, progress=False, **options)


def read_all(path):
    if json.loads((path / "zarr.json").read_text())["attributes"]["dask_apm"] == "corpus":
        commands.run(parse(["info", str(path)]))
        return dask_apm.open_corpus(path).counts.compute()
    model = dask_apm.open_model(path)
    model.top_documents()  # For the lengths.
    model.transform(np.ones((1, 40), int), words=model.dataset.word.values).compute()
    return model.dataset.compute()


@pytest.fixture(params=["corpus", "model"])
def store(request, counts, model_path, tmp_path):
    if request.param == "corpus":
        dask_apm.ingest(counts, tmp_path / "store")
    else:
        shutil.copytree(model_path, tmp_path / "store")
    return tmp_path / "store"


@pytest.mark.parametrize("first", [0, slow(1), slow(2)])
def test_any_damaged_chunk_is_an_error(store, first):
    damages = itertools.islice(itertools.cycle(["delete", "truncate", "flip"]), first, None)
    chunks = [path for path in store.rglob("*") if path.is_file() and "c" in path.parts[-3:]]
    # Only appends read those of the ledger, and only the search of a changed corpus the hashes.
    unread = "_scale|topics/1|ledger/(ids|sources)|/hash/"
    chunks = [path for path in chunks if not re.search(unread, str(path))]
    assert len(chunks) >= 7
    for chunk, damage in zip(sorted(chunks), damages, strict=False):
        content = chunk.read_bytes()
        chunk.unlink()
        if damage != "delete":
            middle = len(content) // 2
            flipped = bytes([content[middle] ^ 16]) + content[middle + 1 :]
            chunk.write_bytes(content[:middle] + (flipped if damage == "flip" else b""))
        with pytest.raises(dask_apm.Error, match=r"damaged|cannot read"):
            read_all(store)
        chunk.write_bytes(content)


def test_a_store_is_a_plain_zarr_hierarchy(store):
    with warnings.catch_warnings(action="error"):
        members = dict(zarr.open_group(store, mode="r").members(max_depth=None))
    assert members["manifests/1"].attrs["format_version"] == 3
    assert len(members) + 1 == len(list(store.rglob("zarr.json")))


@pytest.mark.parametrize("n_rows", [0, 3, 4, 9])
def test_zarr_reads_the_same_values(tmp_path, monkeypatch, n_rows):
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 4)
    numbers = np.arange(1, n_rows + 1)
    written = {
        "real": np.outer(numbers, [0.1, -np.inf]),
        "big_endian": numbers.astype(">u4"),
        "strided": np.repeat(numbers, 2)[::2],
        "text": np.array(["é\0中" * (n % 3) for n in numbers], object),
    }
    arrays.write_arrays(Location.of(tmp_path), written)
    for name, values in written.items():
        for read in (
            zarr.open_array(tmp_path / name)[:],
            arrays.read_array(Location.of(tmp_path) / name),
        ):
            assert (read.shape, read.tolist()) == (values.shape, values.tolist())


def test_a_newer_format_asks_for_an_upgrade(store):
    zarr.open_group(store / "manifests/1").attrs["format_version"] = 4
    with pytest.raises(dask_apm.Error, match=r"format version 4.*upgrade"):
        read_all(store)
    before, is_corpus = files_of(store), kind_of(Location.of(store)) == "corpus"
    extend = partial(dask_apm.ingest, append=True) if is_corpus else dask_apm.refit
    with pytest.raises(dask_apm.Error, match=r"format version 4.*upgrade"):
        extend(np.eye(40), store)
    assert files_of(store) == before


def test_a_store_can_be_moved(store):
    before = read_all(store)
    assert read_all(store.rename(store.with_name("a b [1]*%20#?"))).sizes == before.sizes


def test_paths_that_are_no_store(corpus, model_path, tmp_path):
    (tmp_path / "file.npz").write_text("text")
    zarr.create_group(tmp_path / "group")
    for path, error, message in [
        (tmp_path / "absent", FileNotFoundError, "does not exist"),
        (tmp_path, ValueError, "not a corpus store"),
        (tmp_path / "file.npz", ValueError, "`ingest` makes one"),
        (tmp_path / "group", ValueError, "not a corpus store"),
        (model_path, ValueError, "is a model store, not a corpus"),
        ("unknown://bucket/x", ValueError, "cannot open"),
    ]:
        for function in (dask_apm.open_corpus, fit):
            with pytest.raises(error, match=message) as caught:
                function(path)
            assert isinstance(caught.value, dask_apm.Error)


def test_other_things_are_never_overwritten(corpus, model, tmp_path):
    (tmp_path / "notes.txt").write_text("keep")
    for path in (tmp_path, tmp_path / "notes.txt"):
        for write in (
            lambda path: dask_apm.ingest(np.eye(2), path, overwrite=True),
            lambda path: fit(corpus, out=path, overwrite=True),
            lambda path: model.save(path, overwrite=True),
        ):
            with pytest.raises(FileExistsError, match="something that is not a"):
                write(path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "keep")]


def test_a_corpus_is_replaced_only_on_request(tmp_path):
    old = dask_apm.ingest(np.eye(2), tmp_path)
    with pytest.raises(FileExistsError, match="overwrite"):
        dask_apm.ingest(np.eye(3), tmp_path)
    with pytest.raises(FileExistsError, match="not a model store"):
        fit(old, out=tmp_path, overwrite=True)
    dask_apm.ingest(np.eye(3), tmp_path, overwrite=True)
    assert dask_apm.open_corpus(tmp_path).n_documents == 3
    with pytest.raises(dask_apm.Error, match="replaced or removed"):
        old.to_scipy()


def test_a_model_survives_until_its_replacement_is_whole(corpus, model, tmp_path, on_line):
    model.save(tmp_path)
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(FileExistsError, match="overwrite"):
        fit(corpus, out=tmp_path)

    on_line("iteration 1", interrupt)
    with pytest.raises(KeyboardInterrupt):
        dask_apm.fit(corpus, 1, penalty=0.03, out=tmp_path, overwrite=True)
    assert sorted(path for path in tmp_path.rglob("*") if "checkpoint" not in path.parts) == files
    assert_identical(dask_apm.open_model(tmp_path, version=1), model)

    fit(corpus, out=tmp_path, overwrite=True)
    assert dask_apm.open_model(tmp_path, version=2).dataset.sizes["topic"] == 1
    with pytest.raises(FileNotFoundError, match="no version 1"):
        dask_apm.open_model(tmp_path, version=1)


@pytest.mark.parametrize("n_rivals", [1, 2])
@pytest.mark.parametrize("in_memory", [False, True])
def test_the_loser_of_a_race_is_refused(tmp_path, in_memory, n_rivals):
    root = Location.of(f"memory://{tmp_path.name}" if in_memory else tmp_path / "store")
    with draft(root, "corpus", overwrite=False) as slow:
        for _ in range(n_rivals):
            dask_apm.ingest(np.eye(2), root.url, overwrite=True)
        with pytest.raises(FileExistsError, match="another process"):
            slow.commit({})
    assert open_version(root, "corpus").number == n_rivals
    assert dask_apm.open_corpus(root.url).to_scipy().sum() == 2
    assert not slow.data.exists()


def test_a_failed_writer_removes_only_its_own_files(tmp_path):
    with pytest.raises(dask_apm.Error, match="negative"):
        dask_apm.ingest(-np.eye(2), tmp_path)
    assert not list(tmp_path.iterdir())
    with draft(Location.of(tmp_path / "run"), "model", overwrite=False):
        (tmp_path / "run/notes.txt").touch()
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["notes.txt"]


def test_a_task_that_outlives_its_fit_is_no_obstacle(corpus, tmp_path):
    with draft(Location.of(tmp_path), "model", overwrite=False) as abandoned:
        pass
    with pytest.raises(dask_apm.Error, match="it was removed"):
        (abandoned.data / "late").create(b"")
    make_group(abandoned.root / abandoned.path / "already on its way")
    assert_identical(fit(corpus, out=tmp_path), dask_apm.open_model(tmp_path))


def test_a_temporary_model_can_be_copied_but_not_pickled(corpus):
    model = copy.deepcopy(fit(corpus))
    gc.collect()
    assert len(model.top_words(3)) == 3
    with pytest.raises(dask_apm.Error, match="save"):
        pickle.dumps(model)


def test_a_file_is_created_only_once(tmp_path):
    for root in (tmp_path, f"memory://{tmp_path.name}"):
        file = Location.of(root) / "file"
        assert file.create(b"first")
        assert not file.create(b"second")
        assert file.read() == b"first"


def test_what_a_killed_writer_leaves_is_no_obstacle(corpus, tmp_path):
    fit(corpus, out=tmp_path)
    (tmp_path / "manifests/1/zarr.json").unlink()
    with pytest.raises(dask_apm.Error, match="no finished model"):
        dask_apm.open_model(tmp_path)
    assert_identical(fit(corpus, out=tmp_path), dask_apm.open_model(tmp_path))


def test_urls(counts, tmp_path):
    base = f"memory://{tmp_path.name}"
    dask_apm.ingest(counts, f"{base}/corpus")
    fit(f"{base}/corpus", out=f"{base}/model")
    assert_identical(dask_apm.open_model(f"{base}/model"), fit(counts))


def test_a_temporary_model_lives_as_long_as_its_lazy_results(counts, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with fit(counts) as model:
        results = [model.dataset.nodes.copy(deep=True) + 0, model.log_rates(counts)]
    with pytest.raises(dask_apm.Error, match="closed"):
        model.top_words()
    gc.collect()
    assert all(np.isfinite(result).all() for result in results)
    del results
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_working_files_are_removed(corpus, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/mine.txt").touch()
    fit(corpus, out=tmp_path / "a", work_dir=tmp_path / "work")
    fit(corpus, out=tmp_path / "b")
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["mine.txt"]
    kept = {path.name for path in tmp_path.glob("b/data/*/*")}
    assert kept == {"zarr.json", "words", "shared", "topics", "documents"}
