"""The frame of mail and posts: headers, signatures, attachments, and what introduces a quotation.

Quoted words stay, and so do those of the subject.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from dask_apm.corpus.cleaning.streams import REPLY, SIGNATURE
from dask_apm.corpus.text.markup import as_arrow, rewritten
from dask_apm.kernels.records import Array

_FIELDS = {
    *("from", "to", "cc", "bcc", "subject", "date", "sent", "sender", "reply-to", "message-id"),
    *("newsgroups", "organization", "lines", "path", "received", "references", "content-type"),
    *("von", "an", "betreff", "gesendet", "de", "objet", "envoyé", "para", "asunto", "enviado"),
}
_SUBJECTS = ("subject", "betreff", "objet", "asunto")
_SENDERS = ("from", "von", "de")
_SENDER_OR_SUBJECT = rf"(?:{'|'.join((*_SENDERS, *_SUBJECTS))}) ?:"
_FIELD_NAME = r"[^\W\d_][\w.-]{0,40}+"
_FIELD = re.compile(rf"^({_FIELD_NAME}) ?:(.*+(?:\n[ \t]++\S.*+)*+)", re.MULTILINE)
# Fields in a row, after the line with which a mailbox or a forwarding program opens them.
_HEADER = re.compile(
    rf"^(?:From \S++ .*+\n|--.{{0,80}}--[ \t]*+\n)?"
    rf"(?:{_FIELD_NAME} ?:.*+(?:\n[ \t]++\S.*+)*+(?:\n|\Z)){{2,}}+",
    re.MULTILINE,
)
_HEADER_HINT = rf"(?im)^[ \t>]*{_SENDER_OR_SUBJECT}"
_REPLY = re.compile(r"(?i)\b(?:re|fwd?|aw) ?:")

_SIGNATURE_LINES, _SIGNATURE_WIDTH = 12, 120
_NAME = re.compile(r"\b[A-ZÀ-Þ][^\W\d_]{2,}+")
_PROSE = re.compile(r"(?<!\S)[a-z]++(?:,? [a-z]++\b(?![@.]\w)|[.!?]++(?!\S))")
_OTHER_MAIL = re.compile(rf"(?i)\s*+(?:>|{_SENDER_OR_SUBJECT})")

# Some programs put the initials of the quoted writer before the mark.
_MARKS = r"(?m)^(?:[ \t]*(?:[A-Z]{2,3}>|[>|:]))+[ \t]*"
_WROTE = r"(?:writes|wrote|says|said|écrit|schrieb|escribió|scritto|schreef) ?(?::|\.\.\.)"
_INTRODUCTIONS = (
    # The first is for one that was wrapped, whose first line therefore ends in no colon.
    rf"(?m)^[ \t]*(?:In (?:article |message |<)|On .*\d.*[<@]).*[^:\s][ \t]*\n.*{_WROTE}[ \t]*$",
    rf"(?m)^[ \t]*(?:In (?:article|message) <.*|(?:\S+[ \t]+){{0,20}}{_WROTE}[ \t]*)$",
)


# Lines of uuencode or base64. Old uuencode has spaces, so one line of it could be prose.
_ENCODED = (
    r"(?m)^(?:(?:M[ -`]{59,61}\r?(?:\n|$)){3,}|[> ]*(?:M[!-`]{45,}|[A-Za-z0-9+/]{60,}=*)\r?$)"
)


class Unframed(NamedTuple):
    texts: Any
    #: The rows that had a "header", and those that had a "quotation".
    found: dict[str, Array]


def without_frame(texts: Any) -> Unframed:
    """With a mark before each signature and each reply's subject."""
    quotes = np.asarray(pc.match_substring_regex(texts, r"(?m)^[ \t]*(?:[A-Z]{2,3})?>"))
    may_be_mail = quotes | np.asarray(pc.match_substring_regex(texts, rf"{_HEADER_HINT}|^-- $"))
    if not (rows := np.flatnonzero(may_be_mail)).size:
        return Unframed(texts, {})
    bodies, has_header = zip(*map(_body, texts.take(rows).to_pylist()), strict=True)
    # Other headers, of quoted and forwarded mail, show once the marks are gone.
    unmarked = pc.replace_substring_regex(marked := as_arrow(bodies), _MARKS, "")
    before = after = rewritten(unmarked, _HEADER_HINT, _without_headers)
    headed = np.array(has_header) | np.asarray(pc.not_equal(before, unmarked))
    for pattern in _INTRODUCTIONS:
        after = pc.replace_substring_regex(after, pattern, "")
    is_mail = headed | quotes[rows]
    quoting = quotes[rows] | (is_mail & np.asarray(pc.not_equal(before, after)))
    texts = pc.replace_with_mask(texts, may_be_mail, pc.if_else(is_mail, after, marked))
    return Unframed(texts, {"header": rows[headed], "quotation": rows[quoting]})


def without_attachments(texts: Any) -> tuple[Any, Array]:
    """Also returns which texts had one."""
    has_one = np.asarray(pc.match_substring_regex(texts, _ENCODED))
    rest = pc.replace_substring_regex(texts.filter(has_one), _ENCODED, "")
    return pc.replace_with_mask(texts, has_one, rest) if has_one.any() else texts, has_one


def _body(text: str) -> tuple[str, bool]:
    """With its subject. Also returns whether it had a header."""
    if not (header := _HEADER.match(text)) or not (fields := _fields(header[0])):
        return _with_signature_marked(text, None), False
    sender = next((fields[name] for name in _SENDERS if name in fields), "")
    return _subject(fields) + _with_signature_marked(text[header.end() :], sender), True


def _with_signature_marked(body: str, sender: str | None) -> str:
    """It is near the end, and starts at a line of two dashes or at one with the sender's name.

    It is only marked here, so that its lines are learnt and known where they are quoted.
    """
    lines, start = (body := body.rstrip()).rsplit("\n", _SIGNATURE_LINES), None
    names = set(_NAME.findall(sender or "")[:4])
    for at in range(len(lines) - 1, 0, -1):
        if len(line := lines[at]) > _SIGNATURE_WIDTH or _OTHER_MAIL.match(line):
            break
        if line == "-- " or (sender is not None and line.rstrip() == "--"):
            start = at
        elif names and _PROSE.search(line):  # Only the dashes may stand above prose.
            names = set()
        elif names and not names.isdisjoint(_NAME.findall(line)[:2]):
            start = at
    if start is None or not "".join(lines[:start]).strip():
        return body
    signature = "\n".join(lines[start:])
    return f"{body.removesuffix(signature)}\n{SIGNATURE}\n{signature}"


def _without_headers(texts: Any) -> Any:
    def subject(lines: re.Match[str]) -> str:
        return _subject(fields) if (fields := _fields(lines[0])) else lines[0]

    return as_arrow([_HEADER.sub(subject, text) for text in texts.to_pylist()])


def _fields(lines: str) -> dict[str, str]:
    """Empty if the lines are no header but, say, an interview or a form."""
    fields = {name.lower(): value for name, value in _FIELD.findall(lines)}
    n_known, has_subject = len(fields.keys() & _FIELDS), not fields.keys().isdisjoint(_SUBJECTS)
    has_sender = not fields.keys().isdisjoint(_SENDERS)
    has_more_to_show = "@" in lines or n_known > 2 or (has_sender and has_subject)
    is_header = (has_sender or has_subject) and n_known > 1 and has_more_to_show
    return fields if is_header else {}


def _subject(fields: dict[str, str]) -> str:
    words = " ".join(" ".join(fields[name] for name in _SUBJECTS if name in fields).split())
    words, n_marks = _REPLY.subn("", words)
    return f"\n{REPLY} {words}\n\n" if n_marks else f"\n{words}\n\n"
