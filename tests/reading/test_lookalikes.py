"""Files that are named like plain text, and are something else."""

import re
import shlex

import pytest
from helpers.ingest import previews

import dask_apm
from dask_apm.cli import main

TEXTS = ["Owls hunt, and voles hide", "Rates fell again", "A late goal won it"]


def lines(template):
    labels = ["news", "news", "sport"]
    return "".join(f"{template}\n".format(n=n, label=labels[n], text=TEXTS[n]) for n in range(3))


@pytest.mark.parametrize(
    "content",
    [
        lines("doc{n}\t{label}\t{text}"),
        lines("doc{n} {label} {text}"),
        lines("{n} {text}"),
        "id, text\n" + lines('{n}, "{text}"'),
        lines("{label}\t{text}"),
        lines("{text}\t{n}"),
        lines("{n}|{label}|2020|{text}"),
        lines('{label},"{text}"'),
        lines("__label__{label} {text}"),
        "id\ttext\n" + lines("{n}\t{text}"),
        "label;body\n" + lines("{label};{text}"),
        lines('{{"text": "{text}"}}'),
    ],
)
def test_the_options_that_the_warning_names_read_it_right(content, ingest, tmp_path):
    path = ingest.file("a.txt", content)
    assert previews(ingest.noting(path)) == content.splitlines()
    flags = re.search(r"looks like .*?\((--.*?)\)", ingest.notes)[1]
    assert main(["ingest", str(path), str(tmp_path / "store"), *shlex.split(flags)]) == 0
    assert previews(dask_apm.open_corpus(tmp_path / "store")) == TEXTS
    assert previews(ingest(path, format="lines")) == content.splitlines()


def test_naming_the_text_makes_it_a_table(ingest):
    path = ingest.file("a.txt", "who\tanswer\n" + lines("{label}\t{text}"))
    assert previews(ingest(path, text_column="answer")) == TEXTS


@pytest.mark.parametrize(
    ("content", "likeness"),
    [
        (lines("<item n='{n}'>\n{text}\n</item>"), "SGML, XML or HTML"),
        ('"eel" "owl"\n"a.txt" 2 0\n"b.txt" 0 1\n', "a table of counts"),
        ('"doc_id" "text"\n"1" "d1" "Owls hunt"\n', "save it with write.csv"),
        (lines("__label__a __label__b {text}"), "several labels"),
    ],
)
def test_other_structures_get_a_warning(content, likeness, ingest):
    ingest.noting(ingest.file("a.txt", content))
    assert likeness in ingest.notes


def test_a_folder_of_tables_gets_a_warning_and_one_of_interviews_none(ingest, tmp_path):
    ingest.file("in/b.txt", lines("Interviewer: {label}\nP1: {text}\nP2: {text}"))
    assert ingest(tmp_path / "in").n_documents == 1
    ingest.file("in/a.txt", lines("doc{n}\t{text}"))
    ingest.noting(tmp_path / "in")
    assert "--column-names id,text" in ingest.notes


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("13/03/2024, 1:1{n} pm - Ann: {text}\nand more", "begin with times, such as '13/03"),
        ("\u200e[13.03.24, 09:1{n}:07] Ann: {text}", "begin with times"),
        ("2024年3月4日 09:1{n} Ann: {text}", "begin with times"),
        ("[09:1{n}] <ann> {text}", "begin with times"),
        ("00:0{n}:10 Ann\n{text}\n", "begin with times"),
        ("Title: {label}\nYear: {n}\nBody: {text}", "tagged fields, such as 'Title', 'Year'"),
        ("RT Journal Article\nT1 {label}\nAB {text}\n", "tagged fields, such as 'RT', 'T1'"),
        ("{{Title}}: {label}\n{{Year}}: {n}\n{{Abstract}}: {text}", "tagged fields"),
        ("题名：{label}\n年份：{n}\n摘要：{text}", "tagged fields"),
    ],
)
def test_lines_that_are_not_documents_are_refused(template, cause, ingest):
    ingest.refuses(path := ingest.file("a.txt", lines(template)), f"not documents: they .*{cause}")
    assert ingest.noting(path, format="lines").n_documents >= 3


def test_speakers_get_a_warning_and_are_no_fields(ingest):
    speakers = "ANN BO ANN CY BO CY ANN BO ANN CY".split()  # noqa: SIM905
    path = ingest.file("a.txt", "".join(f"{name}: {TEXTS[0]}\n" for name in speakers))
    assert ingest.noting(path).n_documents == 10
    assert "begin with names or tags, such as 'ANN', 'BO', 'CY'" in ingest.notes


def test_a_log_with_columns_is_refused_with_their_names(ingest):
    path = ingest.file("a.txt", lines("2020-01-01 10:3{n}\tOwls"))
    ingest.refuses(path, "not documents.*--column-names label,text")


def test_a_folder_may_hold_transcripts_and_no_records_or_chats(ingest, tmp_path):
    ingest.file("in/b.txt", lines("[00:0{n}:10] Ann: {text}"))
    assert ingest(tmp_path / "in").n_documents == 1
    ingest.file("in/a.txt", lines("RT Journal Article\nT1 {label}\nAB {text}\n"))
    ingest.refuses(tmp_path / "in", "a.txt are not documents")
    chat = ingest.file("in/a.txt", lines("13/03/2024, 1:1{n} pm - Ann: {text}"))
    ingest.refuses(tmp_path / "in", "a.txt are not documents")
    ingest.refuses(chat, "a.txt are not documents", split="paragraph")


def test_an_article_is_no_label(ingest):
    ingest.noting(ingest.file("a.txt", "0 The owl hunts\n1 A vole hides\n2 The rate fell\n"))
    assert "--column-names id,text" in ingest.notes


@pytest.mark.parametrize(
    "content",
    [
        lines("{text}"),
        lines("\t{text}"),
        lines("{text}\t"),
        lines("Well, {label}; we said so"),
        lines("<p>{text}</p>"),
        lines("RT @ann: {text}"),
        lines("2020 {text}"),
        lines("<html><body>{text}</body></html>"),
        "PT NOTE\nDX knee pain\nEnd of Document\n",
        "do,re,mi,ti,so,ab,song,scale,tune,voice,choir,notes\nowl\nvole\n",
        "owl,vole,text\nrate,bank,cut\ngoal,match,win\n",
    ],
)
def test_plain_lines_get_none(content, ingest):
    assert ingest(ingest.file("a.txt", content)).n_documents == 3


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.sgm", "<DOC>Owls</DOC>", "cannot tell the format .* convert it to CSV or JSON Lines"),
        ("a.txt", "<DOC>\n<TEXT>Owls</TEXT>\n</DOC>\n", "SGML.* convert it to CSV"),
        ("a.txt", "\n      1 of 20 DOCUMENTS\n\nOwls hunt\n", "Nexis.* convert it to CSV"),
        ("a.txt", "@article{a1,\n  title = {Owls}\n}\n", "BibTeX; export the records as RIS"),
        ("a.bib", "", "export the records as RIS"),
    ],
)
def test_one_off_formats_are_refused_with_advice(name, content, advice, ingest):
    ingest.refuses(ingest.file(name, content), advice)
