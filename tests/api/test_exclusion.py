"""What was left out or removed stays out, and leaves no words in a store or a page."""

import json
import random
import warnings
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import pytest
import zarr
from helpers.cluster import fit
from helpers.ingest import bags
from helpers.models import word_names
from helpers.pages import text_in

import dask_apm
from dask_apm.cli import main
from dask_apm.report.page.writing import default_title
from dask_apm.storage.location import Location

pytestmark = pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")

SIGNATURE = "Zelda Quibbles, Warden of Xanthe Weir, tel 555 0199"
NOTICE = "This note is confidential and meant only for the named reader"
SECRETS = "zelda", "quibble", "xanthe", "555 0199", "yorvik", "gambit"


@pytest.fixture(scope="module")
def table(counts):
    """One person in ten has not consented. All of those have a signature, a phrase and a name."""
    rng, rows = random.Random(0), []
    for row, bag in enumerate(counts):
        words = list(np.repeat(word_names(bag.size), bag))
        text = " ".join(rng.sample(words, len(words)))
        if is_out := row % 10 == 0:
            text = f"Subject: Re: Yorvik\nFrom: x\n\n{text} met Gambits, the yorvik weir."
        text += f"\n\n{NOTICE} {555 * is_out} 0199." + f"\n\n{SIGNATURE}" * is_out
        rows.append((f"d{row}", "no" if is_out else "yes", "ab"[row % 3 > 0], text))
    return pd.DataFrame(rows, columns=["id", "consent", "side", "text"])


@pytest.fixture
def store(table, tmp_path):
    options = {"clean": True, "preview": "all", "metadata_columns": ["consent", "side"]}
    with warnings.catch_warnings(action="ignore"):
        dask_apm.ingest(table[:300], tmp_path / "corpus", **options)
    return tmp_path / "corpus"


def append(table, store):
    with warnings.catch_warnings(action="ignore"):
        return dask_apm.ingest(table, store, append=True)


def secrets_in(path):
    """Of a page, or of all the manifests and arrays of text that lie in a store's folder."""
    texts = [text_in(path)] if path.is_file() else []
    for file in path.rglob("zarr.json"):
        texts.append(file.read_text())
        if json.loads(texts[-1]).get("data_type") == "string":
            texts += list(zarr.open_array(file.parent)[:])
    return {secret for secret in SECRETS if secret in " ".join(texts).lower()}


def test_a_model_drops_the_lines_that_it_no_longer_holds(store, table, tmp_path):
    assert secrets_in(store) == set(SECRETS)
    model = fit(corpus := dask_apm.open_corpus(store), out=tmp_path / "model", max_iter=1)
    assert secrets_in(tmp_path / "model") == {"yorvik", "gambit"}  # Those are among its words.
    assert model.transform(list(table.text[:300])).values.tolist() == (
        model.transform(corpus).values.tolist()
    )


def test_removed_documents_leave_no_trace(store, table, tmp_path):
    fit(store, out=(path := tmp_path / "model"), max_iter=1)
    before = bags(dask_apm.remove(store, where="consent == 'no'"))
    corpus = dask_apm.compact(store)
    model = dask_apm.refit(store, path, keep=1, progress=False)
    page = model.report(tmp_path / "page.html", corpus=corpus)
    assert [secrets_in(place) for place in (store, path, page)] == [set()] * 3
    assert f"{NOTICE} 0 0199." in list(corpus.cleaning.text)

    # The others are still counted as they were, and the export brings nobody back.
    again = table[:300].query("consent == 'yes'")
    assert (
        bags(append(pd.concat([table[:300], again.assign(id=again.id + "b")]), store)) == before * 2
    )
    assert secrets_in(store) == set()


def test_a_removed_documents_column_of_counts_goes(tmp_path):
    words, counts = ["otter", "zelda", "unused"], np.array([[1, 0, 0], [1, 2, 0]])
    dask_apm.ingest(counts, tmp_path / "corpus", words=words)
    dask_apm.remove(tmp_path / "corpus", [1])
    assert dask_apm.compact(tmp_path / "corpus").words == ["otter", "unused"]


def test_a_refit_keeps_to_the_models_condition(store, table, tmp_path):
    fit(dask_apm.open_corpus(store).where("consent == 'yes'"), out=tmp_path / "model", max_iter=1)
    model = dask_apm.refit(append(table[300:], store), tmp_path / "model", progress=False)
    assert list(model.dataset.id.values) == list(table.query("consent == 'yes'").id)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* too small to show")
def test_a_model_keeps_to_its_condition(store, table, tmp_path):
    path, page = tmp_path / "model", tmp_path / "page.html"
    fit(dask_apm.open_corpus(store).where("consent == 'yes'"), out=path, max_iter=1)
    assert secrets_in(path) == set()
    append(table[300:], store)
    assert main(["refit", str(store), str(path)]) == 0
    model, consenting = dask_apm.open_model(path), table.query("consent == 'yes'")
    assert list(model.dataset.id.values) == list(consenting.id)

    table.to_csv(source := tmp_path / "export.csv", index=False)
    for corpus in (store, source):
        with warnings.catch_warnings(action="ignore"):
            assert secrets_in(model.report(page, corpus=corpus)) == set()
            assert set(model.top_documents(200, corpus=corpus).id) <= set(consenting.id)
            groups = dask_apm.contrast(model, corpus, "side")._found.facts["groups"]
        assert sum(group["n_documents"] for group in groups) == len(consenting) - 1  # One is empty.
    with pytest.raises(dask_apm.Error, match="no column 'consent'"):
        dask_apm.refit(list(table.text), path)
    with pytest.raises(dask_apm.Error, match="no column 'consent'"):
        model.report(page, corpus=list(table.text))
    assert len(model.top_documents(1, corpus=["w1 w2 w3"])) > 0  # Other texts need no such column.

    for condition, expected in ("side == 'a'", (table.side == "a").sum()), ("True", len(table)):
        for flags in (["--where", condition], []):
            with warnings.catch_warnings(action="ignore"):
                assert main(["refit", str(store), str(path), *flags]) == 0
            assert dask_apm.open_model(path).dataset.sizes["document"] == expected


def test_a_title_holds_no_folder_of_windows(store, tmp_path):
    model = fit(store, out=tmp_path / "model", max_iter=1)._stored
    root = Location(str(PureWindowsPath("C:/Users/zelda/model.zarr")))
    moved = type(model)(model.version._replace(root=root))
    assert default_title(moved, None) == "Topics of model.zarr"
