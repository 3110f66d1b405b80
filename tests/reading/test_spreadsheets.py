"""CSV files and workbooks as people really save them."""

import csv
import datetime
import io
import random
import zipfile

import openpyxl
import pandas as pd
import pytest
from helpers.ingest import bags, contents, ids, previews

import dask_apm

CLEAN = 'id,text\n007,"Cats, dogs"\n8,\n9,NA\n10,"two\nlines"\n'
SEMICOLONS = 'id;text\n007;Cats, dogs\n8;\n9;NA\n10;"two\nlines"\n'


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (SEMICOLONS, ""),
        (SEMICOLONS.replace(";", "\t"), ""),
        (SEMICOLONS.replace(";", " | "), ""),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r").rstrip(), ""),
        (CLEAN.replace("id,text", ' Doc_ID , "TEXT"'), ""),
        (CLEAN.replace("id,text", "id,my words"), ""),
        (f"\n{CLEAN}\n,\n \n", ""),
        ('id,text,\n007,"Cats, dogs",\n8,,\n9,NA,\n10,"two\nlines",\n', ""),
        ('id,text\n007,"Cats, dogs",\n8,,\n9,NA,\n10,"two\nlines",\n', ""),
        (CLEAN.replace("9,", "\n,\n9,"), "a row with nothing in it (FILE, line 4), and 1 more"),
        (CLEAN.replace("9,", "id,text\n9,"), "a row that repeats the header (FILE, line 4)"),
        (f'"Survey" of 2024, part 1, text\n\n{CLEAN}', "a row above the header (FILE, line 1)"),
        (
            f"Description,An export\nText,\n{CLEAN}",
            "a row above the header (FILE, line 1), and 1 more",
        ),
        (f"sep=;\n{SEMICOLONS}", "a row above the header (FILE, line 1)"),
    ],
)
def test_as_saved(text, note, ingest):
    clean = ingest(ingest.file("clean.csv", CLEAN))
    assert bags(clean) == [{"cats": 1, "dogs": 1}, {}, {"na": 1}, {"two": 1, "lines": 1}]
    path = ingest.file("saved.csv", text)
    assert contents(ingest.noting(path)) == contents(clean)
    assert ingest.notes == (note and f"skipped {note}".replace("FILE", str(path)))


@pytest.mark.parametrize(
    ("text", "texts"),
    [
        (",type,text\n0,comment,aa\n1,post,bb\n2,text,cc\n", "aa|bb|cc"),
        (",type,body\n0,text,aa\n1,post,bb\n", "aa|bb"),
        ("type,body\ntext,aa\ntext,bb\n", "aa|bb"),
        ("state,text\nCA,aa\nID,bb\nTX,cc\n", "aa|bb|cc"),
        (
            "label\ttext\nx\taa\ny\tcall, text, or mail\nz\tb, c, d\n",
            "aa|call, text, or mail|b, c, d",
        ),
        (
            "label,text\nx,Home | Article | Contact\ny,a; text; b\n",
            "Home | Article | Contact|a; text; b",
        ),
        ("score;text\n1,5;aa\n2,5;bb\n", "aa|bb"),
        ("Survey of customers, 2024\ndate,text\n2020-01-01,aa\n", "aa"),
        ("Exported,today\n\nname,review\nann,aa\n", "aa"),
        ("Summary\nid,body,age\n1,aa,3\n", "aa"),
        ("text\ncall, text, or mail\naa\n", "call, text, or mail|aa"),
        ("review\naa\nbb, cc\n", "aa|bb, cc"),
        ("id,text\n1,aa\n\ufeffid,text\n2,bb\n", "aa|bb"),
    ],
)
def test_cells_of_data_are_no_header(text, texts, ingest):
    assert "|".join(ingest.noting(ingest.file("a.csv", text)).counts.preview.values) == texts


@pytest.mark.parametrize(
    ("text", "message", "column"),
    [
        ("Description,A survey\nname,text\nann,aa\nbob,bb\n", "may be row 1 or row 2", "text"),
        ("type,body\ntext,aa\nimage,bb\n", "may be row 1 or row 2", "body"),
        ("Summary\nid,answer,age\n1,aa,3\n2,bb,4\n", "among 'id', 'answer', 'age'", "answer"),
        (
            "id,type,body,summary\n\n1,article,aa,x\n\n2,review,bb,y\n",
            "'body' and 'summary'",
            "body",
        ),
        (
            "id,term,n,comment\n1,fall,30,aa\n2,spring,20,bb\n",
            "may hold text, or a count",
            "comment",
        ),
    ],
)
def test_a_doubt_is_settled_by_text_column(text, message, column, ingest):
    path = ingest.file("a.csv", text)
    ingest.refuses(path, message)
    assert ingest.noting(path, text_column=column).words == ["aa", "bb"]


def test_the_text_can_be_kept_too(ingest):
    counts = ingest(
        ingest.file("a.csv", "id,text,label\n1,aa,pos\n"), metadata_columns="text"
    ).counts
    assert (list(counts.word), list(counts.text)) == (["aa"], ["aa"])


def test_one_column(ingest):
    path = ingest.file("a.csv", 'Reviews\ntext\ncats, dogs; mice\n""\n"two\nlines"\ntext\n')
    expected = [{"cats": 1, "dogs": 1, "mice": 1}, {}, {"two": 1, "lines": 1}, {"text": 1}]
    assert bags(ingest.noting(path)) == expected


def test_tabs_with_no_quoting(ingest):
    path = ingest.file("a.tsv", 'id\ttext\n1\t"Great" film\n2\t"Opens\n3\tcloses"\n4\t"a ""b"""\n')
    assert list(ingest(path).counts.preview.values) == [
        '"Great" film',
        '"Opens',
        'closes"',
        'a "b"',
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,text\n1,a\n2,"cut\noff', "line 3: a quoted cell does not end.*truncated"),
        ('id\ttext\n1\t"cut o', "line 2: the file ends inside a quote"),
        ('id,text\n1,"Great film\n2,a "fine" one\n', "line 2: a quoted cell"),
        ('id,text\n1,"Great" film,"cut o', "line 2: a quoted cell"),
        ("id,text,label\n1,a,x\n2,cut o", "line 3: the header has 3 cells and this row has 2"),
        ("id,text\n1,cats, dogs\n", "line 2: .*separator must be inside quotes"),
        ("id,text,note\n1,a,\n2,cats, dogs,\n", "line 3: .*separator must be inside quotes"),
        ("a,kind,b\n1,comment,x\n", "holds the text; .* among 'a', 'kind', 'b'"),
        ("cats and dogs\nmice\n", "may be missing.*the format 'lines'"),
        ("1,review,aa\n2,comment,bb\n", "may be missing, as row 1 looks like data"),
        ("pos,review,aa\nneg,comment,bb\n", "may be missing"),
        ("id,text\n", "no documents"),
        ("", "no documents"),
    ],
)
def test_what_cannot_be_read(text, message, ingest):
    ingest.refuses(ingest.file("a.csv", text), message)


@pytest.mark.parametrize("seed", range(25))
def test_any_table_survives_any_way_of_saving_it(seed, ingest, small_batches):
    rng = random.Random(seed)
    parts = [*',;\t|"\n é', '""', "NA", "007", "text", "id", "word "]
    cell = lambda: "".join(rng.choices(parts, k=rng.randrange(6))).strip()  # noqa: E731
    records = [{"id": f"0{n}", "text": cell(), "note": cell()} for n in range(rng.randrange(1, 9))]
    records[-1]["text"] += "word"
    names, buffer = rng.sample(list(records[0]), 3), io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(buffer, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator="\n")
    writer.writerows(rng.choice([[], [["A title"], []], [["Exported", "today"]]]))
    writer.writerow([rng.choice([str.lower, str.upper, str.title])(name) for name in names])
    for record in records:
        writer.writerows([[record[name] for name in names], *rng.choice([[], [[]], [[""] * 3]])])
    text = rng.choice(["", "\ufeff"]) + buffer.getvalue().replace("\n", rng.choice(["\n", "\r\n"]))

    corpus = ingest.noting(ingest.file("a.csv", text))
    assert contents(corpus) == contents(ingest(records))
    assert list(corpus.counts.preview.values) == [record["text"] for record in records]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["A4"].number_format = "000"
    book.save(path)
    return path


def test_a_workbook(ingest, tmp_path):
    day = datetime.datetime(2024, 2, 1)
    rows = [["Survey"], [], ["ID", "Text", "day"], [7, 42, day], [], [8.0, "a_x000D_\nb"], ["09"]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=rows)
    counts = ingest.noting(path, metadata_columns=["day"]).counts
    assert list(counts.id.values) == ["007", "8", "09"]
    assert list(counts.preview.values) == ["42", "a\nb", ""]
    assert counts.day.values.tolist() == [day, None, None]
    assert "sheet 'Data', row 5" in ingest.notes


def test_a_workbook_with_two_tables(ingest, tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[["text"], ["cats"]], B=[["text"], ["dogs"]])
    ingest.refuses(path, r"sheets \['A', 'B'\]; choose with the sheet option")
    ingest.refuses(path, "no sheet 'C'", sheet="C")
    assert ingest(path, sheet="B").words == ["dogs"]
    codebook = [["Variable", "Description"], ["answer", "What was said"]]
    workbook(path, Data=[["name", "answer"], ["ann", "cats"]], Codebook=codebook)
    ingest.refuses(path, "the sheet option")
    assert ingest.noting(path, text_column="answer", sheet="Data").words == ["cats"]
    workbook(path, Data=[["id", "Q1", "Q2"], [1, "aa", "bb"]], Stats=[["year", "n"], [2020, 0]])
    ingest.refuses(path, "the sheet option")
    workbook(path, Data=[["name", "text"], ["ann", "cats"]], Other=[["a", "b"], [1, 2]])
    assert ingest.noting(path).words == ["cats"]
    assert "skipped ['Other']" in ingest.notes


@pytest.mark.parametrize(
    "row",
    [
        '"Best day ever" said the ranger,5',
        '"Quoted" ,5',
        '"One" and "two",5',
        '"He said ""no"" twice" today,5',
        '"Stray" quote,"two\nlines"',
    ],
)
@pytest.mark.parametrize("end", ["", "\n", '\n"Herons,\nnest",1\n'])
def test_a_stray_quote_is_read_as_pandas_reads_it(row, end, ingest):
    path = ingest.file("a.csv", f"text,note\nOtters,3\n{row}{end}")
    assert previews(ingest(path)) == [text.strip() for text in pd.read_csv(path).text]


def test_lines_are_counted_past_a_stray_quote(ingest):
    path = ingest.file("a.csv", 'text,note\n"a" b,"two\nlines"\ncut')
    ingest.refuses(path, "line 4: the header has 2 cells")


IMPORT_IDS = '"{""ImportId"":""startDate""}","{""ImportId"":""QID1_TEXT""}"\n'


@pytest.mark.parametrize(
    "top",
    [
        f"StartDate,Q1\nStart Date,What would you change?\n{IMPORT_IDS}",
        f'StartDate,Q1\nAnfangsdatum,"Was fehlt,\nund warum?"\n{IMPORT_IDS}',
        "StartDate,Q1\nStart Date,What would you change?\n",
        "Begun,Q1\nBegun,What would you change?\n{'ImportId': 'start'},{'ImportId': 'QID1'}\n",
        "V8,Q1\nStartDate,What would you change?\n",
    ],
)
def test_qualtrics_has_further_rows_of_headings(top, ingest, tmp_path):
    text, name = f"{top}2024-03-01 10:00:00,Hours\n2024-03-02 11:30:00,Desks\n", top.split(",")[0]
    book = workbook(tmp_path / "a.xlsx", Survey=list(csv.reader(io.StringIO(text))))
    for path in (ingest.file("a.csv", text), book):
        counts = ingest(path, text_column="Q1", metadata_columns=name).counts
        assert list(counts.preview.values) == ["Hours", "Desks"]
        assert list(counts[name].dt.day.values) == [1, 2]
    twice = ingest.noting(ingest.file("joined.csv", 2 * text), text_column="Q1")
    assert previews(twice) == 2 * ["Hours", "Desks"]


@pytest.mark.parametrize(
    ("text", "texts", "note"),
    [
        ("id,text,likes\n1,aa,1\n2,bb,2\nTotal,,3\n", "aa|bb", "skipped a row of totals"),
        ("id,text,likes\n1,aa,1\nSubtotal,,1\n2,bb,2\nSumme:,,\n", "aa|bb", "line 3), and 1 more"),
        ("text;likes\naa;1,5\nbb;2\nGrand total;3,5\n", "aa|bb", "skipped a row of totals"),
        ("who,text,likes\nann,aa,1\nbob,bb,2\n,,3\n", "aa|bb|", "seems to hold the totals"),
        ("who,text,likes\nann,aa,1\nbob,bb,2\nYhteensä,,3\n", "aa|bb|", "seems to hold the totals"),
        ("who,text,spent\nann,aa,$3.00\nTotal,,$3.00\n", "aa", "skipped a row of totals"),
        ("who,text,n\nann,aa,7\nTotal responses,,1\n", "aa|", "seems to hold the totals"),
        ("text,likes\naa,1\nbb,2\nTotal,7\n", "aa|bb|Total", ""),
        ("id,text,likes\n1,aa,1\n2,bb,1\n3,,1\n", "aa|bb|", ""),
        ("firm,text\nShell,aa\nTotal,bb\n", "aa|bb", ""),
    ],
)
def test_a_row_of_totals(text, texts, note, ingest):
    assert "|".join(previews(ingest.noting(ingest.file("a.csv", text)))) == texts
    assert note in ingest.notes if note else not ingest.notes


def test_a_table_with_no_header(ingest, tmp_path):
    rows, names = [["a1", "pos", "cats, dogs"], ["a2", "neg", "mice"]], ["id", "label", "text"]
    pd.DataFrame(rows).to_csv(path := tmp_path / "a.csv", header=False, index=False)
    expected = contents(ingest(pd.DataFrame(rows, columns=names), metadata_columns="label"))
    for source in (path, workbook(tmp_path / "a.xlsx", Data=rows)):
        assert contents(ingest(source, column_names=names, metadata_columns="label")) == expected
    ingest.refuses(
        path, "line 1: column_names has 2 cells and this row has 3", column_names="id,text"
    )
    uneven = ingest.file("uneven.csv", "big cats,pos\ncats, dogs,neg\nsmall mice,pos\n")
    ingest.refuses(uneven, "line 2: column_names has 2 cells", column_names="text,label")
    ingest.refuses(["cats"], "column_names option does not apply", column_names=names)

    dask_apm.ingest(path, store := tmp_path / "store", column_names=names)
    dask_apm.ingest(ingest.file("b.csv", "a3,pos,eels\n"), store, append=True)
    corpus = dask_apm.ingest(ingest.file("c.csv", "text,id\notters,a4\n"), store, append=True)
    assert previews(corpus) == ["cats, dogs", "mice", "eels", "otters"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_escapes_in_a_workbook(is_shared, ingest, tmp_path):
    """Excel keeps its strings in a shared table, and openpyxl in the cells."""
    written = "a_x000d__x000A_b_x0020_caf_x00E9_ _xD83D__xDE00_"
    source = workbook(tmp_path / "inline.xlsx", Data=[["text"], [written]])
    if is_shared:
        main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
        with (
            zipfile.ZipFile(source) as old,
            zipfile.ZipFile(source := tmp_path / "a.xlsx", "w") as new,
        ):
            parts = {name: old.read(name).decode() for name in old.namelist()}
            sheet, cell = "xl/worksheets/sheet1.xml", f't="inlineStr"><is><t>{written}</t></is>'
            assert cell in parts[sheet]
            parts[sheet] = parts[sheet].replace(cell, 't="s"><v>0</v>')
            parts["xl/sharedStrings.xml"] = f'<sst xmlns="{main}"><si><t>{written}</t></si></sst>'
            kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
            entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
            parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", entry)
            for name, content in parts.items():
                new.writestr(name, content)
    assert previews(ingest(source)) == ["a\nb café 😀"]


def test_a_long_cell_leaves_the_limit_of_other_readers_alone(ingest):
    corpus = ingest(ingest.file("a.csv", f'id,text\n1,"{"otter " * 50_000}"\n'))
    assert bags(corpus) == [{"otter": 50_000}]
    with pytest.raises(csv.Error, match="field limit"):
        next(csv.reader(["otter " * 50_000]))


@pytest.mark.parametrize("mark", ",;|\t")
def test_named_columns_whose_cells_have_several_lines(mark, ingest):
    texts = ["Otters swim.\nHerons wade,\nand stand.", "Weirs\nhold\nwater."]
    path = ingest.file("a.csv", "".join(f'Ann Lee{mark}"{text}"\n' for text in texts))
    assert previews(ingest(path, column_names=["name", "text"])) == texts


def test_an_escaped_underscore_in_a_cell(ingest, tmp_path):
    source = workbook(tmp_path / "a.xlsx", Data=[["text"], ["_x005F_x0041_ ax005F_b"]])
    assert previews(ingest(source)) == ["_x0041_ ax005F_b"]


@pytest.mark.parametrize(
    ("names", "form", "texts"),
    [
        ("label,text", "news {}", ["Sales of 12,000", "Debt of 1,500,000", "None", "Some 40,000"]),
        ("label,text", "news {}", ["Otters | Reuters", "Herons | AP | UK", "Eels"]),
        ("text,label", "{},news", ["otters swim; and dive", "herons fish; then rest"]),
    ],
)
def test_punctuation_is_no_separator_of_named_columns(names, form, texts, ingest):
    path = ingest.file("a.csv", "\n".join(map(form.format, texts)))
    assert previews(ingest(path, column_names=names)) == texts


def test_a_byte_order_mark_that_another_reader_has_left(ingest):
    path = ingest.file("a.csv", "\ufeffid,text\na,otters\nb,herons\n")
    with path.open(encoding="utf-8") as file:
        assert ids(ingest(csv.DictReader(file))) == ["a", "b"]
    record = "\ufeffTY  - JOUR\nTI  - Otters\nAB  - Herons\nER  - \n".encode("utf-16-le")
    assert ingest(ingest.file("a.txt", record), encoding="utf-16-le").words == ["otters", "herons"]
