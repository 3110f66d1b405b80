import numpy as np
import pandas as pd
import pytest
from helpers.groups import grouped_counts, with_columns

import dask_apm


@pytest.fixture(scope="session")
def grouped(tmp_path_factory):
    """The counts, their columns, the corpus and a model. The parties differ in one edge."""
    counts, party = grouped_counts(2000, "an edge")
    counts[7], rows, random = 0, np.arange(2000), np.random.default_rng(0)
    columns = pd.DataFrame(
        {
            "party": party,
            # Scattered through the corpus, and the first one writes a sixth of it.
            "author": np.maximum(random.integers(-40, 200, 2000), 0),
            "row": rows,
            "date": pd.Timestamp("2018") + pd.to_timedelta(rows // 2, "D"),
            "odd": np.array(["$\\bad$", "a\x1b[2Jb", "", "é", "e\u0301"])[rows % 5],
        }
    )
    folder = tmp_path_factory.mktemp("grouped")
    corpus = with_columns(counts, folder / "corpus.zarr", **columns)
    options = {"penalty": 0.06, "tol": 0.01, "min_df": 1, "progress": False}
    return counts, columns, corpus, dask_apm.fit(corpus, 3, out=folder / "model.zarr", **options)


@pytest.fixture
def small_tiles(monkeypatch):
    """So that clusters lie across pieces and runs."""
    monkeypatch.setattr("dask_apm.corpus_store.corpus.TILE_DOCUMENTS", 250)
