"""Changing the documents that a corpus has: correcting, removing and compacting them.

With `append=True, replace=True`, a stored id that comes with other content is corrected where it
stands, and new ids are added as usual. A kept column that the source lacks keeps its value. The
source needs ids; a whole document that was only numbered is corrected by giving its number as the
id.

Of a text that was split, the passages that it no longer has are removed, and any further ones go to
the end of the corpus. It is corrected whole, under its own id and not a passage's. Files that
correct one another are appended one at a time, the oldest first. A column that a bad value has
turned into text stays text.

A file that has been ingested is still skipped, so an old file in an inbox undoes no correction. It
is read again if it is the only file and is given by its name, or if its path last held something
else.

An id that is absent, or a condition that nothing meets, gives a warning. Removing every document is
refused. A removed id is skipped if a source brings it again, unless `replace` is given.
"""
