"""What is in a text but is no part of its wording: HTML, links and hyphens at the ends of lines.

An HTML parser would take "a<b and c>d" for a tag, and most texts are not HTML. So tags are known
by their shape. The patterns run in Arrow, whose engine never backtracks.
"""

import html
import html.entities
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_apm.kernels.records import Array

_BLOCKS = "p|div|h[1-6]|ul|ol|dl|table|blockquote|pre|hr|section|article|title|jats:p|jats:title"
_LINES = "br|li|tr|dt|dd"
_INSIDE_WORDS = "sub|inf|wbr"  # as in CO<sub>2</sub>
_OTHERS = (
    "a|abbr|aside|b|big|body|button|caption|center|cite|code|del|em|figcaption|figure|font|footer|"
    "form|head|header|html|i|img|ins|kbd|label|main|mark|nav|noscript|option|q|s|select|small|span|"
    "strike|strong|sup|tbody|td|tfoot|th|thead|tt|u|var"
)
_NAME = r"[a-z][\w:.-]*"
_FLAGS = "allowfullscreen|async|checked|controls|defer|disabled|hidden|noshade|nowrap|selected"
_BARE = rf"\s+(?:{_NAME}\s*=\s*[^\s<>]+|{_FLAGS})"
# After one value in quotes, anything may follow. But <median n=30 did well, age > is no tag.
_ATTRIBUTES = rf"""(?:{_BARE})*(?:{_BARE}|\s+{_NAME}\s*=\s*\\?["'][^<>]*)\s*"""
_TAG_END = rf"(?:{_ATTRIBUTES})?\s*/?>"
#: Each is a pass of its own. In one pattern, a comment that never ends would be searched to the
#: end of the text again for every tag after it.
_HIDDEN = (r"(?s)<!--.*?-->", r"(?is)<script\b.*?</script>", r"(?is)<style\b.*?</style>")
_TAGS = (
    (rf"(?i)<(?:{_LINES}){_TAG_END}", "\n"),
    (rf"(?i)</?(?:{_BLOCKS}){_TAG_END}", "\n\n"),
    (rf"(?i)</?(?:{_INSIDE_WORDS}){_TAG_END}", ""),
    # An unknown name needs more to show for it, since <grin> and <stdio.h> are words.
    (
        rf"(?i)<(?:{_OTHERS}|[a-z]+:[a-z-]+|/{_NAME})\s*>|<{_NAME}(?:{_ATTRIBUTES}/?|\s*/)>"
        r"|<(?:!doctype|\?xml)\b[^<>]*>|<!\[cdata\[",
        " ",
    ),
)
_ANY_TAG = "|".join([r"(?i)<(?:!--|script|style)", *(f"(?:{pattern})" for pattern, _ in _TAGS)])
# Text that was escaped twice has &amp;amp;, and the commonest entities are often left unclosed.
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7};|#[xX][\da-fA-F]{1,6};|\w{2,32};|(?:amp|nbsp|quot)\b)")

_LINE_END = r"[ \t]*(?:\r\n?|\n)[ \t>]*"
_HYPHEN = r"[-\x{2010}\x{ad}]"
# Printers never break off one letter, so x-ray keeps its hyphen. So does Anglo-Saxon.
_BROKEN_WORDS = (
    (rf"-{_LINE_END}((?:and|or|und|oder) )", r"- \1"),  # pre- and post-war
    (rf"([\p{{L}}\p{{M}}]{{2}}){_HYPHEN}{_LINE_END}(\p{{Ll}}[\p{{L}}\p{{M}}])", r"\1\2"),
    (rf"(\p{{Lu}}{{2}}){_HYPHEN}{_LINE_END}(\p{{Lu}}{{2}})", r"\1\2"),
)

_GENERIC = "com|org|net|edu|gov|mil"
_DOMAINS = f"{_GENERIC}|int|info|io|co|ly|gl|gd|tv|eu|uk|de|fr|ca|au|ch|nl|ru|jp|cn|br"
# Chinese and Japanese go on after a link without a space.
_REST = r"[^\s<>\"\])\x{a0}\x{2000}-\x{d7ff}\x{ff00}-\x{ffef}]*"
_LETTER = r"\w\x{c0}-\x{24f}"
_ADDRESS = "|".join(
    [
        rf"(?i:(?:https?|s?ftps?|file|gopher|telnet|s3|git)://|\bwww\d?\.\w|\bmailto:){_REST}",
        rf"[{_LETTER}][{_LETTER}.+%$=-]*@[{_LETTER}-]+(?:\.[{_LETTER}-]+)*\.[a-zA-Z]{{2,}}",
        rf"\b(?:(?:[\w-]+\.)+(?:{_DOMAINS})|youtu\.be|\w\w?\.me)/{_REST}",
        rf"\b(?:[\w-]+\.){{2,}}(?:{_DOMAINS})\b",
    ]
)
_ADDRESS_HINT = rf"://|(?i:www\d?\.|mailto:)|@|\.(?:{_DOMAINS}|be|me)\b"

# R writes a character that its locale lacks as <U+1F600>, or as its bytes.
_R_ESCAPES = re.compile(r"(?:<U\+[0-9A-Fa-f]{4,8}>)+")
# What stands where a link, a picture or a name was taken out.
_MARKS = (
    "link|url|uri|hyperlink|image|img|photo|picture|pic|video|gif|audio|media|attachment|sticker|"
    "emoji|user|username|mention|e-?mail|redacted|lien|enlace|imagen|imagem|bild|foto|ссылка|"
    "图片|链接|视频|表情|画像|사진"
)
_PLACEHOLDER = rf"(?i)[\[{{<](?:{_MARKS})[\]}}>]|(?:<[89a-f][0-9a-f]>)+"


def as_arrow(texts: Sequence[str]) -> Any:
    """Half an emoji, which UTF-8 cannot hold, becomes a question mark."""
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:
        return pa.array([text.encode(errors="replace") for text in texts], pa.large_string())


def matches(strings: Any, pattern: str) -> Array:
    """Whether each has a match."""
    # Over bytes, a class such as \p{L} is compiled ten times as fast, and means the same for ASCII.
    is_plain = pattern.isascii() and r"\x{" not in pattern
    if is_plain and r"\p" in pattern and not pc.string_is_ascii(strings).false_count:
        strings = strings.cast(pa.large_binary())
    return np.asarray(pc.match_substring_regex(strings, pattern))


def rewritten(texts: Any, hint: str, rewrite: Callable[[Any], Any]) -> Any:
    """`rewrite` is given only the texts with a match of `hint`, which is quick to look for."""
    chosen = pc.match_substring_regex(texts, hint)
    if not chosen.true_count:
        return texts
    if not chosen.false_count:
        return rewrite(texts)
    return pc.replace_with_mask(texts, chosen, rewrite(texts.filter(chosen)))


def replaced(texts: Any, hint: str, *rules: tuple[str, str]) -> Any:
    """Each rule is a pattern and what takes its place."""

    def rewrite(some: Any) -> Any:
        for pattern, replacement in rules:
            some = pc.replace_substring_regex(some, pattern, replacement)
        return some

    return rewritten(texts, hint, rewrite)


def without_markup(texts: Any) -> Any:
    """Tags leave the line breaks that a browser would show, and broken words are made whole."""
    # Arrow compiles a pattern on every call, which for one short text is most of the work.
    if not pc.match_substring_regex(texts, r"[<&\r\n]").true_count:
        return texts
    texts = as_displayed(texts)
    return replaced(texts, rf"[a-zA-Z\x{{80}}-\x{{10ffff}}]{_HYPHEN}{_LINE_END}\S", *_BROKEN_WORDS)


def as_displayed(texts: Any) -> Any:
    """Without tags, and with the characters that entities stand for."""
    texts = rewritten(texts, _ANY_TAG, _without_tags)
    return rewritten(texts, r"&(?:#?\w+;|amp|nbsp|quot)", _without_entities)


def without_addresses(texts: Any, replacement: str = " ") -> Any:
    """Without links and e-mail addresses, none of which holds a space."""
    return replaced(texts, _ADDRESS_HINT, (_ADDRESS, replacement))


def without_placeholders(texts: Any, replacement: str = ",") -> Any:
    """Without marks such as [link], and with the characters that R's escapes stand for."""

    def unescaped(some: Any) -> Any:
        return as_arrow([_R_ESCAPES.sub(_escaped, text) for text in some.to_pylist()])

    def rewrite(some: Any) -> Any:
        return replaced(
            rewritten(some, r"<U\+", unescaped), _PLACEHOLDER, (_PLACEHOLDER, replacement)
        )

    return rewritten(texts, r"[\[{<]", rewrite)


def _escaped(escapes: re.Match[str]) -> str:
    codes = (int(digits, 16) for digits in escapes[0][3:-1].split("><U+"))
    return "".join(chr(code) if 0xA0 < code <= 0x10FFFF else " " for code in codes)


def _without_tags(texts: Any) -> Any:
    texts = replaced(texts, r"(?i)<(?:!--|script|style)", *((hidden, " ") for hidden in _HIDDEN))
    # Many texts have no tag but <br>.
    return replaced(replaced(texts, "<", _TAGS[0]), _ANY_TAG, *_TAGS[1:])


def _without_entities(texts: Any) -> Any:
    """Feeds hold their tags escaped, so those go too."""
    texts = as_arrow([_ENTITY.sub(_character, text) for text in texts.to_pylist()])
    return rewritten(texts, _ANY_TAG, _without_tags)


def _character(entity: re.Match[str]) -> str:
    """`html.unescape` alone would also read the start of "&notes;" as the sign ¬."""
    if (name := entity[1])[0] == "#" or name in html.entities.html5:
        return html.unescape(f"&{name}")
    return f"&{name}"
