"""The ``dask-apm`` command: arguments in, text or JSON out, and mistakes in one line."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from dask_apm.cli.arguments import for_command, parse
from dask_apm.errors import Error
from dask_apm.report.escapes import printable


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some word's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(arguments)

    def advise(message: str) -> None:
        _say(for_command(message, args.command))

    try:
        from dask_apm.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: advise(f"warning: {message}")
            result = commands.run(args)
        print(result.as_json() if args.json else result.text, flush=True)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError) as error:
        advise(_with_notes(f"error: {error}", error))
        return 2
    except MemoryError as error:
        _say(f"error: out of memory. {error}")
        return 1
    except KeyboardInterrupt as error:
        _say(_with_notes("interrupted", error))
        return 130
    except SystemExit as error:
        _say(_with_notes("terminated", error))
        raise
    return 0


def _with_notes(message: str, error: BaseException) -> str:
    return ". ".join([message, *getattr(error, "__notes__", ())])


def _say(message: str) -> None:
    print("dask-apm:", *map(printable, message.splitlines()), file=sys.stderr)
