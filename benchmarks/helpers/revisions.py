"""The package as it was at a git revision, to be measured beside this one."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path


def extract(revision, folder):
    command = ["git", "archive", revision, "dask_apm"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return str(folder)


def package_in(folder):
    """In a new process, whose helpers have imported the installed one. None gives that one."""
    if folder:
        sys.path.insert(0, folder)
        del sys.modules["dask_apm"]
    import dask_apm

    return dask_apm
