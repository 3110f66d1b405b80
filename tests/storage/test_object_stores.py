"""Stores on an S3 server on loopback, and stores that may only be read."""

import logging
import shutil

import fsspec
import numpy as np
import pytest
from helpers.cluster import files_of, fit, loopback_client, wait_until
from helpers.models import assert_same_model

import dask_apm
from dask_apm.storage.location import Location

pytestmark = pytest.mark.usefixtures("unfinished")

KEY, SECRET = "dummy-key-123", "dummy-secret-456"


@pytest.fixture(scope="module")
def options():
    from moto.server import ThreadedMotoServer  # Its import takes seconds.

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        given = {"key": KEY, "secret": SECRET, "endpoint_url": endpoint}
        fsspec.filesystem("s3", **given).mkdir("bucket")
        yield given
    server.stop()


@pytest.mark.slow
def test_ingest_fit_resume_and_open(options, counts, corpus, on_line, caplog, capsys):
    caplog.set_level(logging.INFO)
    given, store, out = {"storage_options": options}, "s3://bucket/corpus", "s3://bucket/model"
    with loopback_client(1) as client:
        dask_apm.ingest(counts, store, words=corpus.words, client=client, **given)
        on_line("iteration 1/2", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fit(store, out=out, max_iter=2, client=client, progress=True, **given)
        fit(store, out=out, max_iter=2, client=client, progress=True, **given)
        logs = [client.get_worker_logs(), client.get_scheduler_logs(), caplog.text]
    model, expected = dask_apm.open_model(out, **given), fit(corpus, max_iter=2)
    np.testing.assert_array_equal(model.dataset.weights, expected.dataset.weights)
    assert model.top_edges(5).equals(expected.top_edges(5))

    said, s3 = capsys.readouterr().err, fsspec.filesystem("s3", **options)
    assert "Resuming from the checkpoint after iteration 1" in said
    objects = s3.cat(s3.find("bucket", refresh=True))
    assert not any("checkpoint" in name for name in objects)
    seen = repr([objects, logs, said, model, dask_apm.open_corpus(store, **given)])
    assert KEY not in seen
    assert SECRET not in seen
    with pytest.raises(dask_apm.Error, match="corpus"):
        fit(store, out=store, overwrite=True, **given)


@pytest.mark.slow
def test_errors_name_the_place_and_no_secret(options, counts):
    with pytest.raises(dask_apm.Error, match="s3://absent/corpus") as failed:
        dask_apm.ingest(counts, "s3://absent/corpus", storage_options=options)
    assert SECRET not in str(failed.value)
    with pytest.raises(dask_apm.Error, match="give that in storage_options") as failed:
        dask_apm.open_model(f"s3://{KEY}:{SECRET}@bucket/model", storage_options=options)
    assert SECRET not in str(failed.value)


@pytest.mark.slow
def test_a_url_is_never_written_to_as_a_pattern(options, counts):
    given = {"storage_options": options}
    fsspec.filesystem("s3", **options).touch("bucket/run1/")  # A folder, as a console makes one.
    dask_apm.ingest(counts, "s3://bucket/run1", **given)
    for url in ("s3://bucket/run[1]", "s3://bucket/run*"):
        with pytest.raises(dask_apm.Error, match="cannot write to a URL that holds"):
            dask_apm.ingest(counts, url, overwrite=True, **given)
        with pytest.raises(dask_apm.Error, match="cannot write to a URL that holds"):
            fit("s3://bucket/run1", work_dir=url, **given)
    assert dask_apm.open_corpus("s3://bucket/run1", **given).n_documents == len(counts)


@pytest.mark.slow
def test_temporary_files_go_whichever_thread_lets_go_of_them(options):
    """The garbage collector may run in the very thread that sends fsspec's requests."""
    s3, folder = fsspec.filesystem("s3", **options), Location.of("s3://bucket/work", options)
    held = [folder.temporary() / "file"]
    held[0].put(b"content")
    assert len(s3.find("bucket/work", refresh=True)) == 1
    s3.loop.call_soon_threadsafe(held.clear)
    wait_until(lambda: not folder.exists())


def test_a_password_or_a_pattern_in_a_url_is_refused():
    with pytest.raises(dask_apm.Error, match="give that in storage_options") as failed:
        dask_apm.open_model(f"memory://{KEY}:{SECRET}@bucket/model")
    assert SECRET not in str(failed.value)
    with pytest.raises(dask_apm.Error, match="cannot write to a URL that holds"):
        dask_apm.ingest(np.eye(2), "memory://bucket/run*")


def test_a_url_for_a_local_file_is_refused_unseen(model, counts, ingest):
    url = f"s3://{KEY}:{SECRET}@bucket/list.txt"
    for call in (
        lambda: ingest(counts, words=url),
        lambda: ingest(["a text"], stop_words=url),
        lambda: dask_apm.evocation(model, url),
    ):
        with pytest.raises(dask_apm.Error, match=r"local path, not as a URL$"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("out", [None, "model"])
def test_a_read_only_corpus(tiled, tmp_path, out):
    """The superuser may write anyway, so the times of change are compared too."""
    store = shutil.copytree(tiled, tmp_path / "corpus")
    paths = [store, *store.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    before = files_of(store), [path.stat().st_mtime_ns for path in paths]
    assert_same_model(fit(store, out=out and tmp_path / out, max_iter=1), fit(tiled, max_iter=1), 0)
    assert (files_of(store), [path.stat().st_mtime_ns for path in paths]) == before
