"""The commands and their flags. This imports nothing heavy, so that ``--help`` is quick."""

import argparse
import contextlib
import json
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dask_apm import __version__, options
from dask_apm.cli.parser import AllConditions, NamedLists, Parser
from dask_apm.options import Annealing, Options

_READ_A_CORPUS = ("choose-topics", "fit", "refit", "contrast", "transform", "evaluate", "report")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    args, rest = parser.parse_known_args(arguments)
    # Before Python 3.12, argparse misses an optional positional argument that follows a flag.
    if args.command == "evaluate" and args.store is None and rest and rest[0][:1] != "-":
        args.store = rest.pop(0)
    while args.command == "ingest" and rest and rest[0][:1] != "-":
        args.sources, args.store = [*args.sources, args.store], rest.pop(0)
    while args.command == "explore" and rest and rest[0][:1] != "-":
        args.sources = [*args.sources, rest.pop(0)]
    while args.command == "rename" and rest and rest[0][:1] != "-":
        args.names = [*args.names, rest.pop(0)]
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args


def _parser() -> ArgumentParser:
    parser = Parser(prog="dask-apm", description="Topic models whose topics are graphs over words.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in [
        ("demo", "explore the docstrings of Python's standard library", _demo),
        ("explore", "clean and fit a file or folder of texts, and write its report", _explore),
        ("ingest", "store texts or counts as a corpus", _ingest),
        ("remove", "take documents out of a corpus", _remove),
        ("compact", "shrink a corpus, and delete the text that was removed from it", _compact),
        ("info", "describe a corpus or a model", _info),
        ("choose-topics", "score several numbers of topics, and recommend one", _choose_topics),
        ("fit", "fit a model to a corpus", _fit),
        ("refit", "bring a model up to date with its corpus, and say what changed", _refit),
        ("compare", "say what differs between two models", _compare),
        ("topics", "print each topic's words and edges", _topics),
        ("rename", "give topics names, which then show in every output", _rename),
        ("contrast", "say how groups of documents use and connect words differently", _contrast),
        ("effects", "estimate how the topics' prevalence varies with kept columns", _effects),
        ("transform", "write the topic weights of new documents as a table", _transform),
        ("evaluate", "score a model on documents, or on people's ratings of pairs", _evaluate),
        ("report", "write one page, which works offline, for exploring the graphs", _report),
        (
            "export",
            "write a topic or the map as a graph, or edges, words or weights as a table",
            _export,
        ),
    ]:
        command = commands.add_parser(name, help=summary, description=summary)
        add_arguments(command)
        if name in ("info", *_READ_A_CORPUS):
            _where(command, "only the documents of a corpus that meet it")
        if name in ("explore", "ingest", "remove", "compact", "effects", *_READ_A_CORPUS):
            _cluster(command)
        if name != "demo":
            _storage(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _demo(parser: ArgumentParser) -> None:
    _number(parser, "--n-topics", 8, "number of topics")
    parser.add_argument(
        "--out", metavar="FOLDER", help="keep the texts, corpus.zarr and model.zarr here"
    )
    meaning = "where to write the page (default: %(default)s)"
    parser.add_argument("--report", default="dask-apm-demo.html", metavar="FILE", help=meaning)
    _overwrite(parser, "the stores in that folder, and a FILE that is no report")
    _progress(parser)


def _explore(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", metavar="SOURCE", nargs="+", help="a file, folder or glob pattern of texts")
    meaning = "for the corpus, the model and the page; the same call resumes there"
    add("--out", required=True, metavar="FOLDER", help=meaning)
    _title(parser)
    _overwrite(parser, "stores in FOLDER that were made from other texts or with other options")
    _progress(parser)

    # These are passed on to the other commands, if they are given.
    add = parser.add_argument_group("topics", argument_default=argparse.SUPPRESS).add_argument
    add("--n-topics", type=int, metavar="N", help="number of topics (default: it is chosen)")
    for flag in ("--max-words", "--seed"):
        meaning, details = _model_options()[flag]
        add(flag, help=meaning, **details)

    add = parser.add_argument_group("text", argument_default=argparse.SUPPRESS).add_argument
    meaning = "such as fr, or several as fr,en; it decides stop words and lemmas (default: found)"
    add("--language", "--stop-words", dest="stop_words", metavar="CODE", help=meaning)
    add("--extra-stop-words", metavar="FILE", help="more stop words, one on each line")
    add("--format", choices=options.FORMATS, help="where the name does not tell")
    add("--encoding", help="of all text files (default: utf-8)")
    _passages(add)
    add("--duplicates", choices=options.KEEP_OR_DROP, help="documents that repeat an earlier one")

    _cleaning(
        parser.add_argument_group("cleaning", argument_default=argparse.SUPPRESS).add_argument
    )

    about = "By default, the columns that are dates or whose values recur are kept."
    add = parser.add_argument_group(
        "tables", about, argument_default=argparse.SUPPRESS
    ).add_argument
    _columns(add)
    _kept_columns(add)
    _cluster_column(add, "a mail's thread, or it is found")


def _cleaning(add: Callable[..., Any]) -> None:
    meaning = "text that recurs across documents, and mail headers: drop, keep, or a file of lines"
    add("--boilerplate", metavar="WHAT", help=meaning)
    add("--numbers", choices=options.KEEP_OR_DROP, help="words with no letter")
    add("--phrases", metavar="LIST", help="auto, none, or a file with a phrase on each line")
    add("--lemmas", metavar="LANGUAGE", help="count a word's forms as one: such as en, or none")


def _title(parser: ArgumentParser) -> None:
    meaning = "the page's heading, which says what the corpus is (default: from its file's name)"
    parser.add_argument("--title", metavar="TEXT", help=meaning)


def _ingest(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", metavar="SOURCE", nargs="+", help="a file, folder, glob pattern or Zarr store")
    add("store", metavar="STORE", help="where to store the corpus")
    meaning = "where the name does not tell; text is a document a file"
    add("--format", choices=options.FORMATS, help=meaning)
    add("--encoding", default="utf-8", help="of all text files (default: %(default)s)")
    add("--ids", metavar="FILE", help="the documents' ids, one on each line")
    add("--append", action="store_true", help="add to the corpus at STORE what it does not have")
    meaning = "with --append, take a stored id with other content for a correction"
    add("--replace", action="store_true", help=meaning)
    _overwrite(parser, "the corpus at STORE")
    _progress(parser)

    add = parser.add_argument_group("text").add_argument
    meaning = "a language such as fr, several as fr,en, a file, or none (default: English)"
    add("--stop-words", default="auto", metavar="LIST", help=meaning)
    add("--extra-stop-words", metavar="FILE", help="more of them, one on each line")
    meaning = "keep each text's start (the default), or all of it"
    add("--preview", type=_preview, default=True, metavar="{start,all}", help=meaning)
    add("--no-preview", dest="preview", action="store_false", help="keep none of the text itself")
    _passages(add)

    add = parser.add_argument_group("cleaning").add_argument
    meaning = "drop boilerplate, numbers and handles, and join phrases and the forms of a word"
    add("--clean", action="store_true", help=meaning)
    _cleaning(add)
    meaning = "documents that repeat an earlier one (default: %(default)s)"
    add("--duplicates", choices=options.KEEP_OR_DROP, default="keep", help=meaning)

    add = parser.add_argument_group("tables").add_argument
    _columns(add)
    _kept_columns(add)
    _cluster_column(add, "a mail's thread, or a passage's text")

    add = parser.add_argument_group("counts").add_argument
    add("--words", metavar="FILE", help="the words, one on each line")
    _orientation(add)
    add("--layer", metavar="NAME", help="the AnnData layer or xarray variable with the counts")
    add("--word-column", metavar="NAME", help="in a long table of document, word and count")
    add("--count-column", metavar="NAME", help="in such a table")


def _remove(parser: ArgumentParser) -> None:
    _compact(parser)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--ids", metavar="FILE", help="the documents' ids, one on each line")
    meaning = "one id; give it again for more"
    choice.add_argument("--id", dest="ids", action="append", metavar="ID", help=meaning)
    _where(choice, "the documents that meet it")


def _compact(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a corpus")


def _where(parser: Any, meaning: str) -> None:
    meaning += """, such as "party == 'D' and year >= 1980\""""
    parser.add_argument("--where", action=AllConditions, metavar="CONDITION", help=meaning)


def _info(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a corpus or a model")


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE", help="a corpus, or a Zarr, xarray or AnnData store of counts")
    add("out", metavar="MODEL", help="where to store the model")
    _number(parser, "--n-topics", Options.n_topics, "number of topics")
    _with_defaults(parser, _model_options())
    meaning = "a topic to look for, such as energy=oil,gas; give it again for more"
    add("--seed-words", action=NamedLists, metavar="NAME=WORDS", help=meaning)
    add("--init", metavar="MODEL", help="start from the weights that this model gives")
    _fitting(parser)
    meaning = "show the plan and stop; --workers beyond the cores count as on machines like this"
    add("--dry-run", action="store_true", help=meaning)
    _overwrite(parser, "the model at MODEL, or another call's checkpoint")


def _choose_topics(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE", help="a corpus, or a Zarr, xarray or AnnData store of counts")
    meaning = "the numbers to try (default: 5 10 15 20 30)"
    add(
        "--n-topics",
        type=_whole_numbers,
        nargs="+",
        default=[[5, 10, 15, 20, 30]],
        metavar="N",
        help=meaning,
    )
    _number(parser, "--n-seeds", 3, "fits to compare for each number")
    _with_defaults(parser, ["--penalty", "--max-words", "--min-df", "--seed"])
    add("--plot", metavar="FILE", help="draw the scores, as in topics.png")
    _fitting(parser, "a temporary folder")


def _with_defaults(parser: ArgumentParser, flags: Iterable[str]) -> None:
    for flag in flags:
        meaning, details = _model_options()[flag]
        meaning, default = (
            f"{meaning} (default: %(default)s)",
            getattr(Options, flag[2:].replace("-", "_")),
        )
        parser.add_argument(flag, default=default, help=meaning, **details)


def _refit(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="the whole corpus, old documents and new")
    parser.add_argument("out", metavar="MODEL", help="the model, which gets a new version")
    _number(parser, "--keep", 3, "versions to keep, the new one included")
    _fitting(parser)
    group = parser.add_argument_group(
        "overrides", "By default as stored in MODEL.", argument_default=argparse.SUPPRESS
    )
    for flag, (meaning, details) in _model_options().items():
        group.add_argument(flag, help=meaning, **details)
    meaning = "the documents' mean length; 'auto' measures it again"
    group.add_argument("--mean-length", type=_number_or_auto, metavar="L", help=meaning)


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a fitted model")
    parser.add_argument("new", metavar="NEW", help="another")
    meaning = "pair the topics by their words (default: where they do not correspond by number)"
    parser.add_argument("--match", action=argparse.BooleanOptionalAction, help=meaning)
    _min_z(parser)


def _model_options() -> dict[str, tuple[str, dict[str, Any]]]:
    whole = {"type": int, "metavar": "N"}
    return {
        "--model": ("kind of model", {"choices": options.MODELS}),
        "--variant": ("objective", {"choices": options.VARIANTS}),
        "--penalty": ("larger: fewer edges", {"type": _number_or_auto}),
        "--length-scale": (
            "an LPMRF's edges halve at C times the mean length",
            {"type": _number_or_auto, "metavar": "C"},
        ),
        "--max-words": (
            "fit the N words in most documents, or 'all'",
            whole | {"type": _max_words},
        ),
        "--min-df": ("leave out words in fewer documents", whole),
        "--max-neighbors": ("most coefficients for one word", whole),
        "--max-iter": ("most alternations", whole),
        "--tol": ("stop at this gain per token", {"type": float}),
        "--seed": ("decides the start", whole),
    }


def _fitting(parser: ArgumentParser, work_dir: str = "inside MODEL") -> None:
    add = parser.add_argument
    add("--words", metavar="FILE", help="the words of a plain Zarr array, one on each line")
    add("--work-dir", metavar="FOLDER", help=f"for working files (default: {work_dir})")
    add("--memory", metavar="SIZE", help="working memory of each process, such as 2GB")
    _progress(parser)


def _evaluate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a fitted model")
    add(
        "store",
        metavar="STORE",
        nargs="?",
        help="documents, best held out: gives masked words, pseudo-likelihood, coherence and, for "
        "a fixed-length model, perplexity",
    )
    _number(parser, "--top", 10, "the cut for recall, and 2 to 200 words for coherence")
    _choice(parser, "--coherence-by", options.WORD_RANKINGS, "relevance", "ranks those words")
    add("--n-masks", type=int, metavar="N", help="words to mask in each document")
    _number(parser, "--seed", 0, "decides the masked words and the chains")
    _number(parser, "--n-chains", Annealing.n_chains, "AIS chains at each length, for perplexity")
    _number(parser, "--n-sweeps", Annealing.n_sweeps, "sweeps of each chain")
    add("--scores", metavar="PATH", help="rated pairs of words: gives evocation")
    _number(parser, "--m", 50, "pairs that count for evocation")
    _choice(parser, "--by", options.RANKINGS, "strength", "ranks them")
    _reading(parser)


def _topics(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a fitted model")
    _number(parser, "--n-words", 10, "words for each topic")
    _choice(parser, "--by", options.WORD_RANKINGS, "relevance", "ranks them")
    _number(parser, "--n-edges", 10, "edges for each topic")
    _choice(parser, "--sign", options.SIGNS, "positive", "which edges")
    _min_z(parser)


def _rename(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a fitted model")
    add(
        "names",
        metavar="TOPIC=NAME",
        nargs="*",
        default=[],
        help='such as 0=Energy "3=Civil rights"',
    )
    meaning = "remove this topic's name; give it again for more"
    add("--clear", type=int, action="append", default=[], metavar="TOPIC", help=meaning)


def _contrast(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a fitted model")
    add("store", metavar="STORE", help="a corpus with kept columns, from ingest")
    add("by", metavar="COLUMN", help="makes the groups, such as party or date.year")
    add("--topic", type=int, metavar="N", help="within one topic (default: the whole corpus)")
    _alike(parser)
    add("--plot", metavar="FILE", help="draw the neighbors of --word, as in neighbors.png")
    add("--word", help="the word to draw")
    add("--work-dir", metavar="FOLDER", help="for a temporary copy of the counts")


def _alike(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    meaning = "a column whose documents are alike, such as date.week (default: the corpus's own)"
    add("--cluster", metavar="NAME", help=meaning)
    meaning = "take the documents for independent"
    add("--no-cluster", dest="cluster", action="store_const", const=False, help=meaning)


def _cluster_column(add: Callable[..., Any], default: str) -> None:
    meaning = f"documents with one value, such as a film, are not independent (default: {default})"
    add("--cluster-column", metavar="NAME", help=meaning)
    meaning = "take the documents for independent"
    add(
        "--no-cluster-column",
        dest="cluster_column",
        action="store_const",
        const=False,
        help=meaning,
    )


def _effects(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model of a corpus with kept columns")
    add("formula", metavar="FORMULA", help='such as "party + bs(year, df=4)"')
    _alike(parser)
    add("--plot", metavar="FILE", help="draw the expected prevalence, as in effects.png")
    _where(parser, "only the documents that meet it")


def _transform(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a fitted model")
    add("store", metavar="SOURCE", help="a corpus, or a file or folder as for ingest")
    add("file", metavar="FILE", help=f"ends in .{', .'.join(options.TABLE_FORMATS)}")
    add("--format", choices=options.TABLE_FORMATS, help="of FILE, where its name does not tell")
    _overwrite(parser, "FILE")
    _kept_columns(_reading(parser))


def _report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a fitted model")
    add("file", metavar="FILE", help="such as topics.html")
    add("--corpus", metavar="SOURCE", help="show the documents behind topics and edges")
    _title(parser)
    _number(parser, "--n-edges", 100, "how far the slider goes, up to 300")
    add("--date-column", metavar="NAME", help="of dates or years (default: the first kept one)")
    _alike(parser)
    _overwrite(parser, "a FILE that is no report")
    _reading(parser)


def _export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a fitted model")
    add("file", metavar="FILE", help=f"ends in .{', .'.join(options.EXPORT_FORMATS)}")
    _choice(parser, "--table", options.TABLES, "edges", "what to write")
    add("--format", choices=options.EXPORT_FORMATS, help="where the name does not tell")
    add("--topic", type=int, metavar="N", help="one topic (default: all, whose graph is the map)")
    add("--n-edges", type=int, metavar="N", help="the strongest of each topic (default: all)")
    add("--sign", choices=options.SIGNS, help="which edges (default: both; for the map, positive)")
    _min_z(parser)
    _choice(parser, "--by", options.WORD_RANKINGS, "relevance", "orders a table of words")
    _overwrite(parser, "FILE")


def _reading(parser: ArgumentParser) -> Callable[..., Any]:
    title = "documents that are not yet a corpus"
    add = parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument
    add("--encoding", help="of all text files (default: utf-8)")
    _columns(add)
    _passages(add)
    meaning = "take texts whole, though the model's were split"
    add("--no-split", dest="split", action="store_const", const=False, help=meaning)
    add("--words", default=None, metavar="FILE", help="the words of a matrix, one on each line")
    _orientation(add)
    return add


def _orientation(add: Callable[..., Any]) -> None:
    meaning = "what a matrix's rows are, where nothing else tells"
    add("--rows", choices=options.ORIENTATIONS, help=meaning)


def _columns(add: Callable[..., Any]) -> None:
    meaning = "holds the text; several, as in Title,Abstract, are joined (default: the obvious one)"
    add("--text-column", action="append", metavar="NAMES", help=meaning)
    add("--id-column", metavar="NAME", help="names the documents (default: the obvious one)")
    add("--no-id-column", dest="id_column", action="store_const", const=False, help="number them")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--column-names", metavar="NAMES", help="of a table with no header, such as id,label,text")


def _passages(add: Callable[..., Any]) -> None:
    meaning = "take each paragraph, or each N words, for a document"
    add("--split", type=_whole_or_word, metavar="{paragraph,N}", help=meaning)


def _kept_columns(add: Callable[..., Any]) -> None:
    add(
        "--metadata-columns",
        action="extend",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="NAMES",
        help="columns to keep, such as date,outlet",
    )
    meaning = "columns from a file's path, such as '{year}-{president}.txt' or '{group}/*'"
    add("--path-pattern", metavar="PATTERN", help=meaning)
    meaning = "of kept dates: such as %%d/%%m/%%Y, or unix, unix-ms or excel"
    add("--date-format", metavar="FORMAT", help=meaning)


def _cluster(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster (default: on threads)")
    add("--workers", type=int, metavar="N", help="run on N new processes of this machine")


def _storage(parser: ArgumentParser) -> None:
    meaning = "passed to fsspec for URLs; keep secrets in the environment, where no log shows them"
    parser.add_argument("--storage-options", type=_json_object, metavar="JSON", help=meaning)


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    # Without the text, which may hold a secret.
    raise argparse.ArgumentTypeError('must be a JSON object, such as {"anon": true}')


def _number(parser: ArgumentParser, flag: str, default: int, meaning: str) -> None:
    meaning += " (default: %(default)s)"
    parser.add_argument(flag, type=int, default=default, metavar="N", help=meaning)


def _choice(parser: ArgumentParser, flag: str, among: Any, default: str, meaning: str) -> None:
    parser.add_argument(
        flag, choices=among, default=default, help=f"{meaning} (default: {default})"
    )


def _min_z(parser: ArgumentParser) -> None:
    meaning = f"the least z-score of an edge; 0 gives every fitted one (default: {options.MIN_Z:g})"
    parser.add_argument("--min-z", type=float, metavar="Z", help=meaning)


def _overwrite(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("--overwrite", action="store_true", help=f"replace {what}")


def _progress(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-progress", dest="progress", action="store_false", help="report no progress on stderr"
    )


def _number_or_auto(value: str) -> float | str:
    try:
        return float(value)
    except ValueError:
        return value  # "auto", or something that `fit` refuses by name.


def _max_words(value: str) -> int | str | None:
    if value.lower() in ("all", "none"):
        return None
    return _whole_or_word(value)


def _whole_numbers(value: str) -> list[int | str]:
    """Commas serve as well as spaces."""
    return [_whole_or_word(own.strip()) for own in value.split(",") if own.strip()]


def _whole_or_word(value: str) -> int | str:
    return int(value) if value.isdecimal() else value


def _preview(value: str) -> bool | str:
    if value not in ("start", "all"):
        raise argparse.ArgumentTypeError(f"must be start or all, got {value!r}")
    return value == "start" or value
