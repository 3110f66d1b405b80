"""Adding documents to a corpus, so that nothing is stored twice.

docs/inputs.md says which documents are skipped.

- An append inherits the stop words, the cleaning with what it has learnt, `duplicates`, `split`,
  `path_pattern`, `preview`, `id_column`, `column_names`, `metadata_columns` and `date_format`, and
  whether a `.txt` file is one document or one on each line. Give `encoding`, a `tokenizer` and
  other options again. The files of one call need one format.
- A `tokenizer` with another name, or whose code uses other names or constants, gives a warning. A
  change deeper inside it, or in an object that it calls, is not seen.
- It cannot change the stop words, the cleaning or `split`, or add a kept column. The same values
  may be given again, so one command serves for the first run and for all later ones. To append a
  table that lacks one, name the others in `metadata_columns`; the missing one is left blank.
- A kept column may change its type as it grows, from integer to real or to text. Dates stay dates.
- Counts are matched by their `words`. Unnamed columns take only as many unnamed ones.
"""
