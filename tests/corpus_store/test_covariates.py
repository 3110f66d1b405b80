"""A table of columns beside counts or texts."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers.documents import pdf_bytes
from helpers.ingest import ids

import dask_apm
from dask_apm.cli import main

COUNTS, WORDS = sp.csr_array([[1, 0], [2, 3], [0, 4]]), ["owl", "vole"]
TABLE = pd.DataFrame({"side": ["left", "right", "left"], "day": [3, 1, 2]})
NAMED = TABLE.assign(doc_id=["a", "b", "c"])


def kept(corpus):
    return pd.DataFrame({name: corpus.counts[name].values for name in TABLE})


def assert_kept(corpus, table=TABLE):
    assert kept(corpus).to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", lambda path: TABLE.to_csv(path, index=False)),
        ("a.csv", lambda path: TABLE.set_axis([1, 2, 3]).to_csv(path, sep=";")),
        ("a.txt", lambda path: TABLE.to_csv(path, sep="\t", index=False)),
        ("a.xlsx", TABLE.to_excel),
        ("a.parquet", TABLE.to_parquet),
        ("a.dta", lambda path: TABLE.to_stata(path, write_index=False)),
        ("a.json", lambda path: TABLE.to_json(path, orient="records")),
    ],
)
def test_a_file_goes_by_the_order_of_its_rows(name, save, ingest, tmp_path):
    save(path := tmp_path / name)
    assert_kept(ingest(COUNTS, metadata_columns=path))
    sp.save_npz(tmp_path / "a.npz", COUNTS)
    arguments = [tmp_path / "a.npz", tmp_path / "store", "--metadata-columns", path]
    assert main(["ingest", *map(str, arguments)]) == 0
    assert_kept(dask_apm.open_corpus(tmp_path / "store"))


def test_a_frame_goes_by_position_whatever_numbers_its_rows(ingest):
    corpus = ingest(COUNTS, metadata_columns=TABLE.set_axis([7, 0, 3]), cluster_column="side")
    assert_kept(corpus)
    assert corpus._whole.cluster_column == "side"
    assert ids(ingest(COUNTS, metadata_columns=NAMED)) == ["a", "b", "c"]


def test_a_column_of_numbers_is_no_key(ingest):
    assert_kept(ingest(COUNTS, ids=[1, 2, 3], metadata_columns=TABLE))


def test_ids_that_are_numbers_decide_under_any_heading(ingest):
    numbered = TABLE.assign(pmid=[101, 102, 103])[::-1]
    for table in numbered, numbered.set_index("pmid").rename_axis(None):
        assert_kept(ingest(COUNTS, ids=[101, 102, 103], metadata_columns=table))


def test_no_column_or_level_is_lost(ingest):
    days = pd.date_range("2024", periods=3)
    corpus = ingest(COUNTS, metadata_columns=TABLE.assign(X=1).set_axis(days))
    assert {"X", "date", *TABLE} < set(corpus.counts.coords)
    for table in pd.concat({"a": TABLE}), TABLE.set_index(list(TABLE), drop=False):
        assert_kept(ingest(COUNTS, metadata_columns=table))


def test_a_heading_may_look_like_a_file(ingest):
    corpus = ingest([{"text": "Owls", "source.txt": "a"}], metadata_columns=["source.txt"])
    assert list(corpus.counts["source.txt"].values) == ["a"]


def test_only_numbers_are_no_table_of_counts(ingest):
    path = ingest.file("a.csv", "n,word,day\n0,0,3\n1,0,1\n0,1,2\n")
    assert list(ingest.noting(COUNTS, metadata_columns=path).counts.day.values) == [3, 1, 2]


@pytest.mark.parametrize("table", [NAMED[::-1], NAMED[::-1].set_index("doc_id").rename_axis(None)])
def test_ids_decide_for_every_kind_of_source(table, ingest):
    wide = pd.DataFrame(COUNTS.toarray(), NAMED.doc_id, WORDS)
    long = wide.rename_axis(columns="word").stack().rename("count").reset_index()
    assert_kept(ingest(COUNTS, ids=NAMED.doc_id, metadata_columns=table))
    for source in wide, long, NAMED[["doc_id"]].assign(text="Owls hunt"):
        assert_kept(ingest(source, metadata_columns=table))
    assert_kept(ingest(wide[:2], metadata_columns=table), TABLE[:2])


def test_a_folder_takes_the_table_that_lies_in_it(ingest, tmp_path):
    ingest.file("in/x-a.txt", "Owls hunt\n\nVoles hide")
    ingest.file("in/y-b.pdf", pdf_bytes([["Barley grows"]]))
    TABLE.assign(file=["y-b.pdf", "x-a.txt", "gone.txt"]).to_csv(path := tmp_path / "in/about.csv")
    options = {"metadata_columns": path, "split": "paragraph", "path_pattern": "{part}-*"}
    corpus = ingest(tmp_path / "in", **options)
    assert_kept(corpus, TABLE.loc[[1, 1, 0]])
    assert list(corpus.counts.part.values) == ["x", "x", "y"]
    ingest.refuses(tmp_path / "in", "only if those have ids", id_column=False, **options)
    TABLE[:2].to_csv(path)
    ingest.refuses(tmp_path / "in", "no row for the document 'x-a.txt'", **options)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE[:2], {}, "has 2 rows for the 3 documents"),
        (NAMED, {"ids": ["a", "b", "z"]}, "no row for the document 'z'"),
        (pd.concat([NAMED, NAMED[:1]]), {"ids": ["a", "b", "c"]}, "two rows for 'a'"),
        ("absent.csv", {}, "a table's file that exists"),
        (NAMED[:0], {"ids": ["a", "b", "c"]}, "has 0 rows"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, options, message, ingest):
    ingest.refuses(COUNTS, message, metadata_columns=table, **options)


def test_an_append_takes_its_own_table(tmp_path):
    options = {"words": WORDS, "append": True, "date_format": "%d/%m/%Y"}
    dated = TABLE.assign(date="02/03/2024")
    dask_apm.ingest(COUNTS, tmp_path / "store", metadata_columns=dated, **options)
    later = dated[::-1][["date", "day", "side"]]
    corpus = dask_apm.ingest(2 * COUNTS, tmp_path / "store", metadata_columns=later, **options)
    assert_kept(corpus, pd.concat([TABLE, TABLE[::-1]]))
    assert set(corpus.counts.date.values) == {np.datetime64("2024-03-02", "us")}
