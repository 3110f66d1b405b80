"""The evidence for edges: against a plain numpy twin, on planted edges, and on held-out text."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers.groups import PAIRS, with_columns
from helpers.models import dense, released_stores, word_names
from scipy import stats

import dask_apm

COLUMNS = ["topic", "word", "neighbor", "weight", "strength", "support", "z_score"]
NAMES = word_names(300)


def residuals_of(holds, weights, share):
    """After a step of EM, the scale of each word's chances is found by bisection."""
    exposures, share = holds.sum(axis=1, keepdims=True) * weights, share + share.mean(axis=0) / 100
    factors = (
        exposures.T @ (holds / (1 - np.exp(-exposures @ share))) / exposures.sum(axis=0)[:, None]
    )
    size = holds.sum(axis=1).mean()
    share = share * factors ** (size / (size + 50))
    rates = exposures @ share
    low, high = np.full(holds.shape[1], -10.0), np.full(holds.shape[1], 10.0)
    for _ in range(30):
        middle = (low + high) / 2
        chances = 1 - np.exp(-np.exp(middle) * rates)
        is_high = chances.sum(axis=0) > holds.sum(axis=0)
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    return holds - chances, chances * (1 - chances), np.exp(middle) * share


def twin(holds, residuals, variances, clusters, ranks, level):
    """The z-score and the sum of a pair that meets more than predicted. The columns are words."""
    totals, means, meetings = (
        np.bincount(clusters, values.prod(axis=1)) for values in (residuals, variances, holds)
    )
    total = np.where(meetings > 1, np.minimum(totals, 1 + means), totals).sum()
    # The gamma mixture of Poisson distributions, whose tail is continued between the counts.
    count, mean = means.sum() + max(total, 0), means.sum()
    p_value = stats.beta.cdf(mean / (mean + 400), count + 0.5, 400)
    needed = stats.norm.isf(level / (1 + (min(ranks) / 15) ** 2 + (max(ranks) / 80) ** 3))
    return min(max(stats.norm.isf(p_value), 0) * 3 / needed, np.count_nonzero(meetings)), total


def assert_scored_like_the_twin(model, found, counts, clusters=None):
    """The `counts` are in the model's words. Without `clusters`, they are the fitted ones."""
    used, words = counts.any(axis=1), pd.Index(model.dataset.word.values)
    holds, weights = counts[used] > 0, model.dataset.weights.values[used]
    units = np.arange(len(holds)) if clusters is None else clusters[used]
    sizes = holds.sum(axis=1)
    residuals, variances, rates = residuals_of(holds, weights, model.dataset.share.values)
    order = model.top_words(words.size).groupby("topic").word.agg(list)
    edges = found[found.z_score > 0].groupby("topic").head(25)
    assert len(edges) > 15
    for edge in edges.itertuples():
        pair = words.get_indexer([edge.word, edge.neighbor])
        ranks = [order[edge.topic].index(word) for word in words[pair]]
        given = holds[:, pair], residuals[:, pair], variances[:, pair], units
        in_topic, both = weights.argmax(axis=1) == edge.topic, holds[:, pair].all(axis=1)
        z_score, total = twin(*given, ranks, stats.norm.sf(3))
        within_z, within_total = twin(
            *(values[in_topic] for values in given), ranks, stats.norm.sf(3) / 100
        )
        assert edge.z_score == pytest.approx(max(z_score, within_z * (within_z >= 3)), abs=0.03)
        assert edge.support == pytest.approx(weights[:, edge.topic] @ both, 1e-4)
        if clusters is None and edge.weight > 0:
            part = max(total * edge.support / both.sum() + within_total, 0) / 2
            chances = 1 - np.exp(-np.sqrt(np.mean(sizes * (sizes - 1))) * rates[edge.topic, pair])
            effect = part / np.sqrt(np.square(residuals[:, pair]).sum(axis=0).prod())
            effect += edge.weight * np.sqrt(chances.prod()) / 4
            boost = 30 * (edge.z_score >= 3) / np.prod(1 + np.array(ranks) / 25)
            expected = effect * both.sum() / (both.sum() + 10) * (1 + boost) / 31
            assert edge.strength == pytest.approx(expected, 0.02)


@pytest.mark.parametrize("cluster", [None, "author", "party"])
def test_the_scores_are_those_of_a_numpy_twin(grouped, cluster, request):
    counts, columns, corpus, model = grouped
    if cluster == "author":  # The parties lie across the batches of one large piece instead.
        request.getfixturevalue("small_tiles")
    found = model.graph(min_z=0, corpus=corpus if cluster else None, cluster=cluster)
    assert len(found) == len(model.top_edges(10**6, sign="both", min_z=0))
    clusters = columns[cluster].to_numpy() if cluster else None
    if cluster == "party":  # There are so few that they are cut into stretches.
        parties = pd.factorize(clusters)[0]
        clusters = 20 * parties + columns.groupby("party").cumcount().to_numpy() // 100
    counts = counts[:, pd.Index(NAMES).get_indexer(model.dataset.word.values)]
    assert_scored_like_the_twin(model, found, counts, clusters)


def test_a_fixed_length_model_is_scored_in_the_same_way(ample_counts):
    model = dask_apm.fit(ample_counts, 1, model="lpmrf", penalty=0.03, progress=False)
    found, counts = model.graph(min_z=0), ample_counts[:, model.dataset.word.values.astype(int)]
    pd.testing.assert_frame_equal(model.graph(min_z=0, corpus=ample_counts), found, atol=1e-4)
    assert_scored_like_the_twin(model, found, counts)


def test_the_edges_expected_by_chance_are_about_those_of_unlinked_words():
    """With one topic nothing is fitted to the documents, and a low penalty keeps every pair."""
    counts = np.random.default_rng(0).poisson(np.geomspace(0.3, 0.02, 150), (3000, 150))
    model = dask_apm.fit(counts, 1, penalty=1e-4, tol=0.1, progress=False)
    for min_z in (1.5, 2, 3):
        graph = model.graph(min_z=min_z, sign="positive")
        expected = model.graph(min_z=min_z).attrs["n_expected_by_chance"]
        assert expected / 5 - 1 <= len(graph) <= expected + 1
    assert len(model.graph(min_z=1.5, sign="positive")) > 30


def test_a_pair_is_negative_only_if_its_words_avoid_each_other():
    """In texts of four words, any word takes the place of another. Only 0 and 1 never meet."""
    random = np.random.default_rng(0)
    counts = random.multinomial(4, np.full(20, 0.05), 6000)
    counts = counts[(counts[:, 0] == 0) | (counts[:, 1] == 0)]
    model = dask_apm.fit(counts, 2, penalty=0.005, tol=0.01, progress=False)
    assert len(model.graph(sign="negative", min_z=0)) > 50
    negative = model.graph(sign="negative")
    assert set(map(frozenset, zip(negative.word, negative.neighbor, strict=True))) == {
        frozenset("01")
    }


def test_the_graph_holds_the_planted_edges_and_few_others(grouped):
    model = grouped[-1]
    graph, planted = model.graph(), {(NAMES[s], NAMES[t]) for s, t in PAIRS}
    found = set(map(tuple, np.sort(graph[["word", "neighbor"]].to_numpy(str))))
    assert list(graph) == COLUMNS
    assert len(found & planted) >= 10
    assert len(found - planted) <= graph.attrs["n_expected_by_chance"] < 10
    assert len(model.graph(min_z=0)) > 100
    assert (graph.z_score * np.sign(graph.weight) >= 3).all()
    for topic, edges in graph.groupby("topic"):
        assert edges.strength.abs().is_monotonic_decreasing
        assert model.graph(topic).equals(edges.reset_index(drop=True))
    assert model.graph(sign="positive").equals(model.top_edges(10**6, min_z=3))
    near = model.neighbors(graph.word[0], topic=0, min_z=3)
    assert list(near.neighbor) == [graph.neighbor[0]]
    for name in ("support", "z_score"):
        word, neighbor = model.dataset.indexes["word"].get_indexer(graph.loc[0, COLUMNS[1:3]])
        assert dense(model.dataset[name])[0, word, neighbor] == graph[name][0]


def test_other_documents_confirm_the_graph_or_not(grouped):
    counts, _, corpus, model = grouped
    # Shuffling each word's counts among the documents breaks every link.
    shuffled = np.random.default_rng(0).permuted(counts, axis=0)
    assert len(model.graph(corpus=shuffled, words=NAMES)) <= 1
    part = model.graph(corpus=corpus.where("row >= 700"), min_z=0)
    alone = model.graph(corpus=counts[700:], words=NAMES, min_z=0)
    np.testing.assert_allclose(part.support, alone.support, atol=0.5)
    assert len(model.graph(corpus=["w0 and unknown words", ""])) == 0


@pytest.mark.filterwarnings("ignore:.* are copies")
@pytest.mark.parametrize("n_bytes", [400, 10**7])
def test_near_copies_of_one_text_count_as_one(grouped, n_bytes, monkeypatch):
    """Each has lost a word and gained another. Different texts with the pair do make an edge."""
    monkeypatch.setattr("dask_apm.evidence.copies._BYTES", n_bytes)  # They are sought in parts.
    counts, _, _, model = grouped
    edge, random = model.graph().iloc[0], np.random.default_rng(0)
    pair = [NAMES.index(edge.word), NAMES.index(edge.neighbor)]
    holds = (counts[:, pair] > 0).all(axis=1)
    longest = np.argsort(-(holds * np.count_nonzero(counts, axis=1)))[:60]
    copies = np.tile(counts[longest[0]], (60, 1))
    for row in copies:
        row[random.choice(np.setdiff1d(np.flatnonzero(row), pair))] = 0
        row[random.integers(len(row))] += 1
    rest = counts[~(counts[:, pair] > 0).any(axis=1)]
    copied, different = (
        model.graph(edge.topic, min_z=0, corpus=np.vstack([texts, rest]), words=NAMES)
        .set_index(["word", "neighbor"])
        .loc[edge.word, edge.neighbor]
        for texts in (copies, counts[longest])
    )
    assert copied.z_score < 3 < different.z_score
    every = model.graph(min_z=0, corpus=np.vstack([copies, rest]), words=NAMES)
    in_topics = every[(every.word == edge.word) & (every.neighbor == edge.neighbor)]
    assert in_topics.support.sum() == pytest.approx(len(copies), 1e-3)


@pytest.mark.filterwarnings("ignore:.* are copies")
@pytest.mark.slow
def test_a_text_that_is_copied_until_it_is_a_topic_gives_no_edges(grouped):
    counts = np.pad(grouped[0], ((0, 100), (0, 30)))
    counts[-100:, -30:] = 1
    counts[:30, -30:] = np.eye(30)
    graph = dask_apm.fit(counts, 4, penalty=0.03, tol=0.01, progress=False).graph()
    assert len(graph) >= 10
    assert graph[["word", "neighbor"]].astype(int).min(axis=1).max() < 300


@pytest.mark.slow
def test_words_that_only_rise_with_their_topic_have_few_edges():
    """The documents are long blends of three topics, and their words are independent."""
    random = np.random.default_rng(0)
    weights = random.dirichlet([0.3] * 3, 1000)
    counts = random.poisson(0.03 + 0.9 * np.repeat(weights, 200, axis=1))
    model = dask_apm.fit(counts, 3, init=weights, penalty=0.06, tol=0.1, progress=False)
    graph = model.graph()
    assert len(graph) <= 3 * graph.attrs["n_expected_by_chance"] < len(model.graph(min_z=0)) / 100


@pytest.mark.slow
def test_a_pair_that_one_topic_alone_links_is_found_there():
    """Both words are as common in the other topics, whose documents would drown the link."""
    random, topics = np.random.default_rng(0), np.arange(4000) % 8
    counts = random.poisson(0.02 + 0.6 * np.repeat(np.eye(8)[topics], 10, axis=1))
    draws = random.random((4000, 2))
    is_linked = (topics == 0) & (random.random(4000) < 0.5)
    draws[is_linked, 1] = draws[is_linked, 0]
    counts = np.hstack([counts, draws < 0.4])
    model = dask_apm.fit(counts, 8, init=np.eye(8)[topics], penalty=0.01, progress=False)
    found = model.neighbors("80", sign="positive").query("neighbor == '81'")
    assert list(found.topic) == [model.dataset.weights.values[0].argmax()]


def test_a_pair_of_one_cluster_has_no_evidence_unless_there_are_few(grouped, tmp_path):
    """The first author wrote a sixth of the corpus, and alone uses the pair."""
    counts, columns, _, model = grouped
    counts, is_first = counts.copy(), columns.author.to_numpy() == 0
    counts[~is_first, 24:26] = 0
    corpus = with_columns(counts, tmp_path / "corpus", author=columns.author, whole=columns.row * 0)
    for cluster, is_shown in ("author", False), ("whole", True):
        graph = model.graph(corpus=corpus, cluster=cluster)
        assert ("w24" in {*graph.word, *graph.neighbor}) == is_shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "author"}, "cluster needs the corpus option"),
        ({"min_z": float("nan")}, "min_z must be a number"),
        ({"min_z": "3"}, "min_z must be a number"),
        ({"topic": 3}, "topics are 0 to 2"),
        ({"corpus": ["w001 w002"], "cluster": "author"}, "no such column; it keeps none"),
    ],
)
def test_bad_options_are_named(grouped, options, message):
    with pytest.raises(dask_apm.Error, match=message):
        grouped[-1].graph(**options)


@pytest.mark.parametrize("name", ["apm", "paper", "lpmrf", "multinomial"])
def test_a_model_of_the_first_format_is_scored_on_a_corpus(name, tmp_path):
    folder = released_stores(1, tmp_path)
    model = dask_apm.open_model(folder / name)
    with pytest.raises(dask_apm.Error, match=r"no evidence .* graph\(corpus="):
        model.graph()
    found = model.graph(min_z=0, corpus=folder / "corpus")
    pd.testing.assert_frame_equal(found[COLUMNS[:5]], model.top_edges(100, sign="both"))
    assert np.isfinite(found.z_score).all()
    assert name == "multinomial" or found.support.max() > 5


@pytest.mark.data
def test_the_speeches_have_full_graphs_and_their_shuffled_tokens_none(data, tmp_path):
    options = {"clean": True, "split": "paragraph", "encoding": "cp1252"}
    corpus = dask_apm.ingest(data / "state_union", tmp_path / "corpus", **options)
    graph = dask_apm.fit(corpus, 8, progress=False).graph()
    assert graph[graph.weight > 0].groupby("topic").size().median() >= 80
    assert graph.strength.abs().min() > 1e-6
    assert {"nuclear", "missile"} in list(map(set, zip(graph.word, graph.neighbor, strict=True)))

    tokens = corpus.to_scipy().tocoo()
    rows, words = (np.repeat(axis, tokens.data) for axis in tokens.coords)
    places = rows, np.random.default_rng(0).permutation(words)
    shuffled = sp.csr_array((np.ones(rows.size, int), places), tokens.shape)
    assert len(dask_apm.fit(shuffled, 8, progress=False).graph()) <= 0.03 * len(graph)
