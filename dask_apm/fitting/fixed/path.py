"""Choosing the penalty and then the length scale, by masked words of held-out documents.

The sample's parts are held at those of the start, so each setting that is tried costs one Φ step.
"""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine.tasks import add_up
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.holdout import SIZE_POWER, Holdout, PathStep, draw_holdout
from dask_apm.fitting.fixed.parts import Allocation, Parts
from dask_apm.fitting.fixed.phi_step import Graphs, PhiStep, Setting
from dask_apm.formulas.pieces.layers import noise_penalty
from dask_apm.formulas.pieces.penalty_rules import Trial
from dask_apm.options import Annealing
from dask_apm.storage.location import Location

# A coarse grid for c, which is searched from its middle.
_LENGTH_SCALES = (0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
_USUAL_SCALE = 2.0
_FIRST_PENALTY = 16  # times the noise penalty
# Per token. A step of the search only has to tell one setting from the next.
_ACCURACY = 0.01
# The constants only split the held-out documents, and may be rough.
_CHAINS, _SWEEPS = 4, 32


def choose_setting(
    context: Context, allocation: Allocation, step: PhiStep
) -> tuple[Setting, list[dict[str, Any]]]:
    """With the rows of the penalty path. If no document can be spared, the usual values serve."""
    (parts, sums), options = allocation, step.options
    penalty, scale = options.penalty, options.length_scale
    noise = noise_penalty(parts.n_words, *sums.held(np.multiply(*sums.noise())))
    setting = Setting(
        noise if isinstance(penalty, str) else penalty,
        _USUAL_SCALE if isinstance(scale, str) else scale,
    )
    if "auto" not in (penalty, scale):
        return setting, []
    folder, keep = context.work / "path", partial(store_parts, parts)
    holdout = draw_holdout(context.problem, step.runner, context.progress, folder, parts.read, keep)
    if holdout is None:
        return setting, []

    annealing = Annealing(_CHAINS, _SWEEPS, options.seed) if options.n_topics > 1 else None
    search = _Search(holdout, replace(step, accuracy=_ACCURACY, annealing=annealing), folder)
    best = search.best_penalty(setting) if penalty == "auto" else search.attempt(setting, None)
    if scale == "auto":
        best = search.best_scale(best)
    return best.setting, [
        attempt.setting._asdict() | PathStep.of(attempt.trial, chosen=attempt is best)._asdict()
        for attempt in search.tried
    ]


class _Attempt(NamedTuple):
    setting: Setting
    graphs: Graphs
    trial: Trial


@dataclass(frozen=True)
class _Search:
    """All settings are stated as they would be used on the whole corpus."""

    holdout: Holdout
    step: PhiStep
    folder: Location
    tried: list[_Attempt] = field(default_factory=list)

    def best_penalty(self, setting: Setting) -> _Attempt:
        n_entries = int(self.holdout.training.sums.holders.sum())
        rule = self.step.formula.penalty_rule(self.step.options, setting.penalty, n_entries)
        last = self.attempt(setting._replace(penalty=_FIRST_PENALTY * setting.penalty), None)
        while not rule.is_done(trials := [attempt.trial for attempt in self.tried]):
            penalty = last.setting.penalty / rule.stride(last.trial)
            last = self.attempt(setting._replace(penalty=penalty), last)
        return self.tried[rule.choose(trials)]

    def best_scale(self, usual: _Attempt) -> _Attempt:
        """Step away from the usual c for as long as that helps: downwards, or else upwards."""
        at, best = _LENGTH_SCALES.index(_USUAL_SCALE), usual
        for scales in (_LENGTH_SCALES[at - 1 :: -1], _LENGTH_SCALES[at + 1 :]):
            for scale in scales:
                other = self.attempt(best.setting._replace(length_scale=scale), best)
                if other.trial.log_loss.mean() >= best.trial.log_loss.mean():
                    break
                best = other
            if best is not usual:
                break
        return best

    def attempt(self, setting: Setting, start: _Attempt | None) -> _Attempt:
        holdout, began = self.holdout, time.perf_counter()
        on_sample = setting._replace(penalty=setting.penalty / holdout.fraction**SIZE_POWER)
        old, folder = start.graphs if start else Graphs([]), self.folder / len(self.tried)
        graphs = self.step.run(holdout.training, on_sample, old, folder)
        splitter, size = graphs.splitter(self.step.options.model), graphs.n_coefficients
        trial = holdout.trial(setting.penalty, size, splitter, began)
        holdout.progress.say(
            f"penalty {setting.penalty:.3g}, length scale {setting.length_scale:g}: {size:,} "
            f"coefficients, held-out masked perplexity {PathStep.of(trial).masked_perplexity:,.1f}"
        )
        self.tried.append(_Attempt(setting, graphs, trial))
        return self.tried[-1]


def store_parts(
    parts: Parts, _counts: sp.csr_array, held: sp.csr_array, tiles: list[range], folder: Location
) -> Allocation:
    copy = parts._replace(location=folder / "parts", n_tiles=len(tiles))
    sums = [copy.write(tile, held[rows.start : rows.stop]) for tile, rows in enumerate(tiles)]
    return Allocation(copy, add_up(*sums))
