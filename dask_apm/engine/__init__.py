"""Running tasks with Dask, building lazy arrays and planning memory.

Every layer above writes its graphs with the names that are gathered here.
"""

from dask.delayed import Delayed

from dask_apm.engine.choosing import MaybeClient, choose_runner
from dask_apm.engine.rows import row_ranges, stack_rows
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import add_in_turn, once, stop_if_cancelled, sum_task, task, tasks_over

__all__ = ["Delayed", "add_in_turn", "once", "stop_if_cancelled", "sum_task", "task", "tasks_over"]
__all__ += ["MaybeClient", "Runner", "choose_runner", "row_ranges", "stack_rows"]
