"""Reading the manifests of earlier formats as if they had been written in the current one.

This happens in memory. A store itself changes when its next version is committed. No array is ever
migrated: what an earlier format lacks is marked as absent, and readers go by those marks.
"""

from typing import Any

#: What the manifest of a corpus has gained since format 1. Each is null where it does not apply.
LATER_CORPUS_FIELDS = (
    *("split", "n_sources", "path_pattern", "n_duplicates", "column_names"),
    *("n_removed", "n_corrected", "cluster_column"),
)


def migrated(manifest: dict[str, Any], kind: str) -> dict[str, Any]:
    # Before format 3, the only clusters that a store knew of were the texts of its passages.
    texts = next((own["name"] for own in manifest["metadata"] if own.get("is_source")), None)
    if kind == "corpus":
        absent = dict.fromkeys(LATER_CORPUS_FIELDS) | {"cluster_column": texts}
        return absent | {"origin": manifest["data"][0]} | manifest
    fitted = manifest["corpus"]
    if "data" in fitted:  # A model from parameters has no corpus store.
        fitted = {"origin": fitted["data"][0], "cluster_column": texts} | fitted
    return manifest | {"corpus": fitted}
