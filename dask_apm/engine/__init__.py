"""Running tasks with Dask, building lazy arrays and planning memory.

Every layer above writes its graphs with the names that are gathered here, and runs them on the
runner that `choose_runner` gives.
"""

import contextlib
import sys
from typing import TYPE_CHECKING, TypeAlias

from dask.delayed import Delayed

from dask_apm.engine.rows import row_ranges, stack_rows
from dask_apm.engine.runner import Runner
from dask_apm.engine.sweeps import Sweep
from dask_apm.engine.tasks import once, stop_if_cancelled, sum_task, task, task_worker, tasks_over
from dask_apm.errors import InputError, InputTypeError

__all__ = ["Delayed", "Sweep", "once", "stop_if_cancelled", "sum_task", "task", "tasks_over"]
__all__ += ["MaybeClient", "Runner", "choose_runner", "row_ranges", "stack_rows"]


if TYPE_CHECKING:  # Importing distributed takes a second, which reading a model need not pay.
    from distributed import Client

MaybeClient: TypeAlias = "Client | None"


def choose_runner(client: MaybeClient = None, memory: int | None = None) -> Runner:
    """The given client, else the current one, else Dask's threads.

    Inside a worker's task, the current client is passed over. Whether there is one depends on the
    kind of worker, and on what other tasks have done there.
    """
    distributed = sys.modules.get("distributed")  # If it is not imported, no client exists.
    if client is not None and not (distributed and isinstance(client, distributed.Client)):
        raise InputTypeError(f"client must be a distributed.Client, got {client!r}")
    if client is not None and client.status == "closed":
        raise InputError("the client has been closed")
    if client is None and distributed and not task_worker():
        with contextlib.suppress(ValueError):
            client = distributed.Client.current()
    if client is None:
        return Runner(memory)
    from dask_apm.engine.cluster import ClusterRunner, give_up_slot

    give_up_slot()
    (runner := ClusterRunner(memory, client=client)).require_same_release()
    return runner
