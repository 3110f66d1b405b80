"""What the user's synonyms and stop phrases are counted as, by the tokens that a text gives."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dask_apm.text.cleaning.settings import Cleaning
from dask_apm.text.cleaning.streams import phrase_name


class Replacements(NamedTuple):
    """Each gives a word, which is empty for what is dropped."""

    of_words: dict[str, str]
    of_phrases: dict[tuple[str, ...], str]  # the longest first
    #: A pattern for each entry such as C++ that splitting would lose, and a token to stand for it.
    stand_ins: list[tuple[str, str]]


def replacements(
    settings: Cleaning,
    fold: Callable[[str], str],
    split: Callable[[Sequence[str]], list[list[str]]],
) -> Replacements:
    # What an entry is replaced by is that word wherever the text has it, too.
    pairs = {target: target for target in settings.synonyms.values() if target}
    pairs |= (
        dict.fromkeys(settings.function_phrases + settings.stop_phrases, "") | settings.synonyms
    )
    if settings.term_separator or not pairs:
        return Replacements({fold(entry): fold(target) for entry, target in pairs.items()}, {}, [])
    of_words, of_phrases = dict[str, str](), dict[tuple[str, ...], str]()
    stand_ins = list[tuple[str, str]]()
    for (entry, target), tokens in zip(pairs.items(), split(list(pairs)), strict=True):
        if word := fold(phrase_name(target.split())):
            of_words[word] = word
        of_words[fold(entry)] = word  # as a token that is given whole
        if " " not in entry and (entry[0] == "." or entry[-1] in "+#"):
            of_words[token := f"qsynonym{len(stand_ins)}q"] = word
            pattern = rf"(?i)(^|[^\w.]){re.escape(entry)}($|[^\w+#])"
            stand_ins.append((pattern, rf"\1 {token} \2"))
        elif len(tokens) > 1:
            of_phrases[tuple(tokens)] = word
        elif tokens[0] and (entry[0] + entry.rstrip(".")[-1:]).isalnum():
            of_words[fold(tokens[0])] = word
    by_length = dict(sorted(of_phrases.items(), key=lambda pair: -len(pair[0])))
    return Replacements(of_words, by_length, stand_ins)
