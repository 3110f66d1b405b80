"""A call says when its cluster has no worker left, and when it goes on."""

import threading

import pytest
from helpers.cluster import fit, loopback_client, wait_until
from helpers.models import assert_same_model

from dask_apm.engine import choose_runner
from dask_apm.engine.tasks import task

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unfinished")]

GONE = "The cluster has no worker left; waiting for one"
BACK = "The cluster has a worker again; going on"


@pytest.fixture
def client():
    """Its workers are threads, which come and go quickly."""
    with loopback_client(1, processes=False, threads_per_worker=2) as client:
        yield client


def empty(client):
    client.cluster.scale(0)
    wait_until(lambda: not client.nthreads() and not client.cluster.workers)


def logged(caplog):
    return [record.message for record in caplog.records if record.name == "dask_apm"]


def refill_once_told(client, caplog):
    def refill():
        try:
            wait_until(lambda: GONE in logged(caplog)[n_earlier:])
        finally:
            client.cluster.scale(1)

    n_earlier = len(logged(caplog))
    threading.Thread(target=refill).start()


def test_a_fit_says_so_in_its_progress(corpus, client, on_line, capsys, caplog):
    on_line("iteration 1/3", lambda: empty(client))
    # The worker stays away for several looks, and only the first of them may speak.
    on_line(GONE, threading.Timer(2.5, client.cluster.scale, [1]).start)
    (rescue := threading.Timer(120, client.cluster.scale, [1])).start()
    model = fit(corpus, client=client, progress=True)
    rescue.cancel()
    said = [line[20:] for line in capsys.readouterr().err.splitlines() if "worker" in line]
    assert said == [GONE, BACK]
    assert not logged(caplog)
    assert_same_model(model, fit(corpus), 0)


def test_a_quiet_fit_warns_through_the_logger(corpus, client, caplog, monkeypatch):
    def advance(_, last):
        if last.iteration < 3:
            empty(client)
            refill_once_told(client, caplog)

    monkeypatch.setattr("dask_apm.fitting.common.progress.Progress.advance", advance)
    fit(corpus, client=client)
    assert logged(caplog) == [GONE, BACK] * 2
    assert {line.levelname for line in caplog.records if line.name == "dask_apm"} == {"WARNING"}


def test_other_calls_warn_too(client, caplog):
    runner, results = choose_runner(client), []
    runner.resources()
    for call in [
        lambda: runner.stream([task(int)], results.append),
        lambda: results.append(runner.everywhere(bool)),
    ]:
        empty(client)
        refill_once_told(client, caplog)
        call()
    assert results == [0, False]
    assert logged(caplog) == [GONE, BACK] * 2
