"""Which columns give the text and the ids."""

import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers.ingest import bags, contents, ids, previews

import dask_apm
from dask_apm.cli import main

PAPERS = pd.DataFrame(
    {"Title": ["Otter diets", "Heron nests", None], "Abstract": ["Eels, mostly.", None, None]}
).assign(Year=2020)
JOINED = ["Otter diets\n\nEels, mostly.", "Heron nests", ""]


@pytest.mark.parametrize("given", [["Title", "Abstract"], "title, abstract", ("Title", "Abstract")])
def test_text_columns_are_joined(given, ingest, tmp_path, small_batches):
    PAPERS.to_csv(tmp_path / "a.csv")
    PAPERS.to_excel(tmp_path / "a.xlsx")
    PAPERS.to_parquet(tmp_path / "a.parquet")
    PAPERS.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    records = PAPERS.to_dict("records")
    objects = PAPERS, dd.from_pandas(PAPERS, 2), records, db.from_sequence(records, 2)
    for source in (*objects, *tmp_path.glob("a.*")):
        assert previews(ingest(source, text_column=given)) == JOINED


def test_in_the_order_given_and_each_once(ingest):
    corpus = ingest(PAPERS, text_column=["Abstract", "Title", "abstract"])
    assert previews(corpus)[0] == "Eels, mostly.\n\nOtter diets"
    ingest.refuses(PAPERS, "no column 'Body' for text_column", text_column="Title,Body")
    ingest.refuses(PAPERS, "no column .* for text_column", text_column=[])


def test_a_heading_with_a_comma_is_one_column(ingest):
    path = ingest.file("a.csv", 'why,how,"why, how"\naa,bb,cc\n')
    assert ingest(path, text_column="why, how").words == ["cc"]
    assert ingest(path, text_column=["why, how", "why"]).words == ["cc", "aa"]
    two = ingest.file("b.csv", "why,how\naa,bb\n")
    assert ingest(two, text_column="why,how").words == ["aa", "bb"]


def test_lists_of_tokens_are_joined_too(ingest):
    records = [{"a": ["New York"], "b": ["C++"]}, {"a": "['x_y', 'z']", "b": "['C++']"}]
    expected = [{"New York": 1, "C++": 1}, {"x_y": 1, "z": 1, "C++": 1}]
    assert bags(ingest(records, text_column=["a", "b"])) == expected
    tagged = [{"title": "Otters", "tags": ["rivers", "eels"]}]
    assert previews(ingest(tagged, text_column=["title", "tags"])) == ["Otters\n\nrivers; eels"]


def test_new_documents_are_joined_as_the_corpus_was(tmp_path):
    corpus = dask_apm.ingest(PAPERS, tmp_path, text_column=["Title", "Abstract"])
    model = dask_apm.fit(corpus, 1, model="multinomial", min_df=1, progress=False)
    assert model.transform(PAPERS).shape == (3, 1)
    assert previews(dask_apm.ingest(PAPERS, tmp_path, append=True)) == 2 * JOINED
    with pytest.warns(dask_apm.IngestWarning, match=r"and this from \['Abstract'\]"):
        dask_apm.ingest(PAPERS.drop(columns="Title"), tmp_path, append=True)


def test_a_flag_that_is_given_twice(tmp_path, capsys):
    PAPERS.to_csv(source := tmp_path / "a.csv")
    command = ["ingest", str(source), str(tmp_path / "store"), "--overwrite"]
    assert main([*command, "--text-column", "Title", "--text-column", "Abstract"]) == 0
    assert previews(dask_apm.open_corpus(tmp_path / "store")) == JOINED
    assert main([*command, "--stop-words", "en", "--stop-words", "en"]) == 0
    assert not capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--stop-words", "en", "--stop-words", "none"])
    assert "--stop-words is given more than once" in capsys.readouterr().err


@pytest.mark.parametrize("wrap", [list, lambda records: db.from_sequence(records, 2)])
@pytest.mark.parametrize("clean", [False, True])
def test_records_without_the_text_get_a_warning(wrap, clean, ingest):
    records = [{"text": "cats"}, {"text": None}, {"TEXT": "dogs"}, {"txt": "mice"}, {}]
    assert ingest.noting(wrap(records), clean=clean).n_documents == 5
    assert ingest.notes.startswith("kept a record with no 'text' as an empty document")
    assert ingest.notes.endswith(("(document 3), and 1 more", "partition 1, item 1), and 1 more"))


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.csv", "id,text\n1,aa\n,bb\n", "line 3 has no id"),
        ("a.csv", "Doc ID,text\n7,aa\n7,bb\n", "the id '7' is a duplicate"),
        ("a.jsonl", '{"id": 1, "text": "aa"}\n{"text": "bb"}', "line 2 has no id"),
    ],
)
@pytest.mark.parametrize("split", [None, 1])
def test_a_column_that_only_has_the_name_of_ids(name, content, fault, split, ingest):
    path = ingest.file(name, content)
    numbered = ingest(path, id_column=False, split=split)
    assert contents(ingest.noting(path, split=split)) == contents(numbered)
    assert "the documents are numbered" in ingest.notes
    assert fault in ingest.notes
    ingest.refuses(path, fault, id_column="doc_id" if "Doc" in content else "id", split=split)


def test_ids_that_fail_late_are_given_up_for_all(ingest, small_batches):
    frame = pd.DataFrame({"id": [*"abcdefghij", "a"], "text": "cats"})
    for source in (frame, iter(frame.to_dict("records")), dd.from_pandas(frame.set_index("id"), 2)):
        assert ids(ingest.noting(source)) == list(map(str, range(11)))


def test_a_file_with_no_real_ids_may_grow(ingest, tmp_path):
    path, store = ingest.file("a.csv", "id,text\nann,aa\nann,bb\n"), tmp_path / "store"
    with pytest.warns(dask_apm.IngestWarning, match="numbered"):
        dask_apm.ingest(path, store)
    path.write_text(f"{path.read_text()}ann,cc\n")
    with pytest.warns(dask_apm.IngestWarning, match="skipped 2 documents"):
        corpus = dask_apm.ingest(path, store, append=True)
    assert (previews(corpus), ids(corpus)) == (["aa", "bb", "cc"], ["0", "1", "2"])


def test_an_append_does_not_give_up_ids(tmp_path):
    dask_apm.ingest([{"id": "a", "text": "aa"}], tmp_path)
    with pytest.raises(dask_apm.Error, match="document 1 has no id"):
        dask_apm.ingest([{"id": "a", "text": "aa"}, {"text": "bb"}], tmp_path, append=True)


def test_ids_that_were_written_in_rounds_are_all_known(tmp_path, small_batches, monkeypatch):
    records = [{"id": f"d{n}", "text": f"word{n} cats"} for n in range(30)]
    whole = dask_apm.ingest(records, tmp_path / "whole")
    monkeypatch.setattr("dask_apm.corpus_store.segments.ROUND_DOCUMENTS", 5)
    first = dask_apm.ingest(records[:12], tmp_path / "rounds")
    assert len(first._stored.version.manifest["ledger"]) > 1
    with pytest.warns(dask_apm.IngestWarning, match="skipped 12 documents"):
        corpus = dask_apm.ingest(records, tmp_path / "rounds", append=True)
    assert contents(corpus) == contents(whole)
    digests = {stored._stored.version.manifest["digest"] for stored in (corpus, whole)}
    assert len(digests) == 1


ROWS = [("Owls", "They hunt at dusk."), ("Voles", "")]


@pytest.mark.parametrize(
    ("title", "abstract"),
    [
        ("Article Title", "Abstract"),
        ("Document Title", "abstract"),
        ("Title", "Abstract Note"),
        ("display_name", "abstract"),
        ("title", "selftext"),
        ("Title-题名", "Summary-摘要"),
    ],
)
def test_a_title_comes_with_its_abstract(title, abstract, ingest, tmp_path):
    table = pd.DataFrame(ROWS, columns=[title, abstract])[[abstract, title]]
    table = table.assign(**{"Source Title": "Birds", "Comment": "Read it"})
    expected = ["Owls\n\nThey hunt at dusk.", "Voles"]
    assert previews(ingest(table)) == expected
    for number in range(10):
        ingest.file(f"in/savedrecs ({number}).txt", table.to_csv(sep="\t", index=False))
    assert previews(ingest.noting(tmp_path / "in")) == expected * 10


def test_a_title_that_is_kept_or_a_whole_text_leaves_the_abstract_alone(ingest):
    table = pd.DataFrame(ROWS, columns=["title", "abstract"])
    assert previews(ingest(table, metadata_columns=["title"])) == ["They hunt at dusk.", ""]
    assert previews(ingest(table.assign(text="Whole paper"))) == ["Whole paper"] * 2


@pytest.mark.parametrize(
    "heading", ["Feedback", "Guest remarks", "What would you change, and why?"]
)
@pytest.mark.parametrize(
    "texts",
    [
        ["The room was clean", "Friendly host", "Noisy street at night"],
        ["soil health; compost; mulch", "rake; hedge; garden tools", "oven; dough; rye flour"],
    ],
)
def test_an_only_column_is_the_text(heading, texts, ingest, tmp_path):
    table = pd.DataFrame({heading: texts})
    table.to_csv(tmp_path / "a.csv", index=False)
    table.to_excel(tmp_path / "a.xlsx", index=False)
    table.to_csv(tmp_path / "indexed.csv")
    for name in ("a.csv", "a.xlsx", "indexed.csv"):
        assert previews(ingest.noting(tmp_path / name)) == texts
        # Some of the texts are as short as that heading.
        assert bool(ingest.notes) == (heading == "Guest remarks" and "Friendly host" in texts)
    titled = ingest.file("titled.csv", "Survey\n\n" + table.to_csv(index=False))
    ingest.refuses(titled, "may be row 1 or row 3")
    table.to_csv(tmp_path / "a.csv", index=False, header=False)
    with pytest.raises(dask_apm.Error, match="column_names"):
        ingest(tmp_path / "a.csv")


@pytest.mark.parametrize("written", ["05/23/2022, 13:45:07", "5/23/22, 1:45:07 PM"])
def test_a_comma_may_stand_before_the_time(written, ingest):
    corpus = ingest([{"text": "Owls", "created": written}], metadata_columns=["created"])
    assert corpus.counts.created.values[0] == np.datetime64("2022-05-23T13:45:07")
