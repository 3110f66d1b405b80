"""From a source to a new version of a corpus. `ingest` makes a corpus, and `append` adds to one.

1. `dask_apm.reading` opens the source, as batches of rows or as a matrix of counts.
2. In the first pass, tasks count each batch of texts (`documents`), or sort counts that come in no
   order (`entries`), into scratch files. The driver numbers the words in the order of the batches.
   An array needs no first pass.
3. One graph writes the segments from those files, and the manifest is committed.

An append stores its source as a corpus of its own inside the draft, drops what is stored already,
and writes the rest again under the corpus's word ids.
"""
