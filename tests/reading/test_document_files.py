"""PDFs, Word files and subtitles, alone and in folders with plain text."""

import gzip
import random
import shutil
import subprocess
import sys
import textwrap
import zipfile
import zlib

import psutil
import pytest
from helpers.documents import (
    encrypted_pdf,
    pdf_bytes,
    pdf_of_streams,
    run,
    scanned_pdf,
    word_bytes,
    word_of_parts,
)
from helpers.ingest import bags, ids, previews

import dask_apm
from dask_apm.reading.extraction import processes, word, worker
from dask_apm.reading.extraction.pdf import pdf_text

WORDS = "owl vole meadow harvest lantern orchard timber saddle compost river barley kestrel".split()  # noqa: SIM905
SRT = "1\n00:00:01,000 --> 00:00:04,000\n<i>Owls</i> hunt\n1984\n\n2\n00:00:05,000 --> 00:00:09,000\nvoles\n"  # noqa: E501


def prose(seed, n_paragraphs):
    rng = random.Random(seed)

    def sentence():
        return " ".join(rng.choices(WORDS, k=rng.randrange(5, 20))).capitalize() + "."

    return [" ".join(sentence() for _ in range(rng.randrange(2, 7))) for _ in range(n_paragraphs)]


def paragraphs_in(content, drops_heads=True):
    return pdf_text(content, drops_heads=drops_heads)[0].split("\n\n")


def typeset(paragraphs, *, indent=0, gap=0, leading=12):
    """On pages with a running head and a number."""
    pages, y = [], 0
    for text in paragraphs:
        for number, line in enumerate(textwrap.wrap(text, 80)):
            if y < 100:
                head = 72, 760, f"Annual minutes, part {len(pages) + 1}"
                pages, y = [*pages, [head, (300, 40, str(len(pages) + 1))]], 700
            pages[-1].insert(-1, (72 + indent * (number == 0), y, line))
            y -= leading
        y -= gap
    return pdf_bytes(pages)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "style", [{"gap": 8}, {"indent": 15}, {"indent": 30, "leading": 24}], ids=str
)
def test_a_pdf_keeps_its_paragraphs_over_the_ends_of_pages(style, seed):
    written = prose(seed, 40)
    found = paragraphs_in(typeset(written, **style))
    assert " ".join(found) == " ".join(written)
    # A sentence that ends with its page may or may not end a paragraph.
    assert len(set(written) - set(found)) <= 2


def test_gaps_part_paragraphs_that_have_no_sentences():
    written = [text.lower().replace(".", "") for text in prose(0, 30)]
    found = paragraphs_in(typeset(written, gap=8))
    assert " ".join(found) == " ".join(written)
    assert len(set(written) - set(found)) <= 2


def test_running_heads_go_only_under_cleaning(ingest):
    path = ingest.file("a.pdf", typeset(written := prose(0, 30), gap=8))
    plain = previews(ingest.noting(path, split="paragraph", preview="all"))
    assert [text for text in plain if text in written] == written
    assert {"Annual minutes, part 1", "Annual minutes, part 2", "1"} < set(plain)
    assert "annual" in ingest(path).words
    assert not {"annual", "minutes", "minute"} & set(ingest(path, clean=True).words)
    assert "annual" in ingest(path, clean=True, boilerplate="keep").words


def test_a_model_reads_new_pdfs_as_its_corpus_did(ingest, tmp_path):
    store, path = tmp_path / "store", ingest.file("a.pdf", typeset(prose(0, 30), gap=8))
    dask_apm.ingest(["Annual minutes of the club"], store, clean=True)
    assert "annual" not in bags(dask_apm.ingest(path, store, append=True, id_column=False))[1]


def test_a_head_that_names_its_section_goes_too():
    names = ["Owls"] * 3 + ["Voles"] + ["Kestrels"] * 3
    pages = [
        [(72, 760, name), text[:70] + "."] for name, text in zip(names, prose(0, 7), strict=True)
    ]
    assert paragraphs_in(pdf_bytes(pages)) == [page[1] for page in pages]


@pytest.mark.parametrize(
    "pages",
    [
        [["The same page twice.", "It has two lines."]] * 2,
        [[f"Row {n + start} of the list." for n in range(9)] for start in (0, 9, 18)],
        [[(72, 760, "Only a head 1.")], [(72, 760, "Only a head 2.")]],
    ],
)
def test_a_body_is_no_running_head(pages):
    lines = [line if isinstance(line, str) else line[2] for page in pages for line in page]
    assert " ".join(paragraphs_in(pdf_bytes(pages))) == " ".join(lines)


def test_headings_columns_and_broken_words():
    left = [
        "The kestrel hovers over the Anglo-",
        "Saxon meadow and waits for the har-",
        "vest of the wheat and of",
    ]
    page = [
        (72, 730, "Birds", 16),
        *((72, 700 - 12 * n, line) for n, line in enumerate(left)),
        (320, 700, "the barley, when voles come out."),
    ]
    assert paragraphs_in(pdf_bytes([page])) == [
        "Birds",
        "The kestrel hovers over the Anglo-Saxon meadow and waits for the harvest of the wheat and "
        "of the barley, when voles come out.",
    ]


@pytest.mark.slow
def test_a_pdf_that_a_browser_prints(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    written = [f"{text} Café Ωμέγα привет." for text in prose(1, 60)]
    head = '<p style="font-size:9px">Club minutes, <span class="pageNumber"></span></p>'
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_content("".join(f"<p>{text}</p>" for text in written))
        margin = dict.fromkeys(["top", "bottom", "left", "right"], "2cm")
        content = page.pdf(
            display_header_footer=True, header_template=head, footer_template=head, margin=margin
        )
    found = paragraphs_in(content)
    assert " ".join(found) == " ".join(written)
    assert len(set(written) - set(found)) <= 2


def test_all_that_a_word_file_shows():
    box = f"<txbxContent><p>{run('Boxed')}</p></txbxContent>"
    body = (
        f"<p><pPr><tabs><tab/></tabs></pPr>{run('Ow')}{run('ls')}<r><br/></r>{run('a < b')}</p><p/>"
        f"<p><ins>{run('Added')}</ins><del><r><delText>Cut</delText></r></del>"
        f"<moveFrom>{run('Moved')}</moveFrom><r><instrText>PAGE</instrText></r></p>"
        f"<tbl><tr><tc><p>{run('Cell')}</p></tc><tc><sdt><p>{run('Field')}</p></sdt></tc></tr></tbl>"
        f"<p>{run('Around')}<r><Choice>{box}</Choice><Fallback>{box}</Fallback></r>{run(' it')}</p>"
    )
    notes, head = f"<footnote><p>{run('Note')}</p></footnote>", f"<p>{run('Head')}</p>"
    text = word.word_text(word_of_parts(footnotes=notes, header1=head, document=body))
    assert text.split("\n\n") == [
        "Owls\na < b",
        "Added",
        "Cell",
        "Field",
        "Boxed",
        "Around it",
        "Note",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", SRT),
        ("a.srt", "\ufeff\n" + SRT.replace("\n", "\r\n")),
        ("a.sbv", "0:00:01.000,0:00:04.000\nOwls hunt\n1984\n\n0:00:05.000,0:00:09.000\nvoles\n"),
        (
            "a.vtt",
            "WEBVTT\nKind: captions\n\nNOTE a remark\n\n7f-1\n00:01.000 --> 00:04.000 align:start\n"
            "<v Ann>Owls<00:00:02.000><c> hunt</c></v>\n\n7f-2\n00:04.000 --> 00:05.000\n"
            "Owls hunt\n1984\n\n00:05.000 --> 00:06.000\n1984\nvoles\n",
        ),
    ],
)
def test_subtitles_give_what_is_said(name, content, ingest):
    assert previews(ingest(ingest.file(name, content))) == ["Owls hunt\n1984\nvoles"]


@pytest.fixture
def folder(ingest, tmp_path):
    ingest.file("in/2020-a.PDF", pdf_bytes([["Barley grows."]]))
    ingest.file("in/2021-b.docx", word_bytes(["Kestrels", "hover"]))
    ingest.file("in/2022-c.txt", "Timber floats")
    ingest.file("in/2023-d.srt", SRT)
    ingest.file("in/2024-e.pdf.gz", gzip.compress(pdf_bytes([["Rivers run."]])))
    ingest.file("in/~$2021-b.docx", b"a lock")
    return tmp_path / "in"


TEXTS = [
    "Barley grows.",
    "Kestrels\n\nhover",
    "Timber floats",
    "Owls hunt\n1984\nvoles",
    "Rivers run.",
]


def test_a_mixed_folder_and_its_archive(folder, ingest, tmp_path):
    corpus = ingest(folder, path_pattern="{year}-*")
    assert previews(corpus) == TEXTS
    assert list(corpus.counts.year.values) == [2020, 2021, 2022, 2023, 2024]
    assert ids(corpus)[:2] == ["2020-a.PDF", "2021-b.docx"]
    assert previews(ingest(shutil.make_archive(tmp_path / "all", "zip", folder))) == TEXTS
    assert not [one for one in psutil.Process().children() if worker.__name__ in one.cmdline()]


def test_an_application_without_a_python_reads_them_itself(folder, ingest, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert previews(ingest(folder)) == TEXTS


def test_a_codebook_beside_a_table_is_skipped(ingest, tmp_path):
    ingest.file("in/answers.csv", "text\nOwls hunt\n")
    ingest.file("in/codebook.pdf", pdf_bytes([["Variables"]]))
    assert previews(ingest.noting(tmp_path / "in")) == ["Owls hunt"]
    assert "codebook.pdf" in ingest.notes
    ingest.file("in/other.pdf", pdf_bytes([["Minutes"]]))
    ingest.refuses(tmp_path / "in", "several formats")


UNREADABLE = {
    "scan.pdf": (scanned_pdf(), "is scanned"),
    "stamped.pdf": (scanned_pdf(stamp="Scanned with a phone"), "is scanned"),
    "blank.pdf": (pdf_bytes([[]]), "has no text"),
    "locked.pdf": (encrypted_pdf(), "is encrypted"),
    "cut.pdf": (typeset(prose(0, 40))[:-400], "is cut off"),
    "page.pdf": (b"<html>Not found</html>", "is damaged"),
    "nothing.pdf": (b"", "is damaged"),
    "locked.docx": (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600), "is encrypted"),
    "cut.docx": (word_bytes(prose(0, 9))[:-90], "is damaged"),
    "unclosed.docx": (word_of_parts(document="<p>"), "is damaged"),
    "blank.docx": (word_bytes([" "]), "has no text"),
    "prose.srt": (b"Owls hunt\n", "holds no subtitles"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_without_text_is_refused_by_its_name(name, ingest):
    content, cause = UNREADABLE[name]
    ingest.refuses(ingest.file(name, content), f"{name} .*{cause}")


def test_in_a_folder_each_is_named_and_skipped(ingest, tmp_path):
    names = [name for name in UNREADABLE if name.endswith(".pdf")]
    for name in names:
        ingest.file(f"in/{name}", UNREADABLE[name][0])
    ingest.refuses(tmp_path / "in", "no file could be read: .*locked.pdf, which is encrypted")
    ingest.file("in/half.pdf", scanned_pdf(["Owls hunt."]))
    assert ids(ingest.noting(tmp_path / "in")) == ["half.pdf"]
    assert all(name in ingest.notes for name in names)
    assert "half.pdf, which has scanned pages" in ingest.notes


@pytest.mark.filterwarnings("ignore::dask_apm.IngestWarning")
def test_an_append_extracts_only_what_it_has_not_stored(folder, ingest, tmp_path, monkeypatch):
    scan, store = ingest.file("in/2025-f.pdf", scanned_pdf()), tmp_path / "store"
    dask_apm.ingest(folder, store, append=True)
    extracted, extract = [], processes._extract
    monkeypatch.setattr(
        processes,
        "_extract",
        lambda file, *rest: extracted.append(file.name) or extract(file, *rest),
    )
    with pytest.warns(dask_apm.IngestWarning, match="2025-f.pdf, which is scanned"):
        assert dask_apm.ingest(folder, store, append=True).n_documents == 5
    assert extracted == ["2025-f.pdf"]
    scan.write_bytes(pdf_bytes([["Read at last."]]))
    assert previews(dask_apm.ingest(folder, store, append=True)) == [*TEXTS, "Read at last."]


def test_a_crash_costs_one_file(ingest, tmp_path, monkeypatch):
    for name in "abc":
        ingest.file(f"in/{name}.pdf", pdf_bytes([[f"Owls {name * 2}"]]))
    ask, doomed = processes._ask, (tmp_path / "in/b.pdf").read_bytes()

    def crashing(job, running):
        if job[1] == doomed:
            ask(job, running)
            running[processes.threading.get_ident()].kill()
        return ask(job, running)

    monkeypatch.setattr(processes, "_ask", crashing)
    assert ids(ingest.noting(tmp_path / "in")) == ["a.pdf", "c.pdf"]
    assert "b.pdf, which is damaged, or crashed its reader" in ingest.notes


def test_a_word_file_past_the_limit_is_not_unpacked(ingest, tmp_path):
    with zipfile.ZipFile(
        path := tmp_path / "a.docx", "w", zipfile.ZIP_DEFLATED, True, 1
    ) as archive:
        archive.writestr("word/document.xml", bytes(word.MAX_XML_BYTES + 1))
    ingest.refuses(path, "a.docx unpacks to more than the limit of 128,000,000 bytes")


def test_a_compressed_file_past_the_limit(ingest, monkeypatch):
    monkeypatch.setattr(processes, "MAX_UNPACKED", 10_000)
    ingest.refuses(ingest.file("a.pdf.gz", gzip.compress(bytes(10_001))), "limit of 10,000 bytes")


@pytest.mark.slow
def test_a_pdf_that_needs_gigabytes_is_refused(ingest):
    page = zlib.compress(b"BT /F 9 Tf (a) Tj ET\n" * 10**7, 1)
    ingest.refuses(ingest.file("a.pdf", pdf_of_streams([page])), "limit of .* bytes of memory")


def test_a_format_stands_in_for_a_suffix(ingest):
    for kind, content in ("pdf", pdf_bytes([["Owls hunt"]])), ("word", word_bytes(["Owls hunt"])):
        folder = ingest.file(f"{kind}/2301.00001", content).parent
        ingest.refuses(folder, f"--format {kind}")
        assert previews(ingest(folder, format=kind)) == ["Owls hunt"]
