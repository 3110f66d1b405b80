"""Each word's L1 Poisson regression on the others, by another solver; prints JSON.

It has an environment of its own, since adelie needs numpy 1.

python benchmarks/helpers/peers.py SOLVER COUNTS.npz PENALTY GAP
"""

import json
import resource
import sys
import time
import warnings

import numpy as np
import scipy.sparse as sp

TOLERANCES = 10.0 ** -np.arange(3, 9.5, 0.5)
SAMPLE_STRIDE = 50
PATH_STEPS = 10  # With 6, some words fail; 20 are slower.


def adelie(x, y, penalty, tol):
    from adelie import glm, grpnet, matrix

    options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
    # It has no line search, and diverges unless it is led down a path.
    path = np.geomspace(np.abs(x.T @ (y - y.mean())).max() / y.size, penalty, PATH_STEPS)
    state = grpnet(matrix.sparse(x), glm.poisson(y), lmda_path=path, **options)
    return state.intercepts[-1], state.betas[-1].toarray()[0]


def glum(x, y, penalty, tol):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="poisson", alpha=penalty, l1_ratio=1, gradient_tol=tol
    )
    model.fit(x, y)
    return model.intercept_, model.coef_


def skglm(x, y, penalty, tol):
    from skglm import datafits, penalties, solvers

    solver = solvers.ProxNewton(tol=tol, max_iter=100, fit_intercept=True)
    values = solver.solve(x, y, datafits.Poisson(), penalties.L1(penalty))[0]
    return values[-1], values[:-1]


def solve(solver, counts, words, penalty, tol):
    """The summed objective, and the solver's own seconds of CPU."""
    objective, seconds = 0.0, 0.0
    for word in words:
        x, y = counts[:, np.arange(counts.shape[1]) != word], counts[:, [word]].toarray()[:, 0]
        began = time.process_time()
        node, edges = solver(x, y, penalty, tol)
        seconds += time.process_time() - began
        log_rates = node + x @ edges
        objective += np.mean(np.exp(log_rates) - y * log_rates) + penalty * np.abs(edges).sum()
    return objective, seconds


def main(solver, counts, penalty, gap):
    """At the loosest tolerance that comes within `gap` of the optimum on a sample of the words."""
    words = range(counts.shape[1])
    sample = words[SAMPLE_STRIDE // 2 :: SAMPLE_STRIDE]
    best = solve(solver, counts, sample, penalty, TOLERANCES[-1])[0]  # Any compiling is done here.
    for tol in TOLERANCES:
        if solve(solver, counts, sample, penalty, tol)[0] - best <= gap * abs(best):
            break
    objective, cpu = solve(solver, counts, words, penalty, tol)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([cpu, peak, objective, tol]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, path, *numbers = sys.argv[1:]
    stored = sp.load_npz(path).tocoo()
    places = stored.row.astype(np.int32), stored.col.astype(np.int32)  # adelie takes no others.
    counts = sp.csc_matrix((stored.data, places), stored.shape, float)
    main(globals()[name], counts, *map(float, numbers))
