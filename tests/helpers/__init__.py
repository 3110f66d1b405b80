"""What the tests share. Nothing here is a test."""

from functools import partial
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

#: For a case of a test that `make test` leaves to `make test-all`.
slow = partial(pytest.param, marks=pytest.mark.slow)
