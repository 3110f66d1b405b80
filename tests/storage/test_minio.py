"""Writers on an S3 server whose refusal names no condition, and whose replies can be lost."""

import io
import logging
import os
import shutil
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from helpers.cluster import fit, wait_until
from helpers.ingest import ids
from helpers.models import assert_same_model, word_names
from helpers.rivals import before_manifests
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wsgi import get_input_stream

import dask_apm

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unfinished")]

KEYS = {"key": "dummy-key-123", "secret": "dummy-secret-456"}
REFUSAL = b"<Error><Code>PreconditionFailed</Code><Message>It did not hold</Message></Error>"


class Proxy:
    """Stands before moto. A PUT to a path in `losing` is carried out, and its reply is an error."""

    def __init__(self):
        self.losing, self._lock = [], threading.Lock()
        self._moto = DomainDispatcherApplication(create_backend_app)

    def __call__(self, request, reply):
        started = []
        # Before the lock, which a client that gives up halfway would otherwise hold for everyone.
        request["wsgi.input"] = io.BytesIO(get_input_stream(request).read())
        with self._lock:  # moto's own check and write are two steps.
            body = b"".join(self._moto(request, lambda *given: started.extend(given[:2])))
        if request["REQUEST_METHOD"] == "PUT" and request["PATH_INFO"] in self.losing:
            self.losing.remove(request["PATH_INFO"])
            started, body = ["500 Internal Server Error", []], b""
        elif started[0].startswith("412"):
            started[1], body = [], REFUSAL
        reply(*started)
        return [body]


@pytest.fixture(scope="module")
def proxy():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, Proxy(), threaded=True)
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("there is no minio on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"ROOT_USER": KEYS["key"], "ROOT_PASSWORD": KEYS["secret"]}
    settings |= {"UPDATE": "off", "BROWSER": "off"}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", "data"]
    environment = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    folder = tmp_path_factory.mktemp("minio")
    environment["HOME"] = str(folder)

    def is_listening():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(command, cwd=folder, env=environment) as process:
        try:
            wait_until(is_listening)
            yield port
        finally:
            process.kill()


def new_bucket(port, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options, name = KEYS | {"endpoint_url": f"http://127.0.0.1:{port}"}, uuid.uuid4().hex
    fsspec.filesystem("s3", **options).mkdir(name)
    return name, {"storage_options": options}


@pytest.fixture(params=["minio", "proxy"])
def bucket(request, monkeypatch):
    server = request.getfixturevalue(request.param)
    return new_bucket(getattr(server, "port", server), monkeypatch)


def test_a_nightly_job(bucket, counts, tmp_path, on_line, capsys):
    def nights(store, path, given, is_stopped=False):
        adding = {"words": word_names(40), "append": True, **given}
        dask_apm.ingest(counts[:300], store, **adding)
        fit(store, out=path, max_iter=2, **given)
        dask_apm.ingest(counts[300:], store, **adding)
        dask_apm.remove(store, range(50), **given)
        dask_apm.compact(store, **given)
        if is_stopped:
            on_line("iteration 1/2", lambda: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                dask_apm.refit(store, path, **given)
        return dask_apm.refit(store, path, **given)

    name, given = bucket
    model = nights(f"s3://{name}/corpus", f"s3://{name}/model", given, is_stopped=True)
    assert "Resuming from the checkpoint after iteration 1" in capsys.readouterr().err
    assert_same_model(model, nights(tmp_path / "corpus", tmp_path / "model", {}), 0)


def test_two_writers_race_for_each_version(bucket, monkeypatch):
    def append(name):
        try:
            dask_apm.ingest([["word"]], store, ids=[name], append=True, **given)
        except FileExistsError as error:
            assert "changed nothing" in str(error)  # noqa: PT017
            return []
        return [name]

    store, given, stored = f"s3://{bucket[0]}/corpus", bucket[1], []
    stored += append("first")
    before_manifests(monkeypatch, threading.Barrier(2, timeout=120).wait)
    with ThreadPoolExecutor(2) as pool:
        for night in range(3):
            stored += sum(pool.map(append, [f"a{night}", f"b{night}"]), [])  # noqa: RUF017
    assert len(stored) == 4
    assert ids(dask_apm.open_corpus(store, **given)) == stored


def test_a_commit_whose_reply_is_lost(proxy, monkeypatch):
    name, given = new_bucket(proxy.port, monkeypatch)
    proxy.app.losing.append(f"/{name}/corpus/manifests/2/zarr.json")
    for n_documents in (1, 2, 3):
        corpus = dask_apm.ingest([["word"]], f"s3://{name}/corpus", append=True, **given)
        assert corpus.to_scipy().sum() == n_documents
    assert not proxy.app.losing
