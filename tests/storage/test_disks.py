"""What real disks and processes do to a store: power cuts, clutter, no hard links, forks."""

import errno
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers.cluster import fit

import dask_apm

pytestmark = pytest.mark.usefixtures("unfinished")


def test_a_manifest_or_a_record_follows_all_that_it_needs_to_the_disk(
    counts, tmp_path, monkeypatch
):
    """Only what was flushed is sure to outlast a power cut, and a name only with its folder."""
    flushed, published, fsync, link, unlink = set(), [], os.fsync, os.link, os.unlink

    def is_safe(path, root):
        folders = path.parents[: len(path.relative_to(root.parent).parts)]
        return (path.stat().st_ino, "") in flushed and all(
            (folder.stat().st_ino, inner.name) in flushed
            for folder, inner in zip(folders, [path, *folders], strict=False)
        )

    def flush(descriptor):
        names = os.listdir(descriptor) if os.path.isdir(descriptor) else [""]
        flushed.update((os.fstat(descriptor).st_ino, name) for name in names)
        fsync(descriptor)

    def publish(draft, path):
        path, root = Path(path), tmp_path / Path(path).relative_to(tmp_path).parts[0]
        needed = {"manifests": "data/*/*/**/*", "records": "checkpoint/states/*/**/*"}
        if path.parent.name.isdecimal() and path.parents[1].name in needed:
            files = [file for file in root.glob(needed[path.parents[1].name]) if file.is_file()]
            assert all(is_safe(file, root) for file in files)
            assert (os.stat(draft).st_ino, "") in flushed
            published.append((path, root, len(files)))
        link(draft, path)

    def remove(path, **options):
        if str(path).endswith("manifests/1/zarr.json"):
            assert is_safe(*published[-1][:2])
        unlink(path, **options)

    for name, function in {"fsync": flush, "link": publish, "unlink": remove}.items():
        monkeypatch.setattr(os, name, function)
    for _ in range(2):
        corpus = dask_apm.ingest(counts, tmp_path / "corpus", append=True)
        assert is_safe(*published[-1][:2])
    fit(corpus, out=tmp_path / "model", max_iter=2, max_words=10)
    assert sum(n_files > 0 for *_, n_files in published) >= 5
    flushed.clear()
    monkeypatch.setattr(os, "link", link)
    fit(counts, max_iter=1, max_words=10)
    assert not flushed  # A temporary model need not last.


def test_on_macos_the_drive_is_flushed_before_anything_older_goes(counts, tmp_path, monkeypatch):
    fcntl, events = pytest.importorskip("fcntl"), []
    dask_apm.ingest(counts, tmp_path / "corpus")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, request: events.append(request))

    def noted(name, pattern, call, *given, **options):
        if re.search(pattern, str(given[-1])):
            events.append(name)
        return call(*given, **options)

    for name, pattern in {"fsync": "", "link": r"manifests/2/", "unlink": "zarr.json$"}.items():
        monkeypatch.setattr(os, name, partial(noted, name, pattern, getattr(os, name)))
    dask_apm.ingest(counts, tmp_path / "corpus", overwrite=True)
    assert [events[events.index(step) - 1] for step in ("link", "unlink")] == [51, 51]
    assert "fsync" in events[events.index("link") : events.index("unlink")]


@pytest.mark.parametrize("name", [".DS_Store", "Thumbs.db", "._model", "lost+found/"])
def test_clutter_blocks_no_folder(corpus, tmp_path, name):
    (Path.mkdir if name.endswith("/") else Path.touch)(tmp_path / name)
    fit(corpus, out=tmp_path, max_iter=1, max_words=10)
    for folder in ("data", "manifests"):
        (tmp_path / folder / ".DS_Store").touch()
    fit(corpus, out=tmp_path, max_iter=1, max_words=10, overwrite=True)
    assert dask_apm.open_model(tmp_path, version=2).dataset.sizes["topic"] == 3
    assert (tmp_path / name).exists()


@pytest.mark.parametrize("number", [errno.EPERM, errno.ENOTSUP])
def test_a_disk_without_hard_links(tmp_path, monkeypatch, number):
    def link(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(dask_apm.Error, match=r"has no hard links.*Write to another disk"):
        dask_apm.ingest(np.eye(2), tmp_path / "store")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_forked_child_leaves_its_parents_model(tmp_path):
    script = """
import os, sys, dask_apm
model = dask_apm.from_parameters([0, 1], mean_length=3)
if not (child := os.fork()):
    sys.exit()
os.waitpid(child, 0)
print(model.top_words(1).word[0])
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert done.stdout.strip() == b"1", done.stderr
    assert not list(tmp_path.iterdir())
