"""Calls from inside a cluster's own tasks, as in a sweep over seeds."""

import contextlib
from functools import partial

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pytest
from distributed import get_client, get_task_stream, worker_client
from helpers.cluster import loopback_client
from helpers.models import assert_same_model

import dask_apm

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unfinished")]

CLIENTS = {
    "none": contextlib.nullcontext,
    "get_client": lambda: contextlib.nullcontext(get_client()),
    "worker_client": worker_client,
}


def every_call(seed, counts, folder, kind="none"):
    folder, options = folder / str(seed), {"progress": False}
    with CLIENTS[kind]() as client:
        texts = db.from_sequence(["bread and butter", "salt and pepper"], npartitions=2)
        n_words = len(dask_apm.ingest(texts, folder / "texts", client=client).words)
        corpus = dask_apm.ingest(da.from_array(counts[:300], 150), folder / "corpus", client=client)
        dask_apm.fit(corpus, 3, penalty=0.02, seed=seed, out=folder / "m", client=client, **options)
        corpus = dask_apm.ingest(counts[300:], folder / "corpus", append=True, client=client)
        model = dask_apm.refit(corpus, folder / "m", client=client, **options)
        scores = [
            evaluate(model, corpus, client=client)
            for evaluate in (dask_apm.word_prediction, dask_apm.coherence)
        ]
        return n_words, scores, model.transform(counts, words=corpus.words).values


@pytest.fixture(scope="module")
def outside(counts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    return folder, [every_call(seed, counts, folder) for seed in range(2)]


@pytest.fixture(scope="module", params=["threads", "processes"])
def client(request, outside):
    """The default client, with as many threads as there are seeds."""
    is_apart = request.param == "processes"
    with loopback_client(
        1, processes=is_apart, threads_per_worker=2, set_as_default=True
    ) as client:
        yield client


# A worker keeps the client of an earlier task as its default, so the case with none comes last.
@pytest.mark.parametrize("kind", ["get_client", "worker_client", "none"])
def test_a_sweep_in_every_slot(counts, outside, client, kind, tmp_path):
    folder, expected = outside
    sweep = dask.delayed(partial(every_call, counts=counts, folder=tmp_path, kind=kind))
    with get_task_stream(client) as stream:
        futures = client.compute([sweep(seed) for seed in range(2)])
        results = [future.result(timeout=200) for future in futures]
    on_cluster = any(str(record["key"]).startswith("phi_step") for record in stream.data)
    assert on_cluster == (kind != "none")
    for seed, (found, wanted) in enumerate(zip(results, expected, strict=True)):
        assert found[0] == wanted[0]
        assert all(ours.identical(theirs) for ours, theirs in zip(found[1], wanted[1], strict=True))
        np.testing.assert_array_equal(found[2], wanted[2])
        models = (dask_apm.open_model(place / f"{seed}/m") for place in (tmp_path, folder))
        assert_same_model(*models, 0)
