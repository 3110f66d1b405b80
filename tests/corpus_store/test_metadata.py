"""Columns that are kept beside the documents, and reach the model."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import dask_apm
from dask_apm.corpus_store import corpus as corpus_store
from dask_apm.topics.store import StoredModel


def column(ingest, cells, **options):
    rows = "".join(f"cats;{cell}\n" for cell in cells.split("|"))
    path = ingest.file("a.csv", f"text;KEPT\n{rows}")
    return ingest.noting(path, metadata_columns="kept", **options).counts.kept.values


def days(*dates):
    return np.array(dates, "M8[us]")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1|-2|3|2020", np.array([1, -2, 3, 2020])),
        ("1|2|3||NA", np.array([1, 2, 3, np.nan, np.nan])),
        ("1|2|3|2.5|1e3", np.array([1, 2, 3, 2.5, 1000])),
        ("1|1,250|3|2,5", np.array([1, 1.25, 3, 2.5])),
        ("1|1,250|3|1,000,000.5", np.array([1, 1250, 3, 1000000.5])),
        ("1.300|2,5", np.array([1300, 2.5])),
        ("1.300|0.125", np.array([1.3, 0.125])),
        ("1 200|35|1\u00a0000\u202f000.5", np.array([1200, 35, 1000000.5])),
        ("1 200,5|-3 000|7", np.array([1200.5, -3000, 7])),
        ("TRUE|false", np.array([True, False])),
        ("007|NA| US |e\u0301|", np.array(["007", "NA", "US", "é", ""], object)),
        ("NA|NA", np.array(["NA", "NA"], object)),
        ("|||1601-02-03|2020-01-01T01:00+02:00", days(*["NaT"] * 3, "1601-02-03", "2019-12-31T23")),
        ("01/02/2024|1/2/2024||13/02/2024", days("2024-02-01", "2024-02-01", "NaT", "2024-02-13")),
        ("1/2/24 3:04 PM|1/13/24 3:04 AM", days("2024-01-02T15:04", "2024-01-13T03:04")),
        ("01/01/2024|02/02/2024", days("2024-01-01", "2024-02-02")),
        ("3 May 2024|4 May 2024", days("2024-05-03", "2024-05-04")),
        ("Wed Oct 10 20:19:24 +0200 2018", days("2018-10-10T18:19:24")),
        ("01.02.2024", days("2024-02-01")),
    ],
)
def test_a_type_fits_every_value(cells, expected, ingest, small_batches):
    np.testing.assert_array_equal(column(ingest, cells), expected, strict=True)
    assert not ingest.notes


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (
            "2020-01-01|2020-01-02|2020-01-03|soon",
            "'soon' (FILE, line 5) is not written like '2020",
        ),
        ("#DIV/0!|2.5|3", "'#DIV/0!' (FILE, line 2) is not written like '2.5'"),
        ("12345|01234", "'01234' (FILE, line 3) is not written like '12345'"),
        ("1,250|2", "the comma in '1,250' (FILE, line 2) may mark decimals or thousands"),
    ],
)
def test_a_column_that_stays_text_says_why(cells, note, ingest, small_batches):
    assert list(column(ingest, cells)) == cells.split("|")
    assert note.replace("FILE", str(ingest.folder / "a.csv")) in ingest.notes


def test_ordinary_spellings_of_dates(ingest):
    """May is a short and a long month, and only the last date shows which part is the day."""
    dates = pd.to_datetime(["2012-05-05 03:04", "2012-01-02 12:30", "1999-11-20 20:19"], utc=True)
    spellings = [
        *("%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%d-%m-%Y %H:%M:%S", "%m-%d-%y %I:%M:%S %p"),
        *("%d.%m.%y %H:%M", "%Y/%m/%d %H:%M", "%d %b %Y %H:%M", "%B %d, %Y %I:%M %p"),
        *("%d-%b-%y %H:%M", "%Y-%m-%d %H:%M:%S UTC", "%a %b %d %H:%M:%S %z %Y"),
        "%a, %d %b %Y %H:%M:%S %z",
    ]
    table = pd.DataFrame({f"c{n}": dates.strftime(form) for n, form in enumerate(spellings)})
    counts = ingest(table.assign(text="cats"), metadata_columns=list(table)).counts
    for name, form in zip(table, spellings, strict=True):
        np.testing.assert_array_equal(counts[name], dates.tz_localize(None), form)


def test_the_order_of_day_and_month_is_asked_for(ingest):
    with pytest.raises(
        dask_apm.Error, match=r"'01/02/2024' .*line 3.*date_format option, %d/%m/%Y or"
    ):
        column(ingest, "01/01/2024|01/02/2024")
    with pytest.raises(dask_apm.Error, match="date_format"):
        column(ingest, "24-01-15")
    assert column(ingest, "01/02/2024", date_format="%m/%d/%Y") == days("2024-01-02")
    assert column(ingest, "20240102", date_format="%Y%m%d") == days("2024-01-02")
    ingest.refuses(["cats"], "date_format must be like", date_format="DD/MM/YYYY")


def test_a_column_called_date_that_is_none(ingest):
    path = ingest.file("a.csv", "date,text\n43835,cats\n")
    ingest.noting(path, metadata_columns=["date"])
    assert f"'43835' ({path}, line 2) is no date" in ingest.notes
    ingest.refuses(path, "fits none of .*'43835'", metadata_columns=["date"], date_format="%Y-%m")


@pytest.mark.parametrize(
    ("form", "cells"),
    [
        ("unix", "1709287200||-86400.5|1709287201"),
        ("unix-ms", "1709287200000||-86400500|1709287201000"),
        ("excel", "45352,416666667|NA|1969-12-30T23:59:59.5|45352.416678241"),
    ],
)
def test_dates_that_are_counted(form, cells, ingest, small_batches):
    expected = days("2024-03-01T10:00", "NaT", "1969-12-30T23:59:59.5", "2024-03-01T10:00:01")
    np.testing.assert_array_equal(column(ingest, cells, date_format=form), expected)
    assert not ingest.notes


@pytest.mark.parametrize(("form", "number"), [("unix", 1709251200), ("excel", 45352)])
def test_other_numbers_are_not_counted_as_dates(form, number, ingest, tmp_path):
    record = {
        "text": "cats",
        "created": number,
        "year": 2024,
        "response_time": 7,
        "post_id": number,
    }
    names = list(record)[1:]
    ingest.noting([record], metadata_columns=names)
    assert "post_id" not in ingest.notes
    assert ingest.notes.endswith(f'give date_format="{form}" (--date-format {form})')
    dask_apm.ingest([record], tmp_path / "store", metadata_columns=names, date_format=form)
    counts = dask_apm.ingest([record], tmp_path / "store", append=True).counts
    expected = [days("2024-03-01").item(), 2024, 7, number]
    assert [counts[name].values.tolist() for name in names] == [[value] * 2 for value in expected]

    ingest.noting([record], metadata_columns=["year", "post_id"], date_format=form)
    assert ingest.notes == f"the date_format {form!r} was taken to be for the columns ['post_id']"
    ingest.refuses(
        [record | {"n": 3}], "fits none", metadata_columns=["year", "n"], date_format=form
    )


@pytest.mark.parametrize(
    "cells",
    [
        *("3 janvier 2020|4 mars 2020", "3. März 2020", "March 3rd, 2020", "2019 Mar 15|2020 Jan"),
        *(
            "2020年1月3日",
            "Monday, 3 May 2021 at 10:00",
            "2020.01.31",
            "03/2020",
            "Jan-20",
            "31JAN2020",
        ),
        "unknown|1st of May 2020|2nd of May 2020",
    ],
)
def test_dates_that_stay_text_get_a_warning(cells, ingest):
    assert list(column(ingest, cells)) == cells.split("|")
    assert "the column 'kept' is kept as text" in ingest.notes


@pytest.mark.parametrize(
    "cells", ["1.2.3|1.10.0", "May|June", "10.0.0.1", "45352|45353", "Euro 2020"]
)
def test_other_columns_get_none(cells, ingest):
    column(ingest, cells)
    assert not ingest.notes


def test_a_count_in_another_unit_gets_a_warning(ingest):
    column(ingest, "1709287200", date_format="unix-ms")
    assert "is of an unusual size for the date_format 'unix-ms'" in ingest.notes


def test_a_point_that_could_mark_thousands(ingest):
    assert list(column(ingest, "950|1.200")) == [950, 1.2]
    assert "the point in '1.200'" in ingest.notes


def test_a_date_format_leaves_other_numbers_alone(ingest):
    records = [{"text": "cats", "year": 2020, "likes": 1200}]
    counts = ingest(records, metadata_columns=["year", "likes"], date_format="%Y").counts
    assert (counts.year.values, counts.likes.values) == (days("2020"), 1200)


def test_a_frame_keeps_its_types(ingest):
    frame = pd.DataFrame(
        {
            "code": ["1", "2"],
            "big": [2**59 + 1, 0],
            "real": [0.1 + 0.2, 1.7e15],
            "mills": [1.125, 2.375],
            "when": pd.to_datetime(["2020-01-01 00:00:00.25", None]),
            "flag": [True, False],
            "topic": pd.Categorical(["a", "b"]),
        }
    )
    counts = ingest.noting(frame.assign(text="cats"), metadata_columns=frame.columns).counts
    assert "'topic' is kept as 'topic_'" in ingest.notes
    for name, values in frame.rename(columns={"topic": "topic_"}).items():
        np.testing.assert_array_equal(counts[name].values, values.to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["apm", "multinomial"])
def test_prevalence_over_time_is_one_groupby(kind, counts, ingest, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_store, "TILE_DOCUMENTS", 150)
    frame = pd.DataFrame(counts).add_prefix("w")
    frame = frame.assign(date=pd.date_range("2019-12-01", periods=400), outlet=["a", "b"] * 200)
    corpus = ingest(frame, metadata_columns=["date", "outlet"])
    model = dask_apm.fit(corpus, 2, model=kind, penalty=0.03, tol=0.01, progress=False)
    assert list(model.transform(corpus).groupby("outlet").mean().outlet) == ["a", "b"]
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / ".store-1")

    reads, read = [], StoredModel.by_document
    with monkeypatch.context() as patch:
        patch.setattr(StoredModel, "by_document", lambda *a: reads.append(a[1:]) or read(*a))
        dataset = dask_apm.open_model(tmp_path / "model").dataset
        assert "outlet" in repr(dataset.sel(topic=0))
        assert not reads
        assert list(dataset.outlet[[161, 160]].values) == ["b", "a"]
        assert reads == [("metadata_1", 1)]

    weights = pickle.loads(pickle.dumps(dask_apm.open_model(tmp_path / "model").dataset)).weights
    table = pd.DataFrame(weights.values)
    np.testing.assert_allclose(
        weights.groupby("date.year").mean(), table.groupby(frame.date.dt.year).mean()
    )
    np.testing.assert_allclose(weights.groupby("outlet").mean(), table.groupby(frame.outlet).mean())
    assert weights.resample(date="YS").count().values[:, 0].tolist() == [31, 366, 3]
    assert weights[-1].date == frame.date.iloc[-1]
    np.testing.assert_array_equal(weights.date[::-7], frame.date[::-7])
