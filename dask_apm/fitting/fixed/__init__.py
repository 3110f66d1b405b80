"""Fitting the fixed-length models: fit each topic to its parts, then move the documents.

The state is each document's parts, a sparse matrix by tile. A Φ step is one graph: the same
regressions over topics and word blocks, then each topic's repair, then its AIS chains. The moves
map over tiles.

- `annealing.py`: Up to 64 lengths share their proposals and run in vector lanes, so one pass over a
  word's neighbors serves them all.
- `gibbs.py`: A token's coming and going multiplies only its neighbors' odds.
- `splits.py`: Each word's field is kept up to date, and only a topic that holds the word is tried
  as the giver.
- `modes.py`: Most climbs stay within one word's 31 strongest neighbors.
"""
