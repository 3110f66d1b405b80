"""The commands and their arguments. This imports nothing heavy, so that ``--help`` is quick.

Most flags are derived from a public function. Those that stand here belong to the command alone.
"""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from typing import TypeAlias

from dask_apm import __version__, options
from dask_apm.cli.parser import (
    AllConditions,
    Parser,
    json_object,
    number_or_word,
    options_of,
    whole_numbers,
)
from dask_apm.ingest_options import option_names

_AddArguments: TypeAlias = Callable[[Parser], None]
#: For each command: its summary, and what adds its arguments.
COMMANDS: dict[str, tuple[str, _AddArguments]] = {}
_ADVICE = re.compile(r"\((?P<flag>--[a-z-]+)[^()]*\)|\b[Tt]he (?P<option>\w+) option\b(?! of)")
_COUNTS = "A corpus, or a Zarr, xarray or AnnData store of counts."


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Only the chosen command's flags are derived."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    parser = Parser(prog="dask-apm", description="Topic models whose topics are graphs over words.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, _) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    args = parser.parse_args(arguments[:1])
    parser, rest = command_parser(args.command), arguments[1:]
    # Flags may stand between positional arguments, but argparse then forgets a "--".
    return (parser.parse_args if "--" in rest else parser.parse_intermixed_args)(rest, args)


def command_parser(name: str) -> Parser:
    summary, add_arguments = COMMANDS[name]
    add_arguments(parser := Parser(prog=f"dask-apm {name}", description=summary))
    if name != "demo":
        meaning = options_of("ingest")["storage_options"].meaning
        parser.add_argument("--storage-options", type=json_object, metavar="JSON", help=meaning)
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
    return parser


def for_command(message: str, name: str) -> str:
    """Advice is worded for no one command, and this one may call a flag otherwise, or lack it."""

    def adapted(advice: re.Match[str]) -> str:
        flag = advice["flag"] or f"--{advice['option'].replace('_', '-')}"
        if flag == "--format" and "--source-format" in command_parser(name).flags:
            return advice[0].replace("format", "source-format", 1)
        if flag == "--tokenizer":
            return f"{advice[0]} in Python"
        owners = (other for other in (name, "ingest", "fit") if flag in command_parser(other).flags)
        if (owner := next(owners, name)) == name:
            return advice[0]
        return f"(an option of {owner})" if advice["flag"] else f"{advice[0]} of {owner}"

    return _ADVICE.sub(adapted, message)


def _command(summary: str) -> Callable[[_AddArguments], None]:
    """The function of the same name in `commands` gets the arguments as keywords."""

    def register(add_arguments: _AddArguments) -> None:
        COMMANDS[add_arguments.__name__[1:].replace("_", "-")] = summary, add_arguments

    return register


@_command("explore the docstrings of Python's standard library")
def _demo(parser: Parser) -> None:
    _number(parser, "--n-topics", 8, "The number of topics.")
    meaning = "Keep the texts, corpus.zarr and model.zarr here."
    parser.add_argument("--out", metavar="FOLDER", help=meaning)
    meaning = "Where to write the page. Default: %(default)s."
    parser.add_argument("--report", default="dask-apm-demo.html", metavar="FILE", help=meaning)
    meaning = "Replace the stores in that folder, and a FILE that is no report."
    parser.add_argument("--overwrite", action="store_true", help=meaning)
    parser.derive("explore", ["progress"])


@_command("clean and fit a file or folder of texts, and write its report")
def _explore(parser: Parser) -> None:
    parser.positional("sources", "SOURCE", "A file, folder or glob pattern of texts.", nargs="+")
    meaning = "For the corpus, the model and the page. The same call resumes there."
    parser.add_argument("--out", required=True, metavar="FOLDER", help=meaning)
    parser.derive("explore")
    _cluster(parser)


@_command("store texts or counts as a corpus")
def _ingest(parser: Parser) -> None:
    parser.positional("sources", "SOURCE", "A file, folder, glob pattern or Zarr store.", nargs="+")
    parser.positional("store", "STORE", "Where to store the corpus.")
    parser.derive("ingest")
    _cluster(parser)


@_command("take documents out of a corpus")
def _remove(parser: Parser) -> None:
    parser.positional("path", "STORE", "A corpus.")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--ids", metavar="FILE", help="The documents' ids, one on each line.")
    add("--id", dest="ids", action="append", metavar="ID", help="One id; give it again for more.")
    _where(add, "The documents that meet it")
    _cluster(parser)


@_command("shrink a corpus, and delete the text that was removed from it")
def _compact(parser: Parser) -> None:
    parser.positional("path", "STORE", "A corpus.")
    _cluster(parser)


@_command("describe a corpus or a model")
def _info(parser: Parser) -> None:
    parser.positional("store", "STORE", "A corpus or a model.")
    _where(parser.add_argument)


@_command("score several numbers of topics, and recommend one")
def _choose_topics(parser: Parser) -> None:
    parser.positional("store", "STORE", _COUNTS)
    meaning, usual = "The numbers to try. Default: 5 10 15 20 30.", [[5, 10, 15, 20, 30]]
    parser.add_argument(
        "--n-topics", type=whole_numbers, nargs="+", default=usual, metavar="N", help=meaning
    )
    _reads_a_corpus(parser, "choose_topics")


@_command("fit a model to a corpus")
def _fit(parser: Parser) -> None:
    parser.positional("store", "STORE", _COUNTS)
    parser.positional("out", "MODEL", "Where to store the model.")
    _reads_a_corpus(parser, "fit")
    meaning = "Show the plan and stop. --workers beyond the cores count as on machines like this."
    parser.add_argument("--dry-run", action="store_true", help=meaning)


@_command("bring a model up to date with its corpus, and say what changed")
def _refit(parser: Parser) -> None:
    parser.positional("store", "STORE", "The whole corpus, old documents and new.")
    parser.positional("out", "MODEL", "The model, which gets a new version.")
    _reads_a_corpus(parser, "refit")
    parser.epilog = "The options that decide a model are by default as stored in MODEL."
    overrides = set(option_names(options.Options)) - {"n_topics", "seed_words"}
    parser.derive("fit", overrides, default=argparse.SUPPRESS)
    meaning = 'The documents\' mean length. "auto" measures it again.'
    parser.add_argument(
        "--mean-length", type=number_or_word, default=argparse.SUPPRESS, metavar="L", help=meaning
    )


@_command("say what differs between two models")
def _compare(parser: Parser) -> None:
    parser.positional("old", "OLD", "A fitted model.")
    parser.positional("new", "NEW", "Another.")
    parser.derive("compare")


@_command("print each topic's words and edges")
def _topics(parser: Parser) -> None:
    _model(parser)
    _number(parser, "--n-words", 10, "Words for each topic.")
    parser.derive("Model.top_words", ["by"])
    _number(parser, "--n-edges", 10, "Edges for each topic.")
    parser.derive("Model.top_edges", ["sign", "min_z"])


@_command("give topics names, which then show in every output")
def _rename(parser: Parser) -> None:
    _model(parser)
    meaning = 'Such as 0=Energy "3=Civil rights".'
    parser.positional("names", "TOPIC=NAME", meaning, nargs="*", default=[])
    meaning = "Remove this topic's name; give it again for more."
    parser.add_argument(
        "--clear", type=int, action="append", default=[], metavar="TOPIC", help=meaning
    )


@_command("list the pairs of topics that are most alike")
def _similar_topics(parser: Parser) -> None:
    _model(parser)
    _number(parser, "--n-pairs", 20, "How many.")


@_command("merge topics, and fit and test the graphs of the model that results")
def _merge(parser: Parser) -> None:
    _model(parser)
    meaning = "Topics that become one, such as 3,7. Give several such groups with spaces between."
    parser.positional("topics", "N,N", meaning, type=whole_numbers, nargs="+")
    meaning = "Where to store the merged model."
    parser.add_argument("--out", required=True, metavar="MODEL", help=meaning)
    parser.derive("Model.merge", ["corpus"], metavar="STORE")
    parser.derive("Model.merge")
    _cluster(parser)


@_command("say how groups of documents use and connect words differently")
def _contrast(parser: Parser) -> None:
    _model(parser)
    parser.positional("store", "STORE", "A corpus with kept columns, or a file as for ingest.")
    parser.positional("by", "COLUMN", "Makes the groups, such as party or date.year.")
    meaning = "Draw the neighbors of --word, as in neighbors.png."
    parser.add_argument("--plot", metavar="FILE", help=meaning)
    parser.add_argument("--word", help="The word to draw.")
    _reads_new_documents(parser, "contrast")


@_command("estimate how the topics' prevalence varies with kept columns")
def _effects(parser: Parser) -> None:
    parser.positional("model", "MODEL", "A model of a corpus with kept columns.")
    parser.positional("formula", "FORMULA", 'Such as "party + bs(year, df=4)".')
    parser.derive("effects")
    _cluster(parser)


@_command("give the topics' curves and group means along kept columns, and draw them")
def _prevalence(parser: Parser) -> None:
    parser.positional("model", "MODEL", "A model of a corpus with kept columns.")
    parser.positional("formula", "FORMULA", 'Such as party, or "party * bs(year, df=4)".')
    parser.derive("prevalence", ["topics"], type=whole_numbers, action="extend", metavar="N,N")
    parser.derive("prevalence")
    _cluster(parser)


@_command("write the topic weights of new documents as a table")
def _transform(parser: Parser) -> None:
    _model(parser)
    parser.positional("store", "SOURCE", "A corpus, or a file or folder as for ingest.")
    parser.positional("file", "FILE", f"Ends in .{', .'.join(options.TABLE_FORMATS)}.")
    meaning = "Of FILE, where its name does not tell it."
    parser.add_argument("--format", choices=options.TABLE_FORMATS, help=meaning)
    meaning = "Of SOURCE, where its name does not tell it."
    parser.groups["reading"].add_argument("--source-format", choices=options.FORMATS, help=meaning)
    parser.derive("Model.export", ["overwrite"])
    _reads_new_documents(parser, "Model.transform")


@_command("score a model on documents, or on people's ratings of pairs")
def _evaluate(parser: Parser) -> None:
    _model(parser)
    meaning = (
        "Documents, best held out. They give masked words, pseudo-likelihood, coherence and, for a "
        "fixed-length model, perplexity."
    )
    parser.positional("store", "STORE", meaning, nargs="?")
    meaning = "The cut for recall, and 2 to 200 words for coherence. Default: %(default)s."
    parser.derive("word_prediction", ["top"], help=meaning)
    ranking = options_of("coherence")["by"].default
    meaning = "What ranks those words. Default: %(default)s."
    parser.add_argument(
        "--coherence-by", choices=options.WORD_RANKINGS, default=ranking, help=meaning
    )
    parser.derive("word_prediction", ["n_masks"])
    meaning = "Decides the masked words and the chains. Default: %(default)s."
    parser.derive("word_prediction", ["seed"], help=meaning)
    parser.derive("log_partition", ["n_chains", "n_sweeps"])
    parser.add_argument("--scores", metavar="PATH", help="Rated pairs of words, for evocation.")
    parser.derive("evocation", ["m"])
    parser.derive("evocation", ["by"], choices=options.RANKINGS)
    _reads_new_documents(parser, "Model.transform")


@_command("write one page, which works offline, for exploring the graphs")
def _report(parser: Parser) -> None:
    _model(parser)
    parser.positional("file", "FILE", "Such as topics.html.")
    meaning = "Show the documents behind topics and edges."
    parser.add_argument("--corpus", metavar="SOURCE", help=meaning)
    _reads_new_documents(parser, "Model.report")


@_command("write a topic or the map as a graph, or edges, words or weights as a table")
def _export(parser: Parser) -> None:
    _model(parser)
    parser.positional("file", "FILE", f"Ends in .{', .'.join(options.EXPORT_FORMATS)}.")
    parser.derive("Model.export", ["format"], choices=options.EXPORT_FORMATS)
    parser.derive("Model.export")


def _model(parser: Parser) -> None:
    parser.positional("model", "MODEL", "A fitted model.")


def _reads_a_corpus(parser: Parser, function: str) -> None:
    parser.derive(function)
    _where(parser.add_argument)
    _cluster(parser)


def _reads_new_documents(parser: Parser, function: str) -> None:
    _reads_a_corpus(parser, function)
    meaning = "Take texts whole, though the model's were split."
    parser.groups["reading"].add_argument(
        "--no-split", dest="split", action="store_false", default=argparse.SUPPRESS, help=meaning
    )


def _where(
    add_argument: Callable[..., object], meaning: str = "Only a corpus's documents that meet it"
) -> None:
    meaning += """, such as "party == 'D' and year >= 1980"."""
    add_argument("--where", action=AllConditions, metavar="CONDITION", help=meaning)


def _cluster(parser: Parser) -> None:
    """In place of the option ``client``."""
    add = parser.add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, and not on threads.")
    add("--workers", type=int, metavar="N", help="Run on N new processes of this machine.")


def _number(parser: Parser, flag: str, default: int, meaning: str) -> None:
    meaning += " Default: %(default)s."
    parser.add_argument(flag, type=int, default=default, metavar="N", help=meaning)
