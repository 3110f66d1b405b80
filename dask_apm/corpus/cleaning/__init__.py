"""The cleaning options: what they learn from a sample, and how they then count any text."""
