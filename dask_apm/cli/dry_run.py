"""The plan of a fit, with no fit."""

from argparse import Namespace
from typing import Any

import dask.system

from dask_apm.api.corpus import resolve_corpus
from dask_apm.api.fit import stored_init
from dask_apm.cli.selecting import selected
from dask_apm.engine import Runner
from dask_apm.engine.memory import Needs, Resources, machine_memory
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.fit import Execution, Job
from dask_apm.fitting.jobs.needs import Extent, fit_needs, plan_facts
from dask_apm.formulas.lookup import formula_for
from dask_apm.options import Options, by_name
from dask_apm.reading.arrays import is_zarr_array, sample_zarr_array
from dask_apm.reading.request import Request
from dask_apm.reading.sources import is_zarr
from dask_apm.storage.location import Location


def plan_fit(args: Namespace) -> dict[str, Any]:
    """Refuses what can be foreseen with no writing."""
    options = by_name(Options, vars(args))
    runner, _, secrets, _ = by_name(Execution.of, vars(args))
    if args.workers:
        runner = _Imagined(runner.memory, args.workers)
    source, root = Location.of(args.store, secrets), Location.of(args.out, secrets)
    with report_progress(options.max_iter, enabled=args.progress) as progress:
        runner.wait_for_workers(progress.warn)
    formula, init = formula_for(options), stored_init(args.init, secrets)
    job = Job(options, formula, init, root, args.overwrite, runner, progress)
    earlier, _ = job.inspect()
    store = selected(args.store, args)
    if is_zarr(source) and is_zarr_array(source):
        sample = sample_zarr_array(source)
        job.admit_sample(*sample)
        extent, resumes = Extent.of_sample(*sample, options), {}
    else:
        corpus = resolve_corpus(store, Request(words=args.words, storage_options=secrets), Runner())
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
