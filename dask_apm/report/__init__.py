"""Corpora and models, shown to people."""
