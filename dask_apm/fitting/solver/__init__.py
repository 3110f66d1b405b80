"""The L1 Poisson regressions, one for each word, by which every model with edges is fitted.

`regressions` runs a proximal Newton method on working sets, and `search` finds the edges that join
them. Both see the documents only through `passes`, which add up statistics tile by tile, so their
memory does not depend on the number of documents.
"""
