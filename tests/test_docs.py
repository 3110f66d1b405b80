"""The public names, the links and the code in the docs, and the examples."""

import ast
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from helpers.models import code_blocks, word_names
from packaging.requirements import Requirement

import dask_apm
from dask_apm.cli import main

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Each may use the stores that an earlier one has made.
IN_ORDER = (
    "README.md",
    *(f"docs/guide/{name}.md" for name in ("cleaning", "topics", "graphs", "groups")),
    *(f"docs/guide/{name}.md" for name in ("updating", "scaling", "other-tools")),
    "docs/fixed-length.md",
)
# By the tests below, cli/test_cli.py, evidence/test_effects.py and engine/test_recipes.py.
RUN_ELSEWHERE = "docs/tutorial.md", "docs/inputs.md", "docs/effects.md", "docs/clusters.md"


def test_public_names_are_documented():
    for name in dask_apm.__all__:
        assert getattr(dask_apm, name).__doc__
        assert f"`{name}" in (ROOT / "docs/api.md").read_text(encoding="utf-8")


@pytest.fixture
def few_news(counts, tmp_path, monkeypatch):
    """Too few for `explore` to try several numbers of topics."""
    monkeypatch.chdir(tmp_path)
    texts = [" ".join(np.repeat(word_names(20), row[:20])) for row in counts[:290]]
    pd.DataFrame({"date": pd.date_range("2020", periods=290), "text": texts}).to_csv(
        "news.csv", index=False
    )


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
    Path("speeches").mkdir()
    for number, name in enumerate(["1961-Kennedy", "1965-Johnson-2"]):
        Path(f"speeches/{name}.txt").write_text("\n\n".join(texts[number:20:2]), "utf-8")


def run_commands(*pages):
    lines = "".join(code_blocks("sh", *pages)).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line[:9] == "dask-apm "]
    for command in commands:
        assert command[0] == "demo" or main(command) == 0  # The demo has a test of its own.


def test_no_page_has_code_that_is_not_run():
    for page in PAGES:
        name = page.relative_to(ROOT).as_posix()
        if name not in (*IN_ORDER, *RUN_ELSEWHERE):
            assert not code_blocks("(?:python|sh)", name), name
        assert not any("dask-apm " in block for block in code_blocks("text", name)), name


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* too small to show")
def test_the_code_in_the_docs_runs(news, capsys):
    for page in IN_ORDER:
        run_commands(page)
        exec("\n".join(code_blocks("python", page)), {})
    assert "strength" in capsys.readouterr().out


@pytest.mark.slow
def test_the_commands_of_the_tutorial_run(few_news):
    run_commands("docs/tutorial.md")
    assert Path("news/report.html").is_file()
    assert Path("topics.html").is_file()


@pytest.mark.slow
def test_the_tutorial_explores_in_python(few_news):
    code, _after_the_demo = code_blocks("python", "docs/tutorial.md")
    exec(code, {})
    assert Path("from-python/report.html").is_file()
    assert Path("graphs.csv").is_file()


def test_the_recipe_for_a_chat_gives_its_messages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["13/03/2024, 1:10 pm - Ann: Owls hunt:", "at dusk", "14/03/2024, 09:05 - Bo Li: Voles"]
    Path("chat.txt").write_text("\n".join([*lines, "14/03/2024, 09:06 - Bo Li left"]), "utf-8")
    exec(code_blocks("python", "docs/inputs.md")[0], {})
    corpus = dask_apm.ingest("chat.csv", "chat.zarr", metadata_columns=["date", "sender"])
    assert list(corpus.counts.preview.values) == ["Owls hunt:\nat dusk", "Voles"]
    assert list(corpus.counts.sender.values) == ["Ann", "Bo Li"]


def test_an_intel_mac_gets_a_numba_that_has_a_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    numbas = [one for one in map(Requirement, listed) if one.name == "numba"]
    for machine, has_newer in ("x86_64", False), ("arm64", True):
        mac = {"sys_platform": "darwin", "platform_machine": machine}
        bounds = [one.specifier for one in numbas if not one.marker or one.marker.evaluate(mac)]
        assert all("0.62.1" in bound for bound in bounds)
        assert all("0.63.0" in bound for bound in bounds) == has_newer


def test_dask_has_the_commands_of_the_kubernetes_recipe():
    """The recipe itself needs Kubernetes. Its commands are parsed here, and not run."""
    from distributed.cli import dask_scheduler, dask_worker

    (recipe,) = [code for code in code_blocks("python", "docs/clusters.md") if "Kube" in code]
    lists = [node for node in ast.walk(ast.parse(recipe)) if isinstance(node, ast.List)]
    commands = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
    for program, name, *flags in map(ast.literal_eval, lists):
        assert program == "dask"
        assert commands.pop(name).make_context(name, flags).params.get("preload_argv", ()) == ()
    assert not commands


def test_links_in_the_docs_lead_somewhere():
    for page in PAGES:
        for file, part in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if part:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                assert part in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.slow
def test_the_laptop_example_runs(few_news, capsys):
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
def test_the_blogs_example_finds_what_stm_did(data, tmp_path):
    analyse = runpy.run_path(ROOT / "examples/political_blogs.py")["analyse"]
    model, found = analyse(data / "poliblog", tmp_path)
    topic_of = model.top_words(3).set_index("word").topic
    liberal = dask_apm.effects(model, "rating").query("term != 'Intercept'").set_index("topic")
    assert liberal.low[topic_of["tortur"]] > 0 > liberal.high[topic_of["wright"]]
    assert ["nation", "secur"] in found.edges.query("q_value < 0.05")[
        ["word", "neighbor"]
    ].values.tolist()
    assert len(list(tmp_path.glob("*.png"))) == 3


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
