"""What a fit of any kind is asked: the options, and the counts with their totals."""

from dataclasses import dataclass, field

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.options import Options

_SAMPLE_DOCUMENTS = 100  # at least, for each topic


@dataclass(frozen=True)
class Problem:
    options: Options
    copy: WorkingCopy
    n_documents: int  # that take part
    n_entries: int
    tokens: Array  # per word
    #: For each of the first topics, the places of its seed words.
    seeds: tuple[Array, ...] = field(default=(), kw_only=True)

    def sample_fraction(self, wanted: float) -> float:
        return sample_fraction(wanted, self.options.n_topics, self.n_documents)


def sample_fraction(wanted: float, n_topics: int, n_documents: int) -> float:
    """The part of the documents to sample: `wanted`, or more if the topics need more."""
    return min(1.0, max(wanted, _SAMPLE_DOCUMENTS * n_topics / n_documents))


def check_enough_documents(n_topics: int, n_documents: int, which: str = "") -> None:
    if n_topics > n_documents:
        raise InputError(
            f"more topics than documents: n_topics is {n_topics}, and the corpus has "
            f"{n_documents} {which}documents"
        )
