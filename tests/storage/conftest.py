import shutil

import pytest
from helpers.kills import refit, start


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    """A folder with a model that is behind its corpus. Tests change only copies of it."""
    folder = tmp_path_factory.mktemp("started")
    start(folder)
    return folder


@pytest.fixture(scope="session")
def refitted(started, tmp_path_factory):
    """What a re-fit of that model gives when nothing disturbs it."""
    return refit(shutil.copytree(started, tmp_path_factory.mktemp("refitted") / "copy"))


@pytest.fixture
def folder(started, tmp_path):
    return shutil.copytree(started, tmp_path / "copy")
