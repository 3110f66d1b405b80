"""An interruption reaches the caller as one, wherever it lands."""

import os
import shutil
import signal

import pytest

from dask_apm.engine.signals import tidy_on_sigterm


@pytest.mark.parametrize(
    ("number", "kind"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_an_error_that_a_signal_causes_does_not_replace_it(number, kind):
    @tidy_on_sigterm()
    def close_twice():
        descriptor = os.open(os.devnull, os.O_RDONLY)
        try:
            os.close(descriptor)
            signal.raise_signal(number)
        finally:
            try:
                os.close(descriptor)  # As `shutil.rmtree` does if the signal lands there.
            except OSError as error:
                error.add_note("The same call resumes")
                raise

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    try:
        with pytest.raises(kind, match="The same call resumes"):
            close_twice()
    finally:
        signal.signal(signal.SIGINT, before)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_error_stays_one_in_a_call_that_is_made_after_an_interruption(tmp_path):
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(FileNotFoundError), tidy_on_sigterm():
            shutil.rmtree(tmp_path / "absent")
