"""A real cluster whose workers die, join or are the wrong ones, and stores that fail under it."""

import contextlib
import errno
import os
import pkgutil
import resource
import shutil
import signal
import threading

import dask.config
import pytest
import zarr
from distributed import Client, get_task_stream
from helpers.cluster import files_of, fit, loopback_client, wait_until
from helpers.models import assert_same_model

import dask_apm
from dask_apm.cli import main
from dask_apm.engine import choose_runner
from dask_apm.engine.memory import Needs
from dask_apm.engine.tasks import task
from dask_apm.errors import ClusterError, StoreError, TooLargeError

pytestmark = pytest.mark.usefixtures("unfinished")


@pytest.fixture(scope="module")
def cluster():
    with loopback_client() as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=100)
    return cluster


@pytest.fixture(scope="module")
def expected(tiled):
    with pytest.warns(dask_apm.FitWarning, match="max_iter"):
        return fit(tiled)


def fit_command(store, out):
    return [
        "fit",
        str(store),
        str(out),
        "--n-topics",
        "3",
        *["--penalty", "0.02", "--max-iter", "3", "--tol", "1e-6"],
    ]


def die_in(client, name, marker):
    """The first worker to call the function of that name is killed after the call."""

    def install():
        path, _, attribute = name.rpartition(".")
        owner = pkgutil.resolve_name(f"dask_apm.{path}")
        function = getattr(owner, attribute)

        def fatal(*arguments):
            result = function(*arguments)
            with contextlib.suppress(FileNotFoundError):
                marker.rmdir()  # Only one can, in this test or in a later one.
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, attribute, fatal)

    marker.mkdir()
    client.run(install)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["fitting.solver.regressions.Regressions.solve", "formulas.pieces.documents.improve_weights"],
    ids=["phi step", "w step"],
)
def test_a_worker_is_killed(tiled, expected, client, name, tmp_path):
    before = set(client.nthreads())
    die_in(client, name, tmp_path / "killed")
    assert_same_model(fit(tiled, client=client), expected, 0)
    assert len(before - set(client.nthreads())) == 1


@pytest.mark.slow
def test_a_worker_of_the_command_returns_however_late(tiled, expected, tmp_path, on_line):
    def kill():
        client = Client.current()
        ((address, pid),) = client.run(os.getpid).items()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: set(client.nthreads()) - {address})

    on_line("iteration 1/3", kill)
    # No process starts in a millisecond, as none may in Dask's 15 s on a busy machine.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}):
        assert main([*fit_command(tiled, tmp_path), "--workers", "1"]) == 0
    assert_same_model(dask_apm.open_model(tmp_path), expected, 0)


@pytest.mark.slow
def test_workers_join_and_then_the_scheduler_is_lost(tiled, expected, tmp_path, on_line):
    def join():
        client.cluster.scale(2)
        client.wait_for_workers(2, timeout=100)

    def lose_the_scheduler():
        done.extend(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        client.loop.call_later(0.1, client.cluster.scheduler.close)

    done = []
    on_line("iteration 1/3", join)
    on_line("iteration 2/3", lose_the_scheduler)
    closing = contextlib.suppress(TimeoutError)  # Dask may wait for the scheduler that it has lost.
    with closing, loopback_client(0, timeout=5) as client:
        threading.Timer(0.5, client.cluster.scale, [1]).start()
        with pytest.raises(ClusterError) as failed:
            fit(tiled, client=client, out=tmp_path, progress=True)
    assert failed.match("the scheduler was lost")
    assert len(done) == 2
    assert all(done)
    assert_same_model(fit(tiled, out=tmp_path), expected, 0)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_bytes(b"x" * 99)])
def test_a_damaged_chunk(tiled, client, tmp_path, damage):
    store = shutil.copytree(tiled, tmp_path / "corpus")
    damage(max(store.glob("data/**/c/*"), key=lambda path: path.stat().st_size))
    with pytest.raises(StoreError, match=r"corpus/data/.* (missing|damaged|corrupt)"):
        fit(store, client=client, out=tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_a_worker_with_another_version(tiled, client, tmp_path):
    def pretend(version):
        dask_apm.__version__ = version

    runner, worker = choose_runner(client), list(client.nthreads())[:1]
    client.run(pretend, "0.0.1", workers=worker)
    try:
        with pytest.raises(ClusterError, match=f"{worker[0]} has another version"):
            fit(tiled, client=client, out=tmp_path / "model")
        client.run(pretend, "0.0.1")
        with pytest.raises(ClusterError, match=r"another version of dask_apm: 0\.0\.1"):
            runner.compute([task(int)])  # As if it had joined later.
    finally:
        client.run(pretend, dask_apm.__version__)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_empty_cluster_is_waited_for_and_a_small_worker_is_named(caplog):
    with loopback_client(0, memory_limit="2GB") as client:
        runner = choose_runner(client)
        threading.Timer(0.5, client.cluster.scale, [1]).start()
        runner = runner.making_room(Needs(10**9))
        assert "Waiting for the cluster's first worker" in caplog.text
        assert runner.resources().limit == 2 * 10**9
        client.cluster.new_spec["options"] = client.cluster.new_spec["options"] | {
            "memory_limit": "1GB"
        }
        client.cluster.scale(2)
        client.wait_for_workers(2, timeout=100)
        with pytest.raises(TooLargeError, match=r"a worker that has joined has 1\.0GB"):
            runner.resources()


def test_too_many_workers_are_refused_before_any_starts(counts, tmp_path, capsys):
    dask_apm.ingest(counts, store := tmp_path / "corpus")
    assert main(["fit", str(store), str(tmp_path / "model"), "--workers", "100000"]) == 2
    assert "lower the workers option" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--n-topics", "401"], "more topics than"),
        (["--memory", "1MB", "--n-topics", "200"], "raise the memory option"),
    ],
)
@pytest.mark.parametrize("more", [[], ["--dry-run"]])
def test_a_plain_array_is_refused_unstored(counts, flags, message, more, tmp_path, capsys):
    zarr.save_array(tmp_path / "plain", counts)
    before = tmp_path.stat().st_mtime_ns  # It would change if a model were begun and removed.
    assert main(["fit", str(tmp_path / "plain"), str(tmp_path / "model"), *flags, *more]) == 2
    assert message in capsys.readouterr().err
    assert tmp_path.stat().st_mtime_ns == before


@pytest.mark.slow
def test_workers_that_cannot_write(tiled, client, tmp_path):
    """A limit on the size of files makes the system refuse writes midway, as a full disk does."""

    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    old = fit(tiled, out=tmp_path, max_iter=1)
    before = files_of(tmp_path)
    client.run(limit, 5000)
    try:
        with pytest.raises(StoreError, match=os.strerror(errno.EFBIG)):
            fit(tiled, client=client, out=tmp_path, overwrite=True)
    finally:
        client.run(limit, resource.RLIM_INFINITY)
    assert files_of(tmp_path) == before
    assert_same_model(dask_apm.open_model(tmp_path), old, 0)


@pytest.mark.slow
def test_the_scheduler_flag(tiled, expected, client, tmp_path):
    with get_task_stream(client) as stream:
        assert main([*fit_command(tiled, tmp_path), "--scheduler", client.scheduler.address]) == 0
    assert any(str(record["key"]).startswith("phi_step") for record in stream.data)
    assert_same_model(dask_apm.open_model(tmp_path), expected, 0)


@pytest.mark.slow
def test_a_task_that_kills_every_worker(client):
    def fatal():
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ClusterError, match="4 workers died while running fatal"):
        choose_runner(client).compute([task(fatal)])
