"""Timing long jobs against each other on a machine whose speed drifts.

The jobs take short turns, while the processes of the others are suspended, so all of them meet the
same good and bad minutes.
"""

import contextlib
import multiprocessing
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil


class Job(NamedTuple):
    prepare: Callable  # a context manager, which gives the function to time
    arguments: tuple
    turn_seconds: float


def time_in_turns(jobs):
    """For each job, the seconds of its turns and its result."""
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(_suspended(job)) for job in jobs]
        seconds, results = [0.0] * len(jobs), {}
        while len(results) < len(jobs):
            for number, (pipe, processes) in enumerate(started):
                if number in results:
                    continue
                began = time.perf_counter()
                _each(processes, psutil.Process.resume)
                if pipe.poll(jobs[number].turn_seconds):
                    results[number] = pipe.recv()
                _each(processes, psutil.Process.suspend)
                seconds[number] += time.perf_counter() - began
    return [(time, results[number]) for number, time in enumerate(seconds)]


@contextlib.contextmanager
def _suspended(job):
    """A job that begins when its processes are resumed."""
    pipe, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(target=_serve, args=(job, theirs))
    child.start()
    theirs.close()
    pipe.recv()
    processes = [psutil.Process(child.pid), *psutil.Process(child.pid).children(recursive=True)]
    _each(processes, psutil.Process.suspend)
    pipe.send("begin")
    try:
        yield pipe, processes
    finally:
        _each(processes, psutil.Process.resume)
        pipe.close()
        child.join()


def _serve(job, pipe):
    with job.prepare(*job.arguments) as work:
        pipe.send("ready")
        pipe.recv()
        pipe.send(work())
        # Wait until it is closed: suspended while it tidied up, a client would time out.
        pipe.poll(None)


def _each(processes, action):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            action(process)
