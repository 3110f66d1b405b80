"""Invented prose, in which no sentence and no pair of words recurs by chance."""

import itertools
import random

FILLERS = ["".join(parts) for parts in itertools.product("bdgkvz", "aiou", "lmr", "aiou", "qx")]


def sentences(n, seed=0, length=8):
    rng = random.Random(seed)
    return [" ".join(rng.sample(FILLERS, length)).capitalize() + "." for _ in range(n)]


def around(inserts, seed=0):
    """Each inside a sentence of its own."""
    before, after = (sentences(len(inserts), seed + offset, 4) for offset in (100, 200))
    return [
        f"{a[:-1]} {insert} {b.lower()}"
        for a, insert, b in zip(before, inserts, after, strict=True)
    ]


def without_fillers(bags):
    return [{word: n for word, n in bag.items() if word not in FILLERS} for bag in bags]
