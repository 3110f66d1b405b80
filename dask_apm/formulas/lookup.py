"""Finding a formula, which is the ``FORMULA`` of a module in its family's folder."""

import functools
import importlib
import pkgutil
from typing import Any

from dask_apm.errors import StoreError
from dask_apm.formulas import fixed, poisson
from dask_apm.options import FIXED_LENGTH_MODELS, VARIANTS, Options, one_of


@functools.cache
def formula_named(name: str, kind: str) -> Any:
    """The one that a stored model of this kind names, whether or not a variant still fits it."""
    family = fixed if kind in FIXED_LENGTH_MODELS else poisson
    modules = pkgutil.iter_modules(family.__path__, f"{family.__name__}.")
    formulas = (
        getattr(importlib.import_module(module.name), "FORMULA", None) for module in modules
    )
    if not (found := [formula for formula in formulas if formula and formula.name == name]):
        raise StoreError(f"the model uses the formula {name!r}: upgrade dask_apm")
    if len(found) > 1:
        raise RuntimeError(f"{len(found)} modules of {family.__name__} name their formula {name!r}")
    return found[0]


def formula_for(options: Options) -> Any:
    """The one that a new fit takes."""
    for_poisson, for_fixed = VARIANTS[one_of("variant", options.variant, VARIANTS)]
    is_fixed = options.model in FIXED_LENGTH_MODELS
    return formula_named(for_fixed if is_fixed else for_poisson, options.model)
