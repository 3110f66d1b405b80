"""Changing the documents that a corpus has: correcting, removing and compacting them."""
