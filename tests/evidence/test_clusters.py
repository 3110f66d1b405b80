"""A corpus knows its clusters, and every test allows for them without being asked."""

import numpy as np
import pandas as pd
import pytest
from helpers.models import word_names
from helpers.pages import content_of

import dask_apm
from dask_apm.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.* too small to show", "ignore:the fit stopped")


def fit(corpus, n_topics=1, **options):
    return dask_apm.fit(corpus, n_topics, max_iter=3, penalty=0.02, progress=False, **options)


@pytest.fixture(scope="module")
def passages():
    """Sixty texts, each with favorite words of its own, and on a side that was drawn at random."""
    random, words = np.random.default_rng(0), np.array(word_names(60))
    text = np.repeat(range(60), 25)
    counts = random.poisson(30 * random.dirichlet(np.full(60, 0.3), 60)[text])
    columns = {"speech": text, "side": random.choice(["a", "b"], 60)[text]}
    return pd.DataFrame(columns | {"text": [" ".join(np.repeat(words, row)) for row in counts]})


@pytest.fixture(scope="module", params=[pytest.param("split", marks=pytest.mark.slow), "column"])
def fitted(request, passages, tmp_path_factory):
    options, source, name = {"cluster_column": "speech"}, passages, "speech"
    if request.param == "split":
        source = passages.groupby("speech").agg({"side": "first", "text": "\n\n".join})
        options, name = {"split": "paragraph"}, "source"
    path = tmp_path_factory.mktemp("clusters") / "corpus"
    corpus = dask_apm.ingest(source, path, metadata_columns="side", boilerplate="keep", **options)
    return fit(corpus, 3), corpus, name


def test_the_graph_allows_for_them(fitted):
    model, corpus, name = fitted
    stored, asked = model.graph(min_z=0), model.graph(corpus=corpus, cluster=name, min_z=0)
    np.testing.assert_allclose(stored.z_score, asked.z_score, atol=0.05)
    assert len(model.graph(corpus=corpus, cluster=False)) > 5 * len(model.graph())


def test_a_contrast_and_the_page_allow_for_them(fitted, tmp_path):
    model, corpus, name = fitted
    found = [
        dask_apm.contrast(model, corpus, "side", cluster=cluster).words for cluster in (None, False)
    ]
    assert (found[0].q_value.min() > 0.05, (found[1].q_value < 0.05).sum() > 20) == (True, True)
    content = content_of(model.report(tmp_path / "page.html", corpus=corpus, n_edges=1))
    (side,) = content["groups"]
    assert content["clusters"]["column"] == name
    assert not any(group["words"]["word"] for group in side["contrast"]["groups"])


def test_effects_allow_for_them(fitted):
    model, _, name = fitted
    default, named, none = (
        dask_apm.effects(model, "side", cluster=cluster) for cluster in (None, name, False)
    )
    assert default.equals(named)
    assert (default.std_error > 3 * none.std_error).all()


def test_no_edge_is_compared_on_a_few_clusters(passages, tmp_path):
    table = passages.assign(few=passages.speech < 3, many=passages.speech < 30)
    options = {"metadata_columns": ["few", "many"], "boilerplate": "keep"}
    corpus = dask_apm.ingest(table, tmp_path / "corpus", cluster_column="speech", **options)
    model = fit(corpus)
    assert dask_apm.contrast(model, corpus, "few").edges.empty
    assert not dask_apm.contrast(model, corpus, "few", cluster=False).edges.empty
    assert not dask_apm.contrast(model, corpus, "many").edges.empty


def test_the_same_documents_elsewhere_take_the_models(passages, tmp_path):
    options = {"metadata_columns": ["side", "speech"], "boilerplate": "keep"}
    model = fit(
        dask_apm.ingest(passages, tmp_path / "a", cluster_column="speech", **options), max_words=20
    )
    for corpus in (dask_apm.ingest(passages, tmp_path / "b", **options), passages):
        assert dask_apm.contrast(model, corpus, "side").words.q_value.min() > 0.05
        (side,) = content_of(model.report(tmp_path / "page.html", corpus=corpus, n_edges=1))[
            "groups"
        ]
        assert [group["words"]["word"] for group in side["contrast"]["groups"]] == [[], []]


def test_an_append_keeps_or_changes_them_and_a_refit_follows(passages, tmp_path, capsys):
    store, path = tmp_path / "corpus", tmp_path / "model"
    options = {"metadata_columns": "speech", "boilerplate": "keep", "append": True}
    fit(dask_apm.ingest(passages[:1000], store, **options), out=path)
    dask_apm.ingest(passages[1000:1200], store, cluster_column="speech", **options)
    dask_apm.ingest(passages[1200:], store, append=True)
    model = dask_apm.refit(store, path, progress=False)
    assert 3 * len(model.graph()) < len(model.graph(corpus=store, cluster=False))
    main(["info", str(path)])
    assert "cluster column speech" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(dask_apm.Error, match="no such column"):
        dask_apm.ingest(passages, store, append=True, cluster_column="side")
