"""A corpus with removals and corrections holds what one stored at once would."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from helpers import slow
from helpers.cluster import files_of
from helpers.ingest import bags, contents, ids, previews

import dask_apm
from dask_apm.cli import main
from dask_apm.corpus_store import ledger, segments

NEWS = pd.DataFrame(
    {
        "id": list("abcde"),
        "year": [2001, 2002, 2003, 2004, 2005],
        "text": ["Cats chase mice", "Dogs chase cats", "Owls hunt", "Bats hunt moths", "Eels swim"],
    }
)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_DOCUMENTS", 2)
    return tmp_path / "store"


@pytest.fixture
def append(store):
    return lambda source, **options: dask_apm.ingest(source, store, append=True, **options)


@pytest.fixture
def news(append):
    return append(NEWS, metadata_columns=["year"])


def warns(message):
    return pytest.warns(dask_apm.IngestWarning, match=message)


def all_text(store):
    """Chunks are compressed, so a search of the files' bytes would find nothing anyway."""
    found = []
    for file in store.rglob("zarr.json"):
        node = json.loads(file.read_text())
        is_array = node["node_type"] == "array"
        found.append(zarr.open_array(file.parent, mode="r")[:].tolist() if is_array else node)
    return repr(found).lower()


def test_numbers_and_rows_agree_with_a_list():
    random, left, missing = np.random.default_rng(0), np.arange(60), np.empty((0, 2), int)
    while left.size > 3:
        rows = np.unique(random.choice(left.size, 3))
        missing = ledger.merged(
            np.vstack([missing, ledger.gaps_of(ledger.numbers_of(rows, missing))])
        )
        left = np.delete(left, rows)
        np.testing.assert_array_equal(ledger.numbers_of(np.arange(left.size), missing), left)
        expected = pd.Index(left).get_indexer(range(60))
        np.testing.assert_array_equal(ledger.rows_of(np.arange(60), missing), expected)


@pytest.mark.parametrize(
    "how",
    [
        {"ids": ["d", "a", "b", "a"]},
        {"ids": {"a", "b", "d"}},
        {"where": "year < 2003 or id == 'd'"},
    ],
)
def test_a_removal(news, store, ingest, how):
    left = dask_apm.remove(store, **how)
    assert contents(left)[1:] == contents(ingest(NEWS[2::2], metadata_columns=["year"]))[1:]
    assert repr(left) == repr(dask_apm.open_corpus(store))
    assert "2 documents, 10 words, 4 tokens" in repr(left)
    assert len(bags(news)) == 5  # Its reader goes on.


def test_removals_that_cannot_be_meant(news, store, tmp_path):
    before = files_of(store)
    for options, message in [
        ({}, "one of them"),
        ({"ids": ["a"], "where": "year > 0"}, "one of them"),
        ({"where": "year > 0"}, "all 5 documents"),
        ({"where": "yeer > 0"}, "no column"),
        ({"ids": "a"}, "ids themselves go in a list"),
        ({"ids": NEWS.year > 2002}, "text or integers"),
    ]:
        with pytest.raises(dask_apm.Error, match=message):
            dask_apm.remove(store, **options)
    with pytest.raises(dask_apm.Error, match="give the path"):
        dask_apm.remove(news.where("year > 2002"), ["a"])
    with warns("does not have .'x'., and 1 more"):
        dask_apm.remove(store, ["x", "y"])
    with warns("nothing was removed"):
        dask_apm.remove(store, where="year < 0")
    assert dask_apm.remove(store, []).n_documents == 5
    assert files_of(store) == before


@pytest.mark.parametrize("compacts", [False, True])
def test_no_number_is_used_twice(append, store, compacts):
    append(["cats", "dogs", "owls"])
    dask_apm.remove(store, [0, 2])
    if compacts:
        dask_apm.compact(store)
    assert ids(append(["bats"])) == ["1", "3"]
    assert previews(append(["eels"], ids=["3"], replace=True)) == ["dogs", "eels"]


@pytest.mark.parametrize("compacts", [False, True])
def test_what_is_stored_is_still_known_after_a_removal(append, ingest, store, compacts):
    inbox = ingest.file("inbox/1.csv", NEWS.to_csv(index=False)).parent
    append(inbox, duplicates="drop")
    dask_apm.remove(store, ["a", "c"])
    if compacts:
        dask_apm.compact(store)
    with warns("skipped a file"):
        assert ids(append(inbox, replace=True)) == list("bde")
    with warns("skipped 3 documents that are stored"), warns("2 documents that were removed"):
        again = append(NEWS.assign(text=NEWS.text.where(NEWS.id != "a", "Secret")))
    assert (ids(again), again._appended.n_skipped_documents) == (list("bde"), 5)
    with warns("skipped 3 documents that are stored"):
        assert ids(append(NEWS, replace=True)) == list("bdeac")
    with warns("skipped 5 documents that are stored"):
        append(NEWS)
    with warns("skipped 1 document that repeats"):
        assert append(["Eels swim"], ids=["f"]).n_documents == 5


def test_a_removed_text_stays_out_with_its_new_passages_and_words(append, store):
    append(["Otters.\n\nEels.", "Pike."], ids=["a", "b"], split="paragraph")
    dask_apm.remove(store, ["a"])
    dask_apm.compact(store)
    with warns("skipped 3 documents that were removed"):
        corpus = append(["Otters.\n\nEels.\n\nSwans.", "Voles."], ids=["a", "c"])
    assert (ids(corpus), corpus.words) == (["b#1", "c#1"], ["pike", "voles"])


def test_a_correction_keeps_its_place(news, append, ingest):
    edited = pd.concat([NEWS, NEWS[:1].assign(id="f")], ignore_index=True)
    edited.loc[0, "text"], edited.loc[1, "year"], edited.loc[4, "text"] = (
        "Newts",
        1999,
        "Eels, swim",
    )
    with warns("skipped 2 documents"):
        corpus = append(edited[::-1], replace=True)
    assert contents(corpus)[1:] == contents(ingest(edited, metadata_columns=["year"]))[1:]
    assert previews(news) == list(NEWS.text)


def test_a_correction_keeps_the_columns_that_it_lacks(news, append):
    with warns("no 'year'"):
        corpus = append(
            pd.DataFrame({"id": ["c"], "text": ["Newts"]}), replace=True, metadata_columns=[]
        )
    assert (bags(corpus)[2], corpus.counts.year[2]) == ({"newts": 1}, 2003)


def test_a_correction_is_no_duplicate_of_itself(append):
    append(NEWS, metadata_columns=["year"], duplicates="drop")
    assert append(NEWS[:1].assign(year=1), replace=True).counts.year[0] == 1
    append(NEWS[:1].assign(text="Newts"), replace=True)
    with warns("skipped 1 document that repeats"):
        corpus = append(NEWS[:2].assign(id=["f", "g"], text=["Newts", "Cats chase mice"]))
    assert ids(corpus)[5:] == ["g"]


@pytest.mark.filterwarnings("ignore:skipped")
def test_corrections_with_one_wording_are_all_made(append):
    append(NEWS, duplicates="drop")
    texts = ["Withdrawn", "Withdrawn", "Withdrawn", "Newts", "Newts"]
    corpus = append(texts, ids=list("fabgh"), replace=True)
    assert previews(corpus) == ["Withdrawn", "Withdrawn", *NEWS.text[2:], "Newts"]


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("replace", [False, True])
def test_a_file_of_repeats_in_an_inbox_undoes_nothing(append, ingest, store, replace):
    for day, rows in enumerate([NEWS, NEWS[:2]]):
        inbox = ingest.file(f"inbox/{day}.csv", rows.to_csv(index=False)).parent
        append(inbox, replace=replace)
    dask_apm.remove(store, ["a"])
    append(["Newts"], ids=["b"], replace=True)
    before = files_of(store)
    assert previews(append(inbox, replace=replace)) == ["Newts", *NEWS.text[2:]]
    assert files_of(store) == before


@pytest.mark.parametrize("others", ["", "g,Cats"])
def test_a_duplicate_adds_no_word(append, ingest, others):
    before = append(NEWS, duplicates="drop")
    inbox = ingest.file("inbox/1.csv", f"id,text\nf,RT @newt: Owls hunt\n{others}").parent
    with warns("skipped 1 document that repeats"):
        assert append(inbox).words == before.words


def test_files_that_correct_one_another(news, append, ingest):
    for day in (1, 2):
        inbox = ingest.file(f"inbox/{day}.csv", f"id,year,text\nf,{day},Newts").parent
    with pytest.raises(dask_apm.Error, match="one at a time, the oldest first"):
        append(inbox, replace=True)


def test_corrections_that_cannot_be_meant(news, append, store):
    before = files_of(store)
    with pytest.raises(dask_apm.Error, match="needs the append option"):
        dask_apm.ingest(NEWS, store, replace=True)
    with pytest.raises(dask_apm.Error, match="the new ones have none"):
        append(NEWS.drop(columns="id"), replace=True)
    with pytest.raises(dask_apm.Error, match="use the replace option"):
        append(NEWS.assign(text="Newts"))
    assert files_of(store) == before


@pytest.mark.filterwarnings("ignore:skipped", "ignore:all of .* was taken for a text")
@pytest.mark.parametrize(
    ("name", "given"), [("in/a.txt", "in"), ("in/a.csv", "in"), ("{}.csv", "")]
)
def test_a_correction_can_be_undone_by_the_first_file(append, ingest, name, given):
    ingest.file("in/other.txt" if name.endswith("txt") else "in/other.csv", "id,text\nb,owls")
    for word in ("cats", "dogs", "cats", "dogs"):
        file = ingest.file(name.format(word), f"id,text\na,{word}")
        assert word in bags(append(ingest.folder / given if given else file, replace=True))[0]


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_text_is_corrected_and_removed_with_all_its_passages(append, store):
    append(["one\n\ntwo\n\nthree", "four"], ids=["a", "b"], split="paragraph", stop_words=None)
    corpus = append(["one\n\ntwo", "five\n\nfour"], ids=["a", "b"], replace=True)
    assert dict(zip(ids(corpus), previews(corpus), strict=True)) == {
        **{"a#1": "one", "a#2": "two"},
        **{"b#1": "five", "b#2": "four"},
    }
    assert ids(append(["one"], ids=["a"], replace=True)) == ["a#1", "b#1", "b#2"]
    with pytest.raises(dask_apm.Error, match="'b#2' is the id of one passage"):
        append(["six"], ids=["b#2"], replace=True)
    assert ids(dask_apm.remove(store, ["b"])) == ["a#1"]


def test_compaction_deletes_removed_and_corrected_text(append, store):
    private = pd.DataFrame(
        {"id": ["idzq", "f"], "year": ["yearzq", "1"], "text": ["wordzq", "oldzq"]}
    )
    append(pd.concat([private, NEWS.astype(str)]), metadata_columns=["year"], preview="all")
    append(private[1:].assign(text="Newts"), replace=True)
    before = contents(dask_apm.remove(store, ["idzq"]))
    (store / "data/0123456789abcdef/staging").mkdir(parents=True)  # As a killed append leaves it.
    (store / "data/0123456789abcdef/staging/0").write_text("wordzq")
    assert all(word in all_text(store) for word in ("idzq", "yearzq", "wordzq", "oldzq"))
    assert contents(dask_apm.compact(store))[1:] == before[1:]
    assert "zq" not in all_text(store)
    assert len(list(store.glob("data/*/"))) == 1
    files = files_of(store)
    dask_apm.compact(store)
    assert files_of(store) == files


def test_compaction_keeps_the_columns_of_counts(append, store):
    append(np.eye(3))
    dask_apm.remove(store, [1])
    np.testing.assert_array_equal(dask_apm.compact(store).to_scipy().toarray(), np.eye(3)[::2])
    assert append(np.eye(3)).n_documents == 5


@pytest.mark.parametrize("n_appends", [6, slow(60)])
def test_a_compacted_corpus_is_as_small_as_one_stored_at_once(tmp_path, ingest, n_appends):
    def sizes(folder):
        files = [path.stat() for path in folder.rglob("*") if path.is_file()]
        return np.array([len(files), sum(file.st_size for file in files)])

    random, store = np.random.default_rng(0), tmp_path / "grown"
    texts = [" ".join(f"w{n}" for n in random.zipf(1.3, 40)) for _ in range(20 * n_appends)]
    table = pd.DataFrame(
        {"id": range(len(texts)), "text": texts, "day": np.arange(len(texts)) // 20}
    )
    for day, rows in table.groupby("day"):
        file = ingest.file(f"{day}.csv", rows.to_csv(index=False))
        dask_apm.ingest(file, store, append=True, metadata_columns=["day"])
    dask_apm.remove(store, table.id[::3])
    once = ingest(table.drop(index=table.index[::3]), metadata_columns=["day"])
    assert contents(dask_apm.compact(store))[1:] == contents(once)[1:]
    assert (sizes(store) <= 1.2 * sizes(tmp_path / ".store-1")).all()


def test_the_commands(store, ingest, capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    run("ingest", ingest.file("1.csv", NEWS.to_csv()), store, "--metadata-columns", "year")
    edited = ingest.file("2.csv", NEWS[4:].assign(text="Newts").to_csv())
    assert run("ingest", edited, store, "--append", "--replace")["n_corrected_documents"] == 1
    listed = ingest.file("ids.txt", "\ufeffa\r\n\r\na\r\n")
    for how in (["--ids", listed], ["--id", "b"], ["--where", "year<2004", "--where", "year>2002"]):
        assert run("remove", store, *how)["n_removed_documents"] == 1
    assert run("compact", store)["n_words"] == 4
    assert run("info", store)["length_quantiles"]["min"] == 1


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("log.txt", ["cats\ndogs\n", "cats\ndogs\nowls\nba", "cats\ndogs\nowls\nbats\n"]),
        ("day.csv", ["text\ncats\ndogs\n", "text\nrats\ndogs\n"]),
        ("table.csv", ["cats,dogs,owls\n1,0,2\n0,3,0\n", "cats,dogs,owls\n1,0,2\n0,3,0\n1,1,0\n"]),
    ],
)
def test_a_file_without_ids_that_returns_with_other_content(append, ingest, name, contents):
    options = {"format": "lines"} if "txt" in name else {}
    for number, content in enumerate(contents, 1):
        with warnings.catch_warnings(record=True, action="always") as caught:
            append(ingest.file(name, content), **options)
        said = [
            name in str(warning.message)
            for warning in caught
            if "stored twice" in str(warning.message)
        ]
        assert said == [True] * (number == len(contents))


def test_a_matrix_that_returns_grown(append, tmp_path):
    sp.save_npz(file := tmp_path / "counts.npz", sp.csr_array(np.eye(3)[:2]))
    append(file)
    sp.save_npz(file, sp.csr_array(np.eye(3)))
    with warns(r"counts.npz\); its documents are added as new ones"):
        append(file)


def test_two_folders_with_the_same_names(append, ingest):
    append(ingest.file("in/mon/1.txt", "cats").parent)
    with pytest.raises(dask_apm.Error, match="give the parent folder"):
        append(ingest.file("in/tue/1.txt", "dogs").parent)
    with warns("skipped a file"):
        assert previews(append(ingest.folder / "in")) == ["cats", "dogs"]


def longer_than(n):
    return lambda text: [word for word in text.split() if len(word) > n]


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (str.split, str.split, str.splitlines),
        (lambda text: text.split(), lambda words: words.split(), lambda text: text.split(",")),
        (
            lambda text: text.split("::"),
            lambda line: line.split("::"),
            lambda text: text.split(";;"),
        ),
        (longer_than(1), longer_than(1), longer_than(2)),
        (lambda text: set(text.split()), lambda text: sorted({*text.split()}), lambda text: [text]),
    ],
)
def test_an_append_with_another_tokenizer(append, first, same, other):
    append(["cats::and dogs"], tokenizer=first)
    append(["owls"], tokenizer=same)
    with warns("split by the tokenizer"):
        append(["bats"], tokenizer=other)


def test_a_tokenizer_may_refuse_all_other_text(append):
    known = {"1": ["one"], "2": ["two"]}
    append(["1"], tokenizer=lambda text: known[text])
    assert append(["2"], tokenizer=lambda text: known[text]).words == ["one", "two"]
