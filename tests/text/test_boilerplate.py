"""What recurs across documents, and the frame of mail."""

import json
import random
import textwrap
import warnings

import pytest
from helpers import slow
from helpers.ingest import bags
from helpers.texts import around, sentences, without_fillers

from dask_apm.cli import main

BODIES = sentences(60)
DISCLAIMER = "This message is confidential and meant only for the named addressee."


def listed(corpus, rule="boilerplate"):
    rows = corpus.cleaning[corpus.cleaning.rule == rule]
    return dict(zip(rows.text, rows.n_documents, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_added_text_leaves_no_trace(seed, ingest):
    """However it is wrapped, spelled and dated, and wherever it stands."""
    rng = random.Random(seed)

    def added():
        notice = f"Printed in {rng.randrange(1990, 2025)} by Otter Press of Leeds."
        added = rng.choice([DISCLAIMER, DISCLAIMER.upper(), notice])
        return rng.choice(
            [f" {added} ", f"\n\n{textwrap.fill(added, rng.randrange(15, 60))}\r\n\r\n"]
        )

    pairs = list(zip(BODIES, sentences(60, 1), strict=True))
    texts = [f"{a}{added()}{b}{rng.choice(['', chr(10) + 'Ann Heron'])}" for a, b in pairs]
    assert bags(ingest.noting(texts, boilerplate="drop")) == bags(ingest(map(" ".join, pairs)))


def test_it_is_listed_and_can_be_overruled(ingest):
    texts = [f"{body} {DISCLAIMER}" + "\nAnn Heron" * (n < 7) for n, body in enumerate(BODIES)]
    corpus = ingest.noting(texts, boilerplate="drop")
    assert listed(corpus) == {DISCLAIMER: 60, "Ann Heron": 7}
    assert list(corpus.cleaning.columns) == ["rule", "text", "n_documents", "share"]
    for given in ([DISCLAIMER], ingest.file("lines.txt", f"\ufeff{DISCLAIMER.lower()}\r\n\r\n")):
        assert without_fillers(bags(ingest(texts, boilerplate=given)))[0] == {"ann": 1, "heron": 1}
    assert "addressee" in ingest(texts, clean=True, boilerplate="keep", phrases=False).words


@pytest.mark.parametrize("split", [None, 5])
def test_the_share_that_each_rule_drops_is_told(split, ingest, tmp_path, capsys):
    texts = [f"{body[:-1]} 123456 too. {DISCLAIMER}" for body in BODIES]
    corpus, size = ingest.noting(texts, clean=True, split=split), len(texts[0]) + 1
    expected = {"boilerplate": (len(DISCLAIMER) + 1) / size, "number": 7 / size}
    assert corpus.cleaning.groupby("rule").share.sum().to_dict() == pytest.approx(expected)
    said = "cleaning dropped 59% of the text (boilerplate 53%, number 5.4%)"
    assert said in ingest.notes
    assert said in repr(corpus)
    for name, n in ("first.txt", 60), ("later.txt", 10):
        source = ingest.file(name, "\n".join(texts[-n:]))
        with warnings.catch_warnings(action="ignore"):
            main(["ingest", str(source), str(tmp_path / "c"), "--clean", "--append", "--json"])
        assert json.loads(capsys.readouterr().out)["dropped"] == pytest.approx(expected)


FINDINGS = [
    "Gutters blocked above the kitchen window.",
    "Damp rising behind the cellar stairs.",
    "Roof tiles missing near the chimney stack.",
    "Boiler flue badly rusted at the outer wall.",
    "Loft insulation thin along both eaves.",
]
ILLS = ["asthma", "acute bronchitis", "migraine", "sprained ankle"]
FORMS = {
    "sentences": lambda rng, body: " ".join([*rng.sample(FINDINGS, 2), body]),
    "one": lambda rng, body: f"{rng.choice(FINDINGS)} {body}",
    "last": lambda rng, body: f"{body} {rng.choice(FINDINGS)}",
    "lines": lambda rng, body: "\n".join([body, *rng.sample(FINDINGS, 3)]),
    "items": lambda rng, body: "\n".join(
        [*(f"- {finding[:14]}" for finding in rng.sample(FINDINGS, 3)), body]
    ),
    "field": lambda rng, body: f"{body} {body[::-1]}\nDiagnosis: {rng.choice(ILLS)}",
    "sentence": lambda rng, body: (
        f"{body} {body[::-1]}. She was diagnosed with {rng.choice(ILLS)}."
    ),
    "dash": lambda rng, body: f"{body} {body[::-1]}\nDiagnosis - {rng.choice(ILLS)}",
    "bold": lambda rng, body: f"{body}\n**Diagnosis at discharge:** {rng.choice(ILLS[:2])}\n>38 C",
    "heading": lambda rng, body: (
        f"Ills:\n- {rng.choice(['Old', 'New'])} {rng.choice(ILLS)}\n\n{body * 3}"
    ),
    "inline field": lambda rng, body: f"Main diagnosis: {rng.choice(ILLS)}. {body}",
}
KINDS = "sentences", "lines", "field", "sentence", "heading"  # The others are variants of these.


@pytest.mark.parametrize("form", [name if name in KINDS else slow(name) for name in FORMS])
def test_what_was_chosen_in_a_form_stays_and_its_frame_goes(form, ingest):
    rng = random.Random(0)
    texts = [FORMS[form](rng, body) for body in BODIES]
    framed = [f"What did the surveyor really find?\n{text}\n{DISCLAIMER}" for text in texts]
    expected = bags(ingest(texts, boilerplate="keep"))
    assert bags(ingest(texts, boilerplate="drop")) == expected
    assert bags(ingest.noting(framed, boilerplate="drop")) == expected


def test_a_labelled_notice_at_the_end_is_no_field(ingest):
    notices = [f"\nDisclaimer: {notice}" for notice in (DISCLAIMER, FINDINGS[2])] + [""] * 6
    texts = [body + notices[n % 8] for n, body in enumerate(BODIES)]
    assert bags(ingest(texts, boilerplate="drop")) == bags(ingest(BODIES))


def test_the_titles_of_long_texts_are_no_form(ingest):
    bodies = [" ".join(sentences(60, seed)) for seed in range(20)]
    texts = [
        f"Mayor {['Ann', 'Bob', 'Dot'][n % 3]} speaks\n\n{body}" for n, body in enumerate(bodies)
    ]
    assert bags(ingest(texts, boilerplate="drop")) == bags(ingest(bodies))


def test_several_signatures_are_no_form(ingest):
    rng, names = random.Random(0), ["Ann Heron", "Bob Pike", "Carl Vole", "Dot Swan"]
    closings = [
        f"Kind regards\n{name}\n{line}" for name, line in zip(names, FINDINGS, strict=False)
    ]
    texts = [f"{body}\n{rng.choice(closings)}" for body in BODIES]
    assert bags(ingest.noting(texts, boilerplate="drop")) == bags(ingest(BODIES))


def test_what_is_in_four_documents_stays(ingest):
    texts = [f"{body} {DISCLAIMER * (n < 4)}" for n, body in enumerate(BODIES)]
    assert not listed(ingest(texts, boilerplate="drop"))


def test_a_pasted_passage_is_known_inside_other_sentences(ingest):
    passage = "visit our famous riverside bakery for fresh loaves daily"
    corpus = ingest(around([passage] * 6 + ["famous bakery"]), boilerplate="drop")
    assert listed(corpus) == {passage: 6}
    assert without_fillers(bags(corpus)) == [{}] * 6 + [{"famous": 1, "bakery": 1}]


@pytest.mark.parametrize(
    "answer", ["Too expensive", "The parcel came late, torn, wet and missing several small parts."]
)
def test_an_answer_that_many_gave_stays(answer, ingest):
    texts = [answer] * 4 + [f"{answer}\n{body}" for body in BODIES[:30]] + BODIES[30:]
    assert bags(ingest(texts, boilerplate="drop", duplicates="keep")) == bags(ingest.noting(texts))


def test_duplicates_and_short_remarks_are_no_boilerplate(ingest):
    texts = BODIES[:10] * 8 + [f"{body} Highly recommended." for body in BODIES[10:]]
    assert bags(ingest.noting(texts, boilerplate="drop")) == bags(ingest.noting(texts))


def test_notices_and_placeholders(ingest):
    texts = [
        "Otters. © 2021, The Author(s), under licence to Heron B.V. All rights reserved.",
        "Copyright (c) 1999 Heron Inc. Otters.",
        "© 2019 Heron Ltd The otters that we saw in it",
        "Copyright law. Since 2019, copyright. 2020 Otter© pills",
        "[No abstract available]",
        *["[Texte absent]"] * 5,
    ]
    found = bags(ingest(texts, boilerplate="drop", numbers="drop"))
    kept = {"copyright": 2, "law": 1, "otter": 1, "pills": 1}
    assert found == [{"otters": 1}, {"otters": 1}, {"otters": 1, "saw": 1}, kept] + [{}] * 6


MAIL = """From: ann@example.org (Ann Heron)
Subject: {subject}
Article-I.D.: river.123
Organization: Leeds
  University
Lines: 9

In article <1@example.org> bob@example.org (Bob
Pike) writes:
> Otters bite.
BP> Eels swim.

Heron chicks are in the reeds.
begin
M9V]O9"!M;W)N:6YG('1O('EO=2!A;&P@86YD('1O('1H92!O='1E<G,@=&]O

-----Original Message-----
From: Carl <carl@example.org>
Sent: Monday

Ponds.
{signature}
Warden of Aire Valley
"""


@pytest.mark.parametrize("signature", ["-- ", "--", "Ann", "  * Ann Heron, Leeds"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_frame_of_mail_goes(signature, newline, ingest):
    text = MAIL.format(subject="Weirs", signature=signature).replace("\n", newline)
    corpus = ingest([text], boilerplate="drop")
    assert " ".join(corpus.words) == "weirs otters bite eels swim heron chicks reeds begin ponds"
    assert set(corpus.cleaning.rule) == {"header", "quotation", "signature", "attachment"}


def test_a_reply_keeps_only_the_common_words_of_its_subject(ingest):
    texts = [f"From: x\nSubject: Re: Pompous otters\n\n{body}" for body in around(["otters"] * 30)]
    assert without_fillers(bags(ingest(texts, clean=True))) == [{"otters": 2}] * 30


def test_a_name_above_prose_starts_no_signature(ingest):
    head = "From: Mark Price <m@example.org>\nSubject: Steel\n\nHello,\n"
    bodies = ["Price list attached.", "Mark\nFrom: ann@example.org\nSent: Monday\n\nFire"]
    found = bags(ingest([head + body for body in bodies], boilerplate="drop"))
    assert [list(bag)[2:] for bag in found] == [["price", "list", "attached"], ["mark", "fire"]]


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ("Description: The ladder\n  rattles.\nX-Mailer: Otter for all", "ladder rattles"),
        ("Product: Kettle\nRoot-Cause: Faulty wiring\nMime-Version: one", "kettle faulty wiring"),
        (
            "Root-cause: overheating\n\nCase\nReporter: Desk\nPart: Fuser",
            "overheating case reporter desk part fuser",
        ),
        ("Note: ladder\nNote: kettle", "ladder kettle"),
        ("Date: Monday\n   The ladder rattles.", "ladder rattles"),
        ("Описание: лестница шатается", "лестница шатается"),
    ],
)
def test_what_was_written_in_a_ticket_stays(fields, kept, ingest):
    corpus = ingest(
        [f"From: Desk <desk@example.org>\nSubject: Ticket\n{fields}"], boilerplate="drop"
    )
    assert corpus.words == ["ticket", *kept.split()]


@pytest.mark.parametrize(
    ("line", "stays"),
    [
        ("The caretaker checked the bookings and said:", True),
        ("We asked help@example.org about kettles, and Ann wrote:", True),
        ("In article 5 of the lease,\nthe landlord says:", True),
        ("On Mon, 5 Jan 2020 at 15:00, Ann Heron <ann@example.org> wrote:", False),
        ("Le lun. 5 janv. 2020 à 15:00, Ann Heron <ann@example.org> a écrit :", False),
        ("In a previous article, ann@example.org (ann heron) says:", False),
        ("Ann Heron wrote:", False),
    ],
)
def test_only_what_says_who_wrote_goes(line, stays, ingest):
    found = ingest([f"> Otters?\n{line}\nHerons."], boilerplate="drop")
    assert bags(found) == bags(ingest([f"Otters?\n{line * stays}\nHerons."]))


def test_what_only_looks_like_mail_stays(ingest):
    texts = [
        "Interviewer: Why otters?\nAnn: Fur.\nSubject: None",
        "From: Leeds came news.\nAs Orwell wrote:\nPigs rule.\n--\nPart two",
        "From: London\nTo: Paris\nComment: the train was late",
        "We caught (a) otters, (b) herons and (c) 2000 eels from rivers.",
        "Fees:\n(a) Rent.\n(b) Rates.\n(c) 2000 Euro Kaution.",
        "(c) 2000 euros are forfeited. Copyright 2019 reform failed.",
        "Control \x1c characters \x1d stay \x1e apart \x1f too",
    ]
    assert bags(ingest(texts, boilerplate="drop")) == bags(ingest(texts))
