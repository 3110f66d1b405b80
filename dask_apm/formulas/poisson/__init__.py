"""The formulas of APM and of the mixture of Poisson MRFs."""
