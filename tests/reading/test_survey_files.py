"""Stata's files as pandas writes them, and SPSS's."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers.ingest import ids, previews

from dask_apm.reading import survey_files

ANSWERS = pd.DataFrame(
    {
        "id": [11, 12, 13],
        "comment": ["Warmer soup, s’il vous plaît", "", "Cheaper salad " * 14 + "please"],
        "region": [1, 2, 9],
        "age": [34, np.nan, 51],
        "day": pd.to_datetime(["2024-03-04", "2024-03-05", "2024-03-06"]),
    }
)
LABELS = {"region": {1: "North", 2: "South", 3: "South"}}


def stata(path):
    ANSWERS.to_stata(
        path, write_index=False, version=118, value_labels=LABELS, convert_strl=["comment"]
    )


def spss(path):
    pyreadstat.write_sav(
        ANSWERS.fillna(99),
        path,
        variable_value_labels=LABELS,
        missing_ranges={"age": [99]},
        compress=path.suffix == ".zsav",
    )


FILES = [("a.dta", stata), ("a.sav", spss), ("a.zsav", spss)]


@pytest.mark.parametrize("run_bytes", [1, 10**6])
@pytest.mark.parametrize(("name", "write"), FILES)
def test_values_come_with_their_labels(name, write, run_bytes, ingest, tmp_path, monkeypatch):
    monkeypatch.setattr(survey_files, "_RUN_BYTES", run_bytes)
    write(tmp_path / name)
    corpus = ingest(tmp_path / name, metadata_columns=["Region", "age", "day"], preview="all")
    assert previews(corpus) == ANSWERS.comment.tolist()
    assert ids(corpus) == ["11", "12", "13"]
    assert list(corpus.counts.Region.values) == ["North", "South", "9"]
    np.testing.assert_array_equal(corpus.counts.age, ANSWERS.age)
    np.testing.assert_array_equal(corpus.counts.day, ANSWERS.day)


@pytest.mark.parametrize("n_lost", [12, 200, 10**6])
@pytest.mark.parametrize(("name", "write"), FILES)
def test_a_file_that_was_cut_off_is_refused(name, write, n_lost, ingest, tmp_path):
    write(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-n_lost])
    ingest.refuses(path, f"cannot read .*{name}.* truncated", metadata_columns=["region"])


def test_an_old_stata_file_takes_the_encoding_option(ingest, tmp_path):
    as_bytes = "Автобус опоздал".encode("cp1251").decode("latin-1")
    pd.DataFrame({"text": [as_bytes]}).to_stata(path := tmp_path / "a.dta", version=114)
    ingest.noting(path)
    assert "does not name its encoding" in ingest.notes
    assert ingest(path, encoding="mac-roman").n_documents == 1
    assert previews(ingest(path, encoding="cp1251")) == ["Автобус опоздал"]


def test_labels_that_were_cut_off_get_a_warning(ingest, tmp_path):
    table, path = ANSWERS[["region"]].assign(text="Owls"), tmp_path / "a.dta"
    table.to_stata(path, version=114, value_labels=LABELS)
    path.write_bytes(path.read_bytes()[:-80])
    assert list(ingest.noting(path, metadata_columns=["region"]).counts.region.values) == [1, 2, 9]
    assert "lacks the labels of ['region']" in ingest.notes
