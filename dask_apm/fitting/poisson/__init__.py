"""Fitting APM and the mixture of Poisson MRFs: a Φ step and a W step, in turn.

`next_steps` in `fitting/poisson/policy.py` is the solver's whole policy. It is a pure function from
the gains so far to the next alternation's accuracies, momentum and kind of search, and its
constants stand beside it with their reasons. `alternation.py` only runs the step that it is given.

From the fifth alternation on, a robust `"apm"` fit extrapolates once an alternation gains more than
half of what the one before did: the Φ step uses W + β(W − W_previous), clipped to the simplex, with
β growing from 0.5 to 0.9. An extrapolation that would raise the objective is replaced by a plain
alternation, and only a plain one can end the fit.

The W step is Newton's method on the simplex, with pairwise moves for the direction. It keeps the
topics' rows from one document to the next, and puts back only what a document changed. Both steps
use the polynomial `exp` in `kernels/vectors.py`, because numba does not vectorise numpy's.
"""
