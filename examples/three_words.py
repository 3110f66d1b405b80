"""Three words of Classic3 under the multinomial, the truncated Poisson MRF and the LPMRF.

    python examples/three_words.py train.mtx.gz words.txt

It needs matplotlib. The counts are David Inouye's, from the SMART collections.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.io
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.stats import poisson

import dask_apm

WORDS = ["boundary", "layer", "library"]
SHAPE = (61,) * len(WORDS)  # far more than any document has of them
SHOWN = 21
TICKS = range(0, SHOWN, 5)


def tabulate(counts, chances):
    """Probabilities with an axis for the count of each word."""
    table = np.zeros(SHAPE)
    np.add.at(table, tuple(np.asarray(counts).T), np.asarray(chances))
    return table


def with_poisson_length(model, mean_length):
    table = np.zeros(SHAPE)
    for length in range(1, 25):
        exact = dask_apm.exact_probabilities(model, length=length)
        table += poisson.pmf(length, mean_length) * tabulate(exact.counts, exact.probability[0])
    return table / table.sum()


def truncated(model, max_count):
    exact = dask_apm.exact_probabilities(model, max_count=max_count)
    return tabulate(exact.counts, exact.probability[0])


def distributions(counts):
    """Of the documents that have any of the words."""
    counts = counts[counts.any(axis=1)]
    options = {"words": WORDS, "variant": "paper", "penalty": 1e-4, "progress": False}
    multinomial = dask_apm.fit(counts, 1, model="multinomial", **options)
    lpmrf = dask_apm.fit(counts, 1, model="lpmrf", length_scale=2, **options)
    pmrf = dask_apm.fit(counts, 1, model="apm", **options)
    mean_length = counts.sum() / len(counts)
    return {
        "Documents": tabulate(counts, 1 / len(counts)),
        "Multinomial": with_poisson_length(multinomial, mean_length),
        **{f"PMRF truncated at {limit}": truncated(pmrf, limit) for limit in (12, SHOWN - 1)},
        "LPMRF": with_poisson_length(lpmrf, mean_length),
    }


def draw(tables, path):
    figure, scale = Figure(figsize=(14, 5.6), layout="constrained"), LogNorm(1e-5, 1, clip=True)
    panels = figure.subplots(2, len(tables), sharex=True, sharey="row")
    for row, (word, summed) in zip(panels, [("layer", 2), ("library", 1)], strict=True):
        for panel, (name, table) in zip(row, tables.items(), strict=True):
            pair = table.sum(axis=summed)[:SHOWN, :SHOWN].T
            image = panel.imshow(pair, origin="lower", norm=scale, cmap="Blues")
            panel.set(title=name, xlabel=WORDS[0], ylabel=word, xticks=TICKS, yticks=TICKS)
    figure.colorbar(image, ax=panels, label="probability")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", type=Path, help="documents × words, in Matrix Market format")
    parser.add_argument("words", type=Path, help="the words, one on each line")
    parser.add_argument("--out", type=Path, default=Path("three_words.png"))
    options = parser.parse_args()

    words = options.words.read_text(encoding="utf-8").split()
    counts = scipy.io.mmread(options.counts, spmatrix=False).toarray()
    tables = distributions(counts[:, [words.index(word) for word in WORDS]].astype(int))
    print("Total variation distance from the documents")
    for name, table in list(tables.items())[1:]:
        print(f"{name:22}{abs(table - tables['Documents']).sum() / 2:.3f}")
    draw(tables, options.out)
    print(f"Drew {options.out}")


if __name__ == "__main__":
    main()
