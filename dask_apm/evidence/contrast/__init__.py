"""How each group of documents differs from the rest. docs/evidence.md gives the method."""
