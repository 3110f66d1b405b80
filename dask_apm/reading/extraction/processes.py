"""Extracting the text of many files at once, with a process for each core.

PDFium cannot be used from two threads, and a damaged file may crash it. multiprocessing's
processes would run the user's script again, and cannot be started from a Dask worker.
"""

import contextlib
import io
import pickle
import subprocess
import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dask_apm.engine import Runner
from dask_apm.engine.processes import has_python, start_module
from dask_apm.engine.runner import in_order
from dask_apm.reading.extraction import worker
from dask_apm.reading.extraction.worker import Extracted
from dask_apm.storage.files import MAX_UNPACKED, File, too_large

_AHEAD = 8  # files for each process, so that a long one does not hold up the others
_in_this_process = threading.Lock()


def extracted(
    files: Iterable[tuple[File, str]], *, drops_heads: bool
) -> Generator[Extracted, None, None]:
    """In the order of the `files`, each of which comes with its format."""
    n_threads, processes = Runner().threads, dict[int, Any]()
    pool = ThreadPoolExecutor(n_threads, "dask-apm")
    futures = (pool.submit(_extract, *pair, drops_heads, processes) for pair in files)
    try:
        yield from in_order(futures, deque(), _AHEAD * n_threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in list(processes.values()):
            process.kill()
        pool.shutdown()
        for process in processes.values():
            _end(process)


def _extract(file: File, kind: str, drops_heads: bool, processes: dict[int, Any]) -> Extracted:
    """`processes` has one for each thread."""
    with file.content() as stream:
        content = io.BytesIO()
        while piece := stream.read(1 << 20):
            if content.tell() + content.write(piece) > MAX_UNPACKED:
                raise too_large(file, f"{MAX_UNPACKED:,} bytes")
    job = kind, content.getvalue(), drops_heads
    if has_python():
        answer = _ask(job, processes)
    else:
        with _in_this_process:
            answer = worker.extract(*job)
    if answer.limit:
        raise too_large(file, answer.limit)
    return answer


def _ask(job: tuple[Any, ...], processes: dict[int, Any]) -> Extracted:
    if (thread := threading.get_ident()) not in processes:
        processes[thread] = start_module(worker.__name__, subprocess.PIPE)
    process = processes[thread]
    try:
        pickle.dump(job, process.stdin)
        process.stdin.flush()
        return Extracted(*pickle.load(process.stdout))
    except (OSError, EOFError, pickle.UnpicklingError):
        _end(processes.pop(thread))
        if (status := process.returncode) == worker.OUT_OF_MEMORY:
            return Extracted(None, limit=f"{worker.MAX_MEMORY:,} bytes of memory")
        return Extracted(None, f"is damaged, or crashed its reader (status {status})")


def _end(process: Any) -> None:
    with contextlib.suppress(OSError), process:  # Closing its pipes fails if it has left.
        process.kill()
    process.wait()
