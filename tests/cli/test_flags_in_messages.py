"""A message names only flags that its command has, and they do what it says."""

import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.models import word_names

import dask_apm
from dask_apm.cli import main
from dask_apm.cli.arguments import command_parser

TOKENS = [word_names(40)[:3], word_names(40)[20:25]]
READERS = {
    "ingest": "{} store",
    "explore": "{} --out folder",
    "transform": "model {} weights.csv",
    "report": "model page.html --corpus {}",
    "contrast": "model {} party",
    "evaluate": "model {}",
}
FITTERS = {"fit": "{} new --n-topics 2", "refit": "{} model", "choose-topics": "{} --n-topics 2 3"}
FILES = {
    "unknown.data": b"text\nowls\n",
    "headless.csv": b"Owls hunt.\nCats sleep.\n",
    "unclear.csv": b"x,y\nowls hunt,cats sleep\n",
    "long.csv": b"id,word,count,comment\na,owls,1,owls hunt\n",
    "wide.csv": b",Ann,Bob\nowls,1,0\ncats,0,1\n",
    "western.txt": "café crème".encode("cp1252"),
    "pdf.txt": b"%PDF-1.4\n",
    "log.txt": b"10:31\towls hunt\n10:32\tcats sleep\n10:33\tdogs bark\n",
    "lists.json": b'{"a": [{"text": "owls"}, {"text": "x"}], "b": [{"text": "y"}, {"text": "z"}]}',
    "mixed/a.txt": b"owls",
    "mixed/b.csv": b"text\ncats\n",
}
STORES = {"layers": ("document", "word"), "axes": ("x", "y")}
NAMED = re.compile(r"\((--[^()]+)\)|\bthe ([\w-]+) option\b(?! of ingest| in Python)")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, model_path):
    """Gives a command's status and its messages."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_path, "model")

    def run(command, source, *flags):
        status = main([command, *(READERS | FITTERS)[command].format(source).split(), *flags])
        return status, capsys.readouterr().err

    return run


@pytest.mark.parametrize("command", READERS | FITTERS)
def test_the_command_accepts_what_its_messages_name(command, run, ingest):
    for name, content in FILES.items():
        ingest.file(name, content)
    for name, axes in STORES.items():
        tables = dict.fromkeys("ab" if name == "layers" else "a", (axes, np.ones((2, 3), int)))
        xr.Dataset(tables).to_zarr(name, consolidated=False)
    sources = [*{name.split("/")[0] for name in FILES}] * (command in READERS)
    sources += [*STORES, "axes --words western.txt"] * (command != "explore")
    for source in sources:
        status, message = run(command, source)
        assert status == 2, source
        assert re.search(r"\(--|\boption\b", message)
        for spelled, option in NAMED.findall(message):
            flag, *values = shlex.split(spelled or f"--{option.replace('_', '-')}")
            parser = command_parser(command)
            assert flag in parser.flags, message
            # transform has a --format too, but it is that of the output.
            assert (command, flag) != ("transform", "--format"), message
            if spelled:  # The parser exits on a value that it does not take.
                usual = (READERS | FITTERS)[command].format(source).split()
                parser.parse_intermixed_args([*usual, flag, *values])


def test_transform_reads_the_source_by_the_flag_that_it_names(run, ingest, model):
    ingest.file("a.json", "\n".join(map(json.dumps, TOKENS)))
    status, message = run("transform", "a.json")
    assert status == 2
    assert run("transform", "a.json", *NAMED.search(message)[1].split()) == (0, "")
    weights = pd.read_csv("weights.csv").filter(like="topic_")
    np.testing.assert_allclose(weights, model.transform(TOKENS), atol=1e-5)


def test_ingest_takes_the_option_that_fit_says_is_its(run):
    tables = {
        "a": (STORES["layers"], np.eye(2, dtype=int)),
        "b": (STORES["layers"], np.ones((2, 2), int)),
    }
    xr.Dataset(tables).to_zarr("layers", consolidated=False)
    option = re.search(r"the (\w+) option of ingest", run("fit", "layers")[1])[1]
    assert run("ingest", "layers", f"--{option}", "a")[0] == 0
    assert dask_apm.open_corpus("store").to_scipy().toarray().tolist() == [[1, 0], [0, 1]]
