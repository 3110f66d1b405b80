"""What each model is: its objective, its start, its rule for the penalty and its strength.

A model stores the name of its formula, so that it keeps its meaning when a default improves. A
released formula is never edited, and neither are the pieces that it uses: add another.
"""
