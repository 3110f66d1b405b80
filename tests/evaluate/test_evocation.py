"""Evocation, and the files of people's scores."""

import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sparse
import xarray as xr
from helpers.models import dense, word_names

import dask_apm

WORDS = ["w1", "w2", "w3", "w4"]
# The example of Inouye, Ravikumar and Dhillon's poster.
UPPER = np.array([[0, 0.01, 0.1, 0.001], [0, 0, 12.4, 0.67], [0, 0, 0, 1.1], [0, 0, 0, 0]])
WEIGHTS = UPPER + UPPER.T
RATED = pd.DataFrame(itertools.combinations(WORDS, 2), columns=["word", "neighbor"]).assign(
    score=[np.nan, 23, 0, np.nan, 60, 5]
)
LABELLED = xr.DataArray(WEIGHTS, {"word": WORDS, "neighbor": WORDS}, ("word", "neighbor"))


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        *((m, WORDS) for m in (WEIGHTS, UPPER, UPPER.T, np.array([WEIGHTS, 2 * WEIGHTS]))),
        *((f(WEIGHTS), WORDS) for f in (sp.csr_array, sp.coo_matrix, sparse.COO, sparse.GCXS)),
        (da.from_array(WEIGHTS, (3, 2)), WORDS),
        (da.from_array(WEIGHTS, (3, 2)).map_blocks(sp.csr_array), WORDS),
        (sp.coo_array(WEIGHTS[None]), WORDS),
        (sparse.COO.from_numpy(WEIGHTS - 0.1, fill_value=0.67 - 0.1), WORDS),
        (LABELLED, None),
        (LABELLED.to_pandas().convert_dtypes(), None),
        (LABELLED.isel(word=[0, 1, 2], neighbor=[3, 2]), None),
        (LABELLED.expand_dims("topic", -1).to_dataset(name="strength"), None),
        (LABELLED.to_pandas().iloc[::-1], None),
    ],
)
def test_the_posters_example(matrix, words):
    for m, expected in [(3, 88), (2, 65)]:
        result = dask_apm.evocation(matrix, RATED, m=m, words=words)
        assert result.evoc1 == result.evoc2 == expected
    assert list(result.score) == [5, 60, 23, 0]
    assert list(result.word + result.neighbor) == ["w3w4", "w2w4", "w1w3", "w1w4"]
    assert (result.n_pairs, result.by_chance) == (4, 44)


def test_ties_count_at_their_mean():
    weights = np.where(WEIGHTS == 1.1, 1, np.where(WEIGHTS == 0.1, -1, 0))
    scores = [dask_apm.evocation(weights, RATED, m=m, words=WORDS).evoc2 for m in (1, 2, 3, 4, 50)]
    assert scores == [5, 35, 65, 88, 88]


@pytest.mark.parametrize("by", ["strength", "edges"])
@pytest.mark.parametrize(
    "topics", [None, *(pytest.param(some, marks=pytest.mark.slow) for some in ([2, 0], 1))]
)
def test_a_model_is_ranked_by_topic_and_by_its_mean(model, by, topics):
    s, t = np.triu_indices(40, 1)
    names, scores = np.array(word_names(40)), np.random.default_rng(0).random(s.size)
    rated = pd.DataFrame({"word": names[t], "neighbor": names[s], "score": scores})
    rated.loc[len(rated)] = "w0", "absent", 1e6
    kept = np.ravel([0, 1, 2] if topics is None else topics)
    weights = dense(model.dataset[by])[kept][:, s, t]
    by_topic = [scores[np.argsort(-row)[:5]].sum() for row in weights]

    source = model if topics is None else model.dataset.sel(topic=topics)
    result = dask_apm.evocation(source, rated, m=5, by=by)
    assert list(result.topic) == list(kept)
    assert list(result.by_topic) == pytest.approx(by_topic)
    assert result.evoc1 == pytest.approx(np.mean(by_topic))
    assert result.evoc2 == pytest.approx(scores[np.argsort(-weights.mean(axis=0))[:5]].sum())
    np.testing.assert_allclose(result.weight, np.sort(weights.mean(axis=0))[::-1])
    assert (result.n_pairs, result.n_rated_pairs) == (780, 781)


def scores_in(source, words):
    result = dask_apm.evocation(np.zeros((len(words),) * 2), source, words=words)
    return result.score.to_dataframe().set_index(["word", "neighbor"]).score.to_dict()


@pytest.mark.parametrize("name", ["", "all.raw", "all.word-pos-sense"])
def test_princeton_ratings_are_pooled_over_senses_and_directions(tmp_path, name):
    pairs = "old.a.01,new.a.01\nnew.a.03,old.n.02\nold.a.01,old.n.01\na.m..r.01,old.a.01\n"
    (tmp_path / "all.word-pos-sense").write_text(pairs)
    (tmp_path / "all.raw").write_text(" 10.0 20.0 30.0\n 100.0\n 99\n 0.0 5.0\n")
    found = scores_in(tmp_path / name, ["old", "new", "a.m."])
    assert found == {("a.m.", "old"): 2.5, ("new", "old"): 40}

    (tmp_path / "all.raw").write_text("1\n2\n3\n")
    with pytest.raises(dask_apm.Error, match=r"has 4 lines and .* has 3"):
        scores_in(tmp_path / name, ["old", "new"])


@pytest.mark.parametrize(
    "text",
    [
        "word,neighbor,score\nnull,café,12.5\n007,NA,3\n",
        "null,café,12.5\n007,NA,3",
        "null café 12.5\n007   NA 3\n",
        "\ufeffWord;Neighbour;SCORE\r\nnull;café;12,5\r\n\r\n007;NA;3\r\n;;\r\n",
        "Ratings of pairs of words\n\nword\tneighbor\tscore\nnull\tcafé\t12.5\n007\tNA\t3\n",
        "Ratings,,\nWord 1,Word 2,Human (mean)\nnull, café, 12.5\n007,NA,3\n",
        'id,score,word,neighbor\n1,"12,5",null,café\n2,3,007,NA\n3,,007,null\n',
        "word,neighbor,score\nnull,café,12.5\nword,neighbor,score\n007,NA,3\n",
        'null;café;12,5\n"007";"NA";3,0\n',
        "null;café;12,5\n007;NA;3,0\n",
        "\ufeffnull\tcafé\t12,5\n007\tNA\t3,0\n\n",
        '"","word","neighbor","score"\n"1","null","café",12.5\n"2","007","NA",3\n',
        "word,neighbor,score,note\nnull,café,12.5,\n007,NA,3,odd; check\n",
        "null,café,12.5\n007,NA,3\nrock 'n' roll,music,5\n",
        "null,NA,None\nnull,café,12.5\n007,NA,3\n",
        "null,NA,?\nnull,café,10\ncafé,null,15\n007,NA,3\nNA,NA,50\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "rated.csv").write_bytes(text.encode())
    found = scores_in(tmp_path / "rated.csv", ["null", "café", "007", "NA"])
    assert found == {("007", "NA"): 3, ("café", "null"): 12.5}


def test_phrases_under_a_title(tmp_path):
    (tmp_path / "rated.csv").write_text("Pairs that we rated\nword,neighbor,score\na b c d,e,4\n")
    assert scores_in(tmp_path / "rated.csv", ["a b c d", "e"]) == {("a b c d", "e"): 4}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rated pair"),
        (b"w1,w2,5\nw1,w3,high\n", "line 2: the score must be a finite number, got 'high'"),
        (b"w1,w2,5\nw1,w3,inf\n", "line 2: the score must be"),
        (b"word,neighbor,score\nw1,w2,5,5\n", "line 2: expected word, neighbor and score"),
        (b"w1,w2,5\n,w3,5\n", "line 2: expected word"),
        (b"w1,w2,O.5\nw1,w3,5\n", "line 1: the score must be"),
        (b"w1,w2,5\nword,neighbor,score\nw1,w3,5\n", "line 2: the score must be"),
        (b'w1,w2,5\n"w1,w3,5\nw1",w4,5\n', "runs over several lines"),
        (b"w1,w2\nw1,w3\n", "no line with three columns"),
        (b"w1,w2,5\nend\n", "line 2: expected word, neighbor and score"),
        (b"w1;w2;1,234\n", "decimals or thousands"),
        ("w1,café,5".encode("latin-1"), "not UTF-8"),
        (b"W1,W2,5\n", "none of the 1 rated pairs"),
    ],
)
def test_a_bad_table_is_named(tmp_path, content, message):
    (tmp_path / "rated.csv").write_bytes(content)
    with pytest.raises(dask_apm.Error, match=message):
        scores_in(tmp_path / "rated.csv", WORDS)


@pytest.mark.parametrize(
    ("matrix", "scores", "options", "message"),
    [
        (WEIGHTS, RATED, {}, "with the words option"),
        (WEIGHTS[:3], RATED, {"words": WORDS}, "must be 4 × 4"),
        (WEIGHTS * np.nan, RATED, {"words": WORDS}, "'w1' and 'w3' is NaN"),
        (sparse.COO.from_numpy(UPPER * np.nan, np.nan), RATED, {"words": WORDS}, "is NaN"),
        (None, RATED, {}, "expected a model"),
        (RATED, RATED, {}, "matrix of numbers"),
        (LABELLED, RATED, {"m": 0}, "m must be"),
        (LABELLED, RATED, {"by": "nodes"}, "by must be"),
        (LABELLED, RATED[["word", "score"]], {}, "needs the columns"),
        (LABELLED, RATED.assign(word=np.nan), {}, "keep_default_na"),
        (LABELLED, "absent.csv", {}, "does not exist"),
        (LABELLED, [("w1", "w2", 1)], {}, "must be a path, or a DataFrame"),
    ],
)
def test_mistakes_are_named(matrix, scores, options, message):
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.evocation(matrix, scores, **options)
