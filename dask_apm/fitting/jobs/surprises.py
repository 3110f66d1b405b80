"""What suggests that a re-fit was given the wrong corpus."""

from typing import Any

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.text.functions import other_function
from dask_apm.corpus.withholding import with_hashed_lines, without_unused_words
from dask_apm.topics.recognition import Known, is_same_store
from dask_apm.topics.store import StoredModel

_NOT_COMPARED = (
    *("n_documents", "n_characters", "n_characters_read", "lines"),
    "dictionary_version",
    "token_stop_words",
    "function",
    "function_checksum",
)
_TOKENIZER = {"method": "tokenizer", "is_turkish": "stop words"}
_CLEANING = {
    **dict.fromkeys(["line_hashes", "subject_hashes"], "boilerplate"),
    **dict.fromkeys(["phrase_names", "phrase_tokens"], "phrases"),
    **dict.fromkeys(["method", "clean", "function_words"], "cleaning"),
    "capitalized": "lemmas",
}


def surprise(model: StoredModel, corpus: StoredCorpus, known: Known) -> str | None:
    """Few documents that are gone from the same store were removed or left out on purpose."""
    n_fitted = sum(model.manifest["tile_sizes"])
    sizes = (
        f"the corpus has {corpus.n_documents:,} documents, and the model was fitted to {n_fitted:,}"
    )
    forgets = "a re-fit forgets those that are not in the corpus"
    fitted = model.manifest["corpus"]
    is_other = "tokenizer" in fitted and not is_same_store(model, corpus)
    if is_other and (rules := _other_rules(fitted, corpus)):
        return (
            f"the corpus has other text rules than the one that was fitted ({', '.join(rules)}), "
            "so the same text gives other words, and the model takes the new rules"
        )
    if 2 * known.n_present < n_fitted:
        return f"{sizes}, of which the corpus lacks {n_fitted - known.n_present:,}; {forgets}"
    if corpus.n_documents < n_fitted and not is_same_store(model, corpus):
        return f"{sizes}; {forgets}"
    return None


def _other_rules(old: dict[str, Any], corpus: StoredCorpus) -> list[str]:
    new = corpus.version.manifest
    if bool(old["tokenizer"]) != bool(new["tokenizer"]):
        return ["one is of text and one of counts"]
    before, whole = _rules(old), _rules(new)
    # A model holds only the phrases and names that its documents have.
    used = _rules(new | {"tokenizer": without_unused_words(corpus)})
    found = [
        key[0] for key in before | whole if before.get(key) not in (whole.get(key), used.get(key))
    ]
    found += ["tokenizer"] * bool(other_function(old["tokenizer"] or {}, new["tokenizer"] or {}))
    return list(dict.fromkeys(found))


def _rules(corpus: dict[str, Any]) -> dict[tuple[str, str], Any]:
    """Each that is in force, by what a user would call it and by its own name."""
    tokenizer: dict[str, Any] = dict(
        with_hashed_lines(corpus["tokenizer"]) or {}, split=corpus.get("split")
    )
    cleaning = tokenizer.pop("cleaning", {})
    return {
        (called.get(name, name.replace("_", " ")), name): value
        for settings, called in ((tokenizer, _TOKENIZER), (cleaning, _CLEANING))
        for name, value in settings.items()
        if value and name not in _NOT_COMPARED
    }
