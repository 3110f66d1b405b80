"""Tests of what a model says: of its edges, and of how groups of documents differ."""
