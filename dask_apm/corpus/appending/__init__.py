"""Adding documents to a corpus, so that nothing is stored twice."""
