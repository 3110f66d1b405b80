"""Real workers on loopback, and a fit that is short but has every phase."""

import logging
import time

from distributed import Client

import dask_apm


def loopback_client(n_workers=2, **options):
    usual = {
        "threads_per_worker": 1,
        "protocol": "tcp://",  # Between threads, the default looks for an outside route.
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "set_as_default": False,
        "silence_logs": logging.CRITICAL,
    }
    return Client(n_workers=n_workers, **usual | options)


def fit(store, **options):
    usual = {"max_iter": 3, "tol": 1e-6, "penalty": 0.02, "progress": False}
    return dask_apm.fit(store, 3, **usual | options)


def interrupt(*_):
    raise KeyboardInterrupt


def files_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
