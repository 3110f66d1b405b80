"""Document-term tables and word lists, as R and pandas write them."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers.ingest import bags, ids

import dask_apm

COUNTS = [[2, 0, 1], [0, 3, 0]]


def read(corpus):
    return ids(corpus), corpus.words, corpus.to_scipy().toarray().tolist()


@pytest.mark.parametrize(
    "layout",
    [
        '"",WORDS\n"a.txt",2,0,1\n"b 2.txt",0,3,0\n',
        'WORDS\n"a.txt",2,0,1\n"b 2.txt",0,3,0\n',
        '"doc_id",WORDS\n"a.txt",2,0,1\n"b 2.txt",0,3,0\n',
        '"document",WORDS\n"a.txt",2,0,1\n"b 2.txt",0,3,0\n',
        '"","doc_id",WORDS\n"1","a.txt",2,0,1\n"2","b 2.txt",0,3e+00,0.0\n',
    ],
)
@pytest.mark.parametrize("words", ["eel heron otter", "document review text", "doc id word"])
@pytest.mark.parametrize("mark", ",;\t ")
def test_as_r_writes_them(layout, words, mark, ingest):
    headings = ",".join(f'"{word}"' for word in words.split())
    path = ingest.file("a.csv", layout.replace("WORDS", headings).replace(",", mark))
    assert read(ingest(path)) == (["a.txt", "b 2.txt"], words.split(), COUNTS)


def test_write_table_with_marks_in_its_words(ingest):
    path = ingest.file("a.csv", '"\\"eel" "1,5" "x\\",y,z,"\n"127" 2 0 1\n"a.txt" 0 3 0\n')
    corpus = ingest(path, rows="documents")
    assert read(corpus) == (["127", "a.txt"], ['"eel', "1,5", 'x",y,z,'], COUNTS)


def test_a_large_table_is_what_pandas_wrote(ingest, tmp_path):
    counts = np.random.default_rng(0).poisson(0.1, (60, 14_000))
    frame = pd.DataFrame(counts).add_prefix("a long word ").rename("doc{}".format)
    frame.to_csv(tmp_path / "a.csv")
    assert read(ingest(tmp_path / "a.csv")) == (list(frame.index), list(frame), counts.tolist())


def test_workbooks_kept_columns_and_several_files(ingest, tmp_path):
    frame = pd.DataFrame(COUNTS, ["a", "b"], ["eel", "heron", "otter"])
    frame.to_excel(tmp_path / "a.xlsx", startrow=2)
    assert read(ingest(tmp_path / "a.xlsx")) == (["a", "b"], list(frame), COUNTS)
    first = ingest.file("1.csv", "name,party,eel,heron\na,D,2,0\n")
    second = ingest.file("2.csv", "name,otter,party,eel\nb,1,R,0\n")
    ingest.refuses(first, "a table of counts needs its other columns named")
    corpus = ingest([first, second], id_column="name", metadata_columns="party")
    assert (bags(corpus), list(corpus.counts.party.values)) == (
        [{"eel": 2}, {"otter": 1}],
        ["D", "R"],
    )


def test_words_for_rows(ingest):
    path = ingest.file("a.csv", '"","127","144"\n"eel",2,0\n"heron",0,3\n"total",1,0\n"vole",0,0\n')
    ingest.refuses(path, "give the rows option")
    expected = ["127", "144"], ["eel", "heron", "total", "vole"], [[2, 0, 1, 0], [0, 3, 0, 0]]
    assert read(ingest(path, rows="words")) == expected
    assert ingest(path, rows="documents").n_documents == 4
    assert read(ingest(ingest.file("b.csv", path.read_text().replace('""', "term")))) == expected


@pytest.mark.parametrize("documents", ["1945-Truman,1953-Eisenhower", "emma,persuasion"])
def test_sorted_terms_for_rows_are_not_taken_for_documents(documents, ingest):
    terms = [f"${n}" for n in range(60)] + [f"sea {a}{b}" for a in "abcdefghi" for b in "abcdefghi"]
    path = ingest.file("a.csv", f",{documents}\n" + "".join(f"{term},1,0\n" for term in terms))
    ingest.refuses(path, "give the rows option")
    assert ingest(path, rows="words").words == terms


def test_pandas_row_numbers_and_ids_are_no_words(ingest):
    path = ingest.file("a.csv", ",Unnamed: 0,id,w1,w2,w3\n0,0,1001,2,0,1\n1,1,1002,0,3,0\n")
    assert read(ingest(path)) == (["1001", "1002"], ["w1", "w2", "w3"], COUNTS)


def test_a_table_grows(ingest, tmp_path):
    path = ingest.file("a.csv", ",eel,heron\nA,2,0\n")
    dask_apm.ingest(path, tmp_path / "store")
    path.write_text(",eel,heron,otter\nA,2,0,0\nB,0,1,1\n")
    with pytest.warns(dask_apm.IngestWarning, match="skipped 1 document"):
        corpus = dask_apm.ingest(path, tmp_path / "store", append=True)
    assert bags(corpus) == [{"eel": 2}, {"heron": 1, "otter": 1}]


@pytest.mark.parametrize(
    ("text", "note", "n_documents"),
    [
        (",eel,heron\nA,2,0\nB,0,3\nTotal,2,3\n", "skipped a row of totals", 2),
        (",eel,heron\nA,2,0\nB,1,3\nC,3,3\n", "seems to hold the totals", 3),
        ("doc_id,year,eel,heron\nA,2020,2,0\nB,2021,0,3\n", "'year' .* years or codes", 2),
        (",eel,heron,all\nA,2,0,2\nB,1,3,4\n", "'all' .* each row's total", 2),
        ("id,age,score\n1,34,0\n2,51,9\n", "taken for counts of words", 2),
        ("doc_id,eel,heron\nA,2,0\nA,1,3\n", "the documents are numbered", 2),
    ],
)
def test_what_gets_a_warning(text, note, n_documents, ingest):
    assert ingest.noting(ingest.file("a.csv", text)).n_documents == n_documents
    assert re.search(note, ingest.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",eel,heron\nA,0.25,0\n", "line 2, column 'eel': the count is fractional"),
        (";eel;heron\nA;0;0,25\n", "line 2, column 'heron'.* not TF-IDF"),
        (",eel,heron\nA,0,1.000\n", "decimals or thousands"),
        (",eel,heron\nA,0,1\nB,NA,1\n", "line 3, column 'eel'.* 0 for a word that is absent"),
        (",eel,eel\nA,0,1\n", r"duplicate: 'eel' \(columns 2 and 3\)"),
        (",eel,heron\n" + "A,0,1\n" * 60 + "B,1", "line 62: the header has 3 cells"),
    ],
)
def test_what_cannot_be_read(text, message, ingest):
    ingest.refuses(ingest.file("a.csv", text), message)


@pytest.mark.parametrize(
    "text",
    [
        "review,stars,useful\ncats,5,0\n",
        "document,stars,useful\nbig cats,5,0\n",
        "document,stars,useful\nSee the cats in final.pdf,5,0\n",
        '"",comment,stars\n' + "".join(f"{n},NA,0\n" for n in range(60)) + "60,cats,1\n",
    ],
)
def test_text_beside_numbers_is_still_text(text, ingest):
    assert "cats" in ingest(ingest.file("a.csv", text)).words


@pytest.mark.parametrize(
    "text",
    [
        '"eel"\n"x"\n"5\\""\n',
        '"x"\n"eel"\n"x"\n"5"""\n',
        '"x"\n"1" "eel"\n"2" "x"\n"3" "5\\""\n',
        '"","term"\n"1","eel"\n"2","x"\n"3","5"""\n',
    ],
)
def test_a_word_list_from_r(text, ingest):
    path = ingest.file("words.txt", text)
    assert ingest(np.array(COUNTS), words=path).words == ["eel", "x", '5"']
    assert ingest(["eel otter"], stop_words=path).words == ["otter"]


def test_a_word_that_only_has_quotes_keeps_them(ingest):
    words = ingest.file("words.txt", '"eel"\neel\notter\n')
    assert ingest(np.array(COUNTS), words=words).words == ['"eel"', "eel", "otter"]
