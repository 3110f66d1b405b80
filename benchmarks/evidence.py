"""How full the graphs are, whether they hold, whether contrasts find what is not there, and costs.

python benchmarks/evidence.py [NAME ...] [--cache FOLDER]
"""

import itertools
import time
import warnings
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import scipy.sparse as sp
from helpers.measure import DATA, arguments, in_new_process, peak_bytes
from helpers.replication import TESTABLE, held_out, shuffled
from helpers.tables import Tables

import dask_apm
from dask_apm.fitting.jobs import fit as fit_job
from dask_apm.report.drawing import draw, drawable_rows, ranked_words

#: The source, the options of its ingest, the number of topics, and the column of its clusters.
CORPORA = {
    "speeches": ("state_union", {"split": "paragraph", "encoding": "cp1252"}, 8, "source"),
    "newsgroups": ("newsgroups/posts.jsonl.gz", {}, 10, "thread"),
    "reviews": (
        "reviews/reviews.csv.gz",
        {"phrases": False, "metadata_columns": "sentiment", "cluster_column": "film"},
        8,
        "film",
    ),
}
SHORT_TEXTS = {
    "titles": ("titles/titles.jsonl.gz", {}, 20, None),
    "banking": ("banking/queries.jsonl.gz", {}, 40, None),
}
N_GROUPINGS, N_DRAWS, N_SMALL = 100, 200, 40
QUIET = {"progress": False}


def stored(folder, name):
    source, options, *_ = (CORPORA | SHORT_TEXTS)[name]
    if not (path := folder / f"{name}.zarr").exists():
        dask_apm.ingest(DATA / source, path, clean=True, **options, **QUIET)
    return dask_apm.open_corpus(path)


def fitted(folder, name):
    """With few words, so that a hundred contrasts take minutes."""
    if not (path := folder / f"{name}-model.zarr").exists():
        dask_apm.fit(stored(folder, name), CORPORA[name][2], max_words=1500, out=path, **QUIET)
    return dask_apm.open_model(path)


def with_columns(counts, words, columns, path):
    """Kept columns come with texts, so the counts are written out as words."""
    words = np.array(words, object)
    rows = (slice(*counts.indptr[row : row + 2]) for row in range(counts.shape[0]))
    texts = [" ".join(np.repeat(words[counts.indices[row]], counts.data[row])) for row in rows]
    options = {"tokenizer": str.split, "stop_words": None, "metadata_columns": list(columns)}
    options["cluster_column"] = next(iter({"unit", "film"} & set(columns)), None)
    table = pd.DataFrame(columns).assign(text=texts)
    return dask_apm.ingest(table, path, text_column="text", overwrite=True, **options, **QUIET)


def without_edges(model, lengths, random):
    """Documents with the fitted ones' lengths and weights, whose words are drawn independently."""
    dataset = model.dataset
    share, weights = dataset.share.values, dataset.weights.values
    rows = (
        random.multinomial(n, mixture @ share) for n, mixture in zip(lengths, weights, strict=True)
    )
    return sp.vstack([sp.csr_array(row[None]) for row in rows], format="csr")


def opening_pictures(model, has_faint):
    """By topic: the share of the words in the largest piece, and the leading words with an edge."""
    stored_model = model._stored
    for topic, ranked in enumerate(ranked_words(stored_model.by_word("share"))):
        rows = drawable_rows(stored_model, topic, None)
        drawing = draw(rows, ranked, "both", None)
        network = nx.empty_graph(drawing.words.size)
        is_counted = has_faint | ~rows.is_faint.to_numpy(bool)[drawing.edges]
        network.add_edges_from(drawing.pairs[is_counted].tolist())
        largest = max(map(len, nx.connected_components(network)))
        yield largest / len(network), sum(bool(network[word]) for word in range(drawing.n_leading))


def first_edges(model, counts, words, units):
    """For each edge of the summary: whether one cluster has half of its documents, and whether
    one of its words is among the topic's first 50.
    """
    holds, leading = counts.tocsc() > 0, model.top_words(50).groupby("topic").word.agg(set)
    for edge in model.top_edges(5).itertuples():
        pair = {edge.word, edge.neighbor}
        both = holds[:, pd.Index(words).get_indexer(list(pair))].sum(axis=1) == 2
        yield 2 * np.bincount(units[both]).max() >= both.sum(), bool(pair & leading[edge.topic])


def graphs(folder):
    tables, random = Tables({}, ",.0f"), np.random.default_rng(0)
    for name, (_, _, n_topics, cluster) in (CORPORA | SHORT_TEXTS).items():
        corpus = stored(folder, name)
        counts, words, units = corpus.to_scipy(), np.array(corpus.words), units_of(corpus, cluster)
        model = dask_apm.fit(corpus, n_topics, **QUIET)
        graph, fitted_words = model.graph(), model.dataset.word.values
        lengths = counts[:, np.isin(words, fitted_words)].sum(axis=1)
        unlinked = {
            "tokens shuffled": (shuffled(counts, random), words),
            "drawn from the topics": (without_edges(model, lengths, random), fitted_words),
        }
        scores = {
            "edges": len(graph),
            "negative": (graph.weight < 0).sum(),
            "median topic": np.median(np.bincount(graph.topic[graph.weight > 0], None, n_topics)),
            "expected by chance": graph.attrs["n_expected_by_chance"],
        }
        for kind, counted in unlinked.items():
            other = with_columns(*counted, {"unit": units}, folder / "unlinked.zarr")
            scores[kind] = len(dask_apm.fit(other, n_topics, **QUIET).graph())
        tables.add("Graphs", name, scores)
        for has_faint, title in (True, "Median picture"), (False, "Without its faint edges"):
            piece, n_leading = np.median(list(opening_pictures(model, has_faint)), axis=0)
            scores = {"% in one piece": 100 * piece, "leading words with an edge": n_leading}
            tables.add(title, name, scores)
        in_one, on_topic = np.mean(list(first_edges(model, counts, words, units)), axis=0)
        scores = {"% from one cluster": 100 * in_one, "% with a leading word": 100 * on_topic}
        tables.add("Edges of the summary", name, scores)
    tables.print()


def replication(folder):
    """Each half of the clusters is fitted, and tested on the other."""
    tables = Tables({"lift": ".1f"}, ",.0f")
    for name, (_, _, n_topics, cluster) in CORPORA.items():
        corpus = stored(folder, name)
        counts, words, units = corpus.to_scipy(), np.array(corpus.words), units_of(corpus, cluster)
        is_first = np.random.default_rng(0).permutation(units.max() + 1)[units] % 2 == 0
        for rows in (is_first, ~is_first):
            half = with_columns(counts[rows], words, {"unit": units[rows]}, folder / "half.zarr")
            model = dask_apm.fit(half, n_topics, **QUIET)
            edges = held_out(model, counts[~rows], words, model.graph(sign="positive", min_z=2))
            for kind, group in edges.groupby(np.where(edges.z_score < 3, "Faint", "Established")):
                scores = {
                    "edges": len(group),
                    "testable": (group.V >= TESTABLE).sum(),
                    "% of those keep their sign": 100 * (group.S[group.V >= TESTABLE] > 0).mean(),
                    "% of all": 100 * (group.S > 0).mean(),
                    "lift": 1 + group.S.sum() / group.V.sum(),
                }
                tables.add(kind, name, scores)
    tables.print()


def units_of(corpus, cluster):
    return (
        pd.factorize(corpus.counts[cluster].values)[0] if cluster else np.arange(corpus.n_documents)
    )


def groupings(folder):
    """Every other grouping is into halves. The rest are into three groups of unequal size."""
    tables = Tables({}, ".0f")
    for name, (*_, cluster) in CORPORA.items():
        corpus, model, random = stored(folder, name), fitted(folder, name), np.random.default_rng(0)
        units = units_of(corpus, cluster)
        parts = itertools.islice(itertools.cycle([(0.5, 0.5), (0.6, 0.3, 0.1)]), N_GROUPINGS)
        columns = {
            f"g{number}": random.choice(len(shares), units.max() + 1, p=shares)[units]
            for number, shares in enumerate(parts)
        }
        labelled = with_columns(
            corpus.to_scipy(), corpus.words, columns | {"unit": units}, folder / "groupings.zarr"
        )
        found = []
        for by in columns:
            result = dask_apm.contrast(model, labelled, by)
            found.append([(table.q_value < 0.05).any() for table in (result.edges, result.words)])
        scores = dict(zip(["an edge", "a word"], np.sum(found, axis=0), strict=True))
        tables.add(f"Of {N_GROUPINGS} random groupings, those that find", name, scores)
    tables.print()


def coverage(folder):
    """A few documents or clusters are drawn at random, and compared with the rest."""
    tables, sizes = Tables({}, ".1f"), (2, 3, 5, 10, 30)
    for name, (*_, n_topics, cluster) in CORPORA.items():
        corpus, random = stored(folder, name), np.random.default_rng(0)
        units, rows = units_of(corpus, cluster), {}
        for size in sizes:
            drawn = (random.choice(units.max() + 1, size, False) for _ in range(N_DRAWS))
            columns = {f"g{number}": np.isin(units, chosen) for number, chosen in enumerate(drawn)}
            path = folder / "small.zarr"
            labelled = with_columns(
                corpus.to_scipy(), corpus.words, columns | {"unit": units}, path
            )
            model = dask_apm.fit(labelled, n_topics, max_words=1500, **QUIET)
            effects = pd.concat(
                dask_apm.effects(model, by).query("term != 'Intercept'") for by in columns
            )
            covers = ((effects.low <= 0) & (effects.high >= 0)).groupby(effects.topic).mean()
            contrasts = (dask_apm.contrast(model, labelled, by) for by in list(columns)[:N_SMALL])
            found = [
                (result.edges.q_value < 0.05).any() or (result.words.q_value < 0.05).any()
                for result in contrasts
            ]
            rows[str(size)] = 100 * covers.mean(), 100 * covers.min(), 100 * np.mean(found)
        titles = (
            "% of intervals that cover",
            "The same, in the worst topic",
            "% of contrasts that find anything",
        )
        for number, title in enumerate(titles):
            tables.add(title, name, {size: figures[number] for size, figures in rows.items()})
    tables.print()


def cpu_seconds(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def timed_fit(corpus, n_topics):
    """The model, the time of its evidence, and that of the rest of the fit."""
    spent, store_evidence = [], fit_job.store_evidence

    def timed(*arguments):
        facts, seconds = cpu_seconds(store_evidence, *arguments)
        spent.append(seconds)
        return facts

    with mock.patch.object(fit_job, "store_evidence", timed):
        model, seconds = cpu_seconds(dask_apm.fit, corpus, n_topics, **QUIET)
    return model, spent[0], seconds - spent[0]


def cost(folder):
    tables = Tables({}, ".3g")
    # So that every kernel is loaded.
    dask_apm.contrast(fitted(folder, "speeches"), stored(folder, "speeches"), "source")
    timed_fit(stored(folder, "speeches"), 2)
    for name, (_, _, n_topics, _) in CORPORA.items():
        corpus = stored(folder, name)
        model, evidence, fit = timed_fit(corpus, n_topics)
        scores = {"fit, CPU s": fit, "evidence, % of it": 100 * evidence / fit}
        if name != "reviews":
            halves = {"sentiment": np.arange(corpus.n_documents) * 2 // corpus.n_documents}
            corpus = with_columns(corpus.to_scipy(), corpus.words, halves, folder / "halves.zarr")
        found, seconds = cpu_seconds(dask_apm.contrast, model, corpus, "sentiment")
        tables.add("Cost", name, scores | {"contrast, % of it": 100 * seconds / fit})
    tables.print()
    print(f"\n{found}")


def peak_of(work, model, path):
    warnings.simplefilter("ignore", UserWarning)
    if work == "graph":
        model.graph(corpus=path)
    elif work == "contrast":
        dask_apm.contrast(model, path, "sentiment")
    else:
        dask_apm.effects(model, "sentiment")
    return peak_bytes()


def memory(folder):
    """Of the reviews and of ten copies of them, whose films are told apart."""
    corpus, tables, peaks = stored(folder, "reviews"), Tables({}, ".3g"), {}
    counts, films = corpus.to_scipy(), pd.factorize(corpus.counts["film"].values)[0]
    for n in (1, 10):
        columns = {
            "film": np.concatenate([films + copy * films.size for copy in range(n)]),
            "sentiment": np.tile(corpus.counts["sentiment"].values, n),
        }
        path, out = folder / f"copies-{n}.zarr", folder / f"copies-{n}-model.zarr"
        with_columns(sp.vstack([counts] * n, format="csr"), corpus.words, columns, path)
        # The penalty gives both about as many edges, since copies do not change the objective.
        options = {"max_words": 1000, "penalty": 0.03, "tol": 1, "overwrite": True}
        model = dask_apm.fit(path, 4, out=out, **options, **QUIET)
        for work in ("graph", "contrast", "effects"):
            in_new_process(peak_of, work, model, path) if n == 1 else None  # It may compile.
            peaks[work, n] = in_new_process(peak_of, work, model, path) / 1e6
    for work in ("graph", "contrast", "effects"):
        few, many = peaks[work, 1], peaks[work, 10]
        tables.add("Peak MB", work, {"25,000": few, "250,000": many, "ratio": many / few})
    tables.print()


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    known = [graphs, replication, groupings, coverage, cost, memory]
    with arguments(__doc__, known) as (benchmarks, cache):
        for benchmark in benchmarks:
            benchmark(cache)
