"""The pieces that formulas are put together from."""
