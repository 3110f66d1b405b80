"""The same three papers, as Web of Science, RIS and MEDLINE give them."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from helpers.ingest import bags, contents, ids, previews

import dask_apm
from dask_apm.report.page.timeline import choose_column

TEXTS = [
    "Beaver dams and trout\n\nDams slow the stream. UK - wide counts agree.",
    "Lynx tracks",
    '"Quiet owls\n\nOwls hunt voles.',
]
TAGGED = """\ufeffFN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Aa, A
   Bb, B
TI Beaver dams
   and trout
ID DAMS; TROUT
AB Dams slow the stream.
   UK - wide counts agree.
TC 4
PY 2019
UT WOS:1
DA 2024-05-01
ER

PT J
AU Cc, C
TI Lynx tracks
TC 0
PY 2020
UT WOS:2
DA 2024-05-01
ER

PT C
AU Dd, D
TI "Quiet owls
AB Owls hunt voles.
TC 1
PY 2021
UT WOS:3
DA 2024-05-01
ER

EF"""
TABLE = pd.DataFrame(
    {
        "PT": ["J", "J", "C"],
        "AU": ["Aa, A; Bb, B", "Cc, C", "Dd, D"],
        "BA": None,
        "TI": [text.partition("\n\n")[0] for text in TEXTS],
        "ID": ["DAMS; TROUT", None, None],
        "AB": [text.partition("\n\n")[2] or None for text in TEXTS],
        "TC": [4, 0, 1],
        "PY": [2019, 2020, 2021],
        "UT": ["WOS:1", "WOS:2", "WOS:3"],
        "DA": "2024-05-01",
    }
)
RIS = """Provider: A library

1.
TY  - JOUR
PMID  - 11
AU  - Aa, A
AU  - Bb, B
TI  - Beaver dams and trout
AB  - Dams slow the stream.
UK - wide counts agree.
KW  - dams
trout
PY  - 2019///
ER  -
NL  - A line that Ovid adds

2.
TY  - JOUR
AU  - Cc, C
T1  - Lynx tracks
Y1  - 2020/03/01/
ER  -\x20

TY  - CONF
AU  - Dd, D
T1  - "Quiet owls
N2  - Owls hunt
N2  - voles.
DA  - 2021
ER  -
"""
MEDLINE = """
PMID- 11
DP  - 2019 Mar 15
TI  - Beaver dams and
      trout
AB  - Dams slow the stream.
      UK - wide counts agree.
AU  - Aa, A
AU  - Bb, B
MH  - Rivers/
      analysis
MH  - Trout

PMID- 12
DP  - 2020 Spring
TI  - Lynx tracks
AU  - Cc, C

PMID- 13
DP  - 2021
TI  - "Quiet owls
AB  - Owls hunt voles.
AU  - Dd, D
"""


def tab_separated(table):
    """With no quoting, and a tab at the end of each record."""
    rows = ("\t".join(map(str, row)) + "\t" for row in table.fillna("").values)
    return "\r\n".join(["\t".join(table.columns), *rows, ""])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("savedrecs.txt", TAGGED), ("a.ciw", TAGGED.partition("1.0\n")[2])),
        ("savedrecs.txt", tab_separated(TABLE)),
        ("savedrecs.txt", re.sub(r"(?m)^(\ufeff?[A-Z][A-Z0-9]) |^   ", r"\1\t", TAGGED)),
        ("savedrecs.txt", re.sub("(?m)^   ", "", re.sub(r"(?m)^(\W?\w\w) ", r"\1\t", TAGGED))),
        *(("a.ris", RIS), ("a.txt", RIS), ("a.nbib", MEDLINE), ("pubmed.txt", MEDLINE)),
        ("a.txt", RIS.replace("  - ", "\u00a0 –\u00a0")),
        ("a.nbib", MEDLINE.replace("  - ", "\u00a0 – ")),
        ("a.txt", TABLE.rename(columns=str.lower).to_csv(sep=";")),
    ],
    ids=lambda value: value[:13],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_export_gives_the_same_papers(name, content, newline, ingest, small_batches):
    content = content.replace("\r", "").replace("\n", newline)
    corpus = ingest(ingest.file(name, content))
    assert previews(corpus) == TEXTS
    assert list(corpus.counts.year.values) == [2019, 2020, 2021]
    assert list(corpus.counts.AU.values) == list(TABLE.AU)
    packed = ingest.file(f"{name}.gz", gzip.compress(content.encode("utf-16")))
    assert contents(ingest(packed, encoding="utf-16")) == contents(corpus)


def test_every_form_of_web_of_science_gives_the_same_corpus(ingest, tmp_path):
    tagged = ingest(ingest.file("savedrecs.txt", TAGGED))
    assert ids(tagged) == list(TABLE.UT)
    kept = set(tagged.counts.document.coords) - {"document", "id", "preview"}
    assert kept == {"year", "PT", "AU", "ID", "TC", "PY", "DA"}
    TABLE.to_excel(tmp_path / "a.xlsx", index=False, startrow=1)
    TABLE.to_csv(tmp_path / "a.csv", na_rep="NA")
    tabs = ingest.file("a.txt", tab_separated(TABLE))
    for corpus in (*map(ingest, tmp_path.glob("a.*")), ingest(tabs, format="csv")):
        assert contents(corpus) == contents(tagged)
    assert (previews(ingest(TABLE)), ids(ingest(TABLE))) == (TEXTS, list(TABLE.UT))
    # Where the text is named, it is a table like any other, but ID is still no id.
    assert ids(ingest(tmp_path / "a.csv", text_column="AB")) == ["0", "1", "2"]


def test_fields_with_several_values(ingest):
    assert ingest(ingest.file("a.ris", RIS)).counts.KW.values[0] == "dams; trout"
    corpus = ingest(ingest.file("a.nbib", MEDLINE))
    assert (corpus.counts.MH.values[0], ids(corpus)[0]) == ("Rivers/ analysis; Trout", "11")
    wrapped = MEDLINE.replace("MH  - Trout", "OT  - soil\n      health\nOT  - mulch")
    assert ingest(ingest.file("b.nbib", wrapped)).counts.OT.values[0] == "soil health; mulch"


def test_fields_can_be_chosen(ingest):
    path = ingest.file("a.txt", TAGGED)
    corpus = ingest(path, text_column="title,ID", id_column="PY", metadata_columns=["year"])
    assert previews(corpus)[0] == "Beaver dams and trout\n\nDAMS; TROUT"
    assert set(corpus.counts.document.coords) == {"document", "id", "preview", "year"}
    assert ids(corpus) == ["2019", "2020", "2021"]
    ingest.refuses(
        path, "no column 'SO' for metadata_columns; it has .*'AU'", metadata_columns="SO"
    )


def test_many_files_that_overlap(ingest, tmp_path):
    for n in range(12):
        export = TAGGED.replace("WOS:3", f"WOS:{3 + n}").replace(
            "PT C", "PT C\nFU A fund" if n else "PT C"
        )
        ingest.file(f"in/savedrecs ({n}).txt", export)
    corpus = ingest.noting(tmp_path / "in")
    assert ids(corpus) == [f"WOS:{n}" for n in range(1, 15)]
    assert list(corpus.counts.FU.values) == [""] * 3 + ["A fund"] * 11
    assert "skipped a record with the title and the DOI or id of an earlier one" in ingest.notes
    joined = "\n".join(path.read_text() for path in sorted(tmp_path.glob("in/*(?).txt")))
    assert ids(ingest.noting(ingest.file("joined.txt", joined))) == ids(corpus)[:12]


def test_records_without_ids_are_known_by_their_doi(ingest):
    content = RIS.replace("PMID  - 11", "DO  - 10.1/a")
    corpus = ingest.noting([ingest.file(name, content) for name in ("a.ris", "b.ris")])
    assert previews(corpus) == TEXTS + TEXTS[1:]


@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.txt", "\t")])
def test_a_screened_table_is_still_a_bibliography(name, mark, ingest):
    path = ingest.file(name, TABLE.assign(Comment="keep").to_csv(sep=mark, index=False))
    assert previews(ingest(path)) == TEXTS
    corpus = ingest(path, text_column="title,Comment")
    assert (previews(corpus)[1], ids(corpus)) == ("Lynx tracks\n\nkeep", list(TABLE.UT))


def test_a_later_export_is_appended(ingest, tmp_path):
    dask_apm.ingest(ingest.file("may.txt", TAGGED), store := tmp_path / "store")
    later = TAGGED.replace("TC 4", "TC 9").replace("2024-05-01", "June").replace("WOS:3", "WOS:4")
    with pytest.warns(dask_apm.IngestWarning, match="skipped 2 documents that are stored"):
        dask_apm.ingest(ingest.file("june.txt", later), store, append=True)
    corpus = dask_apm.ingest(ingest.file("pubmed.txt", MEDLINE), store, append=True)
    assert ids(corpus) == ["WOS:1", "WOS:2", "WOS:3", "WOS:4", "11", "12", "13"]
    assert list(corpus.counts.year.values) == [2019, 2020, 2021, 2021, 2019, 2020, 2021]
    np.testing.assert_array_equal(corpus.counts.TC, [4, 0, 1, 1, *[np.nan] * 3])


def test_records_without_ids_are_known_in_a_later_export(ingest, tmp_path):
    def export(name, *titles):
        records = (
            f"TY  - JOUR\nTI  - {title}\nAB  - {title} swim.\nN1  - {name}\nER  - \n"
            for title in titles
        )
        return ingest.file(name, "".join(records))

    dask_apm.ingest(export("may.ris", "Otters", "Eels", "Pike"), store := tmp_path / "store")
    dask_apm.remove(store, ["2"])
    with pytest.warns(dask_apm.IngestWarning, match="skipped 2 documents"):
        corpus = dask_apm.ingest(export("june.ris", "Voles", "Eels", "Pike"), store, append=True)
    assert [set(bag) - {"swim"} for bag in bags(corpus)] == [{"otters"}, {"eels"}, {"voles"}]


def test_a_model_of_a_bibliography(ingest):
    corpus = ingest(ingest.file("a.txt", TAGGED))
    model = dask_apm.fit(corpus, 1, model="multinomial", min_df=1, progress=False)
    assert choose_column(model._stored, None)["name"] == "year"
    for new in (ingest.file("a.ris", RIS), TABLE):
        assert model.transform(new).shape == (3, 1)


def test_a_sheet_that_was_worked_on(ingest):
    table = TABLE.assign(PY=["2,019", "2,020", "2,021"], DA="01/05/2024").to_csv(index=False)
    corpus = ingest.noting(
        ingest.file("a.txt", f"My search\n{table}J,,,,,,,,WOS:4,\nTotal,,,,,,5,,,\n")
    )
    np.testing.assert_array_equal(corpus.counts.year, [2019, 2020, 2021, np.nan])
    for note in ("above the header", "row of totals", "no title or abstract", "in two orders"):
        assert note in ingest.notes


def test_an_export_without_abstracts_gets_a_warning(ingest):
    corpus = ingest.noting(ingest.file("a.txt", tab_separated(TABLE.assign(AB=None))))
    assert previews(corpus) == list(TABLE.TI)
    assert "the text is only the titles" in ingest.notes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", TAGGED[:-30], "the record at line 26 does not end with the tag ER"),
        ("a.ris", RIS[:-12], "the record at line 24 does not end with the tag ER"),
        ("a.ris", RIS.replace("ER  -\n", "", 1), "the record at line 4 does not end"),
        ("a.ris", RIS.replace("TY  - CONF\n", ""), "line 29 .* lacks its first line"),
        ("a.nbib", MEDLINE.replace("PMID- 12\n", ""), "line 15 .* lacks its first line"),
        ("a.ris", "Otters eat eels.\n", "no documents"),
        ("a.ciw", "text,year\ncats,2020\n", "lacks the tags of Web of Science"),
    ],
    ids=lambda value: value[:13],
)
def test_a_damaged_export(name, content, message, ingest):
    ingest.refuses(ingest.file(name, content), message)
