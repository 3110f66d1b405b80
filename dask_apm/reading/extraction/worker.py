"""A process that is sent the bytes of one file after another, and answers each with its text."""

import os
import pickle
import signal
import sys
import threading
import time
from typing import NamedTuple

import psutil

from dask_apm.errors import InputError, TooLargeError

MAX_MEMORY = 10**9
#: The status with which the process ends when a file needs more.
OUT_OF_MEMORY = 77


class Extracted(NamedTuple):
    text: str | None
    remark: str = ""  # It follows the file's name, and says why there is no text or not all of it.
    limit: str = ""  # that the file is past


def extract(kind: str, content: bytes, drops_heads: bool) -> Extracted:
    from dask_apm.reading.extraction.pdf import pdf_text  # PDFium stays out of the caller.
    from dask_apm.reading.extraction.word import word_text

    try:
        if kind == "pdf":
            return Extracted(*pdf_text(content, drops_heads=drops_heads))
        return Extracted(word_text(content))
    except TooLargeError as error:
        return Extracted(None, limit=str(error))
    except InputError as error:
        return Extracted(None, str(error))


def _watch_memory() -> None:
    """A small PDF may unpack to gigabytes, inside a call that cannot be interrupted."""
    while psutil.Process().memory_info().rss < MAX_MEMORY:
        time.sleep(0.05)
    os._exit(OUT_OF_MEMORY)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It is the caller that must stop it.
    threading.Thread(target=_watch_memory, daemon=True).start()
    while True:  # It ends with an error when the caller has left.
        pickle.dump(tuple(extract(*pickle.load(sys.stdin.buffer))), sys.stdout.buffer)
        sys.stdout.flush()
