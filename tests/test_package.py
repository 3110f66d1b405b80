"""The layers, the public names, and the code in the docs."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import word_names

import dask_apm

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("allocators", "errors", "options", "kernels", "storage", "engine", "corpus"),
    *("topics", "evaluate", "fitting", "report", "api", "sklearn", "cli"),
]
FORBIDDEN = {"kernels": {"dask", "zarr", "scipy", "xarray"}, "engine": {"zarr", "numba", "xarray"}}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_downwards(layer):
    paths = [*ROOT.glob(f"dask_apm/{layer}/**/*.py"), *ROOT.glob(f"dask_apm/{layer}.py")]
    assert paths
    for path in paths:
        for package, *inside in imports(path):
            assert package not in FORBIDDEN.get(layer, ()), path
            if package == "dask_apm" and inside:
                assert LAYERS.index(inside[0]) <= LAYERS.index(layer), path


def test_public_names_are_documented():
    for name in dask_apm.__all__:
        assert getattr(dask_apm, name).__doc__
        assert f"`{name}" in (ROOT / "docs/api.md").read_text(encoding="utf-8")


def test_the_readme_runs(counts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = [" ".join(np.repeat(word_names(40), row)) for row in counts]
    pd.DataFrame({"date": pd.date_range("2020", periods=400), "text": texts}).to_csv("news.csv")
    names = {}
    pages = [
        ROOT / "README.md",
        *(ROOT / f"docs/{n}.md" for n in ("sharing", "fixed-length", "inputs", "refits")),
    ]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    assert "strength" in capsys.readouterr().out


def test_the_cluster_example_runs(tmp_path):
    command = [sys.executable, ROOT / "examples/cluster.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert re.search(r"bread +butter", result.stdout)
    assert re.search(r"thunder +lightning", result.stdout)


@pytest.mark.data
def test_the_scheduled_example_runs(data, tmp_path, capsys):
    names = "1945-Truman.txt", "1947-Truman.txt", "1954-Eisenhower.txt"
    replay = runpy.run_path(ROOT / "examples/state_of_the_union.py")["replay"]
    speeches = [data / "state_union" / name for name in names]
    replay(speeches, tmp_path)
    assert re.search(r"Version 1 to 2: .*appeared", capsys.readouterr().err, re.DOTALL)
    with pytest.warns(dask_apm.IngestWarning, match="stored already"):
        replay(speeches, tmp_path)
    assert capsys.readouterr().err.count("Nothing to do: version 2") == 2
