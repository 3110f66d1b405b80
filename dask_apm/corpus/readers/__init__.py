"""A reader for each kind of source. `sources.open_source` chooses among them."""
