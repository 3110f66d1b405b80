"""What cleaning did to a corpus, for people to read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from dask_apm.corpus.cleaning.settings import Cleaning

_TYPES = {"rule": str, "text": str, "n_documents": "int64"}


def cleaning_table(corpus: Mapping[str, Any]) -> pd.DataFrame:
    """From a corpus's manifest, or what a model holds of it. Each rule's commonest come first."""
    settings = _settings(corpus)
    entries = zip(settings.entries, settings.n_documents, strict=False)
    rows = [(rule, text, n) for (rule, text), n in entries if n]
    if n_duplicates := corpus.get("n_duplicates"):
        rows.insert(0, ("duplicate", "documents that repeat an earlier one", n_duplicates))
    rules = list(dict.fromkeys(rule for rule, _, _ in rows))
    rows.sort(key=lambda row: (rules.index(row[0]), -row[2]))
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


def cleaning_options(corpus: Mapping[str, Any]) -> dict[str, str]:
    """Empty if all are off."""
    if (settings := _settings(corpus)) == Cleaning():
        return {}
    options = {name: getattr(settings, name) for name in ("boilerplate", "numbers", "phrases")}
    return options | {"lemmas": ",".join(settings.lemmas) or "none"}


def _settings(corpus: Mapping[str, Any]) -> Cleaning:
    return Cleaning(**(corpus.get("tokenizer") or {}).get("cleaning", {}))
