"""Which group each document of a corpus is in."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.grouping import Grouping, find_grouping
from dask_apm.corpus.store.segments import Span, read_texts
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array

MOST_GROUPS = 500


class Groups(NamedTuple):
    name: str
    labels: pd.Index  # in order
    numbers: Array  # by document; -1 for a blank


def read_groups(corpus: StoredCorpus, by: object, runner: Runner) -> Groups:
    grouping, known, parts = find_grouping("by", by, corpus.metadata), dict[Any, int](), []

    def keep(found: tuple[Array, list[Any]]) -> None:
        places = [known.setdefault(label, len(known)) for label in found[1]]
        if len(known) > MOST_GROUPS:
            advice = "use a column with fewer values"
            if grouping.column["type"] == "date":
                advice = f"use a longer period, such as {grouping.column['name']}.year"
            raise InputError(f"{grouping.name!r} gives more than {MOST_GROUPS} groups; {advice}")
        parts.append(np.array([*places, -1], np.int16)[found[0]])

    runner.stream(tasks_over(number_groups, corpus.tiles(), grouping), keep)
    if len(known) < 2:
        held = f"only the value {next(iter(known))!r:.80}" if known else "no value"
        raise InputError(f"a contrast needs two groups, and {grouping.name!r} has {held}")
    labels = pd.Index(sorted(known))
    ranks = np.append(labels.get_indexer(pd.Index(list(known))), -1).astype(np.int16)
    if labels.dtype.kind == "M" or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        labels = labels.astype(str)  # JSON has no other form for them.
    return Groups(grouping.name, labels, ranks[np.concatenate(parts)])


def number_groups(span: Span, grouping: Grouping) -> tuple[Array, list[Any]]:
    numbers, labels = pd.factorize(grouping.values(read_texts(span, grouping.array)))
    return numbers, labels.tolist()
