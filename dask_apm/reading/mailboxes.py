"""Mailboxes and single mails as tables, with a row for each mail.

The standard library parses the mails. Its own reader of mbox needs a plain local file, and starts a
mail at every line that begins with "From ", which the archives of lists leave in their bodies.
"""

import contextlib
import datetime
import email
import email.policy
import email.utils
import functools
import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from email.headerregistry import HeaderRegistry
from typing import Any

from dask_apm.errors import InputError
from dask_apm.reading.columns import Headings, text_table, unasked_columns
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Row, Table, counted_note
from dask_apm.storage.files import MAX_CHARACTERS, File, too_long
from dask_apm.text.cleaning.mail import THREAD_ARRAY, field_text, plain_subject
from dask_apm.text.markup import as_arrow, without_markup

#: How each mail of a mailbox starts. A line that lacks the standard form needs a field after it.
MAIL_START = re.compile(
    r"From \S.* [A-Z][a-z]{2} [A-Z][a-z]{2} +[0-9]+ [0-9:]{5,8}( \S+)? [0-9]{4}\n"
    r"|From (.*\b[A-Z][a-z]{2},? .*[0-9]:[0-9]{2}.*|- *|)\n[!-9;-~]+:"
)
_FIELD = re.compile(r"[!-9;-~]+:")
# Programs name an encoding and write in a wider one, as browsers know.
_WIDER = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932"}
_WIDER |= {"windows-874": "cp874", "iso-8859-8-i": "iso-8859-8", "ks_c_5601-1987": "cp949"}
_BYTES = "latin-1"  # It gives each byte as a character. A mail is decoded once it is parsed.
_DATA = ("calendar", "vcard", "x-vcard", "directory", "rfc822-headers")  # kinds of "text"
_MESSAGE_ID = re.compile(r"<([^<>\s]+)>")

_COLUMNS = ("text", "id", "date", "sender", "recipients", "subject")
_UNASKED = ("date", "sender")
# A mail's type is asked for many times, and would be parsed anew each time.
_POLICY = email.policy.default.clone(header_factory=functools.lru_cache(256)(HeaderRegistry()))


class Mailboxes:
    """The reader for the files of one source, in which a mail may come more than once."""

    def __init__(self, name: str, request: Request) -> None:
        columns, unasked = Headings(_COLUMNS, name), unasked_columns(_UNASKED, request)
        wanted = replace(request, metadata_columns=[*request.metadata, *unasked])
        layout, positions = text_table(columns, [0], 1, wanted, is_typed=True)
        self._layout = layout._replace(
            fields=(*layout.fields, THREAD_ARRAY), guessed_ids=None, unasked=unasked
        )
        self._positions = [*positions, len(_COLUMNS)]
        self._encoding, self._has_header = request.encoding, request.drops_boilerplate
        self._skips = request.takes_source_ids
        # By hashes: what the mail of each id was like, and the thread of each id and subject.
        self._contents: dict[int, int] = {}
        self._threads = {hash(id_): thread for id_, thread in request.earlier_mail() if thread}

    def read(self, file: File, _request: Request, notes: list[str]) -> Table:
        return Table(self._layout, self._rows(file, notes))

    def _rows(self, file: File, notes: list[str]) -> Iterator[Row]:
        origin, faults = f"{file}, line", defaultdict[str, list[int]](list)
        for number, content in mails_in(file):
            try:
                mail = email.message_from_bytes(content, policy=_POLICY)
                body, fault = self._body(mail)
            except (RecursionError, ValueError, IndexError, AttributeError) as error:
                raise InputError(f"{origin} {number}: cannot read this mail: {error}") from None
            fields = defaultdict(str, {k.lower(): v for k, v in reversed(list(mail.raw_items()))})
            subject, recipients = (self._words(fields[name], mail) for name in ("subject", "to"))
            name, sender = _sender(self._words(fields["from"], mail))
            date = _date(fields["date"]) or _date(mail.get_unixfrom() or "")
            wording, is_reply = plain_subject(subject)
            # A list's copy of a mail has a footer, and its subject a tag.
            likeness = f"{sender} {date} {wording}"
            id_ = next(iter(_MESSAGE_ID.findall(fields["message-id"])), "")
            if not id_ or self._contents.get(hash(id_), hash(likeness)) != hash(likeness):
                id_ = _digest(f"{likeness} {body}")
            if hash(id_) in self._contents and self._skips:
                faults["skipped a mail that came earlier"].append(number)
                continue
            self._contents[hash(id_)] = hash(likeness)
            if fault:
                faults[fault].append(number)
            # Cleaning knows a mail by its header, and finds the signature by the sender's name.
            head = f"From: {name}\nSubject: {subject}" if self._has_header else subject
            thread = self._thread(id_, fields, wording, is_reply)
            cells = f"{head}\n\n{body}", id_, date, sender, recipients, subject, thread
            yield origin, number, [cells[position] for position in self._positions]
        notes += [counted_note(f, f"{origin} {at[0]}", len(at)) for f, at in faults.items()]

    def _thread(self, id_: str, fields: dict[str, str], wording: str, is_reply: bool) -> str:
        """A hash of the id of its first mail. A reply that names no other goes by its subject."""
        earlier = _MESSAGE_ID.findall(f"{fields['references']} {fields['in-reply-to']}")
        leads = [id_, *(earlier or [wording] * (is_reply and bool(wording)))]
        known = (self._threads[hash(lead)] for lead in leads if hash(lead) in self._threads)
        thread = next(known, None) or _digest([*earlier, id_][0])
        self._threads[hash(wording)] = thread
        for lead in (id_, *earlier):  # An export may have the newest mail first.
            self._threads.setdefault(hash(lead), thread)
        return thread

    def _body(self, mail: Any) -> tuple[str, str]:
        """Without attachments. Also returns the note that it needs, if any."""
        texts, fault = [], ""
        for part in _text_parts(mail):
            text, is_whole = self._decoded(
                part.get_payload(decode=True), part.get_content_charset()
            )
            if part.get_content_subtype() == "html":
                text = without_markup(as_arrow([text]))[0].as_py()
            texts.append(text.replace("\r\n", "\n").strip())
            if not is_whole:
                fault = "lost some letters of a mail that is not in the encoding that it names"
        return "\n\n".join(
            texts
        ), fault if texts else "kept only the subject of a mail with no text"

    def _decoded(self, content: bytes, charset: str | None) -> tuple[str, bool]:
        """A mail names its own encoding, and one that does not has that of the option."""
        try:
            encoding = (
                self._encoding
                if charset in (None, "us-ascii")
                else _WIDER.get(str(charset), str(charset))
            )
            text = content.decode(encoding, "replace")
        except (LookupError, ValueError):
            return self._decoded(content, None)
        return text, "\ufffd" not in text

    def _words(self, field: str, mail: Any) -> str:
        """Of a header's field, in which any word may be encoded, or be written as the body is."""
        text, is_whole = self._decoded(content := field.encode(errors="surrogateescape"), None)
        if not is_whole:
            text, _ = self._decoded(content, next(filter(None, mail.get_charsets()), None))
        return field_text(text)


def without_header(text: str) -> str:
    """A mail's subject and body, if it was given a header for the sake of cleaning."""
    return re.sub(r"\AFrom: .*\nSubject:\s*", "", text)


def mails_in(file: File) -> Iterator[tuple[int, bytes]]:
    """The number of each one's first line, and its bytes. A lone mail may lack a From line."""
    first, size, lines, is_mailbox = 0, 0, list[str](), False
    unmarked = (line.removeprefix("\xef\xbb\xbf") for line in file.lines(_BYTES, "replace"))
    for number, (line, following) in enumerate(
        itertools.pairwise(itertools.chain(unmarked, [""])), 1
    ):
        is_start = line.startswith("From ") and bool(MAIL_START.match(line + following))
        if not first and not line.isspace():
            if not (is_start or _FIELD.match(line)):
                raise InputError(f"{file} is no mailbox or mail: it begins with {line[:40]!r}")
            first, is_mailbox = number, is_start
        elif is_start and is_mailbox:
            yield first, "".join(lines).encode(_BYTES)
            first, size, lines = number, 0, []
        if (size := size + len(line)) > MAX_CHARACTERS:
            raise too_long(f"{file}: the mail at line {first}")
        if first:  # A mailbox puts a mark before a body's own lines that begin with From.
            lines.append(line[1:] if is_mailbox and line.startswith(">From ") else line)
    if first:
        yield first, "".join(lines).encode(_BYTES)


def _text_parts(part: Any) -> Iterator[Any]:
    """A mail's text may stand before and after a picture. Of alternatives, the plain one counts."""
    if part.is_attachment():
        return
    if not part.is_multipart():
        is_text = part.get_content_maintype() == "text" and part.get_content_subtype() not in _DATA
        yield from [part] if is_text and part.get_payload().strip() else []
    elif part.get_content_subtype() == "alternative":
        yield from next(filter(None, (list(_text_parts(one)) for one in part.get_payload())), [])
    else:
        yield from (text for inner in part.get_payload() for text in _text_parts(inner))


def _sender(field: str) -> tuple[str, str]:
    """The name, and the address in lower case. A list's archive writes ann at example.org."""
    field = re.sub(r"^(\S+) at (\S+\.\S+)", r"\1@\2", field)
    if bracketed := re.fullmatch(r'"?(.*?)"? ?<([^<>]+)>', field):  # A name may hold a comma.
        return bracketed[1], bracketed[2].lower()
    name, address = email.utils.parseaddr(field)
    return name, address.lower() if "@" in address else field


def _date(field: str) -> str:
    """In UTC, of a Date field or a From line. It is empty where there is none."""
    with contextlib.suppress(ValueError, OverflowError, IndexError):
        time = email.utils.parsedate_to_datetime(re.sub(r"^From .*?(?=\w{3} \w{3} +\d)", "", field))
        return (time.astimezone(datetime.UTC) if time.tzinfo else time).isoformat()[:19]
    return ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
