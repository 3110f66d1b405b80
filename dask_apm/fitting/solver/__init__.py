"""The L1 Poisson regressions, one for each word, that every model with edges is fitted by.

A Φ task runs rounds over its words. Every pass only adds up statistics tile by tile, so its memory
does not depend on the number of documents. Blocks are balanced by the expected cost of their words.
If the plan is split, the driver runs the rounds instead, and each pass is a graph over batches of
words × ranges of documents. If the workers together have room, each range is decoded once, and
stays on the workers that its passes then run on (`solver/designs.py`).

- The rates, in every pass. Kernel: `rates.py`. Why it is fast: Eight words share a vector for their
  nodes and their `exp`.
- The gradient of the candidate edges. Kernel: `gradient.py`. Why it is fast: float32; a block of 5
  topics × 16 words stays in registers down a column.
- Its worst violations. Kernel: `violations.py`. Why it is fast: One comparison clears 16 words, and
  a heap for each word raises its bar.
- Loss, gradient and Hessian on the working sets. Kernel: `statistics.py`. Why it is fast: float64.
  The nodes are worked for eight words at once. 16 edges at a time are spread out by document, and
  each other edge's column is multiplied by them in vector registers.
- The proximal Newton step. Kernel: `newton.py`. Why it is fast: No data; the nodes are eliminated,
  which centres the edges for coordinate descent.
- The loss along the step. Kernel: `statistics.py`. Why it is fast: The whole step is tried alone
  first.

A working set holds a word's non-zero coefficients and its worst violations, and at most doubles in
a round. After the first alternation most words take one round, from their last coefficients. Every
alternation searches and solves every word. The default formula narrows the search in two ways:
`screening.py` counts which words meet, once in a Φ step, and `shortlist.py` splits the gradient's
pass in two.

What the topics share is solved as one more layer, whose weight is 1 in every document. Its gradient
is the sum of the others', and the W step applies it once.

The search narrows in two steps:

- Meetings. Which pairs go on: Those for which Σ_i z_it x_is, plus what unrelated words would have,
  exceeds the lasso. What it can miss: No positive edge. A negative one between words that the model
  expects to meet far more often than unrelated words would.
- Shortlist, with more than five topics. Which pairs go on: Those whose gradient, summed over the
  topics, reaches 0.7 of the lasso. A word takes the steepest of them: 48, or three for each edge
  that it has. What it can miss: A pair that attracts in one topic about as much as it repels in the
  others. The second alternation therefore searches without a shortlist, and later ones keep what it
  finds.
"""
