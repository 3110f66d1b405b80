"""``"auto"``: choose λ, and then c, by masked words in held-out documents."""

import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.corpus import tile_rows
from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine.tasks import add_up, task, tasks_over
from dask_apm.fitting.choice import RobustRule, Trial
from dask_apm.fitting.common import holdout
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.fixed.objective import Choice, Setting, noise_level
from dask_apm.fitting.fixed.parts import Parts, Point
from dask_apm.fitting.fixed.refit import Graphs, Refits
from dask_apm.fitting.fixed.stages import splitter_task
from dask_apm.fitting.poisson.path import SIZE_POWER, describe, run_trial
from dask_apm.fitting.poisson.problem import Problem
from dask_apm.options import Annealing
from dask_apm.storage.location import Location

_LENGTH_SCALES = (0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
_USUAL_SCALE = 2.0
_FIRST_PENALTY = 16  # times the noise level
_ACCURACY = 0.01
# The constants only split the held-out documents, and may be rough.
_CHAINS, _SWEEPS = 4, 32


class _Sample(NamedTuple):
    point: Point
    held_out: WorkingCopy


def choose_setting(
    problem: Problem, point: Point, refits: Refits, folder: Location, progress: Progress
) -> Choice:
    """Where no document can be spared, the noise level and the usual c stand in."""
    options, parts = problem.options, point.parts
    penalty, scale = options.penalty, options.length_scale
    setting = Setting(
        noise_level(point.sums) if isinstance(penalty, str) else penalty,
        _USUAL_SCALE if isinstance(scale, str) else scale,
    )
    if "auto" not in (penalty, scale):
        return Choice(setting, [])
    progress.phase("choosing the penalty")
    fraction = holdout.sample_fraction(problem)
    sampled = tasks_over(sample_parts, parts.tiles, parts, fraction, options.seed)
    drawn = task(split_sample, parts, options.seed, folder, *sampled)
    if (sample := refits.runner.compute([drawn])[0]) is None:
        return Choice(setting, [])

    annealing = Annealing(_CHAINS, _SWEEPS, options.seed) if options.n_topics > 1 else None
    rough = replace(refits, accuracy=_ACCURACY, annealing=annealing)
    search = _Search(sample, fraction**SIZE_POWER, rough, folder, progress)
    best = search.walk_penalties(setting) if penalty == "auto" else search.attempt(setting, None)
    if scale == "auto":
        best = search.walk_scales(best)
    steps = [{**one.step, "chosen": one is best} for one in search.tried]
    return Choice(best.setting, steps)


class _Attempt(NamedTuple):
    setting: Setting
    graphs: Graphs
    trial: Trial
    step: dict[str, Any]


@dataclass(frozen=True)
class _Search:
    sample: _Sample
    shrinkage: float  # from the sample's λ to the corpus's, in which all settings are stated
    refits: Refits
    folder: Location
    progress: Progress
    tried: list[_Attempt] = field(default_factory=list)

    def walk_penalties(self, setting: Setting) -> _Attempt:
        rule = RobustRule(setting.penalty, int(self.sample.point.sums.holders.sum()))
        last = self.attempt(setting._replace(penalty=_FIRST_PENALTY * setting.penalty), None)
        while not rule.is_done(trials := [one.trial for one in self.tried]):
            penalty = last.setting.penalty / rule.stride(last.trial)
            last = self.attempt(setting._replace(penalty=penalty), last)
        return self.tried[rule.choose(trials)]

    def walk_scales(self, usual: _Attempt) -> _Attempt:
        """Step away from the usual c for as long as that helps: downwards, or else upwards."""
        at, best = _LENGTH_SCALES.index(_USUAL_SCALE), usual
        for scales in (_LENGTH_SCALES[at - 1 :: -1], _LENGTH_SCALES[at + 1 :]):
            for scale in scales:
                other = self.attempt(best.setting._replace(length_scale=scale), best)
                if other.trial.surprise.mean() >= best.trial.surprise.mean():
                    break
                best = other
            if best is not usual:
                break
        return best

    def attempt(self, setting: Setting, start: _Attempt | None) -> _Attempt:
        (point, held_out), options = self.sample, self.refits.options
        began, folder = time.perf_counter(), self.folder / "graphs" / len(self.tried)
        on_sample = setting._replace(penalty=setting.penalty / self.shrinkage)
        graphs = self.refits.run(point, on_sample, start.graphs if start else Graphs([]), folder)
        splitter, size = splitter_task(options.model, graphs), graphs.n_coefficients
        trial = run_trial(
            setting.penalty, size, splitter, held_out, options.seed, self.refits.runner
        )
        step = describe(trial, time.perf_counter() - began)
        self.progress.say(
            f"penalty {setting.penalty:.3g}, length scale {setting.length_scale:g}: {size:,} "
            f"coefficients, held-out masked perplexity {step.masked_perplexity:,.1f}"
        )
        self.tried.append(_Attempt(setting, graphs, trial, setting._asdict() | step._asdict()))
        return self.tried[-1]


def sample_parts(tile: int, parts: Parts, fraction: float, seed: int) -> sp.csr_array:
    held = parts.read(tile)
    return held[holdout.sample_rows(np.diff(held.indptr) > 0, fraction, seed, tile)]


def split_sample(parts: Parts, seed: int, folder: Location, *tiles: sp.csr_array) -> _Sample | None:
    sampled = sp.vstack(tiles, format="csr")
    drawn = holdout.hold_out(parts.whole(sampled), seed, folder)
    if drawn is None:
        return None
    fitted, held_out = sampled[drawn[0]], drawn[1]
    ranges = tile_rows(fitted.shape[0], fitted.nnz)
    copy = parts._replace(location=folder / "parts", n_tiles=len(ranges))
    sums = [copy.write(tile, fitted[rows.start : rows.stop]) for tile, rows in enumerate(ranges)]
    return _Sample(Point(copy, add_up(*sums)), held_out)
