"""Scores of a fitted model: evocation, masked words, pseudo-likelihood and coherence."""
