"""Run as a program, this compiles the kernels that a fit needs last, and leaves them in the cache.

numba compiles one kernel at a time in a process, so a first fit starts this as a second process.
Both look in the cache before they compile a kernel, so little is compiled twice.
"""

import gc

import numpy as np

from dask_apm.kernels import candidates, evidence, newton, typicality, weights
from dask_apm.kernels.design import build_design
from dask_apm.kernels.records import Candidates, Csr, Parameters, Penalties, Tile, WorkingSet
from dask_apm.kernels.vectors import WORD_LANES


def rehearse() -> None:
    """With one document of one word. Only the types matter, which must be those of a fit."""
    place, one, table = np.zeros(1, np.uint32), np.ones(1), np.ones((1, 1))
    tile = Tile(np.arange(2, dtype=np.uint32), place, one, one, np.zeros(1))
    parameters = Parameters(table, np.zeros(2, np.uint32), place[:0], one[:0])
    weights.improve_weights(tile, parameters, table.copy(), 1.0)
    weights.log_rates(tile, parameters, table)

    design, narrow = build_design(tile, table, 1), np.ones(1, np.float32)
    index, rows, met = np.zeros(1, np.int64), np.arange(2), np.zeros((2, 1), np.float32)
    candidates.add_meetings(design, index, met)
    candidates.screen_pairs(met, narrow, narrow, narrow)

    working = WorkingSet(index, rows, place, one)
    listed = Candidates(rows, place, np.zeros(1, np.uint16))
    gradient = np.zeros(WORD_LANES, np.float32)
    candidates.worst_violations(gradient, working, listed, 1, rows[None], narrow, one, rows)
    candidates.add_block_gradient(design, working, listed, 1, gradient)
    sums = newton.as_statistics(working, np.ones(newton.statistics_size(working)))
    newton.newton_targets(working, 1, sums, Penalties(one, one, one))

    cell, pair = narrow[None], np.zeros((1, 2), np.uint32)
    exposures = Csr(tile.indptr, place, narrow)
    evidence.sign_documents(rows, index, exposures, cell, cell)
    evidence.chance_sums(exposures, cell)
    holds = evidence.presence_bits(rows, index, 1)
    evidence.add_support(holds, one, pair, one.copy())
    residuals = evidence.presence_residuals(holds, exposures, cell)
    evidence.add_products(holds, residuals, rows, pair, np.zeros((1, 5)), np.zeros((1, 3)))
    typicality.mean_log_chances(rows, index, table, table)


if __name__ == "__main__":
    gc.disable()  # Collecting takes a tenth of the time, and this process is soon over.
    rehearse()
