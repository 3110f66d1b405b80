"""Every figure of docs/performance.md. A section is printed and written there as it ends.

The quick form works on small parts of the corpora, and only prints. PEERS_PYTHON names a Python
that has skglm, glum and adelie.
"""

import time

from helpers.measure import Bench, arguments, compile_kernels, in_new_process
from helpers.page import publish
from sections import cleaning, cluster, fits, ingest, refits, regressions, scaling, serving, startup

SECTIONS = [
    startup.machine,
    fits.lda,
    fits.vocabulary,
    fits.documents,
    scaling.scaling,
    regressions.regressions,
    fits.splits,
    startup.startup,
    ingest.ingest,
    cleaning.cleaning,
    refits.refits,
    refits.appends,
    serving.serving,
    cluster.workers,
    cluster.raw_text,
    cluster.memory,
    cluster.projection,
]

if __name__ == "__main__":
    with arguments(__doc__, SECTIONS, has_quick_form=True) as (sections, folder, is_quick):
        in_new_process(compile_kernels)
        for section in sections:
            began = time.perf_counter()
            text = section(Bench(folder, is_quick))
            print(
                f"## {section.__name__} ({time.perf_counter() - began:.0f} s)\n\n{text}\n",
                flush=True,
            )
            if not is_quick:
                publish(section.__name__, text)
