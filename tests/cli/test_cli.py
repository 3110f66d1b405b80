import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.sparse as sp
from helpers.models import assert_same_model, code_blocks, word_names

import dask_apm
from dask_apm.cli import main
from dask_apm.cli.arguments import COMMANDS


@pytest.fixture
def run(capsys, counts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sp.save_npz("counts.npz", sp.csr_array(counts))
    (tmp_path / "words.txt").write_text("\n".join(word_names(40)))

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.mark.filterwarnings("default::dask_apm.IngestWarning")
def test_a_nightly_job(run, counts, model):
    model.save("model")
    append = "ingest {}.npz corpus --words words.txt --append --json"
    assert json.loads(run(append.format("counts"))[1])["n_added_documents"] == 400
    sp.save_npz("today.npz", sp.csr_array(counts[:30]))
    for n_added, outcome in [(30, "refitted"), (0, "unchanged")]:
        facts = json.loads(run(append.format("today"))[1])
        assert (facts["n_added_documents"], facts["n_skipped_files"]) == (n_added, not n_added)
        status, out, _ = run("refit corpus model --json")
        facts = json.loads(out)
        assert (status, facts["outcome"], facts["version"]) == (0, outcome, 2)
        assert (facts["n_documents"], facts["penalty"]) == (430, 0.03)
        assert bool(facts["changes"]) == bool(n_added)
    assert run("refit corpus model --penalty 0.04 --keep 2")[1].startswith("Version 2 to 3")
    assert json.loads(run("info model --json")[1])["kept_versions"] == [2, 3]
    assert run("refit corpus model --n-topics 4")[0] == 2


def test_from_a_file_to_topics(run, counts, model, ample):
    status, out, _ = run("ingest counts.npz corpus --words words.txt")
    assert (status, out) == run("info corpus")[:2]
    facts = json.loads(run("info corpus --json")[1])
    assert (facts["n_documents"], facts["n_empty_documents"]) == (400, 1)
    assert (facts["n_words"], facts["n_tokens"]) == (40, counts.sum())

    status, out, err = run("fit corpus model --n-topics 3 --penalty 0.03 --max-words all --json")
    assert status == 0
    assert "iteration 1/1:" in err
    assert json.loads(out) == json.loads(run("info model --json")[1])
    assert_same_model(dask_apm.open_model("model"), model, 0)

    topics = json.loads(run("topics model --n-words 2 --n-edges 1 --json")[1])
    assert [w["word"] for topic in topics for w in topic["words"]] == list(model.top_words(2).word)
    ample.save("ample")
    for sign, mark in [("positive", "+"), ("negative", "-")]:
        edge = ample.graph(sign=sign).iloc[0]
        assert (
            f"edges  {edge.word} {mark} {edge.neighbor}," in run(f"topics ample --sign {sign}")[1]
        )


@pytest.mark.filterwarnings("always::dask_apm.IngestWarning")
def test_from_tables_to_a_corpus(run, tmp_path):
    (tmp_path / "a.csv").write_text("Title\nkey;day;note\n1;2020-01-01;le chat, le chien\n")
    (tmp_path / "b.csv").write_text("key,day,note\n1,,\n1,,chat chat chat\n1,,chat\n")
    options = "--text-column note --no-id-column --metadata-columns day,key --stop-words fr"
    status, out, err = run(f"ingest a.csv b.csv {options} corpus --no-preview")
    assert (status, err.count("\n")) == (0, 1)
    assert err.startswith("dask-apm: warning: skipped a row above the header")
    assert "metadata          day: date, key: integer\n" in out
    files = [path for path in (tmp_path / "corpus").rglob("*") if path.is_file()]
    assert json.loads(run("info corpus --json")[1]) == {
        **{"kind": "corpus", "version": 1, "n_documents": 4, "n_empty_documents": 1},
        **{"n_words": 2, "n_tokens": 6, "commonest_words": ["chat", "chien"], "n_segments": 1},
        "length_quantiles": {"min": 0, "25%": 0, "50%": 1, "75%": 2, "99%": 3, "max": 3},
        "metadata": {"day": "date", "key": "integer"},
        "size_on_disk": sum(path.stat().st_size for path in files),
    }


def test_evaluate(run, model, model_path, corpus, tmp_path):
    run("ingest counts.npz corpus --words words.txt")
    edge = model.top_edges(1, min_z=0).iloc[0]
    (tmp_path / "rated.csv").write_text(f"{edge.word},{edge.neighbor},70\nw0,absent,5\n")
    line = f"evaluate {model_path} --scores rated.csv corpus --top 3 --n-masks 2 --seed 1"
    facts = json.loads(run(f"{line} --json")[1])
    expected = dask_apm.word_prediction(model, corpus, top=3, n_masks=2, seed=1)
    assert facts["word_prediction"]["recall"] == expected.recall
    per_token = dask_apm.pseudo_likelihood(model, corpus).per_token
    assert facts["pseudo_likelihood"]["per_token"] == per_token
    npmi = dask_apm.coherence(model, corpus, top=3).npmi
    assert [topic["npmi"] for topic in facts["coherence"]["topics"]] == list(npmi)
    assert (facts["evocation"]["evoc2"], facts["evocation"]["pairs"][0]["score"]) == (70, 70)

    status, out, _ = run(line)
    assert status == 0
    for figure in (f"recall@3         {expected.recall:.4f}", f"{npmi[2]:.3f}", "cover 1 of 2"):
        assert figure in out
    assert "Masked" not in run(f"evaluate {model_path} --scores rated.csv")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("info absent", "does not exist"),
        ("topics corpus", "not a model store"),
        ("ingest counts.npz corpus", "overwrite"),
        ("ingest corpus other", "corpus store already"),
        ("ingest counts.npz other --stop-words fr", "does not apply"),
        ("ingest words.txt words.txt", "not a corpus store"),
        ("ingest counts.npz words.txt/inside", "cannot write"),
        ("fit counts.npz model", "`ingest` makes one"),
        ("fit corpus corpus --overwrite", "not a model store"),
        ("fit corpus model --variant fast", "invalid choice"),
        ("fit corpus model --penalty high", "penalty must be 'auto' or"),
        ("fit corpus model --max-words many", "max_words must be"),
        ("fit corpus model --n-topics 500", "more topics than documents"),
        ("evaluate corpus", "nothing to evaluate on"),
        ("evaluate corpus --top 3 corpus more", "unrecognized arguments: "),
        ("evaluate corpus corpus", "not a model store"),
        ("demo --n-topics 0", "n_topics must be"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(run, line, message):
    run("ingest counts.npz corpus")
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.filterwarnings("always::dask_apm.FitWarning")
def test_a_warning_is_one_line(run):
    run("ingest counts.npz corpus")
    status, _, err = run("fit corpus model --n-topics 1 --penalty 100 --no-progress")
    assert (status, err.count("\n")) == (0, 1)
    assert err.startswith("dask-apm: warning: the model has no edges")


def test_words_cannot_steer_the_terminal(run, counts):
    dask_apm.fit(counts, 1, words=[f"\x1b[2J{n}\n" for n in range(40)], out="model")
    for text in (run("topics model")[1], repr(dask_apm.open_model("model"))):
        assert "\x1b" not in text
        assert r"\x1b[2J" in text


def test_names_of_files_cannot_steer_the_terminal(run):
    assert r"at \x1b[2J" in run("ingest \x1b[2J corpus")[2]


@pytest.mark.slow
def test_demo(run):
    status, out, err = run("demo --out demo")
    assert status == 0
    assert "Finished" in err
    assert dask_apm.open_corpus("demo/corpus.zarr").n_documents > 2000
    assert out.count("\nTopic ") == out.count("\n  edges  ") == 8
    assert "(none)" not in out
    assert re.search(r"lock \+ acquire\b", out)
    assert out.endswith(f"{Path('dask-apm-demo.html').absolute().as_uri()}\n")
    assert Path("dask-apm-demo.html").is_file()
    exec(code_blocks("python", "docs/tutorial.md")[-1], {})  # It goes on from the demo.


@pytest.mark.parametrize("name", ["fit", "explore"])
def test_help_loads_no_heavy_library(name):
    command = [sys.executable, "-X", "importtime", "-m", "dask_apm", name, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--n-topics" in result.stdout
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_flag_without_python(run, name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    status, out, _ = run(f"{name} --help")
    entries = re.split(r"\n  (?=-)", out.partition("options:")[2])[1:]
    assert (status, "--json" in out) == (0, True)
    assert [entry for entry in entries if not re.match(r"\S.*?(  |\n +)\S", entry)] == []
    assert not re.search(r"`|As for|In Python|None|False", out)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *[(name, getattr(dask_apm, name)) for name in ("explore", "ingest", "fit", "contrast")],
        *[(name, getattr(dask_apm.Model, name)) for name in ("transform", "report", "export")],
    ],
)
def test_every_option_has_a_flag(run, name, function):
    out = run(f"{name} --help")[1]
    for option in inspect.signature(function).parameters.values():
        if option.kind is option.KEYWORD_ONLY and option.name not in ("client", "tokenizer", "out"):
            assert re.search(rf"--(no-)?{option.name.replace('_', '-')}\b", out), option.name


def test_flags_may_stand_anywhere_and_a_name_may_begin_with_a_dash(run, tmp_path):
    for name in ("a.txt", "-b.txt"):
        (tmp_path / name).write_text("Otters swim.\nOwls hoot.\n")
    line = "ingest a.txt --format lines --preview start ./-b.txt --json first"
    assert json.loads(run(line)[1])["n_documents"] == 4
    assert json.loads(run("ingest --format lines --json -- -b.txt second")[1])["n_documents"] == 2
