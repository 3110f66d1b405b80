"""How each group of documents differs from the rest, in its edges and its words.

docs/evidence.md outlines the method. These are its corrections:

- Word frequencies cancel in that ratio. Expected counts are also scaled to each group's use of the
  word, so that a rest made of unlike groups gains no false edges.
- Lengths are matched: documents are weighted so that both sides have the same mix of lengths, in
  classes that each double the last. A document also counts by one over the root of its length.
- Topics enter the expected counts. Where the model's topics differ in an edge, the sides are
  matched on the main topic too. With one topic, a difference in what the groups write about shows
  as a difference in edges.
- The variance is taken over clusters, which may lie across groups, and is at least that of Poisson
  counts. A fifth of what the topics and the other words explain is added as uncertain, since
  weights are inferred from the same words.
- The q-values are Benjamini and Hochberg's over all groups, for edges and words apart. Pairs whose
  pooled edge has a z-score below 4 get a fiftieth of the others' weight, so they need a larger
  difference.
"""
