"""Mail and posts have their threads as clusters."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import slow
from helpers.cluster import fit
from helpers.models import word_names
from helpers.pages import content_of

import dask_apm
from dask_apm.cli import main
from dask_apm.corpus_store.clusters import alike_columns
from dask_apm.engine import Runner
from dask_apm.text.cleaning.mail import thread_subject

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*mail headers", "ignore:.* too small to show", "ignore:the fit stopped"
)


def mail(subject, body="Herons nest by the weir."):
    return f"From: ann@example.org\nSubject: {subject}\n\n{body}"


MAILS = [mail("Tides"), "No header.", mail("Otters"), mail("Re: tides", "Eels swim."), mail("")]
TIDES = "0ec80c503b198a9d"


def column(corpus, name="thread"):
    return corpus.counts[name].values.tolist()


def numbers(corpus, name="thread"):
    """Of the threads, with -1 for a blank."""
    return pd.factorize(pd.Series([value or None for value in column(corpus, name)]))[0].tolist()


def kept(corpus):
    return [facts["name"] for facts in corpus._stored.metadata], corpus._stored.cluster_column


@pytest.fixture
def store(tmp_path):
    return tmp_path / "corpus"


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("High  Tides ", ("high tides", False)),
        ("RE: Fwd: high\n\ttides", ("high tides", True)),
        ("[birds] Re: [birds] [OT] High tides", ("high tides", True)),
        ("=?utf-8?q?AW=3A_Mo=CC=88wen?=", ("möwen", True)),
        ("=?no-such-code?q?tides?=", ("tides", False)),
        ("Re: [Ticket 41] Tides", ("[ticket 41] tides", True)),
        ("[Fwd: Tides]", ("[ tides]", True)),
        *((subject, None) for subject in ("", "Re:", "Re: (no subject)", "???")),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_replies_share_a_subject(subject, expected, line_end):
    assert thread_subject(mail(subject).replace("\n", line_end)) == expected


@pytest.mark.parametrize("clean", [False, True])
def test_mail_gets_hashes_of_its_subjects(store, clean, small_batches):
    corpus = dask_apm.ingest([*MAILS, *["Plain text."] * 4], store, clean=clean)
    assert kept(corpus) == (["thread"], "thread")
    assert numbers(corpus) == [0, -1, 1, 0, *[-1] * 5]
    assert column(corpus)[0] == TIDES  # Appends rely on it never changing.


@pytest.mark.filterwarnings("ignore::dask_apm.IngestWarning")
@pytest.mark.parametrize(
    "texts",
    [
        [mail("Tides"), mail("Otters")],
        ["Subject: Re: tides\nVerdict: low", f"She sent this.\n\n{mail('Re: tides')}"],
        [mail("Re: tides"), *["Plain text."] * 100],
        [*[mail("Web form")] * 100, *[mail("Re: Web form")] * 10],
    ],
    ids=["no reply", "no header", "a stray", "a form"],
)
def test_other_text_gets_no_column(texts, store):
    corpus = dask_apm.ingest(texts, store)
    assert kept(corpus) == ([], None)
    assert not list(store.rglob("thread"))


def test_the_users_choice_wins(store):
    table = pd.DataFrame({"text": MAILS, "list": list("aabbb")})
    for given, expected in ("list", "list"), (False, None), ("thread", "thread"):
        corpus = dask_apm.ingest(table, store, cluster_column=given, overwrite=True)
        assert (kept(corpus)[1], numbers(corpus)) == (expected, [0, -1, 1, 0, -1])
    corpus = dask_apm.ingest(MAILS[:3], store, cluster_column="thread", overwrite=True)
    assert kept(corpus) == (["thread"], "thread")
    with pytest.raises(ValueError, match="'thread', and the corpus has no such column"):
        dask_apm.ingest(["Plain text."], store, cluster_column="thread", overwrite=True)


@pytest.mark.filterwarnings("ignore::dask_apm.IngestWarning")
@pytest.mark.parametrize(
    ("options", "cluster"),
    [({"metadata_columns": "thread"}, "thread_"), ({"cluster_column": "thread"}, "thread")],
)
def test_a_column_of_that_name_is_the_users(options, cluster, store, tmp_path):
    table = pd.DataFrame({"text": MAILS, "thread": list("abcde")})
    (tmp_path / "mail.csv").write_text(f"An export\n{table.to_csv(index=False)}")
    dask_apm.ingest(tmp_path / "mail.csv", store, **options)
    corpus = dask_apm.ingest(table[:1], store, append=True)
    assert kept(corpus) == (["thread", "thread_"], cluster)
    assert (column(corpus), numbers(corpus, "thread_")) == (list("abcdea"), [0, -1, 1, 0, -1, 0])


def test_counts_may_have_a_column_of_that_name(store):
    table = pd.DataFrame({"id": ["a", "b"], "word": "eel", "count": 1, "thread": ["x", "y"]})
    corpus = dask_apm.ingest(table, store, cluster_column="thread")
    assert (kept(corpus)[1], column(corpus)) == ("thread", ["x", "y"])
    with pytest.raises(ValueError, match="'thread', and the corpus has no such column"):
        dask_apm.ingest(table.iloc[:, :3], store, cluster_column="thread", overwrite=True)


def test_files_of_mail_keep_the_columns_of_their_paths(store, tmp_path):
    (folder := tmp_path / "inbox").mkdir()
    for number, text in enumerate(MAILS):
        (folder / f"{number}.txt").write_text(text)
    corpus = dask_apm.ingest(folder, store, path_pattern="{box}/*", cluster_column="thread")
    assert (kept(corpus), numbers(corpus)) == ((["box", "thread"], "thread"), [0, -1, 1, 0, -1])


def test_passages_have_the_thread_of_their_mail(store):
    corpus = dask_apm.ingest(MAILS, store, split="paragraph")
    assert kept(corpus) == (["source", "thread"], "thread")
    threads = dict(zip(column(corpus, "source"), numbers(corpus), strict=True))
    assert threads == {"0": 0, "1": -1, "2": 1, "3": 0, "4": -1}
    assert column(corpus).count(TIDES) == 4


def test_threads_follow_appends_corrections_and_removals(store):
    dask_apm.ingest(MAILS, store, ids=list("abcde"))
    dask_apm.ingest([mail("OTTERS")], store, ids=["f"], append=True)
    dask_apm.ingest(["Plain text."], store, ids=["g"], append=True)
    corpus = dask_apm.ingest(np.ones((1, 1), int), store, words=["eels"], ids=["h"], append=True)
    assert numbers(corpus) == [0, -1, 1, 0, -1, 1, -1, -1]
    dask_apm.ingest([mail("Tides"), "Eels."], store, ids=["b", "d"], append=True, replace=True)
    dask_apm.remove(store, ["c"])
    dask_apm.compact(store)
    corpus = dask_apm.open_corpus(store)
    assert (kept(corpus)[1], numbers(corpus)) == ("thread", [0, 0, -1, -1, 1, -1, -1])
    assert column(corpus.where(f"thread == '{TIDES}'"), "id") == ["a", "b"]


def test_an_append_adds_no_column(store):
    dask_apm.ingest(["Plain text."], store)
    corpus = dask_apm.ingest(MAILS, store, append=True)
    assert (kept(corpus), corpus.counts.shape[0]) == (([], None), 6)


def posts(n_threads=60, n_each=8, of_thread=0.3, of_author=0.0):
    """Some words of each are its thread's own, and some its author's."""
    rng, words = np.random.default_rng(0), np.array(word_names(200))
    thread = np.repeat(range(n_threads), n_each)
    author, tokens = rng.integers(0, 40, thread.size), rng.integers(0, 50, (thread.size, 30))
    for owner, share in (thread, of_thread), (author, of_author):
        private = rng.integers(50, 200, (owner.max() + 1, 6))
        is_private = rng.random(tokens.shape) < share
        tokens[is_private] = private[owner[:, None], rng.integers(0, 6, tokens.shape)][is_private]
    subjects = [
        f"{'Re: ' * (row % n_each > 0)}{words[number]}" for row, number in enumerate(thread)
    ]
    texts = list(map(mail, subjects, map(" ".join, words[tokens])))
    side = rng.choice(["odd", "even"], n_threads)[thread]
    return pd.DataFrame(
        {"text": texts, "side": side, "author": [f"a{number}" for number in author]}
    )


@pytest.mark.parametrize("others", [slow([]), ["thread"]])
def test_new_mail_is_clustered_as_the_models(others, store, tmp_path):
    table = posts(30, 6).assign(thread=lambda table: table.index)
    corpus = dask_apm.ingest(table, store, metadata_columns=["side", *others])
    model, name = fit(corpus, max_iter=1, max_words=60), kept(corpus)[1]
    stored, new, alone = (
        model.graph(corpus=given, cluster=cluster, min_z=0).z_score
        for given, cluster in ((corpus, None), (table, None), (table, False))
    )
    np.testing.assert_allclose(new, stored, atol=0.01)
    assert new.abs().mean() < alone.abs().mean()
    without_replies = table[~table.text.str.contains("Re:")]
    assert f"clustered by {name}" in str(dask_apm.contrast(model, without_replies, "side"))
    content = content_of(model.report(tmp_path / "page.html", corpus=table))
    assert ([g["column"] for g in content["groups"]], content["clusters"]["column"]) == (
        ["side"],
        name,
    )
    assert name not in model.transform(table).coords


@pytest.mark.slow
def test_raw_mail_is_fitted_and_refitted_by_its_threads(tmp_path):
    texts = posts(12).text.tolist()
    model = fit(texts[:80], out=tmp_path / "model")
    assert dask_apm.refit(texts[:80], model, progress=False)._stored.version.number == 1
    with pytest.warns(dask_apm.FitWarning, match="unlike the old"):  # A thread has its own words.
        model = dask_apm.refit(texts, model, progress=False)
    assert (model._stored.evidence_cluster, len(set(model.dataset.thread.values))) == ("thread", 12)
    assert content_of(model.report(tmp_path / "page.html", cluster=False))["groups"] == []


def test_a_model_without_clusters_gives_new_mail_none(store):
    table = posts(30, 6)
    model = fit(dask_apm.ingest(table, store, cluster_column=False), max_iter=1, max_words=60)
    assert "clustered by" not in str(dask_apm.contrast(model, table, "side"))


@pytest.mark.parametrize(("shares", "expected"), [((0.4, 0.15), None), ((0.1, 0.4), "author")])
def test_only_a_larger_design_effect_displaces_the_threads(shares, expected, store):
    corpus = dask_apm.ingest(posts(60, 8, *shares), store, metadata_columns="author")
    assert alike_columns(corpus._stored, Runner()).cluster == expected


@pytest.mark.slow
def test_explore_keeps_the_threads_and_its_command_repeats_that(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    posts().assign(thread=lambda table: table.index).to_csv("posts.csv", index=False)
    assert main(["explore", "posts.csv", "--out", "a", "--n-topics", "2", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert "Took each thread, the mails or posts with one subject," in " ".join(facts["decisions"])
    assert main(shlex.split(facts["commands"][0].replace("a/corpus.zarr", "again"))[1:]) == 0
    first, again = map(dask_apm.open_corpus, ["a/corpus.zarr", "again"])
    assert kept(first) == kept(again) == (["side", "author", "thread"], "thread")
    assert column(first) == column(again)
