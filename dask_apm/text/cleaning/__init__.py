"""The cleaning options: what they learn from a sample, and how they then count any text.

`learning` fills in the `settings` once, with the lines that `recurring` finds, and with `phrases`
and `lemmas`. A `Cleaner` applies them: it takes off the frame of `mail`, makes `streams` of the
texts, drops `boilerplate`, looks up each distinct token, joins phrases and counts.
"""
