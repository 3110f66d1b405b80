"""What argparse should do otherwise than by default."""

import argparse
from argparse import ArgumentParser
from typing import Any, NoReturn


class _OneValue(argparse.Action):
    """Of two values for one flag, either could be the one that was meant."""

    def __call__(
        self, parser: Any, namespace: Any, value: Any, option_string: str | None = None
    ) -> None:
        if option_string and parser.given.setdefault(self.dest, value) != value:
            # Without the values, which may be secrets.
            parser.error(f"{option_string} is given more than once, with different values")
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
