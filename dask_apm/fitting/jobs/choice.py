"""Choosing the number of topics: from a corpus to a table with one recommended row.

The work is done on a sample of about a million stored counts, of which a tenth of the documents is
held out. Each seed finds topics in its own random half of the rest, because seeds that see the same
documents agree too well to tell one number from another. So `agreement` is lower than that of two
fits of your whole corpus. The first three scores are taken before any edge is fitted, when the
topics are nearly settled. The perplexity is that of the first seed's topics after one alternation.
All numbers share one penalty and one graph to start from, which keeps the cost low.
"""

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
_WIDEST_MARGIN, _ENOUGH = 0.05, 0.99
RULE = (
    "the most topics whose agreement is close to the best: within the best row's own distance "
    f"from 1, but never further than {_WIDEST_MARGIN}, and {_ENOUGH} is always close enough"
)
#: Fits to noise agree by about 0.3, since their topics are matched as well as they can be.
LEAST_AGREEMENT = 0.5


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
    needs = fit_needs(Extent.of(corpus, chosen), options, formula)
    runner = runner.making_room(needs._replace(alone=needs.alone * n_seeds // 2))  # A half each.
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
    is_stable = table.agreement.max() >= LEAST_AGREEMENT
    table.attrs["rule"] = RULE if is_stable else "the fewest topics, since no number was stable"
    return table


def recommend(table: pd.DataFrame) -> int:
    """A single topic has no agreement."""
    if not (best := table.agreement.max()) >= LEAST_AGREEMENT:
        return int(table.n_topics.min())
    least = min(best - min(1 - best, _WIDEST_MARGIN), _ENOUGH)
    return int(table.n_topics[table.agreement >= least].max())
