"""The cleaning options: what they learn from a sample, and how they then count any text.

docs/inputs.md has the rules for recurring text.

With a `tokenizer`, boilerplate goes before the function sees the text, and the other options work
on its tokens. Lists of tokens have no lines, so only the other options apply to them.

Lines, phrases and names are learnt once, when the corpus is made. They come from a sample of 8
million characters, which is drawn from the whole source and is the same on any number of workers. A
long text gives its first and last 31,000 characters. To be learnt, something must be in five of the
sample's documents. Meanwhile the whole text is held, compressed, in scratch files inside the store.

These go whether or not they recur:

- A copyright notice, from `©`, or from `Copyright` or `(c)` with a year and a name, to the end of
  its sentence. The item (c) of a list is none.
- `All rights reserved`, `No abstract available`, `[deleted]` and a few like them, unless you give a
  list.
- The header of a mail or post, also of a forwarded one. The subject's words stay. A reply keeps
  only those that are in 25 of the sample's texts, or threads' titles would become the strongest
  edges. The value of a field that is not mail's own stays too, such as a ticket's description.
- The marks of a quotation, and the line that says who wrote it. The quoted words stay.
- A mail's signature: its last 12 lines at most, from a line of two dashes, or from one with the
  sender's name that no prose follows.
- Attachments in base64 or uuencode.

`numbers="drop"` drops words with no letter. `clean=True` drops `@name`, Reddit's `u/name` and the
`RT` before a handle. A hashtag keeps its word.

With either of these or with `phrases`, the following are one word: `covid-19` and `sars-cov-2`,
`x-ray`, `U.S.` (stored as `u.s.`), `new_york` and `Qur'an`. A stop word of your own may be such a
word, or a phrase as it is stored. Other hyphens part words, which a phrase may join again, as in
`sci_fi`.

`phrases="auto"` joins two words if their normalized pointwise mutual information (NPMI) is at least
0.5. Up to two stop words may stand between them, as in `state_of_the_union`. A second round joins
phrases into longer ones, of up to five words. A phrase never crosses punctuation or a blank line,
and it takes the place of its words. With lemmas, `tax cut` and `tax cuts` are one phrase, which is
named by its commoner wording.

A list of your own may write `New York` or `new_york`. Where two of its phrases overlap, the longer
wins.

A warning says when cleaning has dropped a third or more of the text of 20 or more documents.

A new corpus that needs cleaning gets one warning for each of these:

- Boilerplate or handles. When: In 20 documents and a tenth of a small sample, and making 2% of its
  words. Silenced by: `clean=True`, or any `boilerplate`.
- Duplicates of six or more words. When: 20 documents, and a tenth of all. Silenced by:
  `duplicates="drop"`.
- Another language's stop words. When: Three of the ten commonest words, and 15% of the tokens.
  Silenced by: That language, or a list, as `stop_words`.
"""
