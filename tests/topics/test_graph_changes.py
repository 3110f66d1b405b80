"""A list of changes is of the edges that have evidence."""

import json
import shutil
import warnings

import numpy as np
import pytest
from helpers.models import dense, word_names

import dask_apm
from dask_apm.cli import main
from dask_apm.topics.changes import CHANGES, COUNTS


@pytest.fixture(scope="module")
def versions(ample_path, ample_counts, tmp_path_factory):
    """Before and after a word's positive and negative neighbors trade their counts."""
    path = shutil.copytree(ample_path, tmp_path_factory.mktemp("changes") / "model")
    old = dask_apm.open_model(ample_path)
    edge = old.graph(0, sign="positive").iloc[0]
    other = old.neighbors(edge.word, 1, topic=0, sign="negative", min_z=3).neighbor[0]
    words = [{other: edge.neighbor, edge.neighbor: other}.get(w, w) for w in word_names(40)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*the corpus lacks", dask_apm.FitWarning)
        new = dask_apm.refit(ample_counts, path, words=words, progress=False)
    return old, new, path


def signs(edges):
    return {(e.topic, frozenset([e.word, e.neighbor])): e.weight > 0 for e in edges.itertuples()}


def expected_changes(old, new):
    return {
        edge: "appeared" if edge not in old else "vanished" if edge not in new else "changed sign"
        for edge in old | new
        if old.get(edge) != new.get(edge)
    }


def assert_summarises(summary, expected):
    for topic, facts in enumerate(summary["topics"]):
        listed = [change for (number, _), change in expected.items() if number == topic]
        assert [facts[name] for name in COUNTS] == list(map(listed.count, CHANGES))
        for edge in facts["edges"]:
            assert expected[topic, frozenset([edge["word"], edge["neighbor"]])] == edge["change"]


def test_a_refit_and_a_comparison_list_changes_of_the_graph(versions, ample_path, capsys):
    old, new, path = versions
    expected = expected_changes(signs(old.graph()), signs(new.graph()))
    assert set(expected.values()) >= {"appeared", "vanished"}
    assert_summarises(new._stored.manifest["changes"], expected)
    plain, asked = dask_apm.compare(old, new), dask_apm.compare(old, new, min_z=3)
    assert str(plain) == str(asked)
    assert list(plain.edges) == list(asked.edges)
    found = {(e.topic, frozenset([e.word, e.neighbor])): e.change for e in asked.edges.itertuples()}
    assert found == expected
    assert asked.topics[list(COUNTS)].to_numpy().sum() == len(expected)

    assert main(["compare", str(ample_path), str(path), "--min-z", "0.5", "--json"]) == 0
    looser = expected_changes(*(signs(model.graph(min_z=0.5)) for model in (old, new)))
    assert set(looser.values()) == set(CHANGES)
    assert_summarises(json.loads(capsys.readouterr().out), looser)


@pytest.mark.parametrize("side", ["old", "new"])
def test_an_untested_model_goes_by_the_other_s_graph(versions, side):
    tested, other = versions[0], versions[1].dataset
    edges, first = dense(other.edges), tested.graph().iloc[0]
    pair = other.indexes["word"].get_indexer([first.word, first.neighbor])
    edges[first.topic, pair, pair[::-1]] = -first.weight
    untested = dask_apm.from_parameters(
        np.log(other.share.values), edges, words=other.word.values, model="apm"
    )
    graph, every = signs(tested.graph()), signs(untested.top_edges(999, sign="both"))
    turn = 1 if side == "old" else -1
    expected = expected_changes(*[{e: every[e] for e in graph if e in every}, graph][::turn])
    found = dask_apm.compare(*[untested, tested][::turn])
    assert 0 < len(expected) == len(found.edges)
    assert len(dask_apm.compare(*[untested, tested][::turn], min_z=0).edges) > len(expected)
    assert_summarises(found._facts, expected)
    assert f"The {side} model's edges are untested" in str(found)
    with pytest.raises(dask_apm.Error, match=f"the {side} model holds none"):
        dask_apm.compare(*[untested, tested][::turn], min_z=3)
