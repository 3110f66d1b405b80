"""Finding a formula, which is the ``FORMULA`` of a module in its family's folder."""

import functools
import importlib
import pkgutil
from typing import Any

from dask_apm.errors import StoreError
from dask_apm.formulas import fixed, poisson
from dask_apm.options import FIXED_LENGTH_MODELS, VARIANTS, Options


@functools.cache
def formula_named(name: str, kind: str) -> Any:
    """The one that a stored model of this kind names, whether or not a variant still fits it."""
    family = fixed if kind in FIXED_LENGTH_MODELS else poisson
    for module in pkgutil.iter_modules(family.__path__, f"{family.__name__}."):
        formula = getattr(importlib.import_module(module.name), "FORMULA", None)
        if formula and formula.name == name:
            return formula
    raise StoreError(f"the model uses the formula {name!r}: upgrade dask_apm")


def formula_for(options: Options) -> Any:
    """The one that a new fit takes."""
    for_poisson, for_fixed = VARIANTS[options.variant]
    is_fixed = options.model in FIXED_LENGTH_MODELS
    return formula_named(for_fixed if is_fixed else for_poisson, options.model)
