"""Writing a source as the first documents of a corpus."""
