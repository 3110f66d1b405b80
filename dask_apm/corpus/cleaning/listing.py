"""What cleaning did to a corpus, for people to read."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from dask_apm.corpus.cleaning.settings import FIXED_RULES, Cleaning

_TYPES = {"rule": str, "text": str, "n_documents": "int64", "share": float}


def cleaning_table(corpus: Mapping[str, Any]) -> pd.DataFrame:
    """From a corpus's manifest, or what a model holds of it. Each rule's commonest come first."""
    settings = _settings(corpus)
    entries = zip(settings.entries, settings.n_documents, _shares(settings), strict=False)
    rows = [(rule, text or "(withheld)", n, share) for (rule, text), n, share in entries if n]
    if n_duplicates := corpus.get("n_duplicates"):
        rows.insert(0, ("duplicate", "documents that repeat an earlier one", n_duplicates, None))
    rules = list(dict.fromkeys(row[0] for row in rows))
    rows.sort(key=lambda row: (rules.index(row[0]), -row[2]))
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


def dropped_shares(corpus: Mapping[str, Any]) -> dict[str, float]:
    """The share of the characters that each rule dropped, the largest first."""
    settings, totals = _settings(corpus), defaultdict[str, float](float)
    for (rule, _), share in zip(settings.entries, _shares(settings), strict=False):
        totals[rule] += share or 0
    return {rule: own for rule, own in sorted(totals.items(), key=lambda own: -own[1]) if own}


def dropped_note(shares: Mapping[str, float]) -> str:
    rules = ", ".join(f"{rule} {_percent(share)}" for rule, share in shares.items())
    return f"{_percent(sum(shares.values()))} of the text ({rules})"


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.{int(0 < share < 0.095)}%}"


def _shares(settings: Cleaning) -> list[float | None]:
    """Stores before format 3 did not measure them."""
    if not settings.n_characters_read:
        return [None] * len(settings.n_documents)
    return [own / settings.n_characters_read for own in settings.n_characters]


def cleaning_options(corpus: Mapping[str, Any]) -> dict[str, str]:
    """Empty if all are off."""
    if (settings := _settings(corpus)) == Cleaning():
        return {}
    options = {name: getattr(settings, name) for name in ("boilerplate", "numbers", "phrases")}
    return options | {"lemmas": ",".join(settings.lemmas) or "none"}


def had_stricter_rules(corpus: Mapping[str, Any]) -> bool:
    """Before format 3, the rules for mail and for notices dropped some text that now stays."""
    settings = _settings(corpus)
    found = dict(zip(FIXED_RULES, settings.n_documents, strict=False))
    changed = "header", "quotation", "copyright"
    return not settings.n_characters_read and any(map(found.get, changed))


def _settings(corpus: Mapping[str, Any]) -> Cleaning:
    return Cleaning(**(corpus.get("tokenizer") or {}).get("cleaning", {}))
