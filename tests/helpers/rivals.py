"""Another writer that comes in at a chosen moment."""


def meanwhile(monkeypatch, owner, name, rival):
    """Run `rival` once, when the first call of that function is about to begin."""
    function, waiting = getattr(owner, name), [rival]

    def delayed(*given):
        try:
            first = waiting.pop()
        except IndexError:
            return function(*given)
        first()
        return function(*given)

    monkeypatch.setattr(owner, name, delayed)
