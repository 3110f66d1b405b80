"""The memory, tasks and disk that a fit will need, from the corpus's sizes alone.

The number of edges is not known in advance, and is not counted.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus, reading_bytes, tile_rows
from dask_apm.engine.memory import Needs, Resources
from dask_apm.engine.plan import Load, Ranges, plan_step
from dask_apm.engine.sweeps import MOST_RUNS
from dask_apm.engine.tasks import FAN_IN
from dask_apm.evidence.copies import SIGNATURE_BYTES
from dask_apm.evidence.edges import TOPICS_AT_ONCE
from dask_apm.fitting.common import holdout
from dask_apm.formulas.formula import Formula, PoissonFormula
from dask_apm.formulas.pieces.layers import Layers
from dask_apm.formulas.pieces.problem import START_SAMPLE, sample_fraction
from dask_apm.kernels.records import Array
from dask_apm.options import FIXED_LENGTH_MODELS, Options, is_multinomial

# Bytes for each count, which the tests hold against the allocations of real tasks.
_SAMPLING_BYTES, _SUMMARY_BYTES = 56, 72
# The evidence's passes for all topics together, and about how many of its tasks read no tile.
_LAST_PASSES, _LAST_TASKS = 5, 35


class Extent(NamedTuple):
    """The size of a working copy."""

    n_documents: int
    n_words: int
    n_entries: int
    n_tokens: int
    n_tiles: int
    tile_documents: int
    tile_entries: int  # of the largest
    reading_bytes: int  # to make one

    @classmethod
    def of(cls, corpus: StoredCorpus, chosen: Array) -> Self:
        _, frequency, tokens = corpus.vocabulary
        n_entries, tiles = int(frequency[chosen].sum()), corpus.tile_entries
        return cls(
            corpus.n_documents,
            chosen.size,
            n_entries,
            int(tokens[chosen].sum()),
            tiles.size,
            -(-corpus.n_documents // tiles.size),
            int(tiles.max() * n_entries / frequency.sum()),
            corpus.reading_bytes,
        )

    @classmethod
    def of_sample(cls, sample: sp.csr_array, n_documents: int, options: Options) -> Self:
        """A word that the sample lacks may be common enough, so `min_df` leaves none out."""
        frequency = np.bincount(sample.indices, minlength=sample.shape[1])
        chosen = np.argsort(-frequency, kind="stable")[: options.max_words]
        scale = n_documents / sample.shape[0]
        n_entries, n_tokens = (
            max(1, int(scale * by_word[chosen].sum()))
            for by_word in (frequency, sample.sum(axis=0))
        )
        tiles = tile_rows(n_documents, int(scale * sample.nnz))
        whole = scale * sample.nnz / len(tiles)
        return cls(
            *(n_documents, chosen.size, n_entries, n_tokens, len(tiles), len(tiles[0])),
            tile_entries=n_entries // len(tiles),
            reading_bytes=reading_bytes(whole, whole, sample.shape[1]),
        )


def _expected_load(extent: Extent, options: Options, formula: Formula) -> Load:
    n_words, n_entries = extent.n_words, extent.n_entries
    layers, used, n_copies = Layers(1), 1.0, options.n_topics  # A problem for each topic.
    if isinstance(formula, PoissonFormula):
        layers, n_copies = formula.layers(options.n_topics), 1
        used = formula.topics_per_document(options.n_topics)

    def tile_bytes(entries: int) -> int:
        return layers.design_bytes(entries, extent.tile_documents, used, n_words)

    return Load(
        Ranges.of(extent.n_tiles, n_entries // n_copies, n_words),
        n_words,
        len(layers),
        extent.n_tiles * n_copies * tile_bytes(n_entries // extent.n_tiles // n_copies),
        tile_bytes(extent.tile_entries),
        extent.tile_entries,
    )


def fit_needs(extent: Extent, options: Options, formula: Formula) -> Needs:
    n_topics, is_fixed = options.n_topics, options.model in FIXED_LENGTH_MODELS
    by_word, by_document = 8 * n_topics * extent.n_words, 8 * n_topics * extent.tile_documents
    per_thread = max(
        extent.reading_bytes,
        _expected_load(extent, options, formula).least_bytes,
        _SUMMARY_BYTES * extent.tile_entries + 8 * by_document,
    )
    wanted = max(START_SAMPLE / extent.n_tokens, holdout.SAMPLE_ENTRIES / extent.n_entries)
    fraction = sample_fraction(wanted, n_topics, extent.n_documents)
    sample = fraction * (_SAMPLING_BYTES * extent.n_entries + 40 * n_topics * extent.n_documents)
    sample += formula.start_bytes(n_topics, fraction * extent.n_documents, extent.n_words)
    sums = (3 if is_fixed else 1) * (FAN_IN + 2) * by_word
    return Needs(per_thread + 2 * by_word, int(max(sample, sums)), "lower max_words or n_topics")


def plan_facts(
    extent: Extent, options: Options, formula: Formula, resources: Resources
) -> dict[str, Any]:
    """The plan of the first Φ step. A pass is that of the gradient, which is the largest."""
    load, is_fixed = _expected_load(extent, options, formula), options.model in FIXED_LENGTH_MODELS
    needs = fit_needs(extent, options, formula)
    facts = {
        "n_documents": extent.n_documents,
        "n_words": extent.n_words,
        "n_counts": extent.n_entries,
        "n_topics": options.n_topics,
        "n_tiles": extent.n_tiles,
        "n_processes": resources.processes,
        "n_threads": resources.threads,
        "memory_limit": resources.limit,
        "working_memory": resources.memory,
        "memory_needed": needs.per_process(resources.threads_per_process),
    }
    if not is_multinomial(options.model):
        facts |= _step_facts(load, resources, options.n_topics if is_fixed else 1)
    n_runs, n_groups = min(extent.n_tiles, MOST_RUNS), -(-options.n_topics // TOPICS_AT_ONCE)
    # The evidence has the most: its passes for all topics, and then one for each group of them.
    n_summing = n_runs * _LAST_PASSES + n_groups * min(n_runs, -(-MOST_RUNS // n_groups))
    last = n_summing * FAN_IN // (FAN_IN - 1) + 5 * n_groups + _LAST_TASKS
    # The fixed-length models have a task for each tile.
    by_tile = 2 * (extent.n_tiles if is_fixed else n_runs) + options.n_topics
    facts["largest_graph"] = max(facts.get("tasks_per_pass", 0), last, by_tile)
    facts["reads_in_last_pass"] = _LAST_PASSES + n_groups
    state = 8 * (extent.n_entries if is_fixed else extent.n_documents * options.n_topics)
    # The old state and the new, and the signatures by which near copies are found.
    signatures = SIGNATURE_BYTES * extent.n_documents
    return facts | {"disk_uncompressed": 8 * extent.n_entries + 2 * state + signatures}


def _step_facts(load: Load, resources: Resources, n_copies: int) -> dict[str, Any]:
    plan = plan_step(resources, load)
    n_batches = -(-load.n_panels // (plan.batch_bytes // load.panel_bytes))
    n_blocks, n_ranges = plan.n_blocks, 1
    if plan.by_range:
        n_blocks, n_ranges = max(n_blocks, n_batches), plan.ranges.n_ranges
        n_tasks, n_reads = 2 * n_blocks * n_ranges, 0 if plan.keeps_tiles else n_blocks
    else:
        n_tasks = n_blocks = -(-n_blocks // n_copies)
        n_reads = 0 if plan.keeps_tiles else n_blocks * -(-n_batches // n_blocks)
    return {
        "tiles_kept_in_memory": plan.keeps_tiles,
        "word_blocks": n_blocks,
        "document_ranges": n_ranges,
        "tasks_per_pass": n_tasks * n_copies,
        "reads_per_pass": n_reads * n_copies,
    }
