"""One fit, from a pinned corpus to a published model."""

import dataclasses
from typing import Any

import numpy as np

from dask_apm.corpus.store import StoredCorpus
from dask_apm.corpus.working import choose_words, write_working_copy
from dask_apm.corpus.workspace import require_shared
from dask_apm.engine.runner import Runner
from dask_apm.fitting.alternation import Alternation, Outcome
from dask_apm.fitting.path import Path, walk_path
from dask_apm.fitting.problem import Problem, check_enough_documents
from dask_apm.fitting.progress import Progress
from dask_apm.fitting.start import check_init, start_tasks
from dask_apm.fitting.summary import write_model
from dask_apm.options import Options
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Manifest

_CORPUS_FACTS = ("data", "n_words", "generated_words", "tokenizer")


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
        progress.say(
            f"Fitting {options.n_topics} topic{'s' * (options.n_topics > 1)} to "
            f"{corpus.n_documents:,} documents and {chosen.size:,} of {corpus.n_words:,} words"
        )
        progress.phase("finding a start")
        alternation = Alternation(problem, self.runner, self.memory, progress)
        start = alternation.begin(start_tasks(problem, corpus, init), work / "state")
        path = Path([], problem.penalty.level)
        if options.penalty == "auto":
            path = walk_path(alternation, start.state, work / "path")
            problem = problem.at_level(path.level)
        if path.start:
            start = alternation.begin(path.start, start.state.folder)
        progress.say(f"Using penalty {problem.penalty.level:.3g}")
        outcome = dataclasses.replace(alternation, problem=problem).run(start)

        progress.phase("ranking edges")
        words = corpus.vocabulary.word[chosen]
        topics = write_model(problem, outcome.point.state, words, data, self.runner)
        last = outcome.history[-1]
        ending = "Converged" if outcome.converged else "Stopped"
        progress.say(f"{ending} at iteration {last.iteration}: {last.describe()}")
        return {
            "model": options.model,
            "variant": options.variant,
            "formula": problem.formula.name,
            "penalty": problem.penalty.level,
            "corpus_mean_length": problem.mean_length,
            "options": dataclasses.asdict(options),
            "corpus": {
                "version": corpus.version.number,
                **{name: corpus.version.manifest[name] for name in _CORPUS_FACTS},
            },
            "metadata": [],
            "n_words": int(chosen.size),
            "tile_sizes": list(problem.copy.tile_sizes),
            "topics": topics,
            "history": [record._asdict() for record in outcome.history],
            "penalty_path": [step._asdict() for step in path.steps],
            "converged": outcome.converged,
            "warnings": _warnings(problem, outcome, topics),
        }


def _warnings(problem: Problem, outcome: Outcome, topics: list[dict[str, Any]]) -> list[str]:
    options, messages = problem.options, []
    if not outcome.converged:
        messages.append(
            f"the fit stopped at max_iter={options.max_iter} before it converged to "
            f"tol={options.tol:g}; raise max_iter to go further"
        )
    if not outcome.history[-1].n_coefficients:
        messages.append("the model has no edges; lower the penalty, or fit more documents")
    sizes = np.diff(outcome.point.coefficients.indptr) - problem.penalty.n_layers
    if n_full := int(np.sum(sizes >= options.max_neighbors)):
        messages.append(
            f"{n_full:,} of the words reached max_neighbors={options.max_neighbors}, so their "
            "regressions may lack edges; raise max_neighbors or the penalty"
        )
    if outcome.point.n_unsettled:
        messages.append(
            f"the regressions of {outcome.point.n_unsettled:,} of the words did not settle; "
            "look for extreme counts, or raise the penalty"
        )
    if unused := [number for number, topic in enumerate(topics) if not topic["prevalence"]]:
        messages.append(f"no document uses topics {unused}; lower n_topics, or try another seed")
    return messages
