"""The public functions and classes. They check their arguments and delegate."""

#: The module in this folder that defines each of them.
HOMES = {
    **dict.fromkeys(["Corpus", "compact", "ingest", "open_corpus", "remove"], "corpus"),
    **dict.fromkeys(["Model", "open_model"], "model"),
    **dict.fromkeys(["coherence", "evocation", "pseudo_likelihood", "word_prediction"], "evaluate"),
    **dict.fromkeys(["exact_probabilities", "log_partition", "perplexity"], "evaluate"),
    **dict.fromkeys(["choose_topics", "fit", "refit"], "fit"),
    **dict.fromkeys(["contrast", "effects", "prevalence"], "groups"),
    **{name: name for name in ("compare", "explore")},
    "from_parameters": "given",
}
