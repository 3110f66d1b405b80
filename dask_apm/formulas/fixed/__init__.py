"""The formulas of the fixed-length models. They differ in how θ and Φ are fitted, alone.

A multinomial is the mean counts plus 10⁻⁴, normalised. An LPMRF is an L1 Poisson regression for
each word, with 10⁻⁴ added to the responses, and Φ = (Θ + Θᵀ)/4.

- Start. `"robust"`: The edge-free topics of APM's `robust-1`. `"paper"`: The best of 10 k-means
  runs on the raw counts, of the same sample.
- Regression. `"robust"`: Given the length, with the ridge 0.2 · L̄ · ΣΘ²/2n. `"paper"`: On the raw
  counts.
- Weight of λ. `"robust"`: The noise in the edge's gradient, scaled to about 1 for typical words.
  `"paper"`: 1.
- θ and Φ. `"robust"`: Repaired. `"paper"`: As fitted, with θ normalised.
- Chains for C, at each Φ step. `"robust"`: 10 for each length. `"paper"`: 100 (10 for one topic,
  where C only enters `history`).
- Ends when. `"robust"`: The moves gain less than `tol` per token. `"paper"`: Nothing moves, or a
  topic model gains under 10⁻⁶ of its log-likelihood. At most 10 alternations (100 of multinomials),
  or `max_iter` if less.
- Stored `formula`. `"robust"`: `capped-1`. `"paper"`: `paper`.

- With u = ω(L) Θ_s·x, the robust loss for word s is (L/L̄) exp(θ_s + u (L−1)/L) − x_s (θ_s + u),
  which approximates that of the Gibbs conditionals. The (L−1)/L keeps words from getting negative
  edges just because they compete for the length.
- A topic whose L̄ is above 200 gets at most 20,000/L̄ chains for C, and at least 4.
- The start is refined as a multinomial mixture and then, for `"lpmrf"`, as a multinomial topic
  model. `init` skips all that: each document starts in its heaviest topic.
- `history` has the last of these stages. Its objective, the mean of −log P by the approximation,
  can rise, since regressions do not maximise it.
- A topic that is left empty takes its 10 likeliest documents (fewer in a tiny corpus), up to twice
  in a stage, and a `FitWarning` says so.
- A new document starts in its likeliest topic. The fit ends by splitting all documents that way, so
  `weights` is what `transform` gives.
- `log_rates` is the log of the chance of one more token: the topics' Gibbs conditionals, each given
  its own part and weighted by that part's length.

`"auto"` scores masked words in APM's held-out sample, with the parts held at those of the start. λ
falls from 16 times the noise penalty at c = 2, by APM's `"robust"` rule in both variants. Then c
steps through 1.5, 1, 0.75 or else 3, 4 while the masked perplexity falls.

The repair repeats three steps:

1. Set θ so that at length L̄ the words keep their frequencies, if the other tokens are independent.
2. Cap positive edges: Φ_st ≤ −0.8 (θ_s + θ_t + log 4) / (c L̄), or 0 if that is negative. So a
   vocabulary of only a few words keeps little of them.
3. Search for a mode, such as a clique or a whole subject, that rivals the ordinary documents when
   the edges pull 1.2 times as hard as at any length, and cut the edges to blame. Cut all edges if θ
   has moved far from the frequencies.
"""
