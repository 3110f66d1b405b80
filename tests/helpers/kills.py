"""Run a job on 50 copies of a folder, each in a process that gets SIGKILL at a seeded moment.

The moments are changes to the file system, since a kill between two of them leaves the same files.

In the folder of the tests: python -m helpers.kills JOB FOLDER COPIES
"""

import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import dask
import numpy as np

import dask_apm
from helpers.fixed import subject_corpus
from helpers.models import word_names

CHANGES = {"os.mkdir", "os.link", "os.rename", "os.remove", "os.rmdir"}


def start(folder):
    """A model that is behind its corpus, whose segments the next append will join."""
    counts, store = subject_corpus(140, seed=0, n_words=15)[0], folder / "corpus"
    for day, rows in enumerate(np.split(counts, 7)):
        ids = [f"{day}/{row}" for row in range(rows.shape[0])]
        dask_apm.ingest(rows, store, words=word_names(15), ids=ids, append=True)
        if day == 5:
            model = dask_apm.fit(store, 2, penalty=0.03, tol=0.01, progress=False)
    model.save(folder / "model")


def append(folder):
    return dask_apm.ingest([["w1", "new"]], folder / "corpus", ids=["next"], append=True)


def refit(folder, progress=False):
    return dask_apm.refit(folder / "corpus", folder / "model", keep=1, progress=progress)


JOBS = {"append": append, "refit": refit}


def main(job, folder, copies):
    counter, fatal = itertools.count(), None

    def hook(event, _):
        if event in CHANGES and next(counter) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    for name in ("compiling", "whole"):
        copy = shutil.copytree(folder, copies / name)
        counter = itertools.count()
        job(copy)
    random, n_changes, statuses = np.random.default_rng(0), next(counter), []
    # One from each fiftieth, so that the short time after the commit is among them.
    for moment in map(random.choice, np.array_split(np.arange(n_changes), 50)):
        copy = shutil.copytree(folder, copies / f"killed-{moment}")
        if not (child := os.fork()):
            counter, fatal = itertools.count(), moment
            job(copy)
            os._exit(0)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    print(json.dumps(statuses))


if __name__ == "__main__":
    with dask.config.set(num_workers=1):  # So that every run makes the same changes.
        main(JOBS[sys.argv[1]], *map(Path, sys.argv[2:]))
