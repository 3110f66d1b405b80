"""What the default formula's speed costs in quality, for the table in docs/evaluation.md.

It stands beside robust-2, which fits all nodes, edges and weights together until they converge.
"""

import dask
import numpy as np
from helpers import corpora
from helpers.measure import arguments, clocks, compile_kernels, side_by_side
from helpers.page import table
from sklearn.metrics import normalized_mutual_info_score

import dask_apm

N_TOPICS = {"newsgroups": 20, "poliblog": 20, "banking": 77, "speeches": 8}


def fit_and_score(name, variant):
    """A tenth of the documents is held out, up to 2,000."""
    compile_kernels()
    counts, _, words, classes = getattr(corpora, name)()
    order = np.random.default_rng(0).permutation(counts.shape[0])
    test, train = map(np.sort, np.split(order, [min(2000, order.size // 10)]))
    with dask.config.set(num_workers=1):
        began, options = clocks(), {"words": words, "variant": variant, "progress": False}
        model = dask_apm.fit(counts[train], N_TOPICS[name], **options)
        seconds = (clocks() - began)[0]
    perplexity = dask_apm.word_prediction(model, counts[test], words=words).masked_perplexity
    npmi, nmi = dask_apm.coherence(model, counts[train], words=words).npmi.mean(), ""
    if classes is not None:
        main_topics = model.dataset.weights.values.argmax(axis=1)
        nmi = f"{normalized_mutual_info_score(classes[train].astype(str), main_topics):.3f}"
    return f"{seconds:,.0f}", f"{perplexity:,.1f}", f"{npmi:.3f}", nmi, f"{len(model.graph()):,}"


def compare(name):
    cells = side_by_side([(fit_and_score, name, variant) for variant in ("robust", "robust-2")])
    pairs = (" / ".join(filter(None, pair)) for pair in zip(*cells, strict=True))
    return name.capitalize(), N_TOPICS[name], *pairs


if __name__ == "__main__":
    heading = "Corpus", "k", "CPU seconds", "Masked perplexity", "NPMI", "NMI", "Edges"
    with arguments(__doc__, [getattr(corpora, name) for name in N_TOPICS]) as (chosen, _):
        print(table(heading, [compare(load.__name__) for load in chosen]))
