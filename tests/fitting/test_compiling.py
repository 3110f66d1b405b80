"""What a first fit says, and the process that helps it to compile."""

import subprocess
import sys

import numba
import pytest
from helpers.subjects import blended_corpus

import dask_apm
from dask_apm.engine import Runner
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs import compiling
from dask_apm.kernels import rehearsal


def compile_one(module):
    def halved(number):
        return number / 2

    halved.__module__ = module
    numba.njit(halved)(1)


def test_one_line_tells_of_the_kernels_and_none_of_other_code(capsys):
    with report_progress(1, enabled=True) as progress, compiling.announce_compilation(progress):
        compile_one(__name__)
        assert not capsys.readouterr().err
        compile_one("dask_apm.kernels.vectors")
        compile_one("dask_apm.kernels.vectors")
    (line,) = capsys.readouterr().err.splitlines()
    assert "Compiling" in line
    assert "NUMBA_CACHE_DIR" in line  # These have no cache.


def test_the_helper_compiles_for_the_types_that_a_fit_has():
    dask_apm.fit(blended_corpus(6)[0], 6, tol=1)
    modules = [module for name, module in sys.modules.items() if "dask_apm.kernels." in name]
    kernels = {
        value
        for module in modules
        for value in vars(module).values()
        if hasattr(value, "signatures")
    }
    before = {kernel: kernel.signatures for kernel in kernels}
    rehearsal.rehearse()
    assert {kernel: kernel.signatures for kernel in kernels} == before


@pytest.fixture
def helpers(monkeypatch):
    """Those that are started, with a cache that seems to be empty."""
    started, start = [], subprocess.Popen

    def noted(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(compiling, "awaits_caching", lambda _: True)
    monkeypatch.setattr(subprocess, "Popen", noted)
    return started


def test_one_helper_runs_and_does_not_outlive_the_work(helpers):
    runner = Runner(threads=2)
    with pytest.raises(KeyError), compiling.compile_ahead(runner), compiling.compile_ahead(runner):
        raise KeyError
    (helper,) = helpers
    assert helper.returncode is not None


@pytest.mark.slow
def test_the_helper_finds_the_package_and_succeeds(helpers, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(1)")
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    monkeypatch.chdir(tmp_path)
    with compiling.compile_ahead(Runner(threads=2)):
        assert helpers[0].wait() == 0


@pytest.mark.parametrize("runner", [Runner(threads=1), Runner(memory=10**8, threads=2)])
def test_no_helper_without_a_core_and_memory_to_spare(helpers, runner):
    with compiling.compile_ahead(runner):
        assert not helpers
