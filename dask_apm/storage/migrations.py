"""Reading the stores of earlier releases as if this one had written them.

A manifest is migrated in memory whenever it is opened, and a store itself changes when its next
version is committed. No array is ever migrated. So these stay absent from a model's topics, and
readers do without them: in format 1, `relevant_words` and the evidence with its
`n_supported_edges`; in format 2, `chance_edges`, whose absence marks evidence of an earlier test.
"""

from collections.abc import Mapping, Sequence
from typing import Any

#: What the manifest of a corpus has gained since format 1. Each is null where it does not apply.
_LATER_CORPUS_FIELDS = (
    *("split", "n_sources", "path_pattern", "n_duplicates", "column_names"),
    *("n_removed", "n_corrected", "cluster_column"),
)
_LATER_FACTS_OF_CORPUS = ("split", "n_duplicates", "n_removed", "n_corrected", "where")
_LATER_WORD_LISTS = ("words_entered", "words_left", "rising_words", "falling_words")
#: The places of the rules for headers, quotations and notices in the cleaning's `n_documents`.
_RELAXED_RULES = (0, 1, 4)


def migrated(manifest: dict[str, Any], kind: str) -> dict[str, Any]:
    """It goes by the fields and not by the format, since a later version may have copied them."""
    if kind == "corpus":
        return _corpus(manifest, manifest["metadata"], _LATER_CORPUS_FIELDS)
    manifest = _filled(manifest, {"has_prior": False})
    if "data" in (fitted := manifest["corpus"]):  # A model from parameters has no corpus store.
        manifest["corpus"] = _corpus(fitted, manifest["metadata"], _LATER_FACTS_OF_CORPUS)
    if changes := manifest["changes"]:
        # Format 1 had no test of the edges, and format 2 no words of the whole model.
        absent = {name: list[str]() for name in _LATER_WORD_LISTS} | {"untested": ["old", "new"]}
        manifest["changes"] = _filled(changes, absent)
    return manifest


def _corpus(facts: dict[str, Any], columns: list[Any], nulls: Sequence[str]) -> dict[str, Any]:
    """`facts` are a corpus's manifest, or what a model holds of one."""
    # Before format 3, the only clusters that a store knew of were the texts of its passages.
    source = next((column["name"] for column in columns if column.get("is_source")), None)
    derived = {"origin": facts["data"][0], "cluster_column": source}
    facts = _filled(facts, dict.fromkeys(nulls) | derived)
    # A checksum that is a number was of the function's bytecode, and compares with no other.
    rules = facts["tokenizer"] or {}
    if "function" in rules and not isinstance(rules.get("function_checksum"), str):
        facts["tokenizer"] = rules | {"function_checksum": None}
    return facts


def _filled(stored: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return stored | {name: value for name, value in defaults.items() if name not in stored}


def had_stricter_rules(corpus: Mapping[str, Any]) -> bool:
    """Before format 3, the rules for mail and for notices dropped some text that now stays.

    Such a corpus is known, in any later version, by not having measured what it dropped.
    """
    cleaning = (corpus["tokenizer"] or {}).get("cleaning")
    if not cleaning or cleaning.get("n_characters_read"):
        return False
    return any(n for rule, n in enumerate(cleaning["n_documents"]) if rule in _RELAXED_RULES)


def may_keep_lost_text(corpus: Mapping[str, Any]) -> bool:
    """Before format 3, a compaction left what cleaning had learnt from removed text."""
    return bool(corpus["format_version"] < 3 and (corpus["n_removed"] or corpus["n_corrected"]))
