"""Fit a made-up corpus on two worker processes, and print each topic's strongest edge.

For a real cluster, give `Client` the scheduler's address, and use paths that all workers share.
"""

import tempfile

import numpy as np
from distributed import Client

import dask_apm

FOOD = ["bread", "butter", *(f"food{number}" for number in range(48))]
WEATHER = ["thunder", "lightning", *(f"weather{number}" for number in range(48))]


def made_up_counts(n_documents):
    """Each document is about one subject, whose first two words tend to come together."""
    random = np.random.default_rng(0)
    counts = random.poisson(0.05, (n_documents, 2, len(FOOD)))
    used = random.poisson(1.0, (n_documents, len(FOOD)))
    used[:, :2] *= 2 * random.integers(2, size=(n_documents, 1))
    counts[np.arange(n_documents), random.integers(2, size=n_documents)] = used
    return counts.reshape(n_documents, -1)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client,
    ):
        dask_apm.ingest(made_up_counts(10_000), f"{folder}/corpus.zarr", words=FOOD + WEATHER)
        model = dask_apm.fit(f"{folder}/corpus.zarr", 2, client=client, out=f"{folder}/model.zarr")
        print(model)
        print(model.top_edges(1))
