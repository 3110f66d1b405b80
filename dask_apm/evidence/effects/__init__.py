"""Regressing the topics' prevalence on kept columns. docs/effects.md gives the method."""
