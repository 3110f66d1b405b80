"""Mailboxes and single mails, most of them written by the standard library."""

import gzip
import mailbox
from email.message import EmailMessage

import numpy as np
import pandas as pd
import pytest
from helpers.ingest import bags, ids, previews

import dask_apm


def mail(number, subject, body="Owls hunt", subtype="plain", charset="utf-8", cte=None, **fields):
    message = EmailMessage()
    usual = {"From": f"Writer {number} <W{number}@example.org>", "Message-ID": f"<m{number}@x>"}
    usual |= {"Subject": subject, "Date": f"{number + 1} Mar 2024 10:00:00 +0200"}
    for name, value in (usual | {k.replace("_", "-"): v for k, v in fields.items()}).items():
        if value:
            message[name] = value
    message.set_content(body, subtype, charset, cte)
    return message


def write(path, *mails):
    box = mailbox.mbox(path)
    for message in mails:
        box.add(message)
    box.close()
    return path


def threads(corpus):
    return pd.factorize(corpus.counts.thread.values)[0].tolist()


def test_each_mail_has_its_date_sender_and_thread(ingest, tmp_path):
    corpus = ingest(
        write(
            tmp_path / "a.mbox",
            mail(0, "Compost"),
            mail(1, "Compost"),
            mail(2, "Rakes (was: Compost)", In_Reply_To="<m0@x>"),
            mail(3, "Re: Rakes", In_Reply_To="<m2@x>"),
            mail(4, "Re: [club] Compost", Date=None),
            mail(5, "Re: Lost", References="<gone@x> <later@x>"),
            mail(6, "Re: Lost", References="<gone@x>"),
        )
    )
    assert ids(corpus) == [f"m{n}@x" for n in range(7)]
    assert threads(corpus) == [0, 1, 0, 0, 1, 2, 2]
    assert corpus.counts.date.values[1] == np.datetime64("2024-03-02T08:00")
    assert not np.isnat(corpus.counts.date.values[4])  # It is that of the From line.
    assert corpus.counts.sender.values[0] == "w0@example.org"
    assert corpus._whole.cluster_column == "thread"
    assert bags(corpus)[0] == {"compost": 1, "owls": 1, "hunt": 1}


def test_the_newest_may_come_first(ingest, tmp_path):
    mails = [mail(2, "Re: b", In_Reply_To="<m1@x>"), mail(1, "Re: a", In_Reply_To="<m0@x>")]
    assert threads(ingest(write(tmp_path / "a.mbox", *mails, mail(0, "a"), mail(3, "c")))) == [
        0,
        0,
        0,
        1,
    ]


def test_the_text_is_what_a_reader_sees(ingest, tmp_path):
    both = mail(0, "Grüße", "Plain words")
    both.add_alternative("<p>Styled words</p>", "html")
    both.add_attachment("Attached words", filename="notes.txt")
    both.add_attachment(bytes(range(256)), "image", "png")
    mails = [
        both,
        mail(1, "Page", "<style>p {color: red}</style><p>Caf&eacute;</p>", "html"),
        mail(2, "Автобус", "Библиотека закрыта", charset="koi8-r", cte="base64"),
        mail(3, "Long", "née " * 30 + "\nFrom here on", charset="cp1252", cte="quoted-printable"),
    ]
    path = write(tmp_path / "a.mbox", *mails)
    expected = ["Grüße\n\nPlain words", "Page\n\nCafé", "Автобус\n\nБиблиотека закрыта"]
    expected += ["Long\n\n" + "née " * 30 + "\nFrom here on"]
    assert previews(ingest(path)) == previews(ingest.noting(path, clean=True)) == expected


def test_cleaning_takes_off_the_frame(ingest, tmp_path):
    body = "On 3 March 2024, w0@example.org wrote:\n> barley grows\n\nKestrels hover.\n\nHeron\nOak"
    path = write(tmp_path / "a.mbox", mail(1, "Fields", body, From="Ann Heron <a@example.org>"))
    assert set(ingest(path, clean=True).words) == {"fields", "barley", "grows", "kestrels", "hover"}


ARCHIVED = (
    "From ann at example.org  Mon Mar  4 10:00:00 2024\nFrom: ann at example.org (Ann)\n"
    "Subject: {0}\n\nOwls hunt.\n\nFrom what I saw, at dusk.\n\n"
)


def test_a_lists_archive_is_known_by_its_lines(ingest, tmp_path):
    ingest.file(
        "in/1.txt.gz", gzip.compress((ARCHIVED.format("aa") + ARCHIVED.format("bb")).encode())
    )
    ingest.file("in/2.txt", ARCHIVED.format("cc").replace("\n", "\r\n"))
    ingest.file("in/3.txt", (ARCHIVED.format("dd") + ARCHIVED.format("ee")).replace("\n", "\r"))
    corpus = ingest(tmp_path / "in")
    body = "Owls hunt.\n\nFrom what I saw, at dusk."
    assert previews(corpus) == [
        f"{subject}\n\n{body}" for subject in ("aa", "bb", "cc", "dd", "ee")
    ]
    assert set(corpus.counts.sender.values) == {"ann@example.org"}


def test_single_mails_in_a_folder(ingest, tmp_path):
    for number in range(2):
        ingest.file(f"eml/{number}.eml", bytes(mail(number, "Voles", To="club@example.org")))
        ingest.file(f"raw/{number}", ARCHIVED.format(number))
    corpus = ingest(tmp_path / "eml", metadata_columns=["recipients"], cluster_column=False)
    assert previews(corpus) == ["Voles\n\nOwls hunt"] * 2
    assert list(corpus.counts.recipients.values) == ["club@example.org"] * 2
    assert ids(ingest(tmp_path / "raw")) == ["0", "1"]


def test_a_mail_that_comes_twice_is_stored_once(ingest, tmp_path):
    copy, other = (
        mail(0, "[club] Voles", "Owls hunt\nList footer"),
        mail(1, "Oaks", Message_ID="<m0@x>"),
    )
    corpus = ingest.noting(write(tmp_path / "a.mbox", mail(0, "Voles"), copy, other))
    assert [text[:4] for text in previews(corpus)] == ["Vole", "Oaks"]
    assert "skipped a mail that came earlier" in ingest.notes


@pytest.mark.filterwarnings("ignore::dask_apm.IngestWarning")
def test_a_mailbox_that_grows_keeps_its_threads(tmp_path):
    path, store = write(tmp_path / "a.mbox", mail(0, "Voles"), mail(1, "Oaks")), tmp_path / "store"
    dask_apm.ingest(path, store)
    dask_apm.ingest(write(path, mail(2, "Re: Oaks", References="<m1@x>")), store, append=True)
    later = write(tmp_path / "b.mbox", mail(3, "Re: Voles", References="<m0@x>"))
    assert threads(dask_apm.ingest(later, store, append=True)) == [0, 1, 1, 0]


def test_a_reply_joins_the_thread_of_a_stored_reply(tmp_path):
    first = write(tmp_path / "a.mbox", mail(0, "Voles"), mail(1, "Re: Voles", In_Reply_To="<m0@x>"))
    dask_apm.ingest(first, store := tmp_path / "store")
    later = write(tmp_path / "b.mbox", mail(2, "Re: Voles", In_Reply_To="<m1@x>"))
    assert threads(dask_apm.ingest(later, store, append=True)) == [0, 0, 0]


def test_a_form_letter_is_a_duplicate_whoever_sends_it(ingest, tmp_path):
    path = write(tmp_path / "a.mbox", *(mail(n, "Save the owls") for n in range(3)))
    assert ingest.noting(path, clean=True, duplicates="drop").n_documents == 1


@pytest.mark.parametrize(
    ("named", "written", "text"),
    [("iso-8859-1", "cp1252", "“cœur”"), ("gb2312", "gbk", "瞭望"), ("koi8-r", "koi8-r", "совы")],
)
def test_a_mail_may_bend_its_encoding(named, written, text, ingest):
    content = f"Subject: {text}\nContent-Type: text/plain; charset={named}\n\n{text}\n"
    assert previews(ingest(ingest.file("a.eml", content.encode(written)))) == [f"{text}\n\n{text}"]


def test_an_odd_header_or_kind_of_text_loses_no_mail(ingest):
    odd = ARCHIVED.format("bb\nContent-Type: text/x-usenet-faq").replace("2024\n", "2024\n a!b\n")
    corpus = ingest(ingest.file("a.mbox", ARCHIVED.format("aa") + odd))
    assert [text[:8] for text in previews(corpus)] == ["aa\n\nOwls", "bb\n\nOwls"]


def test_a_folder_of_a_mail_program(ingest, tmp_path):
    closed = "From Monday 9:00 until the end of 2024 we are closed\nFrom \n"
    ingest.file("in/Inbox", ARCHIVED.format("aa") + closed + ARCHIVED.format("bb"))
    ingest.file("in/Inbox.msf", "// an index")
    ingest.file("in/Trash", "")
    first, _ = previews(ingest(tmp_path / "in"))
    assert first.endswith(closed.strip())


def test_letters_are_not_lost_in_silence(ingest):
    path = ingest.file("a.mbox", ARCHIVED.format("Café").replace("dusk", "Noël").encode("cp1252"))
    ingest.noting(path)
    assert "lost some letters" in ingest.notes
    assert {"café", "noël"} < set(ingest(path, encoding="cp1252").words)


def test_what_is_no_mailbox_is_refused(ingest):
    ingest.refuses(ingest.file("a.mbox", "Owls hunt at dusk\n"), "a.mbox is no mailbox")
