"""The examples in the docstrings run, and print what they show."""

import contextlib
import doctest
import importlib
import shutil

import numpy as np
import pandas as pd
import pytest

import dask_apm
from dask_apm.api import HOMES

SUBJECTS = (
    "oil price market supply barrel export refinery demand gas pipeline",
    "goal team match coach league season striker keeper penalty kick",
)
MODULES = ["dask_apm.sklearn", *sorted({f"dask_apm.api.{home}" for home in HOMES.values()})]
DOCSTRINGS = [
    docstring
    for module in MODULES
    for docstring in doctest.DocTestFinder().find(importlib.import_module(module))
    if docstring.examples
]


def reports(n_reports):
    """A subject's last two words go together, and the Herald has more sport."""
    rng, rows = np.random.default_rng(0), []
    shares = 0.8 ** np.arange(10)
    for number in range(n_reports):
        is_herald = number % 2
        words = SUBJECTS[int(rng.random() < 0.2 + 0.3 * is_herald)].split()
        text = [
            *rng.choice(words, 12, p=shares / shares.sum()),
            *words[-2:] * 2 * (rng.random() < 0.3),
        ]
        rows.append(
            (f"n{number}", ("Courier", "Herald")[is_herald], " ".join(rng.permutation(text)))
        )
    table = pd.DataFrame(rows, columns=["id", "outlet", "text"])
    return table.assign(date=pd.date_range("2020", periods=n_reports))


def run(docstring, **names):
    docstring.globs = {name: getattr(dask_apm, name) for name in dask_apm.__all__} | names
    failures = []
    doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(
        docstring, out=failures.append
    )
    assert not failures, "".join(failures)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder as the package's docstring leaves it."""
    folder, table = tmp_path_factory.mktemp("examples"), reports(900)
    table[:600].to_csv(folder / "news.csv", index=False)
    table[600:].to_csv(folder / "today.csv", index=False)
    with contextlib.chdir(folder):
        run(doctest.DocTestParser().get_doctest(dask_apm.__doc__, {}, "dask_apm", None, None))
    return folder


@pytest.mark.filterwarnings("ignore:.* too small to show")
@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_the_examples_run(docstring, prepared, tmp_path, monkeypatch):
    assert not any(example.options.get(doctest.SKIP) for example in docstring.examples)
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "folder"))
    corpus, model = dask_apm.open_corpus("news.zarr"), dask_apm.open_model("model.zarr")
    run(docstring, corpus=corpus, model=model, pd=pd)
