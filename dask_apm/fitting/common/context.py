"""What the driver of any kind of fit is given."""

from typing import NamedTuple

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.engine.runner import Runner
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.common.start import Init
from dask_apm.fitting.common.warm import Warm
from dask_apm.fitting.poisson.problem import Problem
from dask_apm.kernels.records import Array
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location


class Context(NamedTuple):
    problem: Problem
    runner: Runner
    progress: Progress
    corpus: StoredCorpus
    init: Init
    words: Array  # those that are fitted
    data: Location  # for the model's arrays
    work: Location
    checkpoint: Checkpoint

    @property
    def warm(self) -> Warm | None:
        """The earlier model, if the fit can begin with its graphs."""
        return self.init if isinstance(self.init, Warm) and self.init.has_graphs else None
