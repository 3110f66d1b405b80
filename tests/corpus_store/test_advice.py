"""The warnings about text that would spoil the topics, and their silence otherwise."""

import pytest
from helpers.texts import sentences

BODIES = sentences(100)


@pytest.mark.parametrize(
    ("form", "evidence"),
    [
        ("From: ann\nSubject: eels\n\n{}", "mail headers"),
        ("{}\nSent from my phone", "Sent from my phone"),
        ("{} © 2020 Heron Press.", "copyright notices"),
        ("@ann {}", "@handles"),
    ],
)
def test_boilerplate_gets_one_warning(form, evidence, ingest):
    texts = [form.format(body) for body in BODIES]
    ingest.noting(texts)
    (note,) = ingest.notes.splitlines()
    assert all(part in note for part in ("100%", evidence, "--clean"))
    for quiet in ({"clean": True}, {"boilerplate": "keep"}):
        assert ingest(texts, **quiet).n_documents == 100
    assert ingest(texts[:5] + BODIES[5:]).n_documents == 100


def test_a_title_above_long_texts_does_not_matter(ingest):
    texts = ["Annual Report of the Warden\n" + " ".join(sentences(100, n)) for n in range(30)]
    assert ingest(texts).n_documents == 30


def test_many_duplicates_get_a_warning(ingest, small_batches):
    ingest.noting(BODIES[:30] + [f"{BODIES[0]} https://t.co/{n}" for n in range(25)])
    (note,) = ingest.notes.splitlines()
    assert note.startswith("25 of the 55 documents")
    assert "--duplicates drop" in note
    assert ingest(BODIES[:10] + ["Too expensive"] * 25).n_documents == 35


@pytest.mark.parametrize(
    ("language", "text", "declared"),
    [
        ("de", "Der Otter und die Ente, der Aal und die Möwe", "auto"),
        ("fr", "La loutre et le héron de la rive et de le quai", "auto"),
        ("es", "La nutria y el pato de los ríos que son de el sur con los peces", "auto"),
        ("en", "The otter and the eel of the pond and of it", "fr"),
    ],
)
def test_another_languages_stop_words_get_a_warning(language, text, declared, ingest):
    ingest.noting([text], stop_words=declared)
    assert f"--language {language}" in ingest.notes
    for quiet in (language, None):
        assert ingest([text], stop_words=quiet).n_documents == 1
