"""What ``--where`` makes of a command's documents."""

from argparse import Namespace
from typing import Any

from dask_apm.api.corpus import open_corpus
from dask_apm.errors import InputError


def selected(source: Any, args: Namespace) -> Any:
    """Without the flag, `source` as it is. With it, `source` must be a corpus store."""
    if args.where is None:
        return source
    if source is None:
        raise InputError("--where selects documents, and no corpus is given")
    return open_corpus(source, storage_options=args.storage_options).where(args.where)
