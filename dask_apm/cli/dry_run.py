"""The plan of a fit, with no fit."""

from dataclasses import fields
from typing import Any

import dask.system

from dask_apm.api.corpus import resolve_corpus
from dask_apm.api.fit import stored_init
from dask_apm.corpus.readers.arrays import is_zarr_array, sample_zarr_array
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.store.working import choose_words
from dask_apm.engine.choosing import choose_runner
from dask_apm.engine.memory import Needs, Resources, machine_memory, parse_memory
from dask_apm.engine.runner import Runner
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.fit import Job
from dask_apm.fitting.jobs.needs import Extent, fit_needs, plan_facts
from dask_apm.options import Options
from dask_apm.storage.location import Location


def plan_fit(store: str, out: str, n_workers: int | None, given: dict[str, Any]) -> dict[str, Any]:
    """Refuses what can be foreseen with no writing. `given` has the other options of `fit`."""
    options = Options(**{own.name: given[own.name] for own in fields(Options)})
    runner, secrets = choose_runner(None, parse_memory(given["memory"])), given["storage_options"]
    if n_workers:
        runner = _Imagined(runner.memory, n_workers)
    source, root = Location.of(store, secrets), Location.of(out, secrets)
    with report_progress(options.max_iter, enabled=given["progress"]) as progress:
        runner.wait_for_workers(progress.say)
    job = Job(
        options, stored_init(given["init"], secrets), root, given["overwrite"], runner, progress
    )
    earlier, _ = job.inspect()
    if is_zarr_array(source):
        sample = sample_zarr_array(source)
        job.admit_sample(*sample)
        extent, resumes = Extent.of_sample(*sample, options), {}
    else:
        corpus = resolve_corpus(store, Reading(given["words"], storage_options=secrets), Runner())
        resumes = {"resumes": job.admit(corpus, earlier).resumes}
        extent = Extent.of(
            corpus, choose_words(corpus.vocabulary, options.min_df, options.max_words)
        )
    resources = runner.making_room(fit_needs(extent, options)).resources()
    return plan_facts(extent, options, resources) | resumes


class _Imagined(Runner):
    """Workers that are not started. Any beyond this machine's cores are on machines like it."""

    def resources(self) -> Resources:
        limit = machine_memory() // min(self.threads, dask.system.CPU_COUNT)
        return Resources(self.threads, 1, self.threads, limit, self.memory)

    def making_room(self, needs: Needs) -> Runner:
        needs.require(self.resources(), "a worker")
        return self
