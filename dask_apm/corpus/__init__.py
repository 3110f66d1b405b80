"""The corpus store, the readers that fill it and the working copy of a fit."""
