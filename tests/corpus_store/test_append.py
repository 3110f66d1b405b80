"""A corpus that grows holds what one stored at once would, and nothing twice."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers.cluster import files_of, fit
from helpers.ingest import bags, contents
from helpers.models import assert_same_model, word_names

import dask_apm
from dask_apm.corpus_store.ingesting import addition
from dask_apm.storage.location import Location

NEWS = pd.DataFrame(
    {
        "id": ["a", "b", "c", "d"],
        "date": ["30/01/2020", "31/01/2020", "01/02/2020", "02/02/2020"],
        "text": ["Cats chase mice", "The dogs chase cats", "Owls chase mice", "Owls and the bats"],
    }
)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def append(store):
    return lambda source, **options: dask_apm.ingest(source, store, append=True, **options)


@pytest.fixture
def refuses(store, append):
    def refuses(source, message, **options):
        before = files_of(store)
        with pytest.raises(dask_apm.Error, match=message):
            append(source, **options)
        assert files_of(store) == before

    return refuses


@pytest.fixture
def skips(store, append):
    def skips(source, message, **options):
        before = files_of(store)
        with pytest.warns(dask_apm.IngestWarning, match=message):
            append(source, **options)
        assert files_of(store) == before

    return skips


def test_new_words_get_the_next_ids(append, store):
    first = append(["cats chase mice"])
    second = append(["owls chase bats", ""])
    assert second.words[:3] == first.words
    assert sorted(second.words[3:]) == ["bats", "owls"]
    assert bags(dask_apm.open_corpus(store))[1:] == [{"owls": 1, "chase": 1, "bats": 1}, {}]
    assert bags(first) == [{"cats": 1, "chase": 1, "mice": 1}]


def test_generated_ids_go_on_and_never_cause_a_skip(append):
    for _ in range(2):
        corpus = append(["cats", "cats"])
    assert contents(corpus)[2]["id"] == ["0", "1", "2", "3"]
    with pytest.warns(dask_apm.IngestWarning, match="came with ids and some did not"):
        assert bags(append(["cats"], ids=["0"])) == [{"cats": 1}] * 5


def test_a_table_is_read_as_the_first_was(append, ingest):
    options = {"metadata_columns": ["date"], "stop_words": ["and"], "preview": False}
    append(NEWS[:2], **options)
    # Alone, these dates could be in either order.
    assert contents(append(NEWS[2:])) == contents(ingest(NEWS, **options))


def test_counts_are_matched_by_the_names_of_their_words(append):
    append(np.array([[1, 2]]), words=["a", "b"])
    corpus = append(np.array([[3, 4, 0]]), words=["c", "a", "d"])
    assert corpus.words == ["a", "b", "c", "d"]
    assert corpus.to_scipy().toarray().tolist() == [[1, 2, 0, 0], [4, 0, 3, 0]]


def test_counts_that_cannot_be_matched(append, refuses, store):
    append(np.eye(2), words=["a", "b"])
    refuses(np.eye(2), "the new counts have none")
    dask_apm.ingest(np.eye(2), store, overwrite=True)
    refuses(np.eye(3), "2 unnamed columns")
    refuses([["tokens"]], "2 unnamed columns")
    refuses(["text"], "made of counts")
    assert append(np.eye(2)).n_documents == 4


def test_a_stored_document_is_skipped_and_counted(append, skips, ingest):
    append(NEWS[:3])
    skips(NEWS[[True, False, True, False]], "skipped 2 documents")
    with pytest.warns(dask_apm.IngestWarning, match="skipped 3 documents"):
        corpus = append(NEWS[::-1])
    assert contents(corpus)[1:] == contents(ingest(NEWS))[1:]


def test_kept_values_are_compared_and_not_their_spelling(append, skips, ingest):
    append(
        ingest.file("a.csv", "id,text,price\na,cats,1.0\nb,dogs,NA\n"), metadata_columns=["price"]
    )
    skips(ingest.file("b.csv", "id,text,price\na,cats,1\nb,dogs,\n"), "skipped 2 documents")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("text", "Dogs chase owls", "other words"),
        ("text", "Cats chase the dogs", "another text"),
        ("date", "29/01/2020", "another 'date'"),
    ],
)
def test_the_same_id_with_other_content(append, refuses, column, value, message):
    append(NEWS[:2], metadata_columns=["date"])
    changed = NEWS.copy()
    changed.loc[1, column] = value
    refuses(changed, f"the id 'b' is in .* already, with {message}")


@pytest.mark.parametrize("name", ["day.csv", "day.jsonl", "day.parquet", "day.xlsx", "day.txt"])
def test_a_file_is_ingested_once(append, skips, tmp_path, name):
    table, path = NEWS[["text"]][:2], tmp_path / name
    save = {
        ".csv": lambda: table.to_csv(path, index=False),
        ".jsonl": lambda: table.to_json(path, orient="records", lines=True),
        ".parquet": lambda: table.to_parquet(path),
        ".xlsx": lambda: table.to_excel(path, index=False),
        ".txt": lambda: path.write_text("\n".join(table.text)),
    }[path.suffix]
    save()
    assert append(path).n_documents == 2
    table = NEWS[["text"]]
    save()
    with pytest.warns(dask_apm.IngestWarning, match="skipped 2 documents"):
        assert contents(append(path))[2]["preview"] == list(NEWS.text)
    skips(path, "skipped a file")
    skips(path.rename(path.with_stem("renamed")), "skipped a file")


def test_a_file_is_known_by_its_documents(append, skips, ingest):
    append(ingest.file("today.csv", "text\ncats\nbats\n"))
    skips(ingest.file("today.csv.gz", gzip.compress(b"text\ncats\nbats\n")), "skipped a file")
    skips(ingest.file("saved.csv", '\ufeffText\r\n"cats"\r\nbats'), "skipped a file")
    skips(ingest.file("other.jsonl", '{"body":"cats"}\n{"body":"bats"}'), "skipped a file")
    with pytest.warns(dask_apm.IngestWarning, match="under the same name, with other content"):
        assert append(ingest.file("today.csv", "text\ncats\ndogs\n")).n_documents == 4


def test_one_document_in_common_is_not_enough(append, ingest):
    append(ingest.file("monday.csv", "text\nokay\n"))
    assert append(ingest.file("tuesday.csv", "text\nokay\ncats\n")).n_documents == 3
    with pytest.warns(dask_apm.IngestWarning, match="skipped 1 document"):
        assert append(ingest.file("monday.csv", "text\nokay\ndogs\n")).n_documents == 4


def test_naming_the_sheet_or_the_column_adds_nothing(append, skips, tmp_path):
    append(["first"])
    NEWS[["text"]].assign(title="Animals").to_excel(path := tmp_path / "a.xlsx", index=False)
    append(path)
    skips(path, "skipped a file", sheet="Sheet1")
    skips(path, "skipped a file", text_column="text")
    assert append(path, text_column="title").n_documents == 9


@pytest.mark.parametrize("columns", [["text"], ["id", "text"]])
def test_copies_and_overlaps_that_arrive_together(append, ingest, columns):
    for name, rows in [("1.csv", 2), ("2.csv", 2), ("3.csv", 4)]:
        folder = ingest.file(f"in/{name}", NEWS[columns][:rows].to_csv(index=False)).parent
    with pytest.warns(dask_apm.IngestWarning, match="skipped (a file|2 documents)"):
        assert contents(append(folder)) == contents(ingest(NEWS[columns]))


def test_a_file_that_is_filled_later(append, ingest):
    append(ingest.file("in/1.csv", "text\ncats\n"))
    ingest.file("in/2.csv", "text\ndogs\n")
    with warnings.catch_warnings(action="ignore"):
        append(ingest.file("in/3.csv", "text\n").parent)
        assert append(ingest.file("in/3.csv", "text\nowls\n").parent).n_documents == 3


@pytest.mark.parametrize("id_column", [None, False])
def test_texts_are_known_from_any_folder(append, skips, ingest, id_column):
    ingest.file("in/mon/empty.txt", "")
    monday = ingest.file("in/mon/1.txt", "cats").parent
    append(monday, id_column=id_column)
    ingest.file("in/tue/1.txt", "cats")
    with pytest.warns(dask_apm.IngestWarning, match="skipped a file"):
        assert bags(append(monday.parent)) == [{"cats": 1}, {}, {"cats": 1}]
    skips(monday.parent, "skipped a file")


def test_a_growing_file_with_ids(append, ingest):
    append(ingest.file("all.csv", NEWS[:3].to_csv(index=False)))
    with pytest.warns(dask_apm.IngestWarning, match="skipped 3 documents"):
        assert append(ingest.file("all.csv", NEWS.to_csv(index=False))).n_documents == 4


@pytest.mark.parametrize("name", ["{}.txt", "{}.csv"])
def test_a_folder_that_gains_files(append, skips, ingest, name):
    for day, word in enumerate(["cats", "dogs", "owls"]):
        folder = ingest.file("in/" + name.format(day), f"text\n{word}\n").parent
        if day == 1:
            append(folder)
    with pytest.warns(dask_apm.IngestWarning, match="skipped"):
        corpus = append(folder)
    assert contents(corpus) == contents(ingest(folder))
    skips(folder, "skipped")


def test_a_day_without_documents(append, skips, ingest):
    append(NEWS)
    skips(ingest.file("empty.csv", "id,text\n"), "nothing was added")
    skips([], "nothing was added")
    skips(ingest.file("inbox/.keep", "").parent, "found no files")


def test_options_that_contradict_the_corpus(append, refuses, monkeypatch):
    append(NEWS[:2])
    refuses(NEWS[2:], "not both", overwrite=True)
    refuses(NEWS[2:], "stop", stop_words="fr")
    refuses(NEWS[2:], "date", metadata_columns=["date"])
    monkeypatch.setattr(addition, "MAX_WORDS", 5)
    refuses(NEWS[2:], "6 words; the limit is 5")


def test_a_missing_column_is_left_blank_on_request(append, refuses):
    append(NEWS[:2], metadata_columns=["date"])
    refuses(NEWS[2:].drop(columns="date"), "no column 'date'")
    with pytest.warns(dask_apm.IngestWarning, match="no 'date'"):
        corpus = append(NEWS[2:].drop(columns="date"), metadata_columns=[])
    assert corpus.counts.date.isnull().values.tolist() == [False, False, True, True]


def test_an_append_touches_no_old_documents(append, store, large, monkeypatch):
    append(large, ids=word_names(len(large)))
    before, read, opened = files_of(store), Location.read, []
    monkeypatch.setattr(Location, "read", lambda at, *a: opened.append(at.url) or read(at, *a))
    append(large[:2], ids=["new", "newer"])
    assert not [url for url in opened if "segments" in url and "incoming" not in url]
    after = files_of(store)
    assert all("manifests" in path.parts for path in before if before[path] != after.get(path))
    assert sum(len(after[path] or "") for path in after.keys() - before.keys()) < 20_000


@pytest.mark.parametrize("name", ["ids", "sources"])
def test_a_damaged_ledger_stops_an_append(append, refuses, ingest, store, name):
    append(ingest.file("all.csv", NEWS.to_csv(index=False)))
    next(store.glob(f"data/*/ledger/{name}/c/0/0")).unlink()
    refuses(NEWS, "damaged")


@pytest.mark.slow
@pytest.mark.usefixtures("unfinished")
def test_a_year_of_appends(append, corpus, counts, store):
    names, ids = np.array(word_names(40)), corpus.counts.id.values
    for day, rows in enumerate(np.array_split(np.arange(len(counts)), 365)):
        order = np.random.default_rng(day).permutation(40) if day else np.arange(40)
        grown = append(counts[rows][:, order], words=names[order], ids=ids[rows])
    assert contents(grown) == contents(corpus)
    assert_same_model(fit(store), fit(corpus), 0)
    ours, theirs = (stored._stored.version.manifest for stored in (grown, corpus))
    assert ours["digest"] == theirs["digest"]
    assert max(len(ours["segments"]), len(ours["ledger"])) < 20
