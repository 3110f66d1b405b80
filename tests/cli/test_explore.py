"""From a file to a page in one command."""

import json
import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers.models import assert_same_model, word_names
from helpers.pages import content_of
from helpers.subjects import blended_corpus

import dask_apm
from dask_apm.cli import main
from dask_apm.corpus.ingesting.survey import survey_columns
from dask_apm.corpus.reading import Reading


@pytest.fixture
def table(tmp_path, monkeypatch):
    counts = blended_corpus(3, n_documents=400)[0]
    monkeypatch.chdir(tmp_path)
    rows = np.arange(len(counts))
    columns = {
        "desk": np.where(counts[:, 0] > 0, "home", "-abroad"),
        "author": [f"author {row // 2}" for row in rows],
        "sent": pd.date_range("2020", periods=rows.size).astype(str),
        "seen": [f"0{1 + row % 9}/0{1 + row % 7}/20{10 + row % 11}" for row in rows],
        "paper": "The Times",
        "born": ["unknown" if row == 7 else f"{1600 + row}-01-31" for row in rows],
        "city, state": np.where(rows % 2, "Reno, NV", "Waco, TX"),
        "text": [" ".join(np.repeat(word_names(80), row)) for row in counts],
    }
    (table := pd.DataFrame(columns)).to_csv("my news.csv", index=False)
    return table


@pytest.fixture
def explore(capsys):
    def explore(*words, status=0):
        assert main(["explore", "--json", *map(str, words)]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) | {"said": err}

    return explore


def test_it_decides_and_its_commands_repeat_it(table, explore, capsys):
    facts = explore("my news.csv", "--out", "a")
    model, corpus = dask_apm.open_model("a/model.zarr"), dask_apm.open_corpus("a/corpus.zarr")
    assert [own["name"] for own in corpus._stored.metadata] == ["desk", "sent"]
    assert list(corpus.counts.preview.values) == list(table.text)
    for said in (
        "'author': too many",
        "'seen': dates that need",
        "'paper': only one",
        "'born': dates, but 'unknown' (",
        "'city, state': a flag cannot",
        "Chose 3",
    ):
        assert said in " ".join(facts["decisions"])
    content = content_of(Path(facts["file"]))
    assert (content["title"], content["timeline"]["column"]) == ("Topics in my news.csv", "sent")
    assert content["groups"][0]["names"] == ["-abroad", "home"]

    Path("a").rename("first")
    for command in facts["commands"]:
        assert main(shlex.split(command)[1:]) == 0
    assert_same_model(
        dask_apm.open_model("a/model.zarr"), dask_apm.open_model("first/model.zarr"), 0
    )
    assert content_of(Path("a/report.html"))["topics"] == content["topics"]
    assert len(content["topics"]) == len(model.names)


def test_it_resumes_and_replaces_nothing_unasked(table, explore, on_line):
    def interrupt():
        raise KeyboardInterrupt

    call = "my news.csv", "--out", "a", "--n-topics"
    on_line("iteration 1/", interrupt)
    explore(*call, 3, status=130)
    said = explore(*call, 3)["said"]
    assert "texts: done already" in said
    assert "Resuming from the checkpoint" in said

    dask_apm.open_model("a/model.zarr").rename({0: "Energy"})
    explore(*call, 3, "--overwrite", "--id-column", "paper", status=2)  # The ids are all the same.
    again = explore(*call, 3)
    assert again["said"].count("done already") == 2
    assert ["model.zarr" in own for own in again["decisions"] if "changed" in own] == [True]
    assert "model.zarr was made with other topics" in explore(*call, 2, status=2)
    table[1:].to_csv("my news.csv", index=False)
    assert "corpus.zarr was made with other texts" in explore(*call, 3, status=2)
    assert content_of(Path("a/report.html"))["topics"][0]["name"] == "Energy"
    explore(*call, 3, "--overwrite")
    assert dask_apm.open_model("a/model.zarr").dataset.sizes["document"] == len(table) - 1


def test_it_follows_an_edited_file_of_stop_words(table, explore):
    first, second = word_names(2)
    call = "my news.csv", "--out", "a", "--n-topics", 1, "--extra-stop-words", "stop.txt"
    Path("stop.txt").write_text(first)
    explore(*call)
    Path("stop.txt").write_text(second)
    assert "with other stop words" in explore(*call, status=2)
    explore(*call, "--overwrite")
    assert {first, second} & set(dask_apm.open_corpus("a/corpus.zarr").words) == {first}


def test_a_page_of_ones_own_stops_it_at_once(table, explore):
    Path("report.html").write_text("mine")
    assert "report.html" in explore("my news.csv", "--out", ".", status=2)
    assert not Path("corpus.zarr").exists()


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "xlsx"])
def test_the_columns_of_any_table_are_judged_alike(table, kind):
    table, path = table.sort_values("desk").assign(Year=np.arange(1600, 2000)), Path(f"a.{kind}")
    if kind == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        (table.to_parquet if kind == "parquet" else table.to_excel)(path, index=False)
    verdicts = survey_columns([path], Reading(clean=True))
    assert [name for name, reason in verdicts.items() if not reason] == ["desk", "sent", "Year"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv", "absent.csv"),
        ("counts.npz", "explore reads texts"),
        ("news.csv --n-topics 0", "n_topics must be"),
        ("news.csv --language klingon", "klingon"),
        ("news.csv --text-column body", "no column 'body'"),
        ("undated.csv --date-format %Y/%m/%d/%H", "fits none"),
        (".", "inside ."),
        ("news.csv --out s3://bucket/a", "local folder"),
        ("news.csv --out not-installed://bucket/a", "local folder"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(table, explore, words, message):
    table.to_csv("news.csv", index=False)
    table.drop(columns="sent").to_csv("undated.csv", index=False)
    np.savez("counts.npz", np.eye(3))
    assert message in explore(*["--out", "a"] * ("--out" not in words), *words.split(), status=2)
    assert not Path("a").exists()


def test_a_file_url_names_a_local_folder(table, explore, tmp_path):
    found = explore("my news.csv", "--out", f"file://{tmp_path}/a", "--n-topics", 2)
    assert found["file"] == str(page := tmp_path / "a/report.html")
    assert len(content_of(page)["topics"]) == 2


@pytest.mark.data
def test_the_french_summaries_open_as_connected_pictures(data, explore, tmp_path):
    source, flags = data / "vital/fr.jsonl.gz", ("--language", "fr", "--n-topics", 5)
    page = Path(explore(source, "--out", tmp_path, *flags, "--max-words", 2000)["file"])
    model, content, parts = dask_apm.open_model(tmp_path / "model.zarr"), content_of(page), []
    for number, topic in enumerate(content["topics"]):
        drawing, words = topic["drawings"]["both"], np.array(content["words"])
        edges = pd.DataFrame(topic["edges"]).iloc[drawing["edges"][: drawing["n_opening"]]]
        network = nx.Graph(zip(words[edges.word], words[edges.neighbor], strict=True))
        graph = model.to_networkx(number, min_z=3)
        assert all(graph.has_edge(*pair) for pair in network.edges)
        network.add_nodes_from(words[topic["leading"][:10]])
        parts.append(max(map(len, nx.connected_components(network))) / len(network))
    assert np.median(parts) >= 0.6
    assert page.stat().st_size < 10**7
