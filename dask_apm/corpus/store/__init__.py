"""The corpus store: its segments, its ledger and its kept columns, and views of them."""
