"""Pairing the topics of separate fits, and which words and edges count as changes."""

import itertools
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers.models import released_stores, with_shares, word_names

import dask_apm
from dask_apm.report.results import format_changes
from dask_apm.topics.changes import summarise

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SHARES = np.random.default_rng(0).dirichlet(np.full(30, 0.5), 5)


def noisy(share):
    share = share * np.random.default_rng(1).lognormal(0, 0.2, share.shape)
    return share / share.sum(axis=1, keepdims=True)


def profiles(share):
    gains = np.clip(share * np.log(share / share.mean(axis=0)), 0, None)
    return [gain / gain.sum() for gain in gains]


def graphs(n_words, *pairs):
    """One edge for each topic."""
    edges = np.zeros((len(pairs), n_words, n_words))
    for graph, (word, neighbor) in zip(edges, pairs, strict=True):
        graph[word, neighbor] = graph[neighbor, word] = 0.1
    return edges


@pytest.mark.parametrize(("n_old", "n_new"), [(4, 4), (5, 3), (2, 4)])
def test_the_matching_is_the_best_of_all(n_old, n_new):
    before, after = SHARES[:n_old], np.random.default_rng(2).dirichlet(np.ones(30), n_new)
    old, new = with_shares(before), with_shares(after[:, ::-1], word_names(30)[::-1])
    alike = np.array([[np.sqrt(a * b).sum() for b in profiles(after)] for a in profiles(before)])
    n_pairs = min(n_old, n_new)
    ways = itertools.product(
        itertools.permutations(range(n_old), n_pairs), itertools.combinations(range(n_new), n_pairs)
    )
    best = max(ways, key=lambda way: alike[way].sum())

    found = dask_apm.compare(old, new, match=True)
    assert (tuple(found.topics.old_topic), tuple(found.topics.topic)) == best
    np.testing.assert_allclose(found.topics.similarity, alike[best])
    moved = before[list(best[0])] - after[list(best[1])]
    np.testing.assert_allclose(found.topics.word_shift, abs(moved).sum(axis=1) / 2)
    assert f"paired with   old Topic {best[0][0]} ({old.names[best[0][0]]})" in str(found)

    side, paired, alike = ("old", best[0], alike) if n_old > n_new else ("new", best[1], alike.T)
    left = [topic for topic in range(max(n_old, n_new)) if topic not in paired]
    assert list(found.unpaired.topic) == left
    assert list(found.unpaired.nearest) == list(alike[left].argmax(axis=1))
    assert list(found.unpaired.model) == [side] * str(found).count(f"Unpaired: {side} Topic")


def test_edges_and_names_follow_the_pairs():
    old = with_shares(SHARES[:3], edges=graphs(30, (0, 1), (2, 3), (4, 5))).rename({2: "Oil"})
    new = with_shares(SHARES[[2, 0, 1]], edges=graphs(30, (4, 5), (0, 1), (6, 7)))
    found = dask_apm.compare(old, new.rename({0: "Gas", 2: "Tax"}), match=True)
    assert found.edges[["topic", "word", "change", "name"]].values.tolist() == [
        [2, "w2", "vanished", "Tax"],
        [2, "w6", "appeared", "Tax"],
    ]
    assert list(found.topics.loc[0, ["old_topic", "old_name", "name"]]) == [2, "Oil", "Gas"]
    assert "Topic 0 (Gas): " in str(found)
    assert "old Topic 2 (Oil), similarity 1.00" in str(found)


def test_topics_that_do_not_correspond_are_paired_by_their_words(tmp_path):
    old, copies = with_shares(SHARES), SHARES[[0, 0]]
    with pytest.warns(UserWarning, match="topic [34] is more like the old topic [34].*match=True"):
        swapped = dask_apm.compare(old, with_shares(noisy(SHARES[[0, 1, 2, 4, 3]])))
    assert list(swapped.topics.old_topic) == [0, 1, 2, 4, 3]
    with pytest.warns(UserWarning, match="few words in common.*match=True"):
        dask_apm.compare(with_shares([[99, 1, 0]]), with_shares([[0, 1, 99]]))
    strangers = old, with_shares(SHARES, [f"other{n}" for n in range(30)])
    with pytest.warns(UserWarning, match="no word in common"):
        assert len(dask_apm.compare(*strangers).words) == 60
    with pytest.raises(dask_apm.Error, match="no word in common"):
        dask_apm.compare(*strangers, match=True)
    with pytest.raises(dask_apm.Error, match="have 5 and 2; match=True"):
        dask_apm.compare(old, with_shares(copies))
    with pytest.raises(dask_apm.Error, match="match must be True or False"):
        dask_apm.compare(old, old, match="no")

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found = dask_apm.compare(old, with_shares(noisy(SHARES)))
        dask_apm.compare(with_shares(copies), with_shares(copies))
        refitted = released_stores(1, tmp_path) / "apm"
        dask_apm.open_model(refitted, version=1).save(tmp_path / "first")
        dask_apm.compare(tmp_path / "first", refitted)
    assert not said
    assert (list(found.topics)[-1], list(found.edges)[-1]) == ("n_changed_sign", "strength")


def test_words_that_left_or_entered_take_their_edges_along():
    words, edges = word_names(30), graphs(30, (0, 5), (5, 29))
    edges[:, 3, 4] = edges[:, 4, 3] = 0.1
    old = with_shares(SHARES[:2, :-1], words[:-1], edges[:, :-1, :-1])
    new = with_shares(SHARES[:2, :0:-1], words[:0:-1], edges[:, :0:-1, :0:-1])
    found = dask_apm.compare(old, new)
    assert [(e.topic, {e.word, e.neighbor}, e.change) for e in found.edges.itertuples()] == [
        (0, {"w0", "w5"}, "vanished"),
        (1, {"w5", "w29"}, "appeared"),
    ]
    shares = new.dataset.share.sel(word="w29").mean(), old.dataset.share.sel(word="w0").mean()
    expected = {"word": ["w29", "w0"], "change": ["entered", "left"], "share": map(float, shares)}
    pd.testing.assert_frame_equal(found.words, pd.DataFrame(expected))
    assert "1 entered, 1 left\n  entered       w29\n  left          w0\n" in str(found)


def test_a_word_that_moves_everywhere_is_listed_for_the_whole_model():
    before = pd.DataFrame({"oil": [80, 0, 0], "tax": [0, 80, 0], "war": [0, 0, 70]})
    after = before.assign(applause=20, war=[0, 0, 65], saddam=[0, 0, 15])
    before = before.assign(hereby=20, soviet=[0, 0, 10])
    found = dask_apm.compare(
        *(with_shares(table.to_numpy(), list(table)) for table in (before, after))
    )
    assert found.rising_words == ["applause", "saddam"]
    assert found.falling_words == ["hereby", "soviet", "war"]
    assert list(found.topics.rising_words) == [[], [], ["saddam"]]
    assert list(found.topics.falling_words) == [[], [], ["soviet", "war"]]
    np.testing.assert_allclose(found.topics.word_shift, [0.2, 0.2, 0.35])
    assert "  rising        applause, saddam\n  falling       hereby, soviet, war\n\n" in str(found)


def test_a_topic_lists_a_common_rise_only_beyond_the_model_s_and_after_its_own():
    before = pd.DataFrame(np.eye(3) * 100, columns=["oil", "tax", "war"])
    after = (before * [0.9, 0.9, 0.7]).assign(applause=[10, 10, 20], saddam=[0, 0, 10])
    found = dask_apm.compare(
        *(with_shares(table.to_numpy(), list(table)) for table in (before, after))
    )
    assert list(found.topics.rising_words) == [[], [], ["saddam", "applause"]]


def test_a_word_that_changes_its_topic_moves_in_both_and_not_in_the_whole_model():
    old, new = with_shares([[9, 0, 1], [1, 9, 0]]), with_shares([[10, 0, 0], [0, 9, 1]])
    found = dask_apm.compare(old, new)
    assert found.rising_words == found.falling_words == []
    assert list(found.topics.rising_words) == [["w0"], ["w2"]]
    assert list(found.topics.falling_words) == [["w2"], ["w0"]]


def test_a_lone_topic_s_words_are_the_whole_model_s():
    found = dask_apm.compare(with_shares([[5, 3, 2]]), with_shares([[3, 5, 2]]))
    assert (found.rising_words, found.falling_words) == (["w1"], ["w0"])
    assert [*found.topics.rising_words, *found.topics.falling_words] == [[], []]


@pytest.mark.parametrize("in_corpus", [[], ["smith"]])
def test_a_stored_summary_names_a_word_that_left_only_if_the_corpus_has_it(in_corpus):
    words = [*word_names(3), "smith"]
    old = with_shares([[5, 1, 1, 5], [1, 5, 1, 0]], words, graphs(4, (0, 3), (1, 2)))
    new = with_shares([[5, 1, 1], [1, 5, 1]], words[:3], graphs(3, (0, 1), (1, 2)))
    summary = summarise(old._stored, new._stored, np.array(words[:3] + in_corpus))
    facts = summary["topics"][0]
    assert (summary["n_words_left"], facts["n_vanished"]) == (1, 1)
    assert summary["words_left"] == summary["falling_words"] == facts["falling_words"] == in_corpus
    assert [
        edge["neighbor"] for edge in facts["edges"] if edge["change"] == "vanished"
    ] == in_corpus
    assert ("smith" in json.dumps(summary)) == bool(in_corpus)
    assert ("  vanished" in format_changes(summary, new._stored)) == bool(in_corpus)


def test_a_released_summary_still_prints(tmp_path):
    path = released_stores(1, tmp_path) / "apm"
    model = dask_apm.open_model(path)
    text = format_changes(model._stored.manifest["changes"], model._stored)
    assert text.startswith("Version 1 to 2: 24 to 48 documents; words: 1 entered, 0 left\n\n")
    assert f"Topic 1 ({model.names[1]}): " in text
    assert text.count("untested") == 1
    assert "whole model" not in text
    found = dask_apm.compare(dask_apm.open_model(path, version=1), path)
    assert list(found.words.word) == ["молния"]
    assert "молния" in {*found.edges.word, *found.edges.neighbor}
