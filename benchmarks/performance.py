"""Every figure of docs/performance.md. A section is printed and written there as it ends.

The quick form works on small parts of the corpora, and only prints. PEERS_PYTHON names a Python
that has skglm, glum and adelie.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from helpers.measure import Bench, arguments, compile_kernels, in_new_process
from helpers.page import publish
from sections import (
    cleaning,
    cluster,
    features,
    files,
    fits,
    ingest,
    pages,
    refits,
    regressions,
    serving,
    startup,
)

_WRITING = threading.Lock()
#: These take one thread and count its CPU time, so two of them run at once. The longest are first.
ON_ONE_THREAD = [
    cluster.projection,
    fits.documents,
    fits.topics,
    fits.vocabulary,
    regressions.regressions,
    fits.splits,
]
ALONE = [
    startup.machine,
    fits.lda,
    features.features,
    pages.pages,
    startup.startup,
    refits.refits,
    cluster.workers,
    cluster.memory,
    ingest.ingest,
    files.pdfs,
    files.kept_columns,
    cleaning.cleaning,
    refits.appends,
    serving.serving,
    cluster.raw_text,
]


def run(section, bench):
    began = time.perf_counter()
    text = section(bench)
    with _WRITING:
        print(
            f"## {section.__name__} ({time.perf_counter() - began:.0f} s)\n\n{text}\n", flush=True
        )
        if not bench.is_quick:
            publish(section.__name__, text)


if __name__ == "__main__":
    known = ON_ONE_THREAD + ALONE
    with arguments(__doc__, known, has_quick_form=True) as (sections, folder, is_quick):
        in_new_process(compile_kernels)
        bench = Bench(folder, is_quick)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(partial(run, bench=bench), filter(ON_ONE_THREAD.__contains__, sections)))
        for section in filter(ALONE.__contains__, sections):
            run(section, bench)
