"""Text in, counts out.

`rules.TextRules` holds a corpus's rules and counts a batch of documents by them. It drops `markup`,
and `tokenizer` cuts what is left into words, without those of `stop_lists`. With any cleaning
option, `cleaning` counts instead. `passages` cuts long texts beforehand, and `hashes` has the
hashes of texts and counts that stores hold.
"""
