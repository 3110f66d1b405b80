"""How text becomes words.

1. HTML tags, comments, scripts and styles are dropped, and entities are decoded. Something in angle
   brackets is a tag only if it has an element's name or a tag's shape, so `<grin>` and
   `a<b and c>d` keep their words.
2. Links and e-mail addresses are dropped. A link has a scheme or `www.`, or is a host in a common
   domain with a path (`bit.ly/x`) or with three parts (`ftp.example.edu`).
3. A word that a hyphen breaks at the end of a line is made whole, unless the break is beside a
   single letter or before a capitalized word. A compound that happens to break there is joined too.
4. Text is brought to Unicode's NFKC and case-folded, so `Straße` is `strasse`. Accents are kept.
   Soft hyphens, joiners and direction marks are dropped, and symbols such as `™` and `²` end a
   word.
5. A word is a run of letters and digits with their combining marks. An apostrophe ends a word,
   except between Cyrillic letters.
6. Stop words are dropped, as are words of over 255 characters, and those of one character unless it
   is Han or Hangul. `won't` is looked up whole, so `won` stays.

Words are numbered in the order of their first appearance. If Turkish is the first language of
`stop_words` or `lemmas`, `I` becomes `ı`, and the ending after a name's apostrophe is dropped.

A cell that holds a saved list of tokens, such as `['new_york', 'C++']`, is that list. It may be
written as by Python, numpy, JSON or R. A list with a sentence in it is text.

A custom tokenizer's tokens, like lists of tokens, keep their case and their length. They are
brought to NFC, and blank ones and stop words are dropped. It is called from several threads; if it
cannot bear that, use `dask.config.set(num_workers=1)` or a client with one thread in each worker.
On a cluster it is sent with every batch, so let it load a large model on first use.
"""
