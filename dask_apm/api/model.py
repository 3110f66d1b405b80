"""The fitted model."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd
import scipy.sparse as sp
import xarray as xr

from dask_apm.api.merging import run_merge
from dask_apm.api.resolving import as_fitted, fitted_request, scored_corpus
from dask_apm.corpus_store.clusters import find_clustering
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import MaybeClient, Runner, choose_runner
from dask_apm.errors import InputError, InputTypeError, require_extra
from dask_apm.evaluate.partition import log_partition
from dask_apm.evidence.edges import score_edges
from dask_apm.fitting.common.holdout import PathStep
from dask_apm.fitting.common.progress import Iteration
from dask_apm.fitting.jobs.fit import Execution
from dask_apm.ingest_options import (
    Labels,
    SourceOptions,
    option_names,
    require_known,
    shows_options,
)
from dask_apm.options import (
    MIN_Z,
    SIGNS,
    WORD_RANKINGS,
    Annealing,
    by_name,
    document_length,
    flag,
    least_z,
    one_of,
    whole_number,
)
from dask_apm.reading.request import Request
from dask_apm.report import documents, drawing, exports
from dask_apm.report.edges import by_chance, drawn_sign, with_untested_note
from dask_apm.report.text import describe_model, model_html, summary_table
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.memory import InMemory
from dask_apm.storage.versions import open_version
from dask_apm.topics import inference, sampling, tables
from dask_apm.topics.dataset import model_dataset
from dask_apm.topics.families import similar_topics
from dask_apm.topics.merging import MergedModel
from dask_apm.topics.names import (
    rename,
    shown_names,
    topic_names,
    with_name_column,
    with_name_coordinate,
)
from dask_apm.topics.serving import Server
from dask_apm.topics.store import CHANCE_EDGES, EdgeEvidence, StoredModel

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.figure import Figure

_MOST_DRAWN_EDGES = 300
_NEW_DOCUMENTS = "new documents, which take"


class Model:
    """A graph over words for each topic. Get it from `explore`, `fit` or `open_model`."""

    def __init__(self, stored: StoredModel) -> None:
        self._held: StoredModel | None = stored
        self._temporary: list[Location] = []
        self._server: Server | None = None

    @property
    def _stored(self) -> StoredModel:
        if self._held is None:
            raise InputError("the model is closed")
        return self._held

    @property
    def dataset(self) -> xr.Dataset:
        """All the parameters, lazily.

        ``nodes`` and ``share`` are by topic and word; ``coefficients``, ``edges`` and
        ``strength`` by topic, word and neighbor, in sparse blocks; ``weights`` by document
        and topic, with ``typicality`` as in `transform`. ``shared_coefficients`` is the part of
        ``coefficients`` that every topic has. ``support`` and ``z_score``, as in `graph`, are like
        ``edges``, if the fit stored them.
        """
        return model_dataset(self._stored)

    @property
    def history(self) -> pd.DataFrame:
        """A row for each alternation: iteration, objective, n_coefficients, seconds."""
        table = pd.DataFrame(self._stored.manifest["history"], columns=Iteration._fields)
        return table.astype(Iteration.__annotations__)

    @property
    def penalty_path(self) -> pd.DataFrame:
        """What ``penalty="auto"`` tried, from the largest penalty down; otherwise empty.

        A row has the penalty, n_coefficients, the held-out masked_perplexity, recall and
        pseudo_likelihood, its seconds, and whether it was chosen. A fixed-length model's rows have
        the length_scale too, and go on to those that ``length_scale="auto"`` tried.
        """
        columns = list(PathStep._fields)
        columns[1:1] = ["length_scale"] * self._stored.is_fixed_length
        return pd.DataFrame(self._stored.manifest["penalty_path"], columns=columns)

    @property
    def names(self) -> list[str]:
        """By topic: the name that it was given, or else its three most relevant words."""
        return topic_names(self._stored)

    def rename(self, names: Mapping[int, str | None]) -> Self:
        """Name topics by their numbers, store the names, and return this model.

        None removes a name, and topics that are left out keep theirs. The names last through
        re-fits and rollbacks. Tables then gain the column ``name``, and results by topic the
        coordinate ``topic_name``. A version that another fit has followed cannot be renamed.

        Examples
        --------
        >>> model.rename({0: "Energy"}).names
        ['Energy', 'goal, team, match']
        """
        self._held, self._server = rename(self._stored, names), None
        return self

    def summary(self, *, n_words: int = 10, n_edges: int = 5) -> pd.DataFrame:
        """A row for each topic, as for a paper: topic, name, prevalence, words, edges, stability.

        The words are the most relevant, and the edges the strongest positive ones of `graph`. A
        model that holds no evidence has any edges there, and says so in ``attrs["note"]``. The
        stability says how well the topic comes back in fits to halves of the corpus, from 0 to 1,
        and one below 0.7 often does not. More than 12 topics are listed by family, whose name is
        a last column. The index is the topic's number.

        Examples
        --------
        >>> model.summary(n_words=3)[["topic", "words", "edges"]]
           topic               words           edges
        0      0  oil, price, market  gas + pipeline
        1      1   goal, team, match  kick + penalty
        """
        sizes = whole_number("n_words", n_words, 0), whole_number("n_edges", n_edges, 0)
        return summary_table(self._stored, *sizes)

    def similar_topics(self) -> pd.DataFrame:
        """Each pair of topics, the most alike first: topic, other, similarity, correlation.

        The similarity says how far the two share their relevant words, from 0 to 1. The correlation
        is that of their weights in the fitted documents, so it is high if they share documents.

        Examples
        --------
        >>> model.similar_topics()[["topic", "other", "correlation"]].round(2)
           topic  other  correlation
        0      0      1         -1.0
        """
        table, names = similar_topics(self._stored, choose_runner()), shown_names(self._stored)
        return (
            self._named(table).assign(other_name=[names[j] for j in table.other])
            if names
            else table
        )

    def merge(
        self,
        topics: Iterable[Iterable[int]],
        corpus: Any = None,
        out: PathLike | None = None,
        *,
        words: Labels | None = None,
        overwrite: bool = False,
        work_dir: PathLike | None = None,
        client: MaybeClient = None,
        memory: int | str | None = None,
        storage_options: dict[str, Any] | None = None,
        progress: bool = True,
    ) -> Model:
        """A new model in which each group of `topics` is one. Its graphs are fitted and tested.

        A merged topic stands where the lowest of its parts did, and has their given names, joined
        by " + ". The others keep their order and their names, and later ones move up to close the
        gaps. A re-fit keeps the merge.

        Parameters
        ----------
        topics
            Groups of topics' numbers, such as ``[[3, 7], [1, 4, 9]]``.
        corpus
            The documents that were fitted, if they have moved or were never stored. Any that have
            been added since are fitted too.
        out, words, overwrite, work_dir, client, memory, storage_options, progress
            As for `fit`.

        Examples
        --------
        >>> finer = fit("news.zarr", 3, penalty=0.1)
        >>> pair = finer.similar_topics().loc[0, ["topic", "other"]].astype(int)
        >>> len(finer.merge([pair]).names)
        2
        """
        execution, merged = by_name(Execution.of, locals()), MergedModel.of(self._stored, topics)
        return Model(
            run_merge(
                merged, corpus, out, execution, words=words, overwrite=flag("overwrite", overwrite)
            )
        )

    def top_words(self, n: int = 10, *, by: str = "relevance") -> pd.DataFrame:
        """Each topic's first `n` words: topic, word, share.

        Relevance is share × log(share / the topics' mean share), and its ties go by share.

        Parameters
        ----------
        by
            What ranks the words: their "share" of the topic's tokens, or their "relevance", which
            passes over words that all topics use.
        """
        n, by = whole_number("n", n, 0), one_of("by", by, WORD_RANKINGS)
        return self._named(tables.top_words(self._stored, n, by))

    @shows_options(SourceOptions)
    def graph(
        self,
        topic: int | None = None,
        *,
        min_z: float = MIN_Z,
        sign: str = "both",
        corpus: Any = None,
        cluster: str | Literal[False] | None = None,
        client: MaybeClient = None,
        work_dir: PathLike | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """The edges for which each topic has evidence, by topic and the strongest first.

        The columns are topic, word, neighbor, weight, strength; support, the number of documents
        that hold both words, each counted by its weight on the topic; and z_score, which is above
        0 if they meet more often than the topics predict, below if less, and 0 if their meetings
        are mostly those of other topics. ``attrs["n_expected_by_chance"]`` estimates how many of
        the positive edges would pass if no two words were linked.

        Parameters
        ----------
        topic
            One topic, in place of all.
        min_z
            The least z-score, in the direction of the edge's weight. At 0 every edge is listed.
        sign
            "positive", "negative" or "both".
        corpus, **options
            Documents to score the edges on, as for `report`. By default the scores are those that
            the fit stored. Held-out documents confirm them.
        cluster
            A kept column, such as the speech or the author, within which documents are not
            independent. By default it is the corpus's column of clusters. False takes them
            for independent.
        client, work_dir
            As for `fit`. Scoring a `corpus` takes a temporary copy of its counts.

        Examples
        --------
        >>> model.graph()[["topic", "word", "neighbor"]]
           topic  word  neighbor
        0      0   gas  pipeline
        1      1  kick   penalty
        >>> model.graph(0, corpus="today.csv")[["word", "neighbor"]]
          word  neighbor
        0  gas  pipeline
        """
        stored, min_z, sign = self._stored, least_z(min_z), one_of("sign", sign, SIGNS)
        topics = stored.topic_numbers(topic)
        found: Sequence[EdgeEvidence | None] = [None] * len(topics)
        chances = [stored.manifest["topics"][number].get(CHANCE_EDGES) for number in topics]
        if corpus is None:
            other = None if (cluster or None) == stored.evidence_cluster else cluster
            _refuse_without_corpus(cluster=other, **options)
        else:
            storage_options = options.get("storage_options")
            folder = None if work_dir is None else Location.of(work_dir, storage_options)
            pinned, runner = self._pin_as_fitted(choose_runner(client), corpus, options, cluster)
            scored = score_edges(stored, topics, pinned, cluster, runner, folder)
            found, chances = map(list, zip(*scored, strict=True))
        parts = (
            tables.topic_edges(stored, number, None, sign, min_z=min_z, evidence=evidence)
            for number, evidence in zip(topics, found, strict=True)
        )
        table = self._named(pd.concat(parts, ignore_index=True))
        sizes = table.topic.value_counts().reindex(topics, fill_value=0)
        if None not in chances and sign != "negative":
            expected = map(by_chance, chances, [min_z] * len(topics), sizes)
            table.attrs["n_expected_by_chance"] = round(sum(filter(None, expected)), 2)
        return table

    def top_edges(
        self, n: int = 10, *, sign: str = "positive", min_z: float | None = None
    ) -> pd.DataFrame:
        """Each topic's `n` strongest edges in its `graph`, whose columns it has.

        A model that holds no evidence gives all its edges, without support and z_score, and says so
        in ``attrs["note"]``.

        Parameters
        ----------
        sign
            "positive" for words that attract; "negative" for words that are less often together
            than the topics predict; or "both".
        min_z
            The least z-score of an edge, by default 3. At 0 every fitted edge counts.
        """
        stored, n, sign = self._stored, whole_number("n", n, 0), one_of("sign", sign, SIGNS)
        found = tables.top_edges(stored, n, sign, tables.graph_min_z(stored, min_z))
        return with_untested_note(self._named(found), stored)

    def neighbors(
        self,
        word: str,
        n: int = 10,
        *,
        topic: int | None = None,
        sign: str = "positive",
        min_z: float | None = None,
    ) -> pd.DataFrame:
        """A word's `n` strongest edges in each topic, or in one, as for `top_edges`."""
        stored, n, sign = self._stored, whole_number("n", n, 0), one_of("sign", sign, SIGNS)
        position = tables.word_position(stored.words.tolist(), word)
        least = tables.graph_min_z(stored, min_z)
        parts = (
            tables.topic_edges(stored, number, n, sign, position, min_z=least)
            for number in stored.topic_numbers(topic)
        )
        return with_untested_note(self._named(pd.concat(parts, ignore_index=True)), stored)

    @shows_options(SourceOptions)
    def top_documents(
        self,
        n: int = 10,
        *,
        topic: int | None = None,
        corpus: Any = None,
        containing: str | Iterable[str] = (),
        **options: Any,
    ) -> pd.DataFrame:
        """The `n` documents that show each topic best.

        With `corpus`, they are those of the page: they hold many of the words and edges of the
        topic's picture, or much of the words that are asked for, and come from different clusters
        as long as there are any. Without it, they have the most weight, and of tied ones are the
        longest. The columns are topic, document, weight, id and length, in tokens of the model's
        words. `Corpus.documents` gives their texts and kept columns.

        Parameters
        ----------
        topic
            One topic, in place of all.
        corpus, **options
            Documents to search, as for `report`; by default those that were fitted. They add
            the column ``preview``, if there is text.
        containing
            Words that a document must all hold, such as the two of an edge. It needs `corpus`.

        Examples
        --------
        >>> found = model.top_documents(2, topic=0, corpus=corpus, containing=["gas", "pipeline"])
        >>> found.weight.round(1).tolist()
        [1.0, 1.0]
        >>> all("pipeline" in text for text in found.preview)
        True
        """
        stored, n = self._stored, whole_number("n", n, 0)
        is_many = isinstance(containing, Iterable) and not isinstance(containing, str)
        held = [
            tables.word_position(stored.words.tolist(), word)
            for word in (containing if is_many else [containing])
        ]
        queries = [documents.Query(number, n, held) for number in stored.topic_numbers(topic)]
        if corpus is None:
            _refuse_without_corpus(containing=held or None, **options)
            found = documents.search_fitted(stored, queries)
        else:
            pinned, runner = self._pin_as_fitted(choose_runner(), corpus, options, preview=True)
            if not held:
                pictures = (drawing.topic_drawing(stored, query.topic)[1] for query in queries)
                pairs = zip(queries, pictures, strict=True)
                queries = [query.typical(query.topic, n, drawn) for query, drawn in pairs]
            clustering = find_clustering(None, pinned.cluster_column, pinned.metadata)
            found = documents.search_corpus(stored, pinned, queries, clustering, runner)
        return self._named(found.drop(columns=["query", "score", "cluster", "is_repeat"]))

    @shows_options(SourceOptions)
    def report(
        self,
        path: PathLike,
        *,
        corpus: Any = None,
        title: str | None = None,
        n_edges: int = 100,
        date_column: str | None = None,
        cluster: str | Literal[False] | None = None,
        whole_texts: bool = True,
        overwrite: bool = False,
        **options: Any,
    ) -> Path:
        """Write one page, which works offline, for exploring the graphs. Return its full path.

        Parameters
        ----------
        corpus, **options
            Documents, as for `transform`. The page then holds ids and passages of those behind
            each topic, word and edge, and the edges that differ between kept columns' groups. New
            texts are split as the fitted ones were, unless ``split=False``. If the model was fitted
            to a selection, its condition holds here too, unless `corpus` is a selection itself.
        title
            The page's heading. By default it has the name of the corpus's file, or of the model's.
        n_edges
            How far the slider of edges goes, up to 300.
        date_column
            A kept column of dates or years; by default the first.
        cluster
            As for `Model.graph`.
        whole_texts
            Let a click open a passage's whole document, with its kept columns, if `corpus` has it.
            False leaves whole documents out of the page, which then holds only passages.
        overwrite
            Replace a file that is no report. An earlier report gives way in any case.

        Examples
        --------
        >>> model.report("topics.html", corpus="news.zarr").name
        'topics.html'
        """
        from dask_apm.report.page.writing import Choices, default_title, page_path, write_report

        path, n_edges = page_path(path, overwrite), _drawn_edges(n_edges, 1)
        if corpus is None:
            _refuse_without_corpus(**options)
        if not isinstance(title, str | None):
            raise InputTypeError(f"title must be a string, got {title!r:.80}")

        def pin() -> StoredCorpus:
            # The page compares groups. Dates may need a format that only their ingest was given.
            columns = self._stored.manifest["metadata"]
            kept = (column["name"] for column in columns if column["type"] != "date")
            runner = choose_runner()
            return self._pin_as_fitted(runner, corpus, options, cluster, *kept, preview="all")[0]

        title = title or default_title(self._stored, corpus)
        choices = Choices(title, n_edges, date_column, cluster, flag("whole_texts", whole_texts))
        return write_report(self._stored, path, None if corpus is None else pin, choices)

    def to_networkx(
        self,
        topic: int | None = None,
        *,
        n_edges: int | None = None,
        sign: str | None = None,
        min_z: float | None = None,
    ) -> nx.Graph:
        """The edges of a topic's `graph`, or its `n_edges` strongest, and their words.

        A word has its ``share``. An edge has ``weight`` and ``strength`` as magnitudes, a ``sign``
        of 1 or -1, and any ``support`` and ``z_score``. `sign` and `min_z` are as for `plot`.

        Without a `topic`, it is the map that `plot` draws, less the faint edges. A word then has
        its ``share`` of all tokens, and the ``topic``, ``topic_name`` and ``color`` of the topic
        that it belongs to. An edge is as in the ``topic`` in which it is strongest.
        """
        n_edges = None if n_edges is None else whole_number("n_edges", n_edges, 0)
        return exports.topic_graph(
            self._stored, self._stored.topic_numbers(topic), n_edges, sign, min_z
        )

    def export(
        self,
        path: PathLike,
        *,
        table: str = "edges",
        format: str | None = None,
        topic: int | None = None,
        n_edges: int | None = None,
        sign: str | None = None,
        min_z: float | None = None,
        by: str = "relevance",
        overwrite: bool = False,
    ) -> Path:
        """Write a graph or a table for another program. Return the file's full path.

        A graph, in GEXF or GraphML, is that of `to_networkx`. A table, in CSV or Parquet, is
        written a part at a time, so that the weights need not fit in memory.

        Parameters
        ----------
        table
            What to write: "edges", or as a table "words" or the fitted documents' "weights".
        format
            Where the file's name does not tell it. In Python, it is "gexf", "graphml", "csv" or
            "parquet".
        topic
            One topic. By default all, whose graph is the map of the corpus.
        n_edges
            Only so many of the strongest edges, of each topic or of the map.
        sign
            Which edges. By default "both", and for the map "positive".
        min_z
            As for `Model.top_edges`.
        by
            As for `Model.top_words`.
        overwrite
            Replace a file that is there.

        Examples
        --------
        >>> model.export("topic-0.gexf", topic=0).name
        'topic-0.gexf'
        >>> pd.read_csv(model.export("weights.csv", table="weights")).columns.tolist()
        ['document', 'id', 'topic_0', 'topic_1', 'outlet', 'date', 'typicality']
        """
        choices = exports.ExportChoices(table, format, topic, n_edges, sign, min_z, by)
        facts = exports.export_model(self._stored, path, choices, overwrite=overwrite)
        return Path(facts["file"]).absolute()

    def plot(
        self,
        topic: int | None = None,
        *,
        n_edges: int | None = None,
        sign: str | None = None,
        min_z: float | None = None,
    ) -> Figure:
        """Draw a topic's graph or, without a `topic`, the map of the whole corpus.

        A topic's picture has its leading words, its first edges and those that connect them, with
        a color for each sub-theme. The map has each topic's own words in its color, with the edges
        within and between topics. Words that attract have a solid line, and those that are less
        often together than the topics predict a dashed one. Plots need the extra ``plot``.

        By default they are the pictures of the report. `n_edges` asks for so many, up to 300.
        Where few edges have evidence, the next likeliest are drawn faintly. A `min_z`, as for
        `top_edges`, draws only those that reach it. By default, `sign` is "both" for a topic and
        "positive" for the map.

        Examples
        --------
        >>> model.plot().savefig("map.png")
        >>> model.plot(0).savefig("topic-0.png")
        """
        stored, plots = self._stored, _plots("graph_plots")
        n_edges = None if n_edges is None else _drawn_edges(n_edges, 0)
        if topic is None and len(stored.topics) > 1:
            return plots.plot_map(stored, n_edges, drawn_sign(sign, None), min_z)
        topic = stored.topic_number(0 if topic is None else topic)
        return plots.plot_topic(stored, topic, n_edges, drawn_sign(sign, topic), min_z)

    def plot_history(self) -> Figure:
        """Draw the objective and the number of coefficients, by iteration."""
        return _plots().plot_history(self.history)

    def plot_penalty_path(self) -> Figure:
        """Draw the held-out score and the number of coefficients at each penalty that was tried."""
        return _plots().plot_penalty_path(self.penalty_path)

    def plot_log_partition(self, result: xr.Dataset | None = None) -> Figure:
        """Draw a `result` of `log_partition`, which by default is computed with its defaults."""
        plots = _plots()
        if result is None:
            result = log_partition(self.dataset, None, Annealing(), choose_runner())
        if "estimate" not in getattr(result, "data_vars", ()) or result.estimate.ndim != 2:
            raise InputTypeError("result must come from log_partition, by topic and length")
        return plots.plot_log_partition(result)

    @shows_options(SourceOptions)
    def transform(self, corpus: Any, **options: Any) -> xr.DataArray:
        """The weights of documents, lazily, by document and topic.

        `corpus` is a `Corpus`, its path, or anything that `ingest` takes, with the `options` of
        `ingest` that describe it. Text is split as the fitted corpus was, with the same stop
        words; if that took a `tokenizer`, pass it again.

        Words are matched by name. Unknown ones are dropped, and counted in the attributes
        ``n_unknown_words`` and ``n_unknown_tokens``.

        The coordinate ``typicality`` is the part of the fitted documents of about the same length
        whose words the topics explain less well. Near 0, the weights say little.

        Up to 1,024 documents that are in memory are weighed at once, in the calling thread and with
        no file written. The model then keeps its coefficients loaded, and threads may share it.

        Examples
        --------
        >>> weights = model.transform(["The price of oil rose.", "A late goal won the match."])
        >>> weights.values.argmax(axis=1).tolist()
        [0, 1]
        >>> weights.attrs["n_unknown_words"]
        3
        """
        server = self._server = self._server or Server(self._stored)
        if (documents := server.count_texts(corpus, options)) is None:
            pinned = self._pin(corpus, options)
            if not isinstance(pinned.version.root, InMemory):
                return with_name_coordinate(inference.transform(self._stored, pinned), server.names)
            documents = server.count_corpus(pinned)
        return with_name_coordinate(server.weigh(documents), server.names)

    @shows_options(SourceOptions)
    def log_rates(self, corpus: Any, **options: Any) -> xr.DataArray:
        """The log of each word's expected count given the rest of its document, lazily.

        The arguments are as for `transform`. The result is dense, by document and word. A
        fixed-length model gives the log of each word's chance of being one more token.
        """
        return inference.log_rates(self._stored, self._pin(corpus, options))

    def sample(
        self,
        n_documents: int,
        *,
        length: int | None = None,
        topic: int | None = None,
        alpha: Any = 1.0,
        seed: int = 0,
        n_sweeps: int = 100,
        client: MaybeClient = None,
    ) -> sp.csr_array:
        """Draw documents from a fixed-length model, as counts by document and word.

        A document gets Dirichlet weights and a Poisson length, its length is split among the
        topics, and each part is a Gibbs chain of its own. In a mixture it gets one topic, by
        their prevalence. The mean length is the corpus's or, with one topic, that topic's.

        Parameters
        ----------
        length, topic
            Fix the length, or draw from one topic alone.
        alpha
            The Dirichlet's parameter, for all topics or for each.
        seed, n_sweeps
            Each chain starts from the multinomial, and draws every token `n_sweeps` times.
        client
            As for `fit`.

        Examples
        --------
        >>> pair = from_parameters([0, 0], [[0, 0.2], [0.2, 0]], mean_length=6)
        >>> pair.sample(3, length=4).sum(axis=1).tolist()
        [4, 4, 4]
        """
        n_documents, stored = whole_number("n_documents", n_documents, 1), self._stored
        draws = sampling.Draws(
            None if length is None else document_length("length", length),
            None if topic is None else whole_number("topic", topic, 0),
            sampling.read_alpha(alpha, len(stored.topics)),
            whole_number("n_sweeps", n_sweeps, 1),
            whole_number("seed", seed, 0),
        )
        return sampling.sample(stored, n_documents, draws, choose_runner(client))

    def save(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Copy the model to a path or URL. Replacing another model needs `overwrite`.

        Saving an earlier version over its own store rolls back: a copy of it becomes the latest
        version, with the latest names, and the others stay.

        Examples
        --------
        >>> model.save("copy.zarr")
        >>> open_model("copy.zarr").names
        ['oil, price, market', 'goal, team, match']
        """
        root = Location.of(path, storage_options)
        self._stored.save(root, overwrite=flag("overwrite", overwrite))

    def close(self) -> None:
        """Let go of the store. A temporary one is removed once no lazy result needs it."""
        self._held, self._temporary, self._server = None, [], None

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        return with_name_column(table, shown_names(self._stored))

    def _pin(self, corpus: Any, options: dict[str, Any], *, is_split: bool = False) -> StoredCorpus:
        """All the documents. New texts stay whole, unless `is_split` or the `options` cut them."""
        require_known(options, SourceOptions, _NEW_DOCUMENTS)
        request = Request(
            **options,
            earlier=self._stored.manifest["corpus"],
            earlier_words=self._stored.words.tolist,
        )
        if is_split:
            request = request.with_earlier_split()
        return self._read(corpus, request, choose_runner(), False)[0]

    def _pin_as_fitted(
        self,
        runner: Runner,
        corpus: Any,
        options: dict[str, Any],
        *columns: object,
        preview: bool | Literal["all"] = False,
    ) -> tuple[StoredCorpus, Runner]:
        """Split, selected and clustered as the model's own. New ones keep these `columns` too."""
        require_known(options, SourceOptions, _NEW_DOCUMENTS)
        request = fitted_request(self._stored, options, *columns)
        stored, runner = self._read(corpus, request, runner, preview)
        return as_fitted(stored, self._stored, runner), runner

    def _read(
        self, corpus: Any, request: Request, runner: Runner, preview: bool | Literal["all"]
    ) -> tuple[StoredCorpus, Runner]:
        shape = len(self._stored.topics), self._stored.words.size
        stored, runner = scored_corpus(corpus, request, shape, runner, preview=preview)
        if stored.version.root.lease:
            # `persist` on a cluster drops a result's graph while its tasks have yet to read.
            self._temporary.append(stored.version.root)
        return stored, runner

    def __reduce__(self) -> tuple[Any, ...]:
        if self._stored.version.root.lease:
            raise InputTypeError(
                "a temporary model cannot be pickled, since its files end with this process; "
                "keep it with save(path), and read it with open_model(path)"
            )
        return Model, (self._stored,)

    def __copy__(self) -> Model:
        return Model(self._stored)

    def __deepcopy__(self, _memo: object) -> Model:
        return self.__copy__()  # A version never changes, so copies can share it.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "<dask_apm.Model: closed>" if self._held is None else describe_model(self._held)

    def _repr_html_(self) -> str | None:
        return None if self._held is None else model_html(self._held)


def _refuse_without_corpus(**options: Any) -> None:
    for name, value in options.items():
        if name not in ("containing", "cluster", *option_names(SourceOptions)):
            raise InputTypeError(f"there is no option {name}")
        if value is not None and name != "storage_options":
            raise InputError(f"{name} needs the corpus option, since a model keeps no counts")


def _drawn_edges(n_edges: int, least: int) -> int:
    if (n_edges := whole_number("n_edges", n_edges, least)) > _MOST_DRAWN_EDGES:
        raise InputError(
            f"n_edges is {n_edges:,}, and a picture has room for {_MOST_DRAWN_EDGES}; for more, "
            "use to_networkx or dask-apm export"
        )
    return n_edges


def _plots(module: str = "plots") -> Any:
    require_extra("matplotlib", "plot", "a plot")
    return importlib.import_module(f"dask_apm.report.{module}")


def open_model(
    path: PathLike, *, version: int | None = None, storage_options: dict[str, Any] | None = None
) -> Model:
    """Open a stored model, reading none of its arrays.

    `version` counts from 1, and is the latest by default.
    """
    number = None if version is None else whole_number("version", version, 1)
    return Model(StoredModel(open_version(Location.of(path, storage_options), "model", number)))


def as_model(given: Any, storage_options: dict[str, Any] | None) -> Model:
    if not isinstance(model := opened(given, storage_options), Model):
        raise InputTypeError(f"expected a model or its path, got {type(model).__name__}")
    return model


def opened(given: Any, storage_options: dict[str, Any] | None) -> Any:
    """The model at a path. Anything else is returned as it is."""
    is_path = isinstance(given, str | os.PathLike)
    return open_model(given, storage_options=storage_options) if is_path else given
