"""The docs' recipe for a job queue, on dask-jobqueue's local back end."""

import threading
import time

import dask.config
import dask_jobqueue
import pytest
from dask_jobqueue.local import LocalCluster
from distributed import get_task_stream
from helpers.cluster import fit, wait_until
from helpers.models import assert_same_model, code_blocks

import dask_apm
from dask_apm.fitting.solver.regressions import Regressions

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
# A replacement has the same lifetime, which must leave it time to work on a busy machine.
TIMES = {"--lifetime": "15s", "--lifetime-stagger": "1s"}


class SmallCluster(LocalCluster):
    """The recipe's options, but for sizes, times and addresses."""

    def __init__(self, *, worker_extra_args, **options):
        flags = list(worker_extra_args)
        for flag, duration in TIMES.items():
            flags[flags.index(flag) + 1] = duration
        flags += ["--host", LOOPBACK["host"], "--dashboard-address", LOOPBACK["dashboard_address"]]
        super().__init__(
            **options | {"cores": 2, "memory": "4GB"},
            worker_extra_args=flags,
            scheduler_options=LOOPBACK | {"dashboard": False},
        )

    def adapt(self, *, minimum_jobs, maximum_jobs):
        return super().adapt(minimum_jobs=min(minimum_jobs, 1), maximum_jobs=min(maximum_jobs, 1))


def stall_until_retired(client):
    """The present workers, whose next task of a Φ step will outlast their lifetime."""

    def install(dask_worker):
        def stalling(*arguments):
            while dask_worker.status.name == "running":
                time.sleep(0.05)
            time.sleep(1)
            return solve(*arguments)

        solve, Regressions.solve = Regressions.solve, stalling

    found = {}
    wait_until(lambda: found.update(client.run(install)) or found)
    return list(found)


@pytest.mark.slow
def test_a_job_that_retires_is_replaced(corpus, tmp_path, monkeypatch, on_line, unfinished):
    def small_fit(*_, out, client):
        on_line("iteration 1/3", lambda: retired.extend(stall_until_retired(client)))
        # With no replacement the fit would wait for ever, and this makes it fail.
        (watchdog := threading.Timer(200, client.close)).start()
        try:
            with get_task_stream(client) as stream:
                fit(corpus, out=tmp_path / "model", client=client, progress=True)
        finally:
            watchdog.cancel()
        workers.update(
            record["worker"] for record in stream.data if "phi_step" in str(record["key"])
        )
        events.extend(event for _, event in client.get_events(retired[0]))

    (recipe,) = [code for code in code_blocks("python", "docs/clusters.md") if "SLURM" in code]
    expected, retired, workers, events = fit(corpus), [], set(), []
    monkeypatch.setattr(dask_jobqueue, "SLURMCluster", SmallCluster)
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"}):
        exec(recipe.replace("dask_apm.fit(", "small_fit("), {"small_fit": small_fit})
    assert "worker-lifetime-reached" in [event.get("reason") for event in events]
    assert workers - set(retired)
    assert_same_model(dask_apm.open_model(tmp_path / "model"), expected, 0)
