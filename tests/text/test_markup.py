"""What every new corpus corrects: markup, links, broken words, Turkish and saved lists."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from helpers import slow
from helpers.ingest import bags

import dask_apm

CASES = [
    ('<p class="a">Lid&nbsp;broke<br/>caf&eacute; &#x48;ot&#39;s</p>', "lid broke café hot"),
    ("one<BR>two</P><jats:p>three<input disabled>CO<sub>2</sub>", "one two three co2"),
    ("<style>p {color: red}</style>one<!-- note --><script>var x</script>two", "one two"),
    ("fish &amp;amp; chips &lt;br /&gt;salt&nbsp vinegar", "fish chips salt vinegar"),
    ("aa<bb and cc>dd <stdio.h> <grin> AT&T &notes;", "aa bb and cc dd stdio grin at notes"),
    ("BMI <median n=30 did well age >65 ", "bmi median 30 did well age 65"),
    ("see https://t.co/aB3?x=1&y=22 or WWW.Example.org/river, then", "see or then"),
    ("[guide](http://example.org/a_b)next bit.ly/3kPq ftp.cs.example.edu", "guide next"),
    ("write to ann.o-neil+x@mail.example.co.uk. Or <zoë@example.fr>", "write to or"),
    ("and/or good.he/she config.sys meet@noon @ann", "and or good he she config sys meet noon ann"),
    ("govern-\nment re- \r\n  search soft\u00ad\nware ", "government research software"),
    ("pre-\nand post-war", "pre and post war"),
    ("NA-\nTIONS x-\nray", "nations ray"),
    ("Anglo-\nSaxon dash --\nnext 1990-\n91 end-\n\nnew", "anglo saxon dash next 1990 91 end new"),
]  # fmt: skip


@pytest.mark.parametrize("options", [{}, {"boilerplate": []}])
def test_markup_and_addresses_give_no_words(options, ingest):
    corpus = ingest([text for text, _ in CASES], stop_words=None, **options)
    assert bags(corpus) == [Counter(words.split()) for _, words in CASES]


@pytest.mark.parametrize("seed", range(3))
def test_words_are_the_same_however_they_are_marked_up(seed, ingest):
    rng = random.Random(seed)
    between = [
        " ",
        "<br>",
        "</b> <i>",
        '<a href="http://x.org/y" rel=nofollow>',
        "&nbsp;",
        "&#8212;",
    ]
    between += [" https://example.org/a?b=c ", " ann@example.org ", "<!-- c -->", " &amp; ", "\r\n"]

    def dressed(word):
        cut = rng.randrange(2, len(word) - 1)
        escaped = word.encode("ascii", "xmlcharrefreplace").decode()
        return rng.choice([word, escaped, f"{word[:cut]}-\n{word[cut:]}"]) + rng.choice(between)

    documents = [rng.choices(["café", "otter", "река", "table", "nbsp"], k=12) for _ in range(100)]
    texts = ["".join(map(dressed, words)) for words in documents]
    assert bags(ingest.noting(texts)) == list(map(Counter, documents))


@pytest.mark.parametrize("options", [{}, {"numbers": "drop"}, slow({"clean": True})])
def test_declared_turkish_folds_as_turkish(options, ingest):
    texts = ["IŞIK ışık İzmir’in I\u0307zmir Irmak'ta İÇİN KIZ"]
    corpus = ingest(texts, stop_words="tr", extra_stop_words=["KIZ"], **options)
    assert bags(corpus) == [{"ışık": 2, "izmir": 2, "ırmak": 1}]
    assert bags(dask_apm.ingest(["IRMAK"], ingest.folder / ".store-1", append=True))[1] == {
        "ırmak": 1
    }
    assert "irmak" in ingest(["IRMAK"], **options).words


def test_a_saved_list_is_that_list(ingest):
    tokens = ["new_york", "the", "C++", "it's", 'a "b"', "é😀", "back\\slash", "New York"]
    cells = [
        repr(tokens),
        json.dumps(tokens),
        str(np.array(tokens)),
        f"c({json.dumps(tokens)[1:-1]})",
    ]
    corpus = ingest([*cells, "[]"])
    assert bags(corpus) == [Counter(tokens)] * 4 + [{}]
    model = dask_apm.fit(corpus, 1, model="multinomial", min_df=1, progress=False)
    for new in (cells, [tokens], ["the"]):
        assert model.transform(new).n_unknown_tokens == 0


def test_what_only_looks_like_a_list_is_text(ingest):
    texts = ["[sic] otters", "['Otters eat eels.', 'Herons too.']", "['open", "[12, 13]", "['The']"]
    corpus = ingest(texts)
    assert corpus.words == ["sic", "otters", "eat", "eels", "herons", "open", "12", "13", "The"]
    again = dask_apm.ingest(texts, ingest.folder / ".store-1", append=True)
    assert bags(again) == 2 * bags(corpus)


def test_a_function_still_gets_the_raw_text(ingest):
    assert ingest(["<b> ['x']", "['y']"], tokenizer=str.split).words == ["<b>", "['x']", "['y']"]
