"""What both families of models share: a fit's inputs and result, its holdout and its progress."""
