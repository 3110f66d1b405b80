"""How each group of documents differs from the rest, in its edges and its words."""
