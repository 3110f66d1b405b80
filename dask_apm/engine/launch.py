"""A client for a command: of a scheduler that is running, or of new workers on this machine."""

import contextlib
import logging
from collections.abc import Iterator

import dask.config
from distributed import Client

from dask_apm.engine.memory import LEAST_LIMIT, machine_memory, size_text
from dask_apm.errors import ClusterError, TooLargeError

_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # Its history would take 70 MB in each worker.
    # Dask gives up a killed worker for good if it is not back in 15 s, as on a busy machine.
    "distributed.deploy.lost-worker-timeout": "1000d",
}


def connect(address: str) -> Client:
    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise ClusterError(f"cannot reach a scheduler at {address}: {error}") from None


@contextlib.contextmanager
def start_workers(n_workers: int) -> Iterator[Client]:
    """Processes of one thread each, which share this machine's memory and listen on loopback."""
    if n_workers > (most := machine_memory() // LEAST_LIMIT):
        raise TooLargeError(
            f"a worker needs more than {size_text(LEAST_LIMIT)}, and this machine has "
            f"{size_text(machine_memory())}; lower the workers option to {most} at most"
        )
    with (
        dask.config.set(_SETTINGS),  # Until the end: the timeout is read when a worker dies.
        Client(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=machine_memory() // n_workers,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            # A terminal sends Ctrl-C to the workers too, but it is the driver that must stop them.
            preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
            silence_logs=logging.CRITICAL,  # A task's error reaches the caller, who reports it.
        ) as client,
    ):
        yield client
