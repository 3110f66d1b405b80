"""A cache of compiled kernels that cannot be written or read, or that unlike CPUs share."""

import os
import shutil
import subprocess
import sys

import numba
import pytest
from helpers.disks import full_disk

from dask_apm.kernels.jit import awaits_caching, kernel


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.core.config.reload_config()
    yield tmp_path / "cache"
    monkeypatch.undo()
    numba.core.config.reload_config()


def new_kernel():
    """As a new process would have it, with nothing compiled."""

    def halved(number):
        return number / 2

    return kernel(halved)


def is_loaded(number):
    halved = new_kernel()
    assert halved(number) == number / 2
    return bool(halved.stats.cache_hits)


def test_a_full_disk(folder):
    with full_disk(10):
        assert not is_loaded(3)
    assert not [path for path in folder.rglob("*") if path.is_file()]
    assert [is_loaded(3), is_loaded(3)] == [False, True]


def test_a_folder_that_can_no_longer_be_written(folder):
    halved = new_kernel()
    shutil.rmtree(folder)
    folder.touch()  # Permissions would not stop root.
    assert halved(3) == 1.5


def with_other_machine_code(content):
    """Still a good pickle."""
    start = content.index(b"\x7fELF" if sys.platform == "linux" else b"halved")
    return content[:start] + bytes(200) + content[start + 200 :]


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        ("*.nbi", lambda content: b""),
        ("*.nbi", lambda content: content[:-20]),
        ("*.nbc", lambda content: content[: len(content) // 2]),
        ("*.nbc", lambda content: b"x" * 99),
        ("*.nbc", with_other_machine_code),
    ],
)
def test_a_damaged_file_is_replaced(folder, files, damage):
    assert not is_loaded(3)
    (path,) = folder.rglob(files)
    path.write_bytes(damage(path.read_bytes()))
    assert [is_loaded(3), is_loaded(3)] == [False, True]


def test_a_save_that_fails_midway_leaves_no_code_for_other_types(folder):
    assert not is_loaded(3)
    (index,) = folder.rglob("*.nbi")
    room = index.stat().st_size + 200
    index.unlink()
    with full_disk(room):
        assert not is_loaded(0.5)
    assert index.exists()
    assert not is_loaded(0.5)


@pytest.mark.slow
def test_unlike_cpus_share_no_file(folder):
    script = "import test_cache; print(test_cache.is_loaded(3))"
    plain = {name: value for name, value in os.environ.items() if "NUMBA_CPU" not in name}
    plain["PYTHONPATH"] = os.pathsep.join(sys.path)
    generic = {"NUMBA_CPU_NAME": "generic"}
    said = [
        subprocess.check_output([sys.executable, "-c", script], env=plain | cpu, text=True).strip()
        for cpu in ({}, generic, generic)
    ]
    assert said == ["False", "False", "True"]
    assert len(list(folder.rglob("*.nbi"))) == 2


def test_another_process_can_tell_that_a_kernel_is_cached(folder):
    assert awaits_caching(new_kernel())
    new_kernel()(3)
    assert not awaits_caching(new_kernel())
