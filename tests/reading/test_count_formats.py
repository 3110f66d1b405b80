"""The formats in which the field keeps counts, as other libraries write them."""

import gzip
import random
import sys

import anndata
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr
from helpers.models import assert_same_model, word_names

import dask_apm

# The libraries that write the files have notices of their own.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:zarr", "ignore::UserWarning:anndata")

WORDS = ["text", "id", "NA", "word", "count", "unused", "007"]
IDS = [f"0{number}" for number in range(11)]
MATRIX = np.random.default_rng(0).poisson(0.9, (11, 7))
MATRIX[[0, 4, 10]] = MATRIX[:, 5] = 0
BOW = [[(word, float(n)) for word, n in enumerate(row) if n] for row in MATRIX]


def corpora():
    return pytest.importorskip("gensim.corpora")


def by_gensim(kind, name):
    def write(folder, bow=BOW):
        getattr(corpora(), kind).serialize(str(folder / name), bow, dict(enumerate(WORDS)))
        return folder / name

    return write


def as_mtx(folder, matrix=MATRIX.T):
    scipy.io.mmwrite(folder / "matrix.mtx", sp.coo_array(matrix))
    return folder / "matrix.mtx"


UNNAMED = {
    "uci": by_gensim("UciCorpus", "counts.txt"),
    "lda-c": by_gensim("BleiCorpus", "counts.dat"),
    "mm": by_gensim("MmCorpus", "counts.mm"),
    "words by documents": as_mtx,
    "gensim list": lambda _: BOW,
    "gensim stream": lambda folder: corpora().MmCorpus(str(UNNAMED["mm"](folder))),
    "gensim bag": lambda _: db.from_sequence(BOW, 1),
}


@pytest.mark.parametrize("kind", UNNAMED)
def test_counts_with_a_word_list(kind, ingest, tmp_path, small_batches):
    source, dictionary = UNNAMED[kind](tmp_path), corpora().Dictionary([[word] for word in WORDS])
    corpus = ingest(source, words=dictionary)
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), MATRIX)
    assert corpus.words == WORDS
    ingest.refuses(source, r"words in .*short\.txt", words=ingest.file("short.txt", "a\nb\n"))
    ingest.refuses(source, r"none\.txt, is empty", words=ingest.file("none.txt", "\n"))
    twice = ingest.file("twice.txt", "a\nb\nc\na\ne\nf\ng\n")
    ingest.refuses(source, r"duplicate: 'a' \(.*twice\.txt, lines 1 and 4", words=twice)


def as_ten_x(folder):
    genes = [f"G{number}\t{word}\tGene Expression\n" for number, word in enumerate(WORDS)]
    content = {"matrix.mtx": as_mtx(folder).read_text(), "features.tsv": "".join(genes)}
    (folder / "10x").mkdir()
    for name, text in {**content, "barcodes.tsv": "\n".join(IDS)}.items():
        (folder / f"10x/GSM1_{name}.gz").write_bytes(gzip.compress(text.encode()))
    return folder / "10x"


def annotated(convert=np.array, matrix=MATRIX):
    obs = pd.DataFrame({"year": range(11)}, pd.Index(IDS, object))
    return anndata.AnnData(convert(matrix), obs, pd.DataFrame(index=pd.Index(WORDS, object)))


def stored(data, method, name, **options):
    def write(folder):
        getattr(data(), method)(folder / name, **options)
        return folder / name

    return write


def labelled():
    coords = {"word": WORDS, "document": IDS, "year": ("document", np.arange(11))}
    return xr.DataArray(MATRIX, coords, ("document", "word"), "n")


WIDE = pd.DataFrame(MATRIX, IDS, WORDS)
LONG = WIDE.rename_axis(index="Doc", columns="term").stack().reset_index(name="n")
LONG = LONG.assign(year=LONG.Doc.astype(int)).sort_values(
    "term", key=lambda t: t.map(WORDS.index), kind="stable"
)
NAMED = {
    "10x": as_ten_x,
    "wide": lambda _: WIDE.assign(year=range(11)),
    "wide and sparse": lambda _: pd.DataFrame.sparse.from_spmatrix(
        sp.csr_matrix(MATRIX * 1.0), IDS, WORDS
    ).assign(year=range(11)),
    "wide dask": lambda _: dd.from_pandas(WIDE.assign(year=range(11), doc_id=IDS), 3, sort=False),
    "long": lambda _: LONG,
    "long dask": lambda _: dd.from_pandas(LONG, 3, sort=False),
    "long csv": stored(lambda: LONG, "to_csv", "long.csv", sep=";"),
    "xarray": lambda _: labelled().T,
    "xarray store": stored(lambda: labelled().chunk(4), "to_zarr", "x.zarr"),
    "xarray 2 store": stored(lambda: labelled().T, "to_zarr", "x.zarr", zarr_format=2),
    "anndata": lambda _: annotated(sp.csc_matrix),
    "anndata backed": lambda folder: anndata.read_h5ad(NAMED["h5ad"](folder), backed="r"),
    "h5ad": stored(lambda: annotated(sp.csr_matrix), "write_h5ad", "a.h5ad"),
    "anndata store": stored(annotated, "write_zarr", "a.zarr"),
    "anndata csc store": stored(lambda: annotated(sp.csc_matrix), "write_zarr", "a.zarr"),
}


@pytest.mark.parametrize("kind", NAMED)
def test_counts_that_carry_their_names(kind, ingest, tmp_path, small_batches):
    kept = None if kind == "10x" else ["year"]
    corpus = ingest(NAMED[kind](tmp_path), metadata_columns=kept)
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), MATRIX)
    assert (corpus.words, list(corpus.counts.id.values)) == (WORDS, IDS)
    assert not kept or corpus.counts.year.values.tolist() == list(range(11))


def test_some_of_a_corpus_is_a_source(ingest):
    corpus = ingest(ingest(WIDE).counts[2:5])
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), MATRIX[2:5])
    assert list(corpus.counts.id.values) == IDS[2:5]


@pytest.mark.slow
@pytest.mark.parametrize("library", ["xarray", "anndata"])
def test_fit_takes_their_stores(library, counts, model, tmp_path):
    if library == "xarray":
        xr.DataArray(counts, {"term": word_names(40)}, ("row", "term")).to_zarr(tmp_path / "s")
    else:
        var = pd.DataFrame(index=pd.Index(word_names(40), object))
        obs = pd.DataFrame(index=pd.Index(map(str, range(400)), object))
        anndata.AnnData(sp.csr_matrix(counts, dtype="f4"), obs, var).write_zarr(tmp_path / "s")
    fitted = dask_apm.fit(tmp_path / "s", 3, penalty=0.03, progress=False)
    assert_same_model(fitted, model, 0)
    assert list(fitted.dataset.word) == word_names(40)


def test_a_layer_holds_the_counts(ingest, tmp_path, monkeypatch):
    data = annotated(matrix=np.log1p(MATRIX))
    data.layers["counts"], data.raw = MATRIX, annotated(matrix=2 * MATRIX)
    data.write_h5ad(path := tmp_path / "a.h5ad")
    for source in (data, path):
        ingest.refuses(source, r"choose from \['counts', 'raw'\].* row 1, column \d.*fractional")
        ingest.refuses(source, "has no 'other'", layer="other")
        for layer, expected in (("counts", MATRIX), ("raw", 2 * MATRIX)):
            np.testing.assert_array_equal(
                ingest(source, layer=layer).to_scipy().toarray(), expected
            )
    ingest.refuses(ingest.file("cut.h5ad", path.read_bytes()[:-100]), r"cannot read .*cut\.h5ad")

    dataset = xr.Dataset({"n": labelled(), "tfidf": labelled() / 3})
    ingest.refuses(dataset, r"layer option, among \['n', 'tfidf'\]")
    assert ingest(dataset, layer="n").words == WORDS
    monkeypatch.setitem(sys.modules, "anndata", None)
    ingest.refuses(path, "needs the extra 'anndata'")


def test_the_orientation_is_asked_for(ingest, tmp_path):
    square = as_mtx(tmp_path, MATRIX[:7])
    for source in (square, xr.DataArray(MATRIX[:7], dims=("x", "y"))):
        ingest.refuses(source, "7 rows or the 7 columns .* the rows option", words=WORDS)
        corpus = ingest(source, words=WORDS, rows="words")
        np.testing.assert_array_equal(corpus.to_scipy().toarray(), MATRIX[:7].T)
    ingest.refuses(as_mtx(tmp_path), "or the words option")
    assert ingest(as_mtx(tmp_path), ids=IDS).n_documents == 11


def test_genes_with_one_symbol(ingest, tmp_path):
    folder = as_mtx(tmp_path, np.eye(3, 2)).parent
    ingest.file("genes.tsv", "G1\tA\nG2\tB\nG3\tA\n")
    ingest.refuses(folder, "has one barcodes.tsv, and this has none")
    ingest.file("barcodes.tsv", "x\n")
    ingest.refuses(folder, r"got 1 barcodes in .*barcodes\.tsv")
    ingest.file("barcodes.tsv", "x\ny\n")
    assert ingest(folder).words == ["A (G1)", "B", "A (G3)"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("docword.a.txt", "2\n3\n2\n1 1 1\n", "promises 2 entries, and it has 1.*truncated"),
        ("a.txt", "2\n3\n2\n1 1 1\n2 1", "line 5 is not 3 numbers"),
        ("a.txt", "2\n3\n2\n1 1 1\n\n2 4 1\n", "line 6: word 4 is out of range"),
        ("a.txt", "2\n3\n1\n0 1 1\n", "line 4: document 0 is out of range"),
        ("a.txt", "2\n3\n1\n1 2 0.37\n", "line 4: the count at document 1, word 2 .*TF-IDF"),
        ("a.uci", "2 3 1\n1 2 1\n", "first three lines"),
        ("a.uci", "999999999\n3\n1\n1 2 1\n", "claims 999,999,999 documents for 1 counts"),
        ("a.ldac", "1 0:1\n3 0:1 1:2", "line 2 promises 3 words and has 2"),
        ("a.txt", "2\n3\n1\n1 2 1.5E-1\n", "line 4: .*TF-IDF"),
        ("a.txt", "1 0:0,5\n", "line 1 is not LDA-C"),
        (
            "a.mtx",
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 3\n1 2 3\n",
            "line 4: ",
        ),
        ("a.txt", "1 0:1\n2 0:1 1:", "line 2 is not LDA-C"),
        ("a.txt", "1 0:1\n\n2 0:1 3:1\n", "line 3: the word id 3 is out of range.* 0 to 2"),
        ("a.dat", "2 0:1 1:0.37\n", "line 1: the count of word 1 .*TF-IDF"),
        ("a.ldac", "2 0:4294967295 0:1\n", "row 0, column 0.*above the limit"),
    ],
)
def test_a_bad_file_is_named_with_its_place(name, content, message, ingest):
    ingest.refuses(ingest.file(name, content), f"{name}.*{message}", words=["a", "b", "c"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([[(0, 1)], [(1, 0.37)]], "document 1: the count of word 1 .*TF-IDF"),
        ([[(0, 1)], [(-1, 1)]], "document 1: the word id -1 is out of range"),
        ([[("cat", 1)]], r"document 0 is not a list of \(word id, count\)"),
        (WIDE / 4, "count of 'text' in the DataFrame's row 1 .*TF-IDF"),
        (WIDE.replace(0, np.nan), "count of 'text' in the DataFrame's row 0 is NaN"),
        (WIDE.set_axis(list("abcdefa"), axis=1), "duplicate: 'a'"),
        (pd.DataFrame({"id": [7, 8], "cat": [1, 1]}), "may hold ids or the counts of a word"),
        (pd.DataFrame({"cat": [1, 1], "doc_id": [7, 8]}), "'doc_id' may hold ids"),
        (pd.DataFrame({"document": ["f1", "f2"], "aa": [1, 2]}), "'document' .* looks like ids"),
        (pd.DataFrame({"document": ["d1"], "word": ["aa"], "tfidf": [0.5]}), "TF-IDF"),
        (LONG.assign(n=0.37), "row 0: the count is fractional"),
        (LONG.replace("NA", np.nan), "has no word; pandas reads"),
        (LONG.drop(columns="Doc"), "choose its id_column"),
        (labelled() / 4, "the DataArray: the count at row 1"),
        (labelled().assign_coords(document=["a"] * 11), "ids has a duplicate: 'a'"),
    ],
)
def test_bad_counts_in_memory(source, message, ingest):
    ingest.refuses(source, message)


@pytest.mark.parametrize(
    "source",
    [
        pd.DataFrame({"doc": [7, 7, 9], "word": [5, 6, 5], "n": [1, 2, 3], "year": [1, 1, 2]}),
        pd.Series(
            [1, 2, 3], pd.MultiIndex.from_tuples([(7, 5), (7, 6), (9, 5)], names=["doc", "word"])
        ),
        pd.DataFrame({5: [1.0, 3], 6: [2.0, 0]}, pd.Index([7, 9], name="paper")).astype(
            "Sparse[float]"
        ),
        xr.DataArray([[1, 2], [3, 0]], {"doc": [7, 9], "word": ("x", ["5", "6"])}, ("doc", "x")),
        anndata.AnnData(
            np.array([[1, 2], [3, 0]]),
            pd.DataFrame({"ID": ["p", "p"]}, pd.Index(["7", "9"], object)),
            pd.DataFrame(index=pd.Index(["5", "6"], object)),
        ),
    ],
)
def test_labels_are_not_taken_for_counts_or_lost(source, ingest):
    corpus = ingest(source)
    assert corpus.to_scipy().toarray().tolist() == [[1, 2], [3, 0]]
    assert (corpus.words, list(corpus.counts.id.values)) == (["5", "6"], ["7", "9"])


def test_what_a_file_cannot_prove_gets_a_warning(ingest):
    ingest.noting(ingest.file("a.ldac", "2 0:1 1:12"), words=["heading", "a", "b"])
    assert "only the first 2 of the 3 words; check" in ingest.notes
    assert "does not end with a line break" in ingest.notes
    ingest.noting(ingest.file("a.uci", "1\n1\n1\n1 1 12"))
    assert "does not end with a line break" in ingest.notes


def test_gensims_files_are_no_word_lists(ingest, tmp_path):
    dictionary = corpora().Dictionary([WORDS])
    dictionary.save(str(tmp_path / "a.dict"))
    dictionary.save_as_text(tmp_path / "a.txt")
    for name in ("a.dict", "a.txt"):
        ingest.refuses(BOW, "is loaded with gensim", words=tmp_path / name)


@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_a_missing_chunk_of_anndata(part, ingest, tmp_path):
    matrix = sp.csr_matrix(np.ones((100, 20)))
    labels = (pd.DataFrame(index=pd.Index(map(str, range(n)), object)) for n in matrix.shape)
    anndata.AnnData(matrix, *labels).write_zarr(tmp_path / "a.zarr")
    array = zarr.open_array(tmp_path / "a.zarr/X" / part)
    array[array.shape[0] // 2 :] = 0  # as Zarr reads it
    ingest.refuses(tmp_path / "a.zarr", "damaged|lack a chunk")


def test_zarr_groups_for_xarray(ingest, tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    attributes = {"_ARRAY_DIMENSIONS": ["document", "word"]}
    group.create_array("n", data=MATRIX, fill_value=0, attributes=attributes)
    np.testing.assert_array_equal(ingest(tmp_path / "a.zarr").to_scipy().toarray(), MATRIX)
    group.create_array("m", shape=(10**12, 7), dtype="i4")
    ingest.refuses(tmp_path / "a.zarr", "the limit is")


def test_long_tables(ingest):
    path = ingest.file("a.csv", "book,lemma,times,by\nb,x,1,\na,y,2,Z\nb,x,3,Y\n")
    names = {"id_column": "book", "word_column": "lemma", "count_column": "times"}
    corpus = ingest(path, metadata_columns=["by"], **names)
    assert corpus.to_scipy().toarray().tolist() == [[4, 0], [0, 2]]
    assert list(corpus.counts.by.values) == ["Y", "Z"]
    ingest.refuses(path, "has '1' and '3' for document 'b'", metadata_columns=["times"], **names)
    for cell, message in (
        ("1.000", "decimals or thousands"),
        ("1,000", "no number"),
        ("", "no number"),
    ):
        ingest.refuses(
            ingest.file("a.csv", f"doc;word;count\n1;x;{cell}\n"), f"line 2: .*{message}"
        )


def random_file(rng, kind, matrix):
    """Its lines: shuffled, with split counts, stray spaces and blank lines."""
    entries = [(*place, 1) for place in np.argwhere(matrix) for _ in range(matrix[tuple(place)])]
    rng.shuffle(entries)

    def join(*cells):
        return rng.choice([" ", "  ", "\t"]).join(map(str, cells)) + rng.choice(["", " ", "\n"])

    if kind == "lda-c":
        pairs = [[f"{w}:{c}" for d, w, c in entries if d == row] for row in range(len(matrix))]
        return [join(len(document), *document) for document in pairs]
    head = [join(size) for size in (*matrix.shape, len(entries))]
    if kind == "mtx":
        banner = "%%MatrixMarket matrix coordinate real general"
        head = [banner, "% a note", join(*matrix.shape, len(entries))]
    return head + [join(d + 1, w + 1, rng.choice([1, 1.0, "1e0"])) for d, w, _ in entries]


@pytest.mark.parametrize("kind", ["uci", "lda-c", "mtx"])
@pytest.mark.parametrize("seed", range(6))
def test_random_files_are_read_exactly_or_refused(kind, seed, ingest, small_batches):
    rng = random.Random(seed)
    matrix = np.random.default_rng(seed).poisson(0.7, (rng.randrange(3, 12), 5))
    lines, ending = random_file(rng, kind, matrix), rng.choice(["\n", "\r\n", "\r"])
    options = {
        "format": kind,
        "words": list("abcde"),
        **({"rows": "documents"} if kind == "mtx" else {}),
    }

    def saved(lines):
        return ingest.file(
            "a", "\ufeff" * (seed % 2) + "\n".join([*lines, ""]).replace("\n", ending)
        )

    np.testing.assert_array_equal(
        ingest.noting(saved(lines), **options).to_scipy().toarray(), matrix
    )
    for _ in range(4):  # A stray character, anywhere in the counts, is found at its line.
        row = rng.randrange(0 if kind == "lda-c" else 3, len(lines))
        cut = rng.randrange(len(lines[row].rstrip()) + 1)
        spoilt = lines[row][:cut] + rng.choice("x,;_é") + lines[row][cut:]
        number = "\n".join([*lines[:row], ""]).count("\n") + 1
        ingest.refuses(
            saved([*lines[:row], spoilt, *lines[row + 1 :]]), rf"line {number}\b", **options
        )


def test_an_h5ad_file_from_before_anndata_0_7(ingest, tmp_path):
    h5py, counts = pytest.importorskip("h5py"), sp.csr_array([[2.0, 0, 1], [0, 3, 0]])
    with h5py.File(path := tmp_path / "a.h5ad", "w") as file:
        file["obs"] = np.array([(b"a", 1), (b"b", 0)], [("index", "S1"), ("group", "i1")])
        file["uns/group_categories"] = np.array([b"x", b"y"])
        file["var"] = np.array([(b"eel",), (b"owl",), (b"bat",)], [("index", "S3")])
        file.create_group("X").attrs.update(h5sparse_format="csr", h5sparse_shape=counts.shape)
        for name in ("data", "indices", "indptr"):
            file[f"X/{name}"] = getattr(counts, name)
    corpus = ingest(path, metadata_columns="group")
    assert corpus.words == ["eel", "owl", "bat"]
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), counts.toarray())
    assert list(corpus.counts.group.values) == ["y", "x"]
    with h5py.File(path, "a") as file:
        del file["X/indptr"]
    ingest.refuses(path, r"cannot read .*a\.h5ad as AnnData")
