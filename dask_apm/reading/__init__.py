"""Reading: a source goes in, and batches of rows or a matrix of counts come out.

`sources.open_source` is the way in. For paths, `finding` lists the files and `formats` tells their
format, once. Then one reader takes over. Every table, whatever its format, comes out as
`rows.Batches`, and every matrix of counts as `counts.Matrix`. Both are lazy: nothing here counts
words or writes to a store. docs/inputs.md has the rules that users see.

Readers take the user's `request`, which they never change, and a list of `notes`, to which they add
what the user should be warned of.
"""
