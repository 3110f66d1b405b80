"""The L1 Poisson regressions, one for each word, that every model with edges is fitted by."""
