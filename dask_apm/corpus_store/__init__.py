"""The corpus store: its documents on disk, views of them, and the ways in which they change.

A corpus is a manifest that lists `segments` of documents, and a `ledger` of totals. `ingesting`
makes one and appends to it. Corrections and removals write again only the segments that they touch.
A selection is a manifest in memory that lists the chosen rows of each segment, so whatever reads
tiles reads it like any corpus. docs/stores.md lays the format out.
"""
