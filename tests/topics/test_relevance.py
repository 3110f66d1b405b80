"""Words ranked by relevance, and the one rule for them in all that people read."""

import itertools
import json
import re
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.models import released_stores, relevant_words, with_shares
from helpers.pages import content_of

import dask_apm
from dask_apm.cli import main

plt.switch_backend("agg")


def lists_of(table):
    return [list(rows.word) for _, rows in table.groupby("topic")]


def test_top_words_by_relevance(model):
    table, share = model.top_words(40), model.dataset.share.to_pandas()
    assert list(table) == ["topic", "word", "share"]
    assert lists_of(table) == relevant_words(model, 40) != lists_of(model.top_words(40, by="share"))
    assert list(table.share) == [share.loc[row.topic, row.word] for row in table.itertuples()]
    with pytest.raises(dask_apm.Error, match="by must be one of 'share', 'relevance'"):
        model.top_words(by="lift")


@pytest.mark.parametrize("n_topics", [1, 3, 7])
def test_equal_topics_fall_back_on_share(n_topics):
    model = with_shares([np.random.default_rng(0).random(30)] * n_topics)
    pd.testing.assert_frame_equal(model.top_words(30, by="relevance"), model.top_words(30))


def test_an_unused_word_takes_no_place_from_a_used_one():
    model = with_shares([[0, 0, 1, 9], [2, 2, 6, 0]])
    assert lists_of(model.top_words(2, by="relevance")) == [["w3", "w2"], ["w2", "w0"]]


def test_coherence_by_relevance(model, corpus, counts):
    expected = []
    for words in relevant_words(model, 5):
        present = [counts[:, int(word[1:])] > 0 for word in words]
        pairs = [
            (a.mean(), b.mean(), (a & b).mean()) for a, b in itertools.combinations(present, 2)
        ]
        expected.append(np.mean([np.log(ab / a / b) / -np.log(ab) for a, b, ab in pairs]))

    def npmi(given, by="relevance"):
        return list(dask_apm.coherence(given, corpus, top=5, by=by).npmi.values)

    dataset = model.dataset
    shares = {"share": (("topic", "word"), dataset.share.values)}
    bare = xr.Dataset(shares, {"word": dataset.word.values}, dataset.attrs)
    assert npmi(model) == npmi(bare) == pytest.approx(expected)
    assert npmi(dataset.isel(topic=[2, 1, 0], word=slice(None, None, -1))) == pytest.approx(
        expected[::-1]
    )
    assert npmi(dataset.sel(topic=1)) == npmi(model, "share")[1:2]  # It stands out from no other.


@pytest.mark.parametrize("is_released", [False, True])
def test_people_read_the_same_words_everywhere(model_path, is_released, tmp_path, capsys):
    path = released_stores(1, tmp_path) / "apm" if is_released else model_path
    model = dask_apm.open_model(path)
    expected = relevant_words(model, 6)
    assert lists_of(model.top_words(6)) == expected != lists_of(model.top_words(6, by="share"))

    assert main(["topics", str(path), "--n-words", "6"]) == 0
    printed = re.findall("  words  (.*)", capsys.readouterr().out)
    assert printed == [line[10:] for line in repr(model).splitlines()[2:]]
    assert printed == [", ".join(words) for words in expected]
    notebook = re.sub("<[^>]*>", "", model._repr_html_())
    assert all(words in notebook for words in printed)
    titles = [text.get_text() for text in model.plot(1).axes[0].texts]
    plt.close("all")
    assert f"Topic 1: {', '.join(expected[1][:3])}" in titles
    content = content_of(model.report(tmp_path / "a.html", n_edges=1))
    words = np.array(content["words"])
    assert [list(words[topic["leading"][:6]]) for topic in content["topics"]] == expected


def test_the_flags(model, model_path, corpus, tmp_path, capsys):
    def run(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    topics = json.loads(run("topics", model_path, "--json"))
    assert [[entry["word"] for entry in topic["words"]] for topic in topics] == relevant_words(
        model, 10
    )
    assert ", ".join(model.top_words(5, by="share").word[:5]) in run(
        "topics", model_path, "--by", "share"
    )
    for by in ("share", "relevance"):
        file, flags = tmp_path / f"{by}.csv", ["--by", by] * (by == "share")
        run("export", model_path, file, "--table", "words", *flags)
        assert lists_of(pd.read_csv(file)) == lists_of(model.top_words(40, by=by))
    assert main(["export", str(model_path), str(tmp_path / "a.csv"), "--by", "share"]) == 2
    flags = "--n-masks", 1
    out = run("evaluate", model_path, corpus._stored.version.root, *flags)
    assert "10 words, by relevance" in out
    by_default, by_share = (
        dask_apm.coherence(model, corpus, **options) for options in ({}, {"by": "share"})
    )
    assert f"{by_default.npmi.mean():.3f}" in out
    assert by_default.npmi.mean() != by_share.npmi.mean()
    assert f"{dask_apm.coherence(model, corpus, by='relevance').npmi.mean():.3f}" in out


def test_a_released_model_opens_without_arrays_and_prints_once_lost(tmp_path):
    path = released_stores(1, tmp_path) / "apm"
    dask_apm.open_model(path)._stored.data.remove()
    model = dask_apm.open_model(path)
    shutil.rmtree(path)
    assert re.search("topics: 2, words: 6.*replaced or removed", repr(model), re.DOTALL)
