"""Which files a source's paths stand for, on disk and on servers."""

import contextlib
import gzip
import http.server
import threading
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers.ingest import ids, previews

import dask_apm
from dask_apm.storage.location import on_disk

CSV = b"id,text\na,Otters eat eels\nb,Herons nest\n"


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def allowing(files):
    """A server with only these files. As many do, it ignores the end of a query."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = next(
                (
                    c
                    for p, c in files.items()
                    if self.path.startswith(p) and ("?" in p or self.path == p)
                ),
                None,
            )
            self.send_response(403 if content is None else 200)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            return content or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    return Handler


def test_a_url_with_a_query(ingest):
    pytest.importorskip("aiohttp")
    files = {"/a.csv.gz?key=a/b.c": gzip.compress(CSV), "/get?id=7": CSV, "/bad.csv?key=": b"id\n"}
    with serving(allowing(files)) as host:
        corpus = ingest(f"{host}/a.csv.gz?key=a/b.c")
        assert ids(corpus) == ids(ingest(f"{host}/get?id=7", format="csv")) == ["a", "b"]
        model = dask_apm.fit(corpus, 1, model="multinomial", min_df=1, progress=False)
        assert model.transform(f"{host}/a.csv.gz?key=a/b.c").shape == (2, 1)
        for name in ("bad.csv", "absent.csv"):
            with pytest.raises(dask_apm.Error, match=name) as caught:
                ingest(f"{host}/{name}?key=secret")
            assert "secret" not in str(caught.value)


def test_an_object_that_may_be_read_but_not_listed(ingest):
    pytest.importorskip("s3fs")
    with serving(allowing({"/bucket/a.csv": CSV})) as host:
        options = {
            "anon": True,
            "endpoint_url": host,
            "client_kwargs": {"region_name": "us-east-1"},
        }
        assert ids(ingest("s3://bucket/a.csv", storage_options=options)) == ["a", "b"]


def test_a_store_on_a_server_that_lists_folders(ingest, tmp_path):
    pytest.importorskip("aiohttp")
    zarr.save_array(tmp_path / "counts", np.eye(2, dtype=int))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

    with serving(Handler) as host:
        assert ingest(f"{host}/counts").to_scipy().toarray().tolist() == [[1, 0], [0, 1]]


def test_a_local_path_beside_a_url(ingest):
    pytest.importorskip("aiohttp")
    local = ingest.file("b.csv", "id,text\nc,Owls hunt\n")
    fsspec.filesystem("memory").pipe_file("/beside/c.csv", b"id,text\nd,Voles\n")
    with serving(allowing({"/a.csv": CSV})) as host:
        corpus = ingest([local, f"{host}/a.csv", "memory://beside/c.csv"])
    assert ids(corpus) == ["c", "a", "b", "d"]


def test_names_with_an_underscore_are_no_parquet_data(ingest, tmp_path):
    part = pd.DataFrame({"text": ["cats"]}).to_parquet()
    for name in ("part-0", "_year=2020/part-1", "_temporary/0/part-0", "_copy"):
        ingest.file(f"_out/{name}.parquet", part)
    for name in ("_committed_123", "_started_123", "_SUCCESS", "_spark_metadata/0"):
        ingest.file(f"_out/{name}", "{}")
    assert ingest(tmp_path / "_out").n_documents == 2
    assert ingest(tmp_path / "_out", format="parquet").n_documents == 2
    assert ingest(tmp_path / "_out/_copy.parquet").n_documents == 1
    ingest.file("_out/_delta_log/0.json", "{}")
    ingest.refuses(tmp_path / "_out", "is a Delta table")


def test_other_files_may_start_with_an_underscore(ingest, tmp_path):
    for name in ("_intro.txt", "_temporary/a.txt", "_committed_1"):
        ingest.file(f"in/{name}", "cats")
    assert ids(ingest(tmp_path / "in")) == ["_intro.txt"]


def test_a_linked_folder_is_read_once(ingest, tmp_path):
    for name in ("in/real/a.txt", "in/.hidden/b.txt", "outside/c.txt"):
        ingest.file(name, Path(name).parent.name)
    links = {
        "a-link": "real",
        "z-link": "real",
        "shown": ".hidden",
        "out": "../outside",
        "out2": "out",
    }
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    expected = ["out/c.txt", "real/a.txt", "shown/b.txt"]
    assert ids(ingest(f"{tmp_path}/in/**/*.txt")) == expected
    for name in ("in/real/up", "in/real/again", "outside/back"):
        (tmp_path / name).symlink_to(tmp_path / "in")
    corpus = ingest(tmp_path / "in")
    assert (ids(corpus), previews(corpus)) == (expected, ["outside", "real", ".hidden"])


def test_a_file_url_may_have_a_drive_and_escapes(ingest, tmp_path):
    assert on_disk("file:///C:/My%20texts/a.csv") == on_disk("file://C:/My texts/a.csv")
    assert on_disk("file:///C:/My%20texts/a.csv") == "C:/My texts/a.csv"
    assert on_disk("file://localhost/tmp/100%") == "/tmp/100%"
    assert on_disk("a%20b.csv") == "a%20b.csv"
    path, words = ingest.file("my texts/é #1.csv", CSV), ingest.file("my texts/stop.txt", "eels")
    store = tmp_path / "my texts/a store"
    dask_apm.ingest(path.as_uri(), store.as_uri(), stop_words=words.as_uri())
    assert dask_apm.open_corpus(store).words == ["otters", "eat", "herons", "nest"]
