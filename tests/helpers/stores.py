"""Comparing two models by what they store, which is much quicker than building their datasets."""


def assert_identical(left, right):
    """The same arrays, byte for byte, by way of the same objectives."""
    assert _files(left) == _files(right)
    assert left.history.objective.equals(right.history.objective)


def _files(model):
    data = model._stored.data
    return {name: (data / name).read() for name in data.files()}
