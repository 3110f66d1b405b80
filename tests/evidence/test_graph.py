"""The evidence for edges: against a plain numpy twin, on planted edges, and on held-out text."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers.groups import PAIRS, with_columns
from helpers.models import dense, released_stores, word_names
from scipy.special import softmax

import dask_apm

COLUMNS = ["topic", "word", "neighbor", "weight", "strength", "support", "z_score"]
NAMES = word_names(300)


def twin(counts, weights, log_rates, edges, predictors, clusters):
    """Of one pair, whose two words are the columns. `weights` is of one topic, if prominent."""
    holds = counts > 0
    scales = weights @ holds / (weights @ -np.expm1(-np.exp(log_rates)))
    residuals = holds + scales * np.expm1(-np.exp(log_rates - edges * predictors[:, ::-1]))
    products = weights * residuals.prod(axis=1)
    variances = np.maximum(np.abs(residuals) - residuals**2, 0)
    expected, squares = weights**2 @ variances.prod(axis=1), products @ products
    parts = np.bincount(clusters, weights) / weights.sum()
    between = np.sum((np.bincount(clusters, products) - parts * products.sum()) ** 2 / (1 - parts))
    within = max(between - squares, 0) * (np.unique(clusters).size < len(clusters))
    return products.sum() / np.sqrt(1.5 * expected + squares / 2 + within)


@pytest.mark.parametrize("cluster", [None, "author"])
def test_the_scores_are_those_of_a_numpy_twin(grouped, cluster, small_tiles):
    counts, columns, corpus, model = grouped
    dataset, lengths = model.dataset, counts.sum(axis=1)
    used, words = lengths > 0, pd.Index(dataset.word.values)
    counts, weights = (
        counts[used][:, pd.Index(NAMES).get_indexer(words)],
        dataset.weights.values[used],
    )
    relative = lengths[used, None] / dataset.corpus_mean_length
    predictors, coefficients = np.sqrt(counts / relative), dense(dataset.coefficients)
    shared, clusters = dense(dataset.shared_coefficients), columns[cluster or "row"][used]
    by_topic = dataset.nodes.values[:, None] + predictors @ coefficients.swapaxes(1, 2)
    log_rates = np.log(relative) + np.einsum("ij,jis->is", weights, by_topic)
    prominent = weights * (weights >= weights.max(axis=1, keepdims=True) / 2)

    found = model.graph(min_z=0, corpus=corpus if cluster else None, cluster=cluster)
    assert len(found) == len(model.top_edges(10**6, sign="both", min_z=0))
    assert (dense(dataset.coefficients) != shared).any()
    for edge in found.groupby("topic").head(25).itertuples():
        pair, w = words.get_indexer([edge.word, edge.neighbor]), weights[:, edge.topic]
        own = (coefficients[edge.topic] - shared)[pair, pair[::-1]]
        edges = shared[pair, pair[::-1]] + w[:, None] * own
        given = log_rates[:, pair], edges, predictors[:, pair], clusters
        z_score = twin(counts[:, pair], prominent[:, edge.topic], *given)
        assert edge.support == pytest.approx(w @ (counts[:, pair] > 0).all(axis=1))
        assert edge.z_score == pytest.approx(min(z_score, edge.support**0.5), abs=1e-3)


def test_a_fixed_length_topic_is_scored_given_the_length(counts):
    options = {"model": "lpmrf", "penalty": 0.03, "length_scale": 2, "progress": False}
    model, counts = dask_apm.fit(counts, 1, **options), counts[counts.any(axis=1)]
    dataset, lengths = model.dataset.isel(topic=0), counts.sum(axis=1, keepdims=True)
    damping = (1 - 1 / lengths) / (1 + (lengths / (2 * dataset.mean_length.item())) ** 2)
    edges, predictors = 2 * dense(dataset.edges), counts * damping
    log_rates = np.log(lengths * softmax(dataset.nodes.values + predictors @ edges, axis=1))
    found = model.graph(min_z=0)
    pd.testing.assert_frame_equal(model.graph(min_z=0, corpus=counts), found, atol=1e-4)
    assert len(found) > 20
    for edge in found.itertuples():
        pair, rows = [int(edge.word), int(edge.neighbor)], np.arange(len(counts))
        given = log_rates[:, pair], edges[*pair], predictors[:, pair], rows
        z_score = twin(counts[:, pair], np.ones(rows.size), *given)
        assert edge.z_score == pytest.approx(min(z_score, edge.support**0.5), abs=1e-3)


def test_the_graph_holds_the_planted_edges_and_few_others(grouped):
    model = grouped[-1]
    graph, planted = model.graph(), {(NAMES[s], NAMES[t]) for s, t in PAIRS}
    found = set(map(tuple, np.sort(graph[["word", "neighbor"]].to_numpy(str))))
    assert list(graph) == COLUMNS
    assert len(found & planted) >= 10
    assert len(found - planted) <= 1 < 100 < len(model.graph(min_z=0))
    assert (graph.z_score * np.sign(graph.weight) >= 3).all()
    for topic, own in graph.groupby("topic"):
        assert own.strength.abs().is_monotonic_decreasing
        assert model.graph(topic).equals(own.reset_index(drop=True))
    assert model.graph(sign="positive").equals(model.top_edges(10**6, min_z=3))
    near = model.neighbors(graph.word[0], topic=0, min_z=3)
    assert list(near.neighbor) == [graph.neighbor[0]]
    for name in ("support", "z_score"):
        cells = dense(model.dataset[name].sel(topic=0, word=graph.word[0]))
        assert cells[model.dataset.neighbor == graph.neighbor[0]] == graph[name][0]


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
def test_copies_of_one_text_are_one_cluster(grouped, tmp_path):
    counts, _, _, model = grouped
    edge = model.graph().iloc[0]
    holds = (counts[:, [NAMES.index(edge.word), NAMES.index(edge.neighbor)]] > 0).all(axis=1)
    one = np.argmax(holds * model.dataset.weights.values[:, edge.topic])
    rows = np.concatenate([np.full(300, one), np.flatnonzero(~holds)[:300]])
    corpus = with_columns(counts[rows], tmp_path / "corpus", source_row=rows)
    apart, together = (
        model.graph(edge.topic, min_z=0, corpus=corpus, cluster=own)
        .set_index(["word", "neighbor"])
        .z_score[edge.word, edge.neighbor]
        for own in (None, "source_row")
    )
    assert apart > 3 > together


def test_a_few_clusters_show_the_edges_that_hold_across_them(grouped):
    *_, corpus, model = grouped
    graph = model.graph(corpus=corpus, cluster="party")
    pairs = set(map(frozenset, zip(graph.word, graph.neighbor, strict=True)))
    assert {"w24", "w25"} in pairs
    assert {"w20", "w21"} not in pairs  # Only one party links them.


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
def test_the_graphs_of_half_the_speeches_hold_in_the_other_half(data, tmp_path):
    options = {"clean": True, "split": "paragraph", "encoding": "cp1252"}
    corpus = dask_apm.ingest(data / "state_union", tmp_path / "corpus", **options)
    counts, words = corpus.to_scipy(), corpus.words
    model = dask_apm.fit(counts[::2], 6, words=words, max_words=2000, penalty=0.03, progress=False)
    graph, again = model.graph(), model.graph(corpus=counts[1::2], words=words, min_z=0)
    both = graph.merge(again, on=COLUMNS[:4])
    assert len(both) == len(graph) > 30
    assert np.mean(both.z_score_y * both.weight > 0) >= 0.95
    pairs = [set(own.word + " " + own.neighbor) for _, own in graph.groupby("topic")]
    assert np.mean([len(a & b) / len(a | b) for a, b in itertools.combinations(pairs, 2)]) <= 0.2
