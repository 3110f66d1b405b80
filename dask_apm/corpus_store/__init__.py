"""Corpora: their store, the rules for text, and the ways in which documents get there.

An ingest has three steps.

1. A reader gives rows of a table, or entries (document, word, count), in batches.
2. Tasks count a batch's words under numbers of its own, or sort its entries, into a scratch file.
   The driver numbers the words, in the order of the batches.
3. One graph writes the segments from those files, and the manifest is committed.

Arrays need only the last step. Text is cut at ASCII spaces and punctuation by Arrow, which releases
the GIL, and Unicode's rules run on a batch's distinct pieces alone. Kept columns are xarray's
lazily indexed arrays and not Dask's, since `groupby` refuses a Dask array.

Where cleaning has something to learn, step 2 first holds each batch in a scratch file while the
driver draws a sample, and counts them once the rules are learnt. Cleaning needs the order of the
words, so it keeps a batch as a stream of numbers: patterns run on the distinct strings, and lines
and phrases are found in numpy. Corpora store the name of their rules, so released rules are never
edited.

An append ingests its source as a corpus of its own inside the draft, drops the repeats, and writes
the rest again under the store's word ids. Corrections and removals write again only the segments
that they touch. A selection is a manifest in memory that lists the chosen rows of each segment, so
whatever reads tiles reads it like any corpus.
"""
