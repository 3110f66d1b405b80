"""From a file to a page in one command."""

import contextlib
import io
import json
import shlex
import shutil
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers.cluster import interrupt
from helpers.models import assert_same_model, word_names
from helpers.pages import content_of
from helpers.subjects import blended_corpus

import dask_apm
from dask_apm.cli import main
from dask_apm.corpus_store.clusters import alike_columns
from dask_apm.corpus_store.ingesting.survey import survey
from dask_apm.engine import Runner
from dask_apm.reading.request import Request
from dask_apm.report.page.timeline import choose_column

CALL = "my news.csv", "--out", "a", "--max-words", "30"  # A page of few words is quick to lay out.


def news():
    counts = blended_corpus(3, n_documents=310)[0]
    counts[::4, 1:3] += 2  # A pair that goes together in every subject is an edge.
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
    return pd.DataFrame(columns)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (table := news()).to_csv("my news.csv", index=False)
    return table


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The folder and the JSON of `CALL`, which leaves every decision open."""
    with contextlib.chdir(folder := tmp_path_factory.mktemp("explored")):
        news().to_csv("my news.csv", index=False)
        with contextlib.redirect_stdout(io.StringIO()) as out:
            assert main(["explore", "--json", *CALL]) == 0
    return folder / "a", json.loads(out.getvalue())


@pytest.fixture
def explored(table, first_run):
    shutil.copytree(first_run[0], "a")
    return first_run[1]


@pytest.fixture
def explore(capsys):
    def explore(*words, status=0):
        assert main(["explore", "--json", *map(str, words)]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) | {"said": err}

    return explore


def test_it_decides(table, explored):
    model, corpus = dask_apm.open_model("a/model.zarr"), dask_apm.open_corpus("a/corpus.zarr")
    assert [column["name"] for column in corpus._stored.metadata] == ["desk", "author", "sent"]
    assert list(corpus.counts.preview.values) == list(table.text)
    for said in (
        "'author', for holding many values",
        "'seen': dates that need",
        "'paper': only one",
        "'born': dates, but 'unknown' (",
        "'city, state': a flag cannot",
        "Chose 3",
    ):
        assert said in " ".join(explored["decisions"])
    content = content_of(Path(explored["file"]))
    assert (content["title"], content["timeline"]["column"]) == ("Topics in my news.csv", "sent")
    assert content["groups"][0]["names"] == ["-abroad", "home"]
    assert len(content["topics"]) == len(model.names)


@pytest.mark.slow
def test_its_commands_repeat_it(explored):
    Path("a").rename("first")
    for command in explored["commands"]:
        assert main(shlex.split(command)[1:]) == 0
    first, again = (dask_apm.open_model(f"{folder}/model.zarr") for folder in ("first", "a"))
    assert_same_model(again, first, 0)
    first, again = (content_of(Path(folder, "report.html")) for folder in ("first", "a"))
    assert again["topics"] == first["topics"]


@pytest.mark.slow
def test_it_resumes_an_interrupted_fit(table, explore, on_line):
    on_line("iteration 1/", interrupt)
    explore(*CALL, "--n-topics", 3, status=130)
    said = explore(*CALL, "--n-topics", 3)["said"]
    assert "texts: done already" in said
    assert "Resuming from the checkpoint" in said


def test_it_goes_on_and_replaces_nothing_unasked(table, explored, explore):
    dask_apm.open_model("a/model.zarr").rename({0: "Energy"})
    explore(*CALL, "--overwrite", "--id-column", "paper", status=2)  # The ids are all the same.
    again = explore(*CALL, "--encoding", "utf-8")  # A default changes nothing.
    assert again["said"].count("done already") == 2
    assert ["model.zarr" in said for said in again["decisions"] if "changed" in said] == [True]
    assert "model.zarr was made with other topics" in explore(*CALL, "--n-topics", 2, status=2)
    assert "was made with other options" in explore(*CALL, "--phrases", "none", status=2)
    table[1:].to_csv("my news.csv", index=False)
    assert "corpus.zarr was made with other texts" in explore(*CALL, status=2)
    assert content_of(Path("a/report.html"))["topics"][0]["name"] == "Energy"
    explore(*CALL, "--n-topics", 1, "--overwrite")
    assert dask_apm.open_model("a/model.zarr").dataset.sizes["document"] == len(table) - 1


@pytest.mark.slow
def test_it_follows_an_edited_file_of_stop_words(table, explore):
    first, second = word_names(2)
    call = *CALL, "--n-topics", 1, "--extra-stop-words", "stop.txt"
    Path("stop.txt").write_text(first)
    explore(*call)
    Path("stop.txt").write_text(second)
    assert "with other stop words" in explore(*call, status=2)
    explore(*call, "--overwrite")
    assert {first, second} & set(dask_apm.open_corpus("a/corpus.zarr").words) == {first}


def films(n_films, n_each, film_share, seed=0):
    """Reviews, some of whose words are their film's own. `side` takes whole films at random."""
    rng, words = np.random.default_rng(seed), np.array(word_names(400))
    film_words, film = rng.integers(100, 400, (n_films, 6)), np.repeat(range(n_films), n_each)
    tokens = rng.integers(0, 100, (film.size, 30))
    is_films = rng.random(tokens.shape) < film_share
    tokens[is_films] = film_words[film[:, None], rng.integers(0, 6, tokens.shape)][is_films]
    columns = {"film": film, "reader": [f"r{n}" for n in rng.integers(0, 80, film.size)]}
    columns["side"] = rng.choice(["odd", "even"], n_films)[film]
    return pd.DataFrame(columns | {"text": list(map(" ".join, words[tokens]))})


def differences(facts):
    (side,) = content_of(Path(facts["file"]))["groups"]
    return sum(len(group["words"]["word"]) for group in side["contrast"]["groups"])


@pytest.mark.slow
def test_a_column_within_which_documents_are_alike_is_the_cluster(table, explore):
    films(40, 15, 0.2).to_csv("films.csv", index=False)
    call = "films.csv", "--out", "a", "--n-topics", 2
    for _ in range(2):  # It says the same when it resumes.
        facts = explore(*call)
        assert "with one 'film' for a cluster" in " ".join(facts["decisions"])
        assert facts["commands"][0].endswith("--cluster-column film")
    assert differences(facts) == 0
    assert differences(explore(*call, "--no-cluster-column", "--overwrite")) >= 10


@pytest.mark.parametrize(
    ("shape", "columns", "expected"),
    [
        ((40, 15, 0), ["film", "reader", "side"], (None, [])),
        ((40, 15, 0.2), ["reader", "film"], ("film", [])),
        ((30, 60, 0.5), ["film"], (None, ["film"])),
        ((30, 60, 0.5), ["film", "side"], ("film", [])),
    ],
)
def test_clusters_are_told_from_chance_and_from_subjects(shape, columns, expected, tmp_path):
    corpus = dask_apm.ingest(films(*shape), tmp_path / "corpus", metadata_columns=columns)
    assert alike_columns(corpus._stored, Runner()) == expected


@pytest.mark.parametrize("flags", [[], pytest.param(["--overwrite"], marks=pytest.mark.slow)])
def test_a_changed_corpus_gets_a_current_model(table, explored, explore, flags):
    dask_apm.open_model("a/model.zarr").rename({0: "Energy"})
    changes = [
        # Too few are left to choose among the same numbers of topics.
        (290, lambda: dask_apm.remove("a/corpus.zarr", range(20))),
        (291, lambda: dask_apm.ingest(table[-1:], "a/corpus.zarr", append=True)),
    ]
    for n_documents, change in changes:
        with warnings.catch_warnings(action="ignore"):
            change()
        assert "model: done already" not in explore(*CALL, *flags)["said"]
        model = dask_apm.open_model("a/model.zarr")
        assert (model.dataset.sizes["document"], model.names[0]) == (n_documents, "Energy")
    assert "model: done already" in explore(*CALL, *flags)["said"]


def test_an_overwritten_corpus_keeps_removed_documents_out(explored, explore):
    dask_apm.remove("a/corpus.zarr", where="desk == 'home'")
    facts = explore(*CALL, "--n-topics", 1, "--overwrite", "--numbers", "keep")
    assert "Kept out the documents" in " ".join(facts["decisions"])
    assert set(dask_apm.open_model("a/model.zarr").dataset.desk.values) == {"-abroad"}


@pytest.mark.slow
@pytest.mark.parametrize("has_ids", [False, True])
def test_removed_documents_stay_out_of_every_later_corpus(table, explore, has_ids):
    table.assign(**{"id": table.index + 1000} if has_ids else {}).to_csv("news.csv", index=False)
    explore(*(call := ("news.csv", *CALL[1:], "--n-topics", 1, "--overwrite")))
    for flags in (["--numbers", "keep"], ["--phrases", "none"]):
        if "keep" in flags:
            dask_apm.remove("a/corpus.zarr", where="desk == 'home'")
        explore(*call, *flags)
        assert set(dask_apm.open_model("a/model.zarr").dataset.desk.values) == {"-abroad"}


@pytest.mark.slow
@pytest.mark.filterwarnings("always::dask_apm.IngestWarning")
def test_it_says_what_cleaning_dropped_and_takes_its_options(table, explore):
    notice = "Printed by the Otter Press of Leeds, which takes no blame for anything said. " * 4
    table.assign(text=table.text + "\n" + notice).to_csv("news.csv", index=False)
    call = "news.csv", *CALL[1:], "--n-topics", 1, "--overwrite"
    facts = explore(*call)
    assert "warning: cleaning dropped" in facts["said"]
    assert "% of the text (boilerplate" in facts["decisions"][-1]
    explore(*call, "--boilerplate", "keep", "--phrases", "none", "--lemmas", "none")
    assert {"otter", "takes"} < set(dask_apm.open_corpus("a/corpus.zarr").words)


@pytest.mark.slow
@pytest.mark.parametrize(("n_english", "language"), [(0, "fr"), (200, "fr,en")])
def test_it_finds_the_language(table, explore, n_english, language):
    french = table.text.str.replace(" ", " et des les ")
    texts = french.where(table.index >= n_english, table.text.str.replace(" ", " of the "))
    table.assign(text=texts).to_csv("fr.csv")
    facts = explore("fr.csv", *CALL[1:], "--n-topics", 1)
    assert f"--language {language} " in facts["commands"][0]
    assert not {"des", "the"} & set(dask_apm.open_corpus("a/corpus.zarr").words)


def test_a_page_of_ones_own_stops_it_at_once(table, explore):
    Path("report.html").write_text("mine")
    assert "report.html" in explore("my news.csv", "--out", ".", status=2)
    assert not Path("corpus.zarr").exists()


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "xlsx"])
def test_the_columns_of_any_table_are_judged_alike(table, kind):
    table, path = table.sort_values("desk").assign(Year=np.arange(1600, 1910)), Path(f"a.{kind}")
    if kind == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        (table.to_parquet if kind == "parquet" else table.to_excel)(path, index=False)
    verdicts = survey([path], Request(clean=True)).verdicts
    assert [name for name, reason in verdicts.items() if not reason] == ["desk", "sent", "Year"]


def test_years_are_kept_by_their_values_and_identifiers_are_no_groups(table, explore):
    years, rows = pd.Series(np.arange(len(table)) % 40 + 1980), np.arange(len(table))
    columns = {"Published": years.where(rows > 0), "PMID": pd.Series(rows + 900).where(rows < 4)}
    table[["text"]].assign(**columns).to_csv("papers.csv", index=False)
    decisions = " ".join(explore("papers.csv", "--out", "a", "--n-topics", 2)["decisions"])
    assert "Kept the column 'Published'" in decisions
    assert "Left out the column 'PMID'" in decisions
    assert choose_column(dask_apm.open_model("a/model.zarr")._stored, None)["name"] == "Published"


def test_a_table_of_covariates_is_part_of_the_call(table):
    call = {"source": list(table.text), "out": "a", "n_topics": 2, "progress": False}
    model = dask_apm.explore(**call, metadata_columns=table[["desk"]])
    assert list(model.dataset.desk.values) == list(table.desk)
    with pytest.raises(dask_apm.Error, match="overwrite"):
        dask_apm.explore(**call, metadata_columns=table[["desk"]].assign(desk="home"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv", "absent.csv"),
        ("counts.npz", "explore reads texts"),
        ("news.csv --n-topics 0", "n_topics must be"),
        ("news.csv --language klingon", "klingon"),
        ("news.csv --language elvish", "language is 'elvish'"),
        ("news.csv --text-column body", "no column 'body'"),
        ("undated.csv --date-format %Y/%m/%d/%H", "fits none"),
        (".", "inside ."),
        ("file://.", "inside file://."),
        ("news.csv --out s3://bucket/a", "local folder"),
        ("news.csv --out not-installed://bucket/a", "local folder"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(table, explore, words, message):
    table.to_csv("news.csv", index=False)
    table.drop(columns="sent").to_csv("undated.csv", index=False)
    sp.save_npz("counts.npz", sp.csr_array(np.eye(3)))
    assert message in explore(*["--out", "a"] * ("--out" not in words), *words.split(), status=2)
    assert not Path("a").exists()


def test_a_file_url_names_a_local_folder(explored, explore, tmp_path):
    found = explore("my news.csv", "--out", f"file://{tmp_path}/a", *CALL[3:])
    assert found["file"] == str(page := tmp_path / "a/report.html")
    assert len(content_of(page)["topics"]) == 3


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
