"""Fitting APM and the mixture of Poisson MRFs: a Φ step and a W step, in turn."""
