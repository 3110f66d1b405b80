"""What argparse should do otherwise than by default."""

import argparse
import sys
from argparse import ArgumentParser
from typing import Any, NoReturn


class _OneValue(argparse.Action):
    """The last one counts, so that a script can overrule its own defaults, but not in silence."""

    def __call__(
        self, parser: Any, namespace: Any, value: Any, option_string: str | None = None
    ) -> None:
        if option_string and parser.given.setdefault(option_string, value) != value:
            # Without the values, which may be secrets.
            message = f"{option_string} is given more than once, and only the last counts"
            print(f"dask-apm: warning: {message}", file=sys.stderr)
        setattr(namespace, self.dest, value)


class AllConditions(argparse.Action):
    """Each must hold. If only the last counted, a removal would take more than was meant."""

    def __call__(
        self, parser: Any, namespace: Any, value: Any, option_string: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, value if earlier is None else f"({earlier}) and ({value})")


class NamedLists(argparse.Action):
    """Gathers ``name=a,b`` into a dict, in the order given."""

    def __call__(
        self, parser: Any, namespace: Any, value: Any, option_string: str | None = None
    ) -> None:
        earlier, (name, sign, items) = getattr(namespace, self.dest) or {}, value.partition("=")
        if not sign:
            parser.error(f"{option_string} takes {self.metavar}, got {value!r:.80}")
        if name in earlier:
            items = f"{earlier[name]},{items}"
        setattr(namespace, self.dest, earlier | {name: items})


class Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when another flag is added.
        super().__init__(allow_abbrev=False, **settings)
        self.given: dict[str, Any] = {}
        self.register("action", None, _OneValue)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")
