"""What each model is: its objective, its start and its rule for the penalty.

A model stores the name of its formula, so that it keeps its meaning when a default improves. A
released formula is never edited, and neither are the pieces that it uses: add another.
"""
