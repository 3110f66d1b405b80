"""The same documents from every kind of source."""

import bz2
import gzip
import lzma
import os
import zipfile
from pathlib import Path

import dask
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers.ingest import bags, contents

import dask_apm

FRAME = pd.DataFrame(
    {
        "id": ["007", "7", "NA", "1.10", "é", "f", "g"],
        "outlet": ["Post", "Times", "Post", "Post", "Times", "Post", "Times"],
        "text": ['Cats, "big" cats', "NA", "42", None, "Crème; brûlée", "dogs\tcats", "null"],
    }
)
TEXTS = list(FRAME.text.fillna(""))
BAGS = [
    *({"cats": 2, "big": 1}, {"na": 1}, {"42": 1}, {}),
    *({"crème": 1, "brûlée": 1}, {"dogs": 1, "cats": 1}, {"null": 1}),
]


def saved(name, method, **options):
    def write(folder):
        getattr(FRAME, method)(folder / name, **options)
        return folder / name

    return write


def in_parts(folder):
    for number in range(7):  # 10 comes after 8.
        FRAME[number : number + 1].to_csv(folder / f"part.{2 * number}.csv")
    return folder


def as_parquet_folder(folder):
    dd.from_pandas(FRAME, 3).to_parquet(folder / "parts", write_metadata_file=True)
    return folder / "parts"


def as_url(_):
    FRAME.to_csv("memory://sources/a.csv.gz")
    return "memory://sources/*.gz"


TABLES = {
    "csv": saved("a.csv", "to_csv"),
    "tsv": saved("a.TSV", "to_csv", sep="\t", index=False),
    "csv.zip": saved("a.csv.zip", "to_csv"),
    "jsonl": saved("a.jsonl", "to_json", orient="records", lines=True),
    "excel": saved("a.xlsx", "to_excel", startrow=2, startcol=1),
    "parquet": saved("a.parquet", "to_parquet", row_group_size=2),
    "parquet.gz": saved("a.parquet.gz", "to_parquet", compression="gzip"),
    "parquet folder": as_parquet_folder,
    "folder of parts": in_parts,
    "url": as_url,
    "pandas": lambda _: FRAME,
    "pandas index": lambda _: FRAME.set_index("id").rename_axis(None),
    "pandas named index": lambda _: FRAME.set_index(["outlet", "id"]),
    "dask": lambda _: dd.from_pandas(FRAME, 3),
    "arrow": lambda _: pa.table(FRAME),
    "records": lambda _: iter(FRAME.to_dict("records")),
    "bag": lambda _: db.from_sequence(FRAME.to_dict("records"), npartitions=3),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_gives_the_same_corpus(kind, ingest, tmp_path, small_batches):
    words, found, labels = contents(ingest(TABLES[kind](tmp_path), metadata_columns=["outlet"]))
    assert words == ["cats", "big", "na", "42", "crème", "brûlée", "dogs", "null"]
    assert found == BAGS
    assert (labels["id"], labels["outlet"]) == (list(FRAME.id), list(FRAME.outlet))
    assert labels["preview"] == TEXTS


@pytest.mark.parametrize(
    "convert",
    [
        *(tuple, iter, np.array, pd.Series, pa.array),
        lambda texts: db.from_sequence(["skip", *texts], 1).filter(lambda text: text != "skip"),
        lambda texts: dd.from_pandas(pd.Series(texts), 2),
        lambda texts: [42 if text == "42" else text or np.nan for text in texts],
    ],
)
def test_every_sequence_of_texts(convert, ingest):
    corpus = ingest(convert(TEXTS))
    assert (bags(corpus), list(corpus.counts.id.values)) == (BAGS, list("0123456"))


def test_texts_that_are_all_numbers(ingest):
    assert bags(ingest.noting(pd.DataFrame({"Text": [42, 17]}))) == [{"42": 1}, {"17": 1}]
    assert "nothing but numbers" in ingest.notes


def test_columns_that_parquet_only_implies(ingest, tmp_path):
    frame = pd.DataFrame({"year": [2020, 2021], "text": ["cats", "dogs"]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["year"])
    assert ingest(tmp_path / "parts", metadata_columns="year").counts.year.values.tolist() == [
        2020,
        2021,
    ]
    for index in (pd.RangeIndex(7, 9, name="id"), pd.Index(["7", "8"])):
        frame.set_axis(index).to_parquet(tmp_path / "a.parquet")
        assert list(ingest(tmp_path / "a.parquet").counts.id.values) == ["7", "8"]


def test_pairs_of_text_and_label_get_a_warning(ingest):
    ingest.noting([("the plot is very good", "pos")])
    assert "a list or tuple is taken for the tokens" in ingest.notes


def test_token_lists_in_tables(ingest, tmp_path):
    frame = pd.DataFrame({"tokens": [[], ["a", "B", "a"], None]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for source in (
        frame,
        tmp_path / "a.parquet",
        tmp_path / "a.jsonl",
        db.from_sequence(frame.tokens),
    ):
        corpus = ingest(source)
        assert bags(corpus) == [{}, {"a": 2, "B": 1}, {}]
        assert list(corpus.counts.preview.values) == ["", "a B a", ""]


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        *(("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".XZ", lzma.compress)),
        (".zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_a_document_on_each_line(suffix, compress, ingest):
    content = compress(("\ufeff" + "\r\n".join(TEXTS) + "\n\n \n").encode())
    assert bags(ingest.noting(ingest.file(f"a.txt{suffix}", content))) == BAGS
    assert ingest.notes.startswith("kept a blank line as an empty document")
    assert ingest.notes.endswith(", line 4)")
    if suffix:
        ingest.refuses(ingest.file(f"cut.txt{suffix}", content[:-12]), r"cannot read .*cut\.txt")


def test_a_document_in_each_file(ingest, tmp_path, monkeypatch):
    texts = {"a 2.txt": "two\nlines", "a 10.txt": "", "b/7": "seven", "b/c.md": "cats"}
    folder = tmp_path / "in [1]"
    for name, text in {**texts, ".DS_Store": b"\xff", "b/Thumbs.db": b"\xff"}.items():
        ingest.file(f"in [1]/{name}", text)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, text in reversed({**texts, "__MACOSX/._a": b"\xff"}.items()):
            archive.writestr(f"./{name}", text)
    dask_apm.ingest(["old"], folder / "inside.zarr")
    expected = [{"two": 1, "lines": 1}, {}, {"seven": 1}, {"cats": 1}]
    monkeypatch.chdir(tmp_path)
    for source in (
        folder,
        "in [1]/**/*",
        "in [1]/*",
        tmp_path / "all.zip",
        (folder / name for name in texts),
    ):
        corpus = ingest(source)
        assert (bags(corpus), list(corpus.counts.id.values)) == (expected, list(texts))

    assert bags(ingest(folder / "a 2*")) == bags(ingest(folder / "a 2.txt", format="text"))
    assert ingest(folder / "a*.txt", format="lines").n_documents == 2
    ingest.file("in [1]/scan.pdf", b"\xff")
    assert ingest.noting(folder).n_documents == 4
    assert "scan.pdf" in ingest.notes
    ingest.file("in [1]/about.csv", "id,text")
    ingest.refuses(folder, r"several formats: .*a 2\.txt \(text\), .*about\.csv")


def test_a_link_is_read_by_its_own_name(ingest, tmp_path):
    (tmp_path / "a.csv").symlink_to(ingest.file("3f9a", "id,text\n1,cats\n"))
    assert bags(ingest(tmp_path / "a.csv")) == [{"cats": 1}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.txt", "café"), ("in/a.txt", "café"), ("a.csv", "text\ncafé"), ("a.jsonl", '"café"')],
)
def test_other_encodings(name, text, encoding, ingest, tmp_path):
    ingest.file(name, f"{text}\n".encode(encoding))
    source = tmp_path / Path(name).parts[0]
    ingest.refuses(source, f"{name} is not UTF-8 text .* the encoding option")
    assert ingest(source, encoding=encoding).words == ["café"]


def test_previews(ingest):
    texts = [" " + "e\u0301" * 300, "abc " * 100, "nul\x00", "half \ud83d"]
    previews = ["é" * 200, "abc " * 50, "nul\x00", "half \\ud83d"]
    assert list(ingest(texts).counts.preview.values) == previews
    assert "preview" not in ingest(texts, preview=False).counts.coords
    assert not list((ingest.folder / ".store-2").rglob("preview"))


def test_json_as_it_comes(ingest):
    lines = [
        '{"ID": 1.10, "Text": 42}',
        "",
        '\ufeff{"text": "cats \\ud83d", "id": 12345678901234567890}',
        '{"id": "3", "_id": {"a": []}}',
    ]
    corpus = ingest.noting(ingest.file("a.json", "\n".join(lines)))
    assert ingest.notes.startswith("kept a record with no 'Text' as an empty document")
    assert bags(corpus) == [{"42": 1}, {"cats": 1}, {}]
    assert list(corpus.counts.id.values) == ["1.10", "12345678901234567890", "3"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "cu', r"a\.jsonl, line 2 is not JSON.*truncated"),
        ("a.jsonl", '{"text": "a"}\n"b"', "line 2 is not a record"),
        ("a.jsonl", '{"text": {"a": 1}}', "line 1 is neither a string nor a list"),
        ("a.jsonl", '{"a": "x", "b": "y"}', "text_column option among 'a', 'b'"),
        ("a.jsonl", "", "no documents"),
        ("a.txt", "\n\n", "no documents"),
        ("a.txt", "the a\n", "no words"),
        ("a.parquet", FRAME.to_parquet()[:-30], r"a\.parquet as Parquet"),
        ("a.xlsx", "text\n", r"a\.xlsx as an Excel workbook"),
        ("a.zip", "text\n", r"cannot read .*a\.zip"),
        ("a.xls", "", r"save it as \.xlsx"),
        ("a.tar.gz", "", "unpack it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_bad_files(name, content, message, ingest):
    ingest.refuses(ingest.file(name, content), message)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "no documents"),
        (["aa", "bb", "cc", ["dd"]], {}, "document 0 is text and document 3 is a list"),
        ([[1, 2], [0, 1]], {}, "numpy array"),
        ([b"cats"], {}, "neither a string"),
        ([__file__], {}, "pathlib.Path"),
        ({"a", "b"}, {}, "in their order"),
        ("absent/*.txt", {}, "no files"),
        (TEXTS, {"ids": ["a"]}, "got 1 ids for the source with 7 rows"),
        (TEXTS, {"words": ["a"]}, "words option does not apply"),
        (TEXTS, {"metadata_columns": ["a"]}, "does not apply"),
        (TEXTS, {"format": "csv"}, "applies to files"),
        (TEXTS, {"encoding": "hex"}, "no text encoding"),
        (np.eye(2), {"stop_words": "fr"}, "stop_words option does not apply"),
        (FRAME, {"text_column": "body"}, "no column 'body' for text_column; it has 'id', "),
        (FRAME, {"id_column": "outlet"}, "'Post' is a duplicate.*row 0 and at .*row 2"),
        (FRAME.set_axis(["id", "body", "abstract"], axis=1), {}, "'body' and 'abstract'"),
        (FRAME.set_axis(["id", "text", "text"], axis=1), {}, "'text' and 'text'"),
    ],
)
def test_bad_sources(source, options, message, ingest, small_batches):
    ingest.refuses(source, message, **options)


def test_a_pipe_is_refused(ingest, tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    ingest.refuses(tmp_path / "pipe.csv", "neither a file nor a folder")


def test_duplicate_ids_in_two_files(ingest, small_batches):
    first = ingest.file("a.csv", "id,text\n" + "".join(f"{n},cats\n" for n in range(9)))
    second = ingest.file("b.jsonl", "").with_suffix(".csv")
    second.write_text('text,id\n"two\nlines",09\ndogs,1\n')
    message = r"'1' is a duplicate.*a\.csv, line 3 and at .*b\.csv, line 4"
    ingest.refuses([first, second], message, id_column="id")
    assert ingest([first, second], id_column=False).n_documents == 11
    for text in ("text\ndogs\n", "id,label\n10,pos\n"):
        second.write_text(text)
        ingest.refuses([first, second], "the files need the same columns")
    second.write_text("")
    assert ingest.noting([second, first]).n_documents == 9
    assert ingest.notes == f"skipped {second}, which is empty"


@pytest.mark.slow
@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_a_failure_midway_leaves_the_old_store_as_it_was(error, tmp_path, small_batches):
    def failing():
        yield from ["cats"] * 1100
        raise error

    store = tmp_path / "store"
    dask_apm.ingest(TEXTS, store)
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    assert not any("staging" in path.parts for path in before)
    with pytest.raises(FileExistsError, match="overwrite"):
        dask_apm.ingest(["cats"], store)
    with pytest.raises(error):
        dask_apm.ingest(failing(), store, overwrite=True)
    assert {path: path.read_bytes() for path in store.rglob("*") if path.is_file()} == before


def test_a_stream_is_read_only_a_little_ahead(ingest, small_batches, monkeypatch):
    monkeypatch.setattr("dask_apm.reading.iterables.HEAD_ITEMS", 2)
    split, ahead = [], []

    def documents():
        for number in range(90):
            ahead.append(number - len(split))
            yield "cats"

    with dask.config.set(num_workers=2):
        ingest(documents(), tokenizer=lambda text: split.append(text) or [text])
    assert (split.count("cats"), max(ahead) <= 9) == (90, True)
