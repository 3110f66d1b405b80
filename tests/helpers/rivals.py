"""Another writer that comes in at a chosen moment."""

import re

from dask_apm.storage.location import Location


def meanwhile(monkeypatch, owner, name, rival):
    """Run `rival` once, when the first call of that function is about to begin."""
    function, waiting = getattr(owner, name), [rival]

    def delayed(*given, **named):
        try:
            first = waiting.pop()
        except IndexError:
            return function(*given, **named)
        first()
        return function(*given, **named)

    monkeypatch.setattr(owner, name, delayed)


def before_manifests(monkeypatch, function):
    """Call it whenever a writer has made its last checks, and is about to create its manifest."""
    create = Location.create

    def delayed(file, *given, **named):
        if re.search(r"manifests/\d+/zarr.json$", file.url):
            function()
        return create(file, *given, **named)

    monkeypatch.setattr(Location, "create", delayed)


def at_the_last_moment(monkeypatch, rival):
    """Run `rival` once, just before the next manifest is created."""
    waiting = [rival]
    before_manifests(monkeypatch, lambda: waiting and waiting.pop()())
