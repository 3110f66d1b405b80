"""Mail and posts: taking off their frame, and finding their threads by the subject in it.

The frame is the header, the signature, attachments, and what introduces a quotation. Quoted words
stay, and so do those of the subject and of a form's fields, such as a description.
"""

import re
import unicodedata
from collections.abc import Sequence
from email.headerregistry import HeaderRegistry
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import regex

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.streams import REPLY, SIGNATURE
from dask_apm.text.hashes import hash_texts
from dask_apm.text.markup import as_arrow, rewritten

_FIELDS = {
    *("from", "to", "cc", "bcc", "subject", "date", "sent", "sender", "reply-to", "message-id"),
    *("newsgroups", "organization", "lines", "path", "received", "references", "content-type"),
    *("von", "an", "betreff", "gesendet", "de", "objet", "envoyé", "para", "asunto", "enviado"),
}
# Programs add fields without end. One that holds some words is taken for a person's all the same.
_TECHNICAL = re.compile(
    r"\.|-(?:id|to|from|by|date|version|host|user|agent|path|signature|language|software|reader"
    r"|name|modified|key|info|trace)$|^(?:approved|distribution|encoding|expires|importance"
    r"|originator|precedence|sensitivity|supersedes|xref|à|datum|fecha)$"
)
_EXTENSIONS = ("x-", "content-", "list-", "thread-", "in-reply-to", "received", "authentication-")
_WORDS = regex.compile(r"(?<!\S)\p{L}{2,}+,? \p{Ll}{2,}+(?![@.]?\w)|\p{Lo}{2}")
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
# A tag with a digit may be a ticket's number, and one that nothing follows is the subject itself.
_LIST_TAGS = re.compile(r"^(?:\[[^\]\d]*+\] ?+(?=.))+")
_NO_SUBJECT = re.compile(r"\W*+(?:no subject|none)?\W*+")

_SIGNATURE_LINES, _SIGNATURE_WIDTH = 12, 120
_NAME = re.compile(r"\b[A-ZÀ-Þ][^\W\d_]{2,}+")
_PROSE = regex.compile(r"(?<!\S)\p{Ll}++(?:,? \p{Ll}++\b(?![@.]\w)|[.!?]++(?!\S))|\p{Lo}{6}")
_LABELLED = re.compile(r"\s*+[^\W\d_][\w -]{0,30}:\s")
_OTHER_MAIL = re.compile(rf"(?i)\s*+(?:>|{_SENDER_OR_SUBJECT})")

# Some programs put the initials of the quoted writer before the mark.
_MARKS = r"(?m)^(?:[ \t]*(?:[A-Z]{2,3}>|[>|:]))+[ \t]*"
_WROTE = r"(?:writes|wrote|says|said|écrit|schrieb|escribió|scritto|schreef) ?(?::|\.\.\.)"
# What says who wrote has names, addresses, dates and little words. Any other word shows it to be
# a sentence of the text.
_NO_WORD = r"\S*[^a-zß-ÿ\s,]\S*[ \t]+"
_NO_LONG_WORD = (
    rf"(?:{_NO_WORD}|(?:\S{{1,4}}|(?:article|message|previous|recent|posting|giorno),?)[ \t]+)"
)
_INTRODUCTIONS = (
    # The first is for one that was wrapped, whose first line therefore ends in no colon.
    rf"(?m)^[ \t]*(?:In (?:article |message |<)|On .*\d).*[<@].*[^:\s][ \t]*\n.*{_WROTE}[ \t]*$",
    r"(?m)^[ \t]*In (?:article|message) <.*$",
    rf"(?m)^[ \t]*(?:{_NO_WORD})*(?:you |a |ha )?{_WROTE}[ \t]*$",
    rf"(?m)^[ \t]*{_NO_LONG_WORD}*\S*[@\d]\S*[ \t]+"
    rf"(?:\(.*\)[ \t]+|{_NO_LONG_WORD})*{_WROTE}[ \t]*$",
)

# Lines of uuencode or base64. Old uuencode has spaces, so one line of it could be prose.
_ENCODED = (
    r"(?m)^(?:(?:M[ -`]{59,61}\r?(?:\n|$)){3,}|[> ]*(?:M[!-`]{45,}|[A-Za-z0-9+/]{60,}=*)\r?$)"
)

THREAD_ARRAY = "thread"
_LEAST_REPLIES = 0.01  # of the texts
# A subject with more than both is a form's. As a cluster it would leave the graphs no evidence.
_MOST_SHARE, _MOST_MAILS = 1 / 3, 100


class _Stripped(NamedTuple):
    texts: Any
    #: For each rule: the rows that had one, and how many characters went.
    found: dict[str, tuple[Array, int]]


def without_frame(texts: Any) -> _Stripped:
    """With a mark before each signature and each reply's subject."""
    quotes = np.asarray(pc.match_substring_regex(texts, r"(?m)^[ \t]*(?:[A-Z]{2,3})?>(?:[^\d=]|$)"))
    may_be_mail = quotes | np.asarray(pc.match_substring_regex(texts, rf"{_HEADER_HINT}|^-- $"))
    if not (rows := np.flatnonzero(may_be_mail)).size:
        return _Stripped(texts, {})
    mails = texts.take(rows)
    bodies, has_header = zip(*map(_body, mails.to_pylist()), strict=True)
    # Other headers, of quoted and forwarded mail, show once the marks are gone.
    unmarked = pc.replace_substring_regex(marked := as_arrow(bodies), _MARKS, "")
    before = after = rewritten(unmarked, _HEADER_HINT, _without_headers)
    headed = np.array(has_header) | np.asarray(pc.not_equal(before, unmarked))
    for pattern in _INTRODUCTIONS:
        after = pc.replace_substring_regex(after, pattern, "")
    is_mail = headed | quotes[rows]
    quoting = quotes[rows] | (is_mail & np.asarray(pc.not_equal(before, after)))
    texts = pc.replace_with_mask(texts, may_be_mail, pc.if_else(is_mail, after, marked))
    of_headers = _shortened(mails, marked) + _shortened(unmarked, before)
    of_quotations = _shortened(marked, unmarked) + _shortened(before, after)
    found = {
        "header": (rows[headed], int(of_headers[headed].sum())),
        "quotation": (rows[quoting], int(of_quotations[quoting].sum())),
    }
    return _Stripped(texts, found)


def without_attachments(texts: Any) -> _Stripped:
    has_one = np.asarray(pc.match_substring_regex(texts, _ENCODED))
    if not has_one.any():
        return _Stripped(texts, {})
    rest = pc.replace_substring_regex(whole := texts.filter(has_one), _ENCODED, "")
    found = np.flatnonzero(has_one), int(_shortened(whole, rest).sum())
    return _Stripped(pc.replace_with_mask(texts, has_one, rest), {"attachment": found})


def _shortened(before: Any, after: Any) -> Array:
    return np.maximum(np.subtract(pc.utf8_length(before), pc.utf8_length(after)), 0)


def _body(text: str) -> tuple[str, bool]:
    """With what stays of its header. Also returns whether it had one."""
    if not (header := _HEADER.match(text)) or not (fields := _fields(header[0])):
        return _with_signature_marked(text, None), False
    sender = next((value for name, value in fields if name in _SENDERS), "")
    return _substance(fields) + _with_signature_marked(text[header.end() :], sender), True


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
        elif names and not (names.isdisjoint(_NAME.findall(line)[:2]) or _LABELLED.match(line)):
            start = at  # "Reporter: Ann Heron" is a field of a ticket.
    if start is None or not "".join(lines[:start]).strip():
        return body
    signature = "\n".join(lines[start:])
    return f"{body.removesuffix(signature)}\n{SIGNATURE}\n{signature}"


def _without_headers(texts: Any) -> Any:
    def substance(lines: re.Match[str]) -> str:
        return _substance(fields) if (fields := _fields(lines[0])) else lines[0]

    return as_arrow([_HEADER.sub(substance, text) for text in texts.to_pylist()])


def _fields(lines: str) -> list[tuple[str, str]]:
    """Their names and values. Empty if the lines are no header but, say, an interview."""
    fields = [(name.lower(), value) for name, value in _FIELD.findall(lines)]
    names = {name for name, _ in fields}
    n_known, has_subject = len(names & _FIELDS), not names.isdisjoint(_SUBJECTS)
    has_sender = not names.isdisjoint(_SENDERS)
    has_more_to_show = "@" in lines or n_known > 2 or (has_sender and has_subject)
    is_header = (has_sender or has_subject) and n_known > 1 and has_more_to_show
    return fields if is_header else []


def _substance(fields: list[tuple[str, str]]) -> str:
    """The subject, and then all else that a person wrote, each field as a paragraph."""
    subject, written = list[str](), list[str]()
    for name, value in fields:
        if name in (*_SUBJECTS, "keywords"):  # A reply copies both.
            subject += value.split()
        elif name.startswith(_EXTENSIONS):
            continue
        elif name in _FIELDS:  # An indented text may follow the last field with no blank line.
            written += filter(_PROSE.search, value.split("\n", 1)[1:])
        elif not _TECHNICAL.search(name) or _WORDS.search(value):
            written.append(value)
    words, n_marks = _REPLY.subn("", " ".join(subject))
    return "\n" + "\n\n".join([f"{REPLY} {words}" if n_marks else words, *written, ""])


class Threads(NamedTuple):
    hashes: Array  # for each text, or 0 if it has no subject
    n_replies: int

    @property
    def texts(self) -> list[str]:
        """What the column holds."""
        return [f"{subject:016x}" if subject else "" for subject in self.hashes.tolist()]


def threads_in(documents: Sequence[Any]) -> Threads | None:
    """None if no text has a subject."""
    # A header has several lines, and that test is all that most short texts cost.
    found = {
        row: subject
        for row, text in enumerate(documents)
        if "\n" in text and isinstance(text, str) and (subject := thread_subject(text))
    }
    if not found:
        return None
    subjects, are_replies = zip(*found.values(), strict=True)
    hashes = np.zeros(len(documents), np.uint64)
    hashes[list(found)] = hash_texts(subjects)
    return Threads(hashes, sum(are_replies))


def thread_subject(text: str) -> tuple[str, bool] | None:
    """The `plain_subject` of a text that begins with a mail's header."""
    fields = _fields(header[0]) if (header := _HEADER.match(text)) else []
    if not (subject := next((value for name, value in fields if name in _SUBJECTS), "")):
        return None
    return found if (found := plain_subject(field_text(subject)))[0] else None


def field_text(value: str) -> str:
    """On one line. Each program encodes accents, and the marks with them, in its own way."""
    text = " ".join(value.split())
    return str(HeaderRegistry()("subject", text)) if "=?" in text else text


def plain_subject(subject: str) -> tuple[str, bool]:
    """In the form that its replies share, and whether it is a reply's. "(no subject)" is empty."""
    subject, n_marks = _REPLY.subn("", unicodedata.normalize("NFC", subject).casefold())
    subject = _LIST_TAGS.sub("", " ".join(subject.split()))
    return "" if _NO_SUBJECT.fullmatch(subject) else subject, n_marks > 0


def is_threaded(batches: Sequence[Threads], n_texts: int) -> bool:
    """Whether the texts are mail that answers other mail, and not a few strays or a form's."""
    if sum(batch.n_replies for batch in batches) < _LEAST_REPLIES * n_texts:
        return False
    hashes = np.concatenate([batch.hashes for batch in batches])
    sizes = np.unique(hashes[hashes != 0], return_counts=True)[1]
    return bool(sizes.max() <= max(_MOST_SHARE * n_texts, _MOST_MAILS))
