"""Regressing the topics' prevalence on kept columns.

The weights are read tile by tile, on threads or a cluster, with the same result. Your process holds
the used columns and their sparse design matrix, since knots and levels depend on all the documents.

The plot shows at most 100 topics, and a category's 30 commonest levels. It averages over 1,000
evenly spaced documents if the other columns have more combinations than that.
"""
