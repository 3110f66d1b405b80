"""Whoever follows the advice of a refusal arrives at the right documents."""

import ast
import io
import os
import re
import shlex
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr
from helpers import ROOT
from helpers.documents import encrypted_pdf, pdf_bytes, scanned_pdf, word_bytes
from helpers.ingest import bags, previews

import dask_apm
from dask_apm.cli import main
from dask_apm.reading import lookalikes

#: What every case ends with, however its source was written.
RIGHT = [{"owls": 1, "hunt": 1}, {"cats": 1, "sleep": 1}]
TEXTS, WORDS = ["owls hunt", "cats sleep"], ["owls", "hunt", "cats", "sleep"]
COUNTS, AXES = np.array([[1, 1, 0, 0], [0, 0, 1, 1]]), ("document", "word")

LINES, CSV = "owls hunt\ncats sleep\n", "id,text\na,owls hunt\nb,cats sleep\n"
JSONL = '{"text": "owls hunt"}\n{"text": "cats sleep"}\n'
ENTRIES = "a,owls,1\na,hunt,1\nb,cats,1\nb,sleep,1\n"
LONG = f"document,word,count\n{ENTRIES}"
MTX = "%%MatrixMarket matrix coordinate integer general\n2 4 4\n1 1 1\n1 2 1\n2 3 1\n2 4 1\n"
RIS = "".join(f"TY  - JOUR\nTI  - {a}\nAB  - {b}\nER  - \n" for a, b in map(str.split, TEXTS))
MBOX = "".join(f"From a@b.org Mon Jan  4 10:00:00 2021\nFrom: a@b.org\n\n{t}\n\n" for t in TEXTS)
XML = f"<?xml version='1.0'?>\n<all>\n{''.join(f'<a><text>{t}</text></a>' for t in TEXTS)}\n</all>"
FOLDER = {"in/a.txt": TEXTS[0], "in/b.txt": TEXTS[1]}
PDFS = {f"new/{n}.pdf": pdf_bytes([[text]]) for n, text in enumerate(TEXTS)}
DOCX = {f"new/{n}.docx": word_bytes([text]) for n, text in enumerate(TEXTS)}
SRT = {f"new/{n}.srt": f"1\n00:00:01,000 --> 00:00:02,000\n{t}\n" for n, t in enumerate(TEXTS)}
FIRST, SECOND = {"a.csv": "id,text\na,owls hunt\n"}, {"b.csv": "id,text\nb,cats sleep\n"}
NESTED = [{"text": {"en": text}} for text in TEXTS]
MISTAKEN = {"a.csv": CSV.replace("sleep", "bark")}


class Step(NamedTuple):
    """Files to write, a source, and options. A pattern stands for what it finds in the message."""

    files: dict
    source: object
    options: dict


def step(*given, **options):
    """The source is the first of the files, or its folder, unless another is given."""
    files = next((one for one in given if isinstance(one, dict)), {})
    sources = [one for one in given if not isinstance(one, dict)]
    return Step(files, [*sources, *(name.split("/")[0] for name in files), None][0], options)


class Case(NamedTuple):
    advice: str
    refused: Step
    followed: Step | None  # None where the message spells the option with its value
    stored: Step | None = None  # the corpus to append to
    limit: tuple[str, int] | None = None


def case(advice, refused, *ways, stored=None, limit=None):
    """One for each way on that the advice offers."""
    return [Case(advice, refused, way, stored, limit) for way in ways or [None]]


def workbook(**sheets):
    def write(path):
        with pd.ExcelWriter(path) as book:
            for name, texts in sheets.items():
                pd.DataFrame({"text": texts}).to_excel(book, sheet_name=name, index=False)

    return write


def dataset(axes=AXES, **tables):
    return xr.Dataset({name: (axes, table) for name, table in tables.items()})


def zipped(files, flags=0):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
            archive.getinfo(name).flag_bits |= flags
    return content.getvalue()


def tarred(path):
    write(FOLDER)
    with tarfile.open(path, "w") as archive:
        archive.add("in", "unpacked")


def untarred(path):
    with tarfile.open("a.tar") as archive:
        archive.extractall(path, filter="data")


def annotated(counts, words=WORDS, **parts):
    obs, var = (pd.DataFrame(index=pd.Index(names, object)) for names in (["a", "b"], words))
    return anndata.AnnData(counts, obs, var, **parts)


def padded_with_zeros():
    counts = sp.csr_array(np.hstack([COUNTS + 1, np.ones((2, 300), int)]))
    counts.data -= 1
    return annotated(counts, [*WORDS, *map(str, range(300))])


def overlong_chunks():
    chunks = da.from_array(np.repeat(COUNTS, 2, axis=0), (2, 4))
    return chunks.map_blocks(lambda block: block[:1], dtype=int)


def frame(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


said = re.compile
AS_CSV, AS_RIS, AS_DOCX, AS_PDF = map(step, [{"b.csv": CSV}, {"b.ris": RIS}, DOCX, PDFS])
AS_LONG = step({"b.csv": LONG})
WIDE = "owls,hunt,cats,sleep\n{}1,1,0,0\n{}0,0,1,1\n"

# fmt: off
FILES = [
    case("a text goes in a list", step("owls hunt"), step(TEXTS)),
    case("save a pipe's output first", step({"pipe": os.mkfifo}), AS_CSV),
    case("unpack it first", step({"a.zip": zipped(FOLDER, flags=1)}), step(FOLDER)),
    case("unpack it first", step({"a.tar": tarred}), step({"new": untarred})),
    case("pass the DataFrame", step({"in/a.parquet": "", "in/_delta_log/0.json": ""}),
         step(frame(CSV))),
    case("give the format option", step({"a.data": CSV}), step(format=said(r"\b(csv),"))),
    case("save it as .xlsx or .csv", step({"a.xls": ""}), step({"a.xlsx": workbook(a=TEXTS)})),
    case("save it as .docx", step({"a.odt": ""}), AS_DOCX),
    case("as .mbox or .eml", step({"a.pst": ""}), step({"a.mbox": MBOX}),
         step({f"new/{n}.eml": f"From: a@b.org\n\n{text}\n" for n, text in enumerate(TEXTS)})),
    case("convert it to .srt", step({"a.ass": ""}), step(SRT)),
    case("save its table as .csv", step({"a.rds": ""}), AS_CSV),
    case("export the records as RIS", step({"a.bib": ""}), AS_RIS),
    case("export the records as RIS", step({"a.txt": "@book{a,\n title = {owls hunt}}"}), AS_RIS),
    case("export the records as RIS", step({"a.txt": "%0 Book\n%T owls hunt\n"}), AS_RIS),
    *(case("as with pandas.read_xml", step({name: XML}),
           step({"b.csv": lambda path: pd.read_xml(io.StringIO(XML), parser="etree").to_csv(path)}))
      for name in ("a.xml", "a.txt")),
    case("as a Word file of its own", step({"a.txt": "1 of 2 DOCUMENTS\nowls\n"}), AS_DOCX, AS_CSV),
    case("in the format PubMed", step({"a.txt": "owls hunt\n\nPMID: 1\n"}),
         step({"a.txt": "PMID- 1\nTI  - owls\nAB  - hunt\n\nPMID- 2\nTI  - cats\nAB  - sleep\n"})),
    case("a row for each record", step({"a.txt": "TI: a\nAB: b\nAU: c\n" * 2}), AS_RIS, AS_CSV),
    case("a row for each message", step({"a.txt": "10:31 Ann: owls hunt\n" * 3}),
         step({"a.jsonl": JSONL})),
    case("name those to read", step({**FOLDER, "in/about.csv": "id,party\na.txt,D\nb.txt,R\n"}),
         step(list(map(Path, FOLDER))), step("in/*.txt"), step(metadata_columns="in/about.csv")),
    case("A word list goes in the words option", step({"in/a.mtx": MTX, "in/words.txt": "owls"}),
         step({"in/words.txt": "\n".join(WORDS)}, "in", words="in/words.txt")),
    case("'folder/*.csv*'", step({"in/a.csv": CSV, "in/README.txt": "About"}),
         step("in/*.csv*")),
    case("save all the files as UTF-8",
         step({"in/a.txt": b"owls hunt \x85", "in/b.txt": "cats sleep …"}, encoding="cp1252"),
         step({"in/a.txt": "owls hunt …"}, encoding=None)),
    case("utf-16-le where that finds no BOM",
         step({"a.txt": LINES.encode("utf-16-le")}, encoding="utf-16"), step(encoding="utf-16-le")),
    case("name the files of one depth",
         step({"in/x/a.txt": TEXTS[0], "in/y/b.txt": TEXTS[1], "in/z.txt": "stray"},
              path_pattern="{group}/*"), step("in/*/*.txt")),
    case("save it as UTF-8", step({"a.txt": LINES.encode("utf-16")}), step({"a.txt": LINES})),
    case("split it into shorter documents", step({"a.txt": " ".join(TEXTS)}),
         step({"a.txt": LINES}), limit=("reading.rows.MAX_CHARACTERS", 12)),
    case("split it, or leave it out", step({"a.pdf": pdf_bytes([TEXTS] * 9)}), AS_PDF,
         limit=("reading.extraction.processes.MAX_UNPACKED", 1000)),
    case("save it as CSV", step({"a.xlsx": zipped({"xl/sharedStrings.xml": LINES})}), AS_CSV,
         limit=("reading.excel.MAX_UNPACKED", 10)),
    case("run OCR on it", step({"in/a.pdf": scanned_pdf()}), AS_PDF),
    case("ocrmypdf --force-ocr", step({"a.pdf": pdf_bytes([["\1\2\3\4\5\6"]])}), AS_PDF),
    case("save a copy without its password", step({"a.pdf": encrypted_pdf()}), AS_PDF),
    case("save it as a plain .docx", step({"a.docx": bytes.fromhex("d0cf11e0")}), AS_DOCX),
]
TABLES = [
    case("choose with the text_column option", step({"a.csv": CSV.replace("id,text", "x,y")}),
         step(text_column=said("'x', '(.)'"))),
    case("Then give column_names", step({"a.csv": "1,owls hunt\n2,cats sleep\n"}),
         step(column_names="id,text")),
    case("Plain lines have the format", step({"a.csv": LINES.replace(" ", ", ")}),
         step(format=said("format '(.+?)'"))),
    case("named as id_column or metadata_columns",
         step({"a.csv": "name,party," + WIDE.format("Ann,D,", "Bob,R,")}),
         step(id_column="name", metadata_columns="party")),
    case("give column_names if there is no header", step({"a.csv": "Owls hunt.\nCats sleep.\n"}),
         step(column_names="text"), step(format=said("format '(.+?)'"))),
    case("name the column of the text", step({"a.csv": "note,comment\nsee,below\nx" + CSV[2:]}),
         step(text_column="text")),
    case("choose with the text_column option",
         step({"a.csv": "body,summary\nowls hunt,a\ncats sleep,b\n"}),
         step(text_column=said("columns '(.+?)'"))),
    case("rename one", step({"a.csv": CSV.replace("id", "text")}, text_column="text"), AS_CSV),
    case("the text_column option or the word_column option",
         step({"a.csv": "id,word,count,comment\na,owls,1,owls hunt\nb,cats,1,cats sleep\n"}),
         step(text_column="comment")),
    case("the text_column option or the word_column option",
         step({"a.csv": "id,word,count,comment\n" + ENTRIES.replace("\n", ",checked\n")}),
         step(word_column="word")),
    case("choose its id_column", step({"a.csv": f"paper,word,count\n{ENTRIES}"}),
         step(id_column=said("among '(.+?)'"))),
    case("name the text_column or", step({"a.csv": CSV.replace("id,text", "document,note")}),
         step(text_column="note")),
    case("choose with the sheet option", step({"a.xlsx": workbook(old=["dogs bark"], new=TEXTS)}),
         step(sheet=said(r"'(\w+)'\]"))),
    case("must be inside quotes", step({"a.csv": CSV.replace("cats", "cats,")}),
         step({"a.csv": CSV.replace("cats sleep", '"cats, sleep"')})),
    case('not written as ""', step({"a.csv": CSV.replace("owls", '"owls')}),
         step({"a.csv": CSV.replace("owls hunt", '"""owls hunt"')})),
    case("the files need the same columns", step({"in/a.csv": FIRST["a.csv"], "in/b.csv": "text"}),
         step({"in/b.csv": SECOND["b.csv"]})),
    case("make the ids distinct", step({"a.csv": CSV.replace("b,", "a,")}, id_column="id"),
         AS_CSV, None),
    case("give it one", step({"a.csv": CSV.replace("b,", ",")}, id_column="id"), AS_CSV, None),
    case("give the date_format option",
         step({"a.csv": "text,day\nowls hunt,01/02/2020\ncats sleep,03/04/2020\n"},
              metadata_columns="day"),
         step(date_format=said(r"option, (\S+)")), step(date_format=said(r"(\S+)$"))),
    case("more follows the JSON array", step({"a.json": '["owls", "hunt"]\n["cats", "sleep"]\n'})),
    case("put what follows in a file of its own",
         step({"a.json": '[{"text": "owls hunt"}]\n{"text": "cats sleep"}'}),
         step({"new/1.json": '[{"text": "owls hunt"}]', "new/2.json": '{"text": "cats sleep"}'})),
    case("the id_column and any metadata_columns",
         step({"a.csv": "document,party," + WIDE.format("a,D,", "b,R,")}),
         step(id_column="document", metadata_columns="party")),
    case("pandas.json_normalize", step(pd.DataFrame(NESTED)),
         step(pd.json_normalize(NESTED), text_column="text.en")),
    case("name the one with the documents",
         step({"a.json": f'{{"posts": {frame(CSV).to_json(orient="records")}, '
                         '"ads": [{"text": "buy now"}, {"text": "big sale"}]}'})),
    case("Nested fields have dotted names",
         step({"a.jsonl": "".join(f'{{"n": 1, "m": 2, "data": {{"x": "{t}"}}}}\n' for t in TEXTS)}),
         step(text_column=said("such as '(.+?)'"))),
    case("name a field inside it", step(NESTED), step(text_column="text.en")),
    case("give them as pathlib.Path objects", step(FOLDER, list(FOLDER)),
         step(list(map(Path, FOLDER))), step("in"), step("in/*.txt")),
    case("give all documents in one way", step([TEXTS[0], WORDS[2:]]), step(TEXTS)),
    case("head those two 'label' and 'replace by'",
         step({"a.txt": "owl hunt\ncats sleep", "s.csv": "x,y,z\nowl,owls,bird"}, synonyms="s.csv"),
         step({"s.csv": "label,replace by,z\nowl,owls,bird"}, "a.txt")),
]
BESIDE = [
    case("rename one", step({"a.csv": "text,x\nowls hunt,1\ncats sleep,2\n", "b.csv": "x\n3\n4\n"},
                            path_pattern="{x}.csv", metadata_columns="b.csv"),
         step({"b.csv": "y\n3\n4\n"}, "a.csv")),
    case("it needs a row for each", step({"a.csv": CSV, "b.csv": "x\nD"}, metadata_columns="b.csv"),
         step({"b.csv": "x\nD\nR"}, "a.csv"), step({"b.csv": "id,x\nc,D\nb,R\na,D"}, "a.csv")),
    case("it needs a column with the documents' ids",
         step(FOLDER | {"b.csv": "x\nD\nR\n"}, metadata_columns="b.csv"),
         step({"b.csv": "x,file\nR,b.txt\nD,a.txt\n"}, "in")),
    case("only if those have ids",
         step({"a.txt": LINES + LINES, "b.csv": "id,x\na,D\nb,R\nc,D\nd,R"}, duplicates="drop",
              metadata_columns="b.csv"), step(ids=list("abcd"))),
    case("keep one", step({"a.csv": CSV, "b.csv": "id,x\na,D\na,D\nb,R"}, metadata_columns="b.csv"),
         step({"b.csv": "id,x\na,D\nb,R"}, "a.csv")),
]
OF_COUNTS = [
    case("give the rows option", step({"a.mtx": MTX}), step(words=WORDS),
         step(rows=said("option, '(.+?)'"), words=WORDS)),
    case("give the rows option", step({"a.csv": ",Al,Bo\nowls,1,0\nhunt,1,0\ncats,0,1\nsleep,0,1"}),
         step(rows=said("or '(.+?)'"))),
    case("with the layer option", step(dataset(raw=COUNTS, scaled=COUNTS / 2), words=WORDS),
         step(layer=said("'(raw)'"))),
    case("choose from", step(lambda: annotated(COUNTS / 2, layers={"counts": COUNTS})),
         step(layer=said(r"\['(.+?)'"))),
    case("give the path of the array inside it",
         step({"in": lambda path: zarr.create_group(path).create_array("x", data=COUNTS)}),
         step("in/x", words=WORDS)),
    case("load it with anndata", step({"a.h5ad": lambda path: padded_with_zeros().write(path)}),
         step(padded_with_zeros)),
    case("call compute_chunk_sizes()", step(overlong_chunks, words=WORDS),
         step(lambda: overlong_chunks().compute_chunk_sizes())),
    case("name it as the id_column", step(frame("id," + WIDE.format("7,", "8,"))),
         step(id_column=said("column '(.+?)'"))),
    case("as a numpy array", step(COUNTS.tolist()), step(COUNTS, words=WORDS),
         step([WORDS[:2], WORDS[2:]])),
    case("give whole counts", step(COUNTS / 2, words=WORDS), step(COUNTS)),
    case("has the count 0", step(np.where(COUNTS, 1, np.nan), words=WORDS), step(COUNTS)),
    case("0 for a word that is absent", step({"a.csv": f"{LONG}b,owls,-\n"}),
         step({"a.csv": f"{LONG}b,owls,0\n"})),
    case("give whole counts with no mark", step({"a.csv": LONG.replace("1", "1.000")}), AS_LONG),
    case("every row needs a document", step({"a.csv": LONG.replace("b,cats", ",cats")}), AS_LONG),
    case("unless keep_default_na=False", step(frame(LONG.replace("b,", "NA,"))),
         step(frame(LONG.replace("b,", "NA,"), keep_default_na=False))),
    # A gensim dictionary is a mapping from numbers to words.
    *(case("passed in Python as words", step({name: "0\towls\t1"}, COUNTS, words=name),
           step(words=dict(enumerate(WORDS)))) for name in ("a.dict", "a.txt")),
]
APPENDS = [
    case("give it an id of its own", step({"b.csv": "id,text\na,cats sleep\n"}),
         step(SECOND), None, stored=step(FIRST)),
    case("give the parent folder", step({"in/y/a.txt": TEXTS[1]}, "in/y"), step("in"),
         stored=step({"in/x/a.txt": TEXTS[0]}, "in/x")),
    case("use the replace option", step(SECOND), step(replace=True), stored=step(MISTAKEN)),
    case("name the id_column or give the ids option",
         step({"b.csv": "key,text\nb,cats sleep\n"}, replace=True),
         step(id_column="key"), step(ids=["b"]), stored=step(MISTAKEN)),
    case("under the id that the text was given", step(TEXTS[1:], ids=["b#1"], replace=True),
         step(ids=["b"]), stored=step(MISTAKEN, split=5)),
    case("are appended one at a time",
         step({"in/1.csv": "id,text\nb,cats purr\n", "in/2.csv": SECOND["b.csv"]}, replace=True),
         step("in/2.csv"), stored=step(MISTAKEN)),
    *(case("leave", step(SECOND, **option), step(**dict.fromkeys(option)), stored=step(FIRST))
      for option in ({"split": 5}, {"language": "fr"}, {"numbers": "drop"})),
    case("name their columns with the words option", step(COUNTS[1:]), step(words=WORDS),
         stored=step(COUNTS[:1], words=WORDS)),
    case("ingest it with the words option", step(COUNTS[1:]),
         step(COUNTS, words=WORDS, append=None, overwrite=True), stored=step(COUNTS[:1, :2])),
]
# fmt: on
CASES = [one for ways in (*FILES, *TABLES, *BESIDE, *OF_COUNTS, *APPENDS) for one in ways]


def write(files):
    for name, content in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def run(files, source, options, store="store"):
    write(files)
    given = {name: value for name, value in options.items() if value is not None}
    return dask_apm.ingest(source() if callable(source) else source, store, **given)


def provoke(case, folder, patch):
    """Returns the message."""
    patch.chdir(folder)
    if case.limit:
        patch.setattr(f"dask_apm.{case.limit[0]}", case.limit[1])
    if case.stored:
        run(*case.stored)
    files, source, options = case.refused
    with pytest.raises(dask_apm.Error) as refusal:
        run(files, source, options | {"append": bool(case.stored)})
    return str(refusal.value)


def spelled(message):
    """The last option that is given with its value: as in Python, and as flags."""
    name, value, flags = re.findall(r"(\w+)=(\S+|\[.*\]) \((--[^()]+)\)", message)[-1]
    return {name: ast.literal_eval(value)}, shlex.split(flags)


@pytest.mark.filterwarnings(
    "ignore:skipped a (row above|file that is stored)|skipped 2|some documents of"
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.advice)
def test_following_the_advice_gives_the_right_documents(case, tmp_path, monkeypatch):
    message = provoke(case, tmp_path, monkeypatch)
    assert case.advice in message
    files, source, changes = case.followed or step(**spelled(message)[0])
    options = case.refused.options | {"append": bool(case.stored)}
    for name, value in changes.items():
        options[name] = value.search(message)[1] if isinstance(value, re.Pattern) else value
    assert bags(run(files, case.refused.source if source is None else source, options)) == RIGHT


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (PDFS["new/0.pdf"], TEXTS[:1]),
        (SRT["new/0.srt"], TEXTS[:1]),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\nowls hunt\n", TEXTS[:1]),
        ("10:31\towls hunt\n10:32\tcats sleep\n10:33\tdogs bark\n", [*TEXTS, "dogs bark"]),
    ],
    ids=["pdf", "srt", "vtt", "log"],
)
def test_a_misnamed_file_is_read_by_the_option_and_by_the_flag(ingest, tmp_path, content, texts):
    with pytest.raises(dask_apm.Error) as refusal:
        ingest(file := ingest.file("a.txt", content))
    options, flags = spelled(str(refusal.value))
    assert previews(ingest(file, **options)) == texts
    assert main(["ingest", str(file), str(tmp_path / "store"), *flags]) == 0
    assert previews(dask_apm.open_corpus(tmp_path / "store")) == texts


#: What the message goes by, the encoding that such a file has, and a text.
ENCODED = [
    ("what Excel", "utf-16", "Zoë’s café"),
    ("Western text from an old Mac", "mac-roman", "crème brûlée"),
    ("English", "cp1252", "“naïve” – a €5 œuvre"),
    ("Central European", "cp1250", "źródło świeżej wody, příliš"),
    ("Russian", "cp1251", "совы охотятся ночью"),
    ("Greek", "cp1253", "Άνεμος και θάλασσα"),
    ("Turkish", "cp1254", "baykuşlar dağda avlanır"),
    ("Hebrew", "cp1255", "ינשופים צדים בלילה"),
    ("Arabic", "cp1256", "البوم يصطاد، گربه"),
    ("Baltic", "cp1257", "pelėdos medžioja, pūces"),
    ("Thai", "cp874", "นกฮูก ล่า เหยื่อ"),
    ("simplified Chinese", "gb18030", "猫头鹰 夜间 捕猎"),
    ("traditional Chinese", "cp950", "貓頭鷹 夜間 捕獵"),
    ("Japanese", "cp932", "ふくろう 夜間 狩り ①"),
    ("Korean", "cp949", "올빼미 사냥 똠방각하"),
]


@pytest.mark.parametrize(("kind", "encoding", "text"), ENCODED, ids=[row[1] for row in ENCODED])
def test_each_encoding_that_is_named_reads_its_language(ingest, kind, encoding, text):
    with pytest.raises(dask_apm.Error, match="give the encoding option") as refusal:
        ingest(file := ingest.file("a.txt", text.encode(encoding)))
    message = str(refusal.value)
    corpus = ingest.noting(file, encoding=re.search(rf"(\S+) for {kind}", message)[1])
    assert previews(corpus) == [text]
    assert bags(corpus) == bags(ingest.noting([text]))
    assert set(re.findall(r"(\S*[-\d]\S*) for ", message)) == {row[1] for row in ENCODED}
    # It takes any bytes, and so would turn every other encoding into garbage without a word.
    assert not re.search("(?i)latin|8859", message)


SCOPE = "reading/**/*", "corpus_store/ingesting/*", "corpus_store/column_types", "storage/files"
IMPERATIVE = re.compile(
    r"(?i)(^|[;.,] |\b(or|and|then) )"
    r"(give|name|choose|save|convert|export|unpack|split|rename|leave|keep|load|pass|call|run|use"
    r"|head|make|ingest|download|add|remove|delete|set|try|put|write) (?!must)\S"
)
#: These are not about reading a source. They concern options that clash, and another command.
ELSEWHERE = "overwrite option", "explore reads texts"


def wording(node, scopes, seen):
    """The strings in an expression, and in what is assigned to the names that it uses."""
    for part in ast.walk(node):
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            yield part.value
        elif isinstance(part, ast.Name) and part.id not in seen:
            seen.add(part.id)
            for line in scopes:
                targets = getattr(line, "targets", [getattr(line, "target", ast.Pass())])
                names = [getattr(n, "id", None) for target in targets for n in ast.walk(target)]
                if part.id in names and getattr(line, "value", None):
                    yield from wording(line.value, scopes, seen)


def wording_of_refusals():
    for file in (file for part in SCOPE for file in (ROOT / "dask_apm").glob(f"{part}.py")):
        module = ast.parse(file.read_text("utf-8"))
        for function in (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)):
            for node in (inside := list(ast.walk(function))):
                is_error = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Error")
                if is_error or isinstance(node, ast.Raise):
                    yield from wording(node, [*inside, *module.body], set())


def test_every_refusal_with_advice_has_a_case(tmp_path_factory):
    messages = []
    for one in {id(one.refused): one for one in CASES}.values():
        with pytest.MonkeyPatch.context() as patch:
            messages.append(provoke(one, tmp_path_factory.mktemp("case"), patch))
    advice = {text for text in wording_of_refusals() if IMPERATIVE.search(text)}
    # Those that spell a flag are followed as misnamed files.
    advice |= {text for _, _, text in lookalikes._UNREADABLE if "(--" not in text}
    assert len(advice) > 50
    unmet = {text for text in advice if not any(text in message for message in messages)}
    assert not {text for text in unmet if not any(word in text for word in ELSEWHERE)}
