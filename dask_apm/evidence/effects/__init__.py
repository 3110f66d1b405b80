"""Regressing the topics' prevalence on kept columns."""
