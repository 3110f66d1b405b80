"""The memory that each of a cluster's workers really has."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from dask_apm.engine.cgroups import GroupLimit
from dask_apm.engine.memory import machine_memory


def group_question() -> Callable[[], Any]:
    """For `Client.run`. A worker that has yet to load the package answers False."""

    def own_group() -> Any:  # A local function is sent whole, and needs no package to arrive.
        # An import here could deadlock with that of the worker's first task.
        module = sys.modules.get("dask_apm.engine.cgroups")
        return getattr(module, "group_limit", bool)()

    return own_group


def worker_limits(workers: Mapping[str, Any], groups: Mapping[str, GroupLimit | None]) -> list[int]:
    """Dask's limit for each, or its share of its control group's if that is less."""
    on_host = Counter(one["host"] for one in workers.values())
    in_group = Counter((one["host"], groups.get(address)) for address, one in workers.items())
    limits, here = [], machine_memory()
    for address, one in workers.items():
        group = groups.get(address)
        share = group and group.size // in_group[one["host"], group]
        # Workers with neither limit are taken to share a machine like this one.
        limits.append(
            min(filter(None, [one["memory_limit"], share]), default=here // on_host[one["host"]])
        )
    return limits
