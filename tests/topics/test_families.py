"""Topics that are alike, and their families."""

import json

import numpy as np
import pytest
from helpers.models import with_shares

import dask_apm
from dask_apm.cli import main
from dask_apm.report.drawing import topic_colors


@pytest.fixture(scope="module")
def related():
    """Topic j shares ten words with all those of the same j % 5, and has five of its own."""
    share = np.full((15, 125), 0.01)
    for topic, row in enumerate(share):
        row[10 * (topic % 5) :][:10] = row[50 + 5 * topic :][:5] = 1
    return with_shares(share)


def test_the_most_alike_come_first(related):
    table = related.similar_topics()
    assert list(table) == ["topic", "other", "similarity", "correlation"]
    assert len(table) == 15 * 14 / 2
    assert table.similarity.is_monotonic_decreasing
    assert ((table.other - table.topic) % 5 == 0).tolist() == [True] * 15 + [False] * 90
    assert table.correlation.isna().all()


def test_the_correlation_is_that_of_the_weights(model, model_path, capsys):
    expected = np.corrcoef(np.delete(model.dataset.weights.values, 7, axis=0).T)
    table = model.similar_topics()
    np.testing.assert_allclose(table.correlation, expected[table.topic, table.other])
    main(["similar-topics", str(model_path), "--json"])
    assert json.loads(capsys.readouterr().out) == table.to_dict("records")


def test_one_topic_has_no_pair(corpus):
    assert dask_apm.fit(corpus, 1, penalty=0.03, progress=False).similar_topics().empty


def test_many_topics_are_listed_by_family(related, model, tmp_path, capsys):
    summary = related.summary()
    assert summary.index.tolist() == summary.topic.tolist()
    assert summary.name.sort_index().tolist() == related.names
    runs = (summary.topic.to_numpy() % 5).reshape(5, 3)
    assert (runs == runs[:, :1]).all()
    assert summary.groupby("family").size().tolist() == [3] * 5
    assert len(set(topic_colors(related._stored))) == 15
    related.save(tmp_path / "model")
    main(["topics", str(tmp_path / "model")])
    assert capsys.readouterr().out.count("Family: ") == 5
    assert model.summary().topic.tolist() == [0, 1, 2]
    assert "family" not in model.summary()
