"""The plan of a fit, with no fit."""

from typing import Any

import dask.system

from dask_apm.api.fit import stored_init
from dask_apm.api.resolving import location_of, resolve_corpus
from dask_apm.engine import Runner
from dask_apm.engine.memory import Needs, Resources, machine_memory
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.fit import Execution, Job
from dask_apm.fitting.jobs.needs import Extent, fit_needs, plan_facts
from dask_apm.formulas.lookup import formula_for
from dask_apm.options import Options, by_name
from dask_apm.reading.arrays import sample_zarr_array
from dask_apm.reading.formats import zarr_format
from dask_apm.reading.request import Request
from dask_apm.storage.location import Location


def plan_fit(store: Any, given: dict[str, Any], n_workers: int | None) -> dict[str, Any]:
    """`given` has the options of `fit`. Refuses what can be foreseen with no writing."""
    options = by_name(Options, given)
    runner, _, secrets, shows_progress = by_name(Execution.of, given)
    if n_workers:
        runner = _Imagined(runner.memory, n_workers)
    source, root = location_of(store, secrets), Location.of(given["out"], secrets)
    with report_progress(options.max_iter, enabled=shows_progress) as progress:
        runner.wait_for_workers(progress.warn)
    formula, init = formula_for(options), stored_init(given["init"], secrets)
    job = Job(options, formula, init, root, given["overwrite"], runner, progress)
    earlier, _ = job.inspect()
    if source and zarr_format(source) == "array":
        sample = sample_zarr_array(source)
        job.admit_sample(*sample)
        extent, resumes = Extent.of_sample(*sample, options), {}
    else:
        request = Request(words=given["words"], storage_options=secrets)
        corpus = resolve_corpus(store, request, Runner())
        admitted = job.admit(corpus, earlier)
        resumes = {"resumes": admitted.resumes}
        extent = Extent.of(corpus, admitted.chosen)
    resources = runner.making_room(fit_needs(extent, options, formula)).resources()
    return plan_facts(extent, options, formula, resources) | resumes


class _Imagined(Runner):
    """Workers that are not started. Any beyond this machine's cores are on machines like it."""

    def resources(self) -> Resources:
        limit = machine_memory() // min(self.threads, dask.system.CPU_COUNT)
        return Resources(self.threads, 1, self.threads, limit, self.memory)

    def making_room(self, needs: Needs) -> Runner:
        needs.require(self.resources(), "a worker")
        return self
