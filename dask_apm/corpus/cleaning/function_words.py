"""Pronouns, prepositions, conjunctions and the like that the short stop lists lack.

They would lead the topics of a clean corpus, and make phrases such as celle_ci. A plain ingest
keeps them.
"""

from collections.abc import Iterable

from dask_apm.corpus.text.tokenizer import fold

_WORDS = {
    "en": """
        e.g. i.e. a.m. p.m. n't ain't let's that's there's here's what's who's can't one ones anyone
        anybody anything someone somebody something everyone everybody everything nobody nothing
        else others per onto toward towards unless whereas whatever whoever whenever therefore
        """,
    "fr": """
        plus moins très aussi ainsi alors comme donc dont où car ni si quand lorsque lorsqu puis
        puisque tandis cependant toutefois également encore déjà entre sous vers chez sans selon
        depuis dès avant après pendant durant lors parmi contre jusqu jusque afin cet cette ça cela
        ceci celui celle ceux celles ci là lequel laquelle lesquels lesquelles duquel auquel leurs
        elles tout toute tous toutes chaque autre autres plusieurs quelque quelques certains
        certaines tel telle tels telles non peut peuvent être avoir
        """,
    "de": """
        dass sowie sowohl beim ab seit gegenüber innerhalb jedoch dabei dadurch dafür daher darauf
        deshalb außerdem bereits schon mehr wurde wurden worden sei seien konnte könnte soll sollen
        müssen deren z.b. d.h. u.a. bzw
        """,
    "es": """
        así aunque según tras hacia bajo mediante además cada cuyo cuya cuales si sino pues mientras
        tan aquel aquella puede pueden ser haber sido
        """,
    "it": """
        fra dopo prima senza sotto verso presso durante oltre mentre quando però quindi così già
        ogni altro altra altri altre alcuni alcune tale tali può possono essere avere
        """,
    "pt": """
        sobre sob após desde durante contra porque porém pois embora enquanto assim ainda onde cada
        outro outra outros outras todo toda todos todas pode podem ter sido
        """,
    "nl": """
        tussen tijdens volgens sinds via zoals waar waarin waarbij waardoor terwijl echter wel we
        alle elk elke sommige werden zou zullen
        """,
}


def function_words(languages: Iterable[str]) -> list[str]:
    return sorted({fold(word) for code in languages for word in _WORDS.get(code, "").split()})
