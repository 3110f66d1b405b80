"""A reader for each kind of source. `sources.open_source` chooses among them.

Folders and files:

- A folder is read with its subfolders, in the order of the names, with `part.2` before `part.10`.
  Hidden files, Zarr stores and Spark's working files are left out, and beside Parquet files so is
  every name that starts with `_`. A folder that links lead to is read once. Files of one table
  format are joined.
- A `.txt` file whose first lines plainly have columns or tags gets a warning with the options that
  read it right, unless `format` is given. `text_column` or `column_names` makes it a CSV file.

Tables. Headings are matched without regard to case, spaces or underscores. A field inside a JSON
object, a dictionary or a Parquet struct has a dotted name, such as `data.selftext`, and is read
only when named.

Ids stay text, and must be present and distinct. If a column that was taken only for its name fails
that, there is a warning and the rows are numbered. It is an error in a column that you named, and
in an append, which needs the ids to know what is stored already.

In a CSV file the separator is a comma, semicolon, tab or bar, whichever the header shows. Given
`column_names`, a file with none of these is parted at spaces if the text comes last, as MALLET has
it. `NA` and `42` are texts like any other. A workbook's formula counts as the value that was saved
with it.

- The header may be anywhere in the first 50 rows. Where it is unclear which row it is,
  `text_column` settles that. Rows above it, blank rows, repeats of it and Qualtrics' further header
  rows are skipped.
- A row with a word like "Total", numbers and no text is skipped. A last row that only adds up the
  others is kept, and gets a warning.
- A row with too few or too many cells is refused, since its text may have been cut.
- A cell like `"Best day ever" said the ranger` is read as pandas reads it. If such a quote is not
  closed on its line, the file is refused, since the cell would swallow other rows. Where every line
  has the header's number of tabs, a stray quote is only a character.

Counts:

- `words` and `ids` are sequences of distinct labels, or files with one on each line, in which blank
  lines and surrounding spaces are ignored. They stay text, and replace a source's own. A list that
  R wrote in quotes loses those, its row numbers and the heading `x`.
- Matrix Market may lie either way. The length of `words` or `ids` settles it; otherwise give
  `rows="documents"` or `rows="words"`. For xarray, dimensions named like `document` or `word`
  settle it too.
- A long table has columns like `document`, `word` (or `term`, `token`) and `count` (or `n`,
  `freq`). Name others with `id_column`, `word_column` and `count_column`.
- A document-term table is a DataFrame, a CSV file or a sheet in which all is numbers but the id and
  the kept columns. R's `write.csv` and `write.table` and quanteda's `convert` give one. The rows'
  names are the ids. If a file's rows seem to be the words, `rows` is asked for.

Some faults cannot be proved. A file of counts with no last line break may have been cut inside a
number, and a word list that is longer than LDA-C's ids need may be the wrong one: both get a
warning. An uncompressed file that is cut exactly at the end of a line, or inside a last unquoted
text, looks like a shorter one, unless its header counts the entries.
"""
