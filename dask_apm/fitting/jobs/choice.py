"""Choosing the number of topics: from a corpus to a table with one recommended row."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.working import choose_words, write_working_copy
from dask_apm.engine import Runner
from dask_apm.engine.workspace import require_shared
from dask_apm.fitting.common.context import Workbench
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.jobs.needs import Extent, fit_needs
from dask_apm.fitting.poisson.survey import survey
from dask_apm.formulas.lookup import formula_for
from dask_apm.formulas.pieces.problem import Problem, check_enough_documents
from dask_apm.options import Options
from dask_apm.storage.location import Location

# Too few topics merge subjects, and too many split them, in ways that differ from fit to fit.
_TIMES_THE_LEAST, _NEGLIGIBLE = 2, 0.01
RULE = (
    "the most topics whose disagreement (1 - agreement) is at most twice the least of any row, or "
    f"at most {_NEGLIGIBLE}"
)


def choice_table(
    corpus: StoredCorpus,
    numbers: Sequence[int],
    n_seeds: int,
    options: Options,
    work: Location,
    runner: Runner,
    progress: Progress,
) -> pd.DataFrame:
    """`options` have the largest of the `numbers`."""
    require_shared(corpus.version.root, runner)
    check_enough_documents(options.n_topics, corpus.n_documents)
    chosen = choose_words(corpus.vocabulary, options.min_df, options.max_words)
    formula = formula_for(options)
    runner = runner.making_room(fit_needs(Extent.of(corpus, chosen), options, formula))
    progress.phase("reading counts")
    copy, moments = write_working_copy(corpus, chosen, work / "tiles", runner)
    sizes = moments.n_filled, moments.n_entries, moments.tokens
    bench = Workbench(
        problem=Problem(replace(options, n_topics=1), copy, *sizes),
        formula=formula,
        moments=moments,
        runner=runner,
        progress=progress,
        work=work,
    )
    table = pd.DataFrame(survey(bench, numbers, n_seeds))
    table["recommended"] = table.n_topics == recommend(table)
    table.attrs["rule"] = RULE
    return table


def recommend(table: pd.DataFrame) -> int:
    """A single topic has no agreement, and is recommended only where nothing else was tried."""
    disagreement = 1 - table.agreement
    is_stable = disagreement <= max(_NEGLIGIBLE, _TIMES_THE_LEAST * disagreement.min())
    return int(max(table.n_topics[is_stable], default=1))
