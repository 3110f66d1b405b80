"""One fit, from a pinned corpus to a published model."""

import dataclasses
from typing import Any

import numpy as np

from dask_apm.corpus.store import StoredCorpus
from dask_apm.corpus.working import choose_words, write_working_copy
from dask_apm.corpus.workspace import require_shared
from dask_apm.engine.runner import Runner
from dask_apm.fitting.alternation import Alternation
from dask_apm.fitting.context import Context
from dask_apm.fitting.fixed.chain import fit_fixed_length
from dask_apm.fitting.path import Path, walk_path
from dask_apm.fitting.problem import Problem, check_enough_documents
from dask_apm.fitting.progress import Progress
from dask_apm.fitting.result import Result
from dask_apm.fitting.start import check_init, start_tasks
from dask_apm.fitting.summary import write_model
from dask_apm.options import FIXED_LENGTH_MODELS, Options
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Manifest
from dask_apm.topics.store import copy_metadata

_CORPUS_FACTS = ("data", "n_words", "generated_words", "tokenizer", "text_column")


@dataclasses.dataclass(frozen=True)
class Job:
    options: Options
    runner: Runner
    memory: int | None
    progress: Progress

    def run(self, corpus: StoredCorpus, init: Any, data: Location, work: Location) -> Manifest:
        """Write the model's arrays to `data`, and return the manifest that describes them."""
        options, progress = self.options, self.progress
        require_shared(corpus.version.root, self.runner)
        check_enough_documents(options.n_topics, corpus.n_documents)
        init = check_init(init, corpus.n_documents, options.n_topics)
        chosen = choose_words(corpus.vocabulary, options.min_df, options.max_words)

        progress.phase("reading counts")
        problem = Problem.of(
            options, *write_working_copy(corpus, chosen, work / "tiles", self.runner)
        )
        copy_metadata(corpus, data, self.runner)
        progress.say(
            f"Fitting {options.n_topics} topic{'s' * (options.n_topics > 1)} to "
            f"{corpus.n_documents:,} documents and {chosen.size:,} of {corpus.n_words:,} words"
        )
        progress.phase("finding a start")
        fit = fit_fixed_length if options.model in FIXED_LENGTH_MODELS else fit_admixture
        words = corpus.vocabulary.word[chosen]
        result = fit(
            Context(problem, self.runner, self.memory, progress, corpus, init, words, data, work)
        )
        last, ending = result.history[-1], "Converged" if result.converged else "Stopped"
        progress.say(f"{ending} at iteration {last.iteration}: {last.describe()}")
        facts = {name: corpus.version.manifest[name] for name in _CORPUS_FACTS}
        facts = {"version": corpus.version.number, **facts}
        manifest = result.manifest(options, facts, int(chosen.size), problem.copy.tile_sizes)
        return manifest | {"metadata": corpus.metadata}


def fit_admixture(context: Context) -> Result:
    problem, runner, memory, progress, corpus, init, words, data, work = context
    options = problem.options
    alternation = Alternation(problem, runner, memory, progress)
    start = alternation.begin(start_tasks(problem, corpus, init), work / "state")
    path = Path([], problem.penalty.level)
    if options.penalty == "auto":
        path = walk_path(alternation, start.state, work / "path")
        problem = problem.at_level(path.level)
    if path.start:
        start = alternation.begin(path.start, start.state.folder)
    progress.say(f"Using penalty {problem.penalty.level:.3g}")
    point, history, converged = dataclasses.replace(alternation, problem=problem).run(start)

    progress.phase("ranking edges")
    sizes = np.diff(point.coefficients.indptr) - problem.penalty.n_layers
    return Result(
        problem.formula.name,
        problem.mean_length,
        problem.penalty.level,
        topics=write_model(problem, point.state, words, data, runner),
        history=history,
        penalty_path=[step._asdict() for step in path.steps],
        converged=converged,
        n_full=int(np.sum(sizes >= options.max_neighbors)),
        n_unsettled=point.n_unsettled,
    )
