"""Corpora: their store, the rules for text, and the ways in which documents get there."""
