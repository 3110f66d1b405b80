"""A selection holds what pandas would select, and serves as those documents stored alone."""

import json
import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import slow
from helpers.cluster import fit, loopback_client
from helpers.ingest import bags, contents, ids
from helpers.models import word_names
from helpers.pages import lists_of
from helpers.stores import assert_identical

import dask_apm
from dask_apm.cli import main
from dask_apm.corpus_store import corpus as stored
from dask_apm.corpus_store import segments
from dask_apm.storage.location import Location

pytestmark = pytest.mark.usefixtures("unfinished")

AUTHORS = ["O'Brien", 'Ann "Nan" Lee', "Zoë", "a\\b", "x and y", "`", "007"]
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": [f"d{n}" for n in range(60)],
        "party": RANDOM.choice(["D", "R", "I"], 60),
        "year": RANDOM.integers(1975, 1985, 60),
        "score": np.where(RANDOM.random(60) < 0.2, np.nan, RANDOM.normal(size=60).round(2)),
        "First author": RANDOM.choice(AUTHORS, 60),
        "année": pd.Timestamp("2020-01-20") + pd.to_timedelta(RANDOM.integers(0, 30, 60), "D"),
        "won": RANDOM.random(60) < 0.5,
        "text": [" ".join(RANDOM.choice(word_names(30), 8)) for _ in range(60)],
    }
)
KEPT = list(TABLE.columns[1:-1])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("selection") / "store"
    for rows in np.split(np.arange(60), [7, 8, 40]):
        dask_apm.ingest(TABLE.iloc[rows], path, metadata_columns=KEPT, append=True)
    return path


@pytest.fixture
def whole(path):
    return dask_apm.open_corpus(path)


@pytest.mark.parametrize(
    "condition",
    [
        "party == 'D' and year >= 1980",
        'party != "D" or not year < 1980 and won',
        "(party == 'D' or party == 'I') and (1977 < year <= 1982)",
        "party == 'D' & year > 1978 | ~won",
        "party in ['D', 'I'] and year not in (1980, 1981,)",
        "party in []",
        "party == ['R']",
        "score > -0.5",
        "score != 0",
        "not score <= 1e-1",
        "score < year",
        "won == False",
        "id in ['d3', 'd59'] or id > 'd7'",
        "année >= '2020-02' and année != '2020-02-05'",
        "année < '2020-01-25 12:00'",
        "year == 1900",
    ],
)
def test_conditions_mean_what_they_do_in_pandas(whole, condition):
    assert ids(whole.where(condition)) == list(TABLE.query(condition, engine="python").id)


@pytest.mark.parametrize(
    "condition", ["party != 'D' or won", "id in ['d7', 'd59']", "year == 1900"]
)
def test_a_selection_holds_all_of_its_documents(whole, monkeypatch, condition):
    words, documents, labels = contents(whole)
    del labels["document"]
    monkeypatch.setattr(stored, "TILE_DOCUMENTS", 5)
    rows, part = TABLE.query(condition, engine="python").index, whole.where(condition)
    found = contents(part)
    assert found[2].pop("document") == [str(n) for n in range(part.n_documents)]
    chosen = {name: [values[row] for row in rows] for name, values in labels.items()}
    assert found == (words, [documents[row] for row in rows], chosen)
    np.testing.assert_array_equal(part.counts.data.compute().todense(), part.to_scipy().toarray())


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    times = ["2019-12-31 23:59", "2020-01-01 00:00", "2020-12-31 15:00", "2021-01-01 00:00", None]
    table = pd.DataFrame({"date": times, "text": word_names(5)})
    return dask_apm.ingest(table, tmp_path_factory.mktemp("timed"), metadata_columns="date")


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("date > '2020-12-31'", "3"),
        ("date <= '2020-12-31'", "012"),
        ("date == '2020-12-31'", "2"),
        ("date != '2020-12'", "0134"),
        ("date > '2020'", "3"),
        ("'2020' >= date", "012"),
        ("date >= '2020' and date < '2021'", "12"),
        ("date in ['2019', '2020-12']", "02"),
        ("date > '2020-12-31 12:00'", "23"),
        ("date.year == 2020", "12"),
        ("date.year not in [2020, 2021]", "04"),
        ("date.month == '2020-12'", "2"),
        ("date.month == '2020-12-15'", "2"),
        ("date.week == '2019-12-30/2020-01-05'", "01"),
        ("date.week > '2020-12-28/2021-01-03'", ""),
        ("date.week == '2020-12-30'", "23"),
    ],
)
def test_a_day_month_or_year_is_the_whole_period(timed, condition, expected):
    assert ids(timed.where(condition)) == list(expected)


@pytest.mark.parametrize("author", AUTHORS)
def test_values_with_quotes_and_accents(whole, author):
    expected = list(TABLE.id[TABLE["First author"] == author])
    for literal in (repr(author), ascii(author), json.dumps(author)):
        assert (
            ids(whole.where(unicodedata.normalize("NFD", f"`First author` == {literal}")))
            == expected
        )


def test_odd_names_and_blanks(ingest):
    table = pd.DataFrame(
        {
            "a`b": [1, 2, None],
            "class": ["x", "", "Zoe\u0308"],
            "d.e": "f",
            "वर्ष": [1, 2, 3],
            "in": 1,
        }
    )
    corpus = ingest(table.assign(text=["cats", "dogs", "owls"]), metadata_columns=list(table))
    for condition, expected in {
        "`a``b` == None": "2",
        "`a``b` is not None and class is None": "1",
        "class == 'Zoë' and d.e == 'f' and `in` in [1]": "2",
        "class < 'a'": "2",
        "\nclass in ('x') &\n वर्ष == 01": "0",
        "class in [None, 'x'] AND वर्ष > 1": "1",
    }.items():
        assert ids(corpus.where(condition)) == [expected]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("partie == 'D'", "no column 'partie'; it keeps .*'party'"),
        ("party == D", "A text goes between quotes"),
        ("party = 'D'", "Equality is written =="),
        ("First author == 'x'", "backticks"),
        ("'party' == 'D'", "compare a column with a value"),
        ("year == '1980'", "holds numbers"),
        ("party > 3", "holds text"),
        ("année > 2020", "holds dates"),
        ("année > 2020-01-01", "dates go between quotes"),
        ("année > '01/02/2020'", "holds dates"),
        ("party == 'O''Brien'", "invalid syntax; join comparisons by and"),
        ("party == 'D", "not understood"),
        ("party in 'DR'", "compare a column with a value"),
        ("year", "expected a comparison"),
        ("year > None", "cannot compare"),
        ("(year > 1", r"'\(' was never closed"),
        ("won) or (won", r"unmatched '\)'"),
        ("year(1) > 0", "expected a column"),
        ("party in [id]", "a list of values"),
        ("", "invalid syntax"),
        ("(" * 5000, "too many nested"),
        ("not " * 5000 + "won", "too deeply"),
        ("__import__('os').getpid() > 0", "no column"),
        (True, "takes a text"),
    ],
)
def test_mistakes_are_named_at_once(whole, condition, message):
    with pytest.raises(dask_apm.Error, match=message):
        whole.where(condition)


def test_a_selection_is_lazy_and_can_be_narrowed(whole, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Location, "read")
        part = pickle.loads(pickle.dumps(whole.where("party == 'D' or won").where("year > 1980")))
    assert ids(part) == list(TABLE.query("(party == 'D' or won) and year > 1980").id)
    assert f"{part.n_documents} documents" in repr(part)
    with pytest.raises(dask_apm.Error, match=r"no document of .* has 'year < 0'"):
        fit(whole.where("year < 0"))


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 1},
        slow({"penalty": "auto"}),
        slow({"model": "lpmrf", "length_scale": 2, "max_iter": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:the model has no edges")
def test_a_fit_equals_one_on_those_documents_alone(counts, ingest, monkeypatch, options):
    monkeypatch.setattr(stored, "TILE_DOCUMENTS", 100)
    monkeypatch.setattr(segments, "SEGMENT_DOCUMENTS", 70)
    table = pd.DataFrame(counts, columns=word_names(40))
    table = table.assign(id=table.index.astype(str), group=RANDOM.integers(3, size=400))
    given = {"metadata_columns": ["group"], "id_column": "id"}
    part = ingest(table, **given).where("group > 0")
    alone = ingest(table[table.group > 0], **given)
    ours, theirs = (fit(corpus, max_words=38, **options) for corpus in (part, alone))
    assert_identical(ours, theirs)
    for call in (dask_apm.Model.transform, dask_apm.coherence, dask_apm.word_prediction):
        xr.testing.assert_identical(call(theirs, part), call(theirs, alone))


@pytest.mark.slow
def test_a_selection_on_a_cluster(whole):
    with loopback_client() as client:
        assert_identical(fit(whole.where("won"), client=client), fit(whole.where("won")))


def test_a_command_takes_conditions(path, whole, capsys):
    assert main(["info", str(path), "--where", "year >= 1979", "--where", "won", "--json"]) == 0
    expected = whole.where("year >= 1979 and won").n_documents
    assert json.loads(capsys.readouterr().out)["n_documents"] == expected


@pytest.mark.slow
def test_the_commands(path, whole, tmp_path, capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    where, model, page = ["--where", "year >= 1979"], tmp_path / "model", tmp_path / "page.html"
    part = whole.where(where[1])
    assert run("info", path, *where)["n_tokens"] == sum(sum(bag.values()) for bag in bags(part))
    assert run("info", path, *where, "--where", "year < 1979")["n_documents"] == 0
    quick = ["--n-topics", 2, "--penalty", 0.02, "--max-iter", 2, "--no-progress"]
    assert not run("fit", path, model, *quick, *where, "--dry-run")["resumes"]
    assert run("fit", path, model, *quick, *where)["n_documents"] == part.n_documents
    assert run("info", model)["where"] == where[1]
    assert run("refit", path, model, *where)["outcome"] == "unchanged"
    assert run("refit", path, model, "--where", "year >= 1980")["outcome"] == "refitted"
    run("transform", model, path, tmp_path / "weights.csv", *where)
    assert list(pd.read_csv(tmp_path / "weights.csv").id) == ids(part)
    assert run("evaluate", model, path, *where) != run("evaluate", model, path)
    run("report", model, page, "--corpus", path, *where)
    shown = {entry["id"] for entries in lists_of(page).values() for entry in entries}
    assert set() < shown <= set(ids(part))
    assert main(["report", str(model), str(page), *where]) == 2
