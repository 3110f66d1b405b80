"""From a table or a folder of texts to a page of topic graphs, on this machine's cores.

python examples/laptop.py SOURCE FOLDER [--n-topics N]

FOLDER gets corpus.zarr, model.zarr and topics.html. A second run replaces them.
"""

import argparse
from pathlib import Path

import dask_apm


def explore(source, folder, n_topics):
    corpus = dask_apm.ingest(source, folder / "corpus.zarr", overwrite=True)
    model = dask_apm.fit(corpus, n_topics, out=folder / "model.zarr", overwrite=True)
    print(model)
    print(model.graph().groupby("topic").head(3))
    print(model.report(folder / "topics.html", corpus=corpus).as_uri())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fit topic graphs, and write their report.")
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--n-topics", type=int, default=8)
    explore(**vars(parser.parse_args()))
