"""The public names, the links and the code in the docs, and the examples."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from helpers.models import code_blocks, word_names

import dask_apm
from dask_apm.cli import main


def test_public_names_are_documented():
    for name in dask_apm.__all__:
        assert getattr(dask_apm, name).__doc__
        assert f"`{name}" in (ROOT / "docs/api.md").read_text(encoding="utf-8")


@pytest.fixture
def news(ample_counts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [" ".join(np.repeat([*word_names(38), "oil", "gas"], row)) for row in ample_counts]
    table = pd.DataFrame({"date": pd.date_range("2020", "2021-02", len(texts)), "text": texts})
    for name, rows in {
        "news": table[:-200],
        "today": table[-200:],
        "held_out": table[-99:],
    }.items():
        rows.to_csv(f"{name}.csv", index=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* too small to show")
def test_the_python_in_the_docs_runs(news, capsys):
    pages = (
        f"docs/{n}.md"
        for n in (
            *("evidence", "contrast", "report", "topics", "sharing"),
            *("fixed-length", "inputs", "cleaning", "refits"),
        )
    )
    exec("\n".join(code_blocks("python", "README.md", *pages)), {})
    assert "strength" in capsys.readouterr().out


@pytest.mark.parametrize(
    "pages",
    [
        "README.md docs/contrast.md docs/topics.md docs/report.md docs/sharing.md",
        "docs/tutorial.md",
    ],
)
def test_the_commands_in_the_docs_run(news, pages):
    lines = "".join(code_blocks("sh", *pages.split())).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line[:9] == "dask-apm "]
    assert len(commands) > 4
    for command in commands:
        assert command[0] == "demo" or main(command) == 0  # The demo has a test of its own.


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, part in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if part:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                assert part in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]


def test_the_laptop_example_runs(news, capsys):
    runpy.run_path(ROOT / "examples/laptop.py")["explore"](Path("news.csv"), Path("out"), 3)
    assert Path("out/topics.html").absolute().as_uri() in capsys.readouterr().out
    assert dask_apm.open_model("out/model.zarr").dataset.sizes["topic"] == 3


@pytest.mark.slow
def test_the_cluster_example_runs(tmp_path):
    command = [sys.executable, ROOT / "examples/cluster.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert re.search(r"bread +butter", result.stdout)
    assert re.search(r"thunder +lightning", result.stdout)


@pytest.mark.data
def test_the_scheduled_example_runs(data, tmp_path, capsys):
    names = (
        "1945-Truman.txt",
        "1946-Truman.txt",
        "1954-Eisenhower.txt",
        "1955-Eisenhower.txt",
    )
    replay = runpy.run_path(ROOT / "examples/state_of_the_union.py")["replay"]
    speeches = [data / "state_union" / name for name in names]
    replay(speeches, tmp_path)
    assert re.search(r"Version 1 to 2: .*\n  appeared", capsys.readouterr().err, re.DOTALL)
    with pytest.warns(dask_apm.IngestWarning, match="stored already"):
        replay(speeches, tmp_path)
    assert capsys.readouterr().err.count("Nothing to do: version 2") == 2
