import gzip
import os

import dask.array as da
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import sparse
import zarr
from helpers.models import assert_same_model, word_names

import dask_apm


def as_zarr(matrix, folder, **options):
    zarr.create_array(folder / "plain.zarr", data=matrix, chunks=(3, 4), **options)
    return folder / "plain.zarr"


def as_npz(matrix, folder):
    sp.save_npz(folder / "counts.npz", sp.csc_array(matrix))
    return str(folder / "counts.npz")


def as_mtx(matrix, folder):
    scipy.io.mmwrite(folder / "counts.mtx", sp.coo_array(matrix))
    return folder / "counts.mtx"


def as_mtx_gz(matrix, folder):
    (folder / "counts.mtx.gz").write_bytes(gzip.compress(as_mtx(matrix, folder).read_bytes()))
    return folder / "counts.mtx.gz"


def with_unknown_chunks(matrix, _):
    array = da.from_array(np.vstack([matrix[:1]] * 3 + [matrix]), chunks=3)
    return array[da.arange(len(matrix) + 3, chunks=3) >= 3]


SOURCES = {
    "numpy": lambda matrix, _: matrix,
    "fortran": lambda matrix, _: np.asfortranarray(matrix),
    **{
        name: lambda matrix, _, name=name: getattr(sp, name)(matrix)
        for name in ("csr_matrix", "csr_array", "csc_array", "coo_array", "lil_array", "dok_array")
    },
    "pydata coo": lambda matrix, _: sparse.COO.from_numpy(matrix),
    "dask": lambda matrix, _: da.from_array(matrix, chunks=(3, 4)),
    "dask of pydata": lambda matrix, _: da.from_array(matrix, 4).map_blocks(sparse.COO.from_numpy),
    "dask of scipy": lambda matrix, _: da.from_array(matrix, (3, -1)).map_blocks(sp.csr_matrix),
    "dask of unknown chunks": with_unknown_chunks,
    "zarr path": as_zarr,
    "zarr 2 path": lambda matrix, folder: as_zarr(matrix, folder, zarr_format=2),
    "zarr array": lambda matrix, folder: zarr.open_array(as_zarr(matrix, folder)),
    "npz": as_npz,
    "mtx": as_mtx,
    "mtx.gz": as_mtx_gz,
}


def orientation(kind):
    return {"rows": "documents"} if "mtx" in kind else {}


@pytest.fixture
def matrix():
    matrix = np.random.default_rng(0).poisson(0.8, (10, 7)).astype(float)
    matrix[[2, 9]] = matrix[:, 6] = 0
    matrix[4, 1] = 70_000
    return matrix


@pytest.fixture
def store(tmp_path):
    return tmp_path / "corpus.zarr"


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_counts(kind, matrix, tmp_path, store):
    dask_apm.ingest(SOURCES[kind](matrix, tmp_path), store, **orientation(kind))
    corpus = dask_apm.open_corpus(store)
    assert (corpus.n_documents, corpus.words) == (10, list("0123456"))
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), matrix)


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize(
    ("value", "cause"), [(-1, "negative"), (0.5, "fractional"), (np.nan, "NaN"), (2.0**32, "limit")]
)
def test_a_bad_count_is_named_with_its_place(kind, value, cause, matrix, tmp_path, store):
    matrix[7, 5] = value
    origin = int(kind.startswith("mtx"))
    place = rf"row {7 + origin}, column {5 + origin} \(numbered from {origin}\)"
    with pytest.raises(ValueError, match=f"{place}.*{cause}") as caught:
        dask_apm.ingest(SOURCES[kind](matrix, tmp_path), store, **orientation(kind))
    assert isinstance(caught.value, dask_apm.Error)
    assert not store.exists()


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, sp.coo_array, da.from_array])
def test_many_segments(convert, store):
    matrix = np.random.default_rng(0).poisson(0.5, (9001, 5))
    ids = [f"d{row}" for row in range(9001)]
    corpus = dask_apm.ingest(convert(matrix), store, ids=ids)
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), matrix)
    assert list(corpus.counts.id.values) == ids

    matrix[8500, 2] = -3
    with pytest.raises(dask_apm.Error, match="row 8500, column 2"):
        dask_apm.ingest(convert(matrix), store, overwrite=True)
    assert list(dask_apm.open_corpus(store).counts.id.values) == ids
    assert len(os.listdir(store / "data")) == 2  # zarr.json, and the first writer's folder


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_duplicates_are_summed_without_wrapping(form, store):
    values, columns = np.array([200, 0, 100], np.uint8), [1, 0, 1]
    layout = (values, ([0, 0, 0], columns)) if form == "coo" else (values, columns, [0, 3])
    source = getattr(sp, f"{form}_array")(layout, shape=(1, 2))
    stored = dask_apm.ingest(source, store).to_scipy()
    assert (stored.toarray().tolist(), stored.nnz) == ([[0, 300]], 1)
    assert source.data.tolist() == [200, 0, 100]


@pytest.mark.parametrize("dtype", [bool, np.float16, np.uint64, ">i4"])
def test_any_real_dtype(dtype, store):
    stored = dask_apm.ingest(np.eye(2).astype(dtype), store).to_scipy()
    assert stored.toarray().tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (np.zeros((0, 3)), ValueError, "no documents"),
        (np.zeros((3, 0)), ValueError, "no words"),
        (np.zeros(3), ValueError, "must be 2-D"),
        (np.array([["a"]]), TypeError, "real numbers"),
        (np.array([[np.inf]]), ValueError, "infinite"),
        (np.ma.masked_equal([[1, 9]], 9), ValueError, "column 1.*NaN"),
        (sp.coo_array(([3, -1], ([0, 0], [0, 0]))), ValueError, "negative"),
        (sp.coo_array(([2**31, 2**31], ([0, 0], [0, 0]))), ValueError, "above the limit"),
        (sp.coo_array((10**12, 3)), ValueError, "the limit is 1,000,000,000"),
        (sparse.full((2, 2), 1), ValueError, "fill value"),
        (da.ones((4, 3), chunks=2).map_blocks(lambda b: b[:1]), ValueError, "its chunks say"),
        (da.ones((4, 3)).map_blocks(lambda b: b[:, 1:]), ValueError, "its chunks say"),
        (da.ones((4, 3)).map_blocks(lambda b: b * 1j, dtype=int), TypeError, "real numbers"),
        ("~nobody-has-this-name/counts.npz", FileNotFoundError, "does not exist"),
        ({"a": 1}, TypeError, "got dict"),
        ("absent.npz", FileNotFoundError, "does not exist"),
        (__file__, ValueError, "cannot tell the format"),
    ],
)
def test_bad_sources(source, error, message, store):
    with pytest.raises(error, match=message) as caught:
        dask_apm.ingest(source, store)
    assert isinstance(caught.value, dask_apm.Error)
    assert not store.exists()


@pytest.mark.parametrize("write", [as_npz, as_mtx, as_mtx_gz])
def test_truncated_files(write, matrix, tmp_path, store):
    path = write(matrix, tmp_path)
    os.truncate(path, os.path.getsize(path) // 2)
    with pytest.raises(dask_apm.Error, match=r"cannot read .*counts\."):
        dask_apm.ingest(path, store, **orientation(write.__name__))


def test_a_damaged_zarr_source(matrix, tmp_path, store):
    (as_zarr(matrix, tmp_path) / "c/1/0").write_text("junk")
    with pytest.raises(dask_apm.Error, match="chunk at row 3, column 0"):
        dask_apm.ingest(tmp_path / "plain.zarr", store)


def test_matrix_market_with_words_as_rows(matrix, tmp_path, store):
    corpus = dask_apm.ingest(as_mtx(matrix.T, tmp_path), store, words=word_names(7))
    np.testing.assert_array_equal(corpus.to_scipy().toarray(), matrix)


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize(
    ("convert", "field"), [(np.array, "real"), (sp.coo_array, "integer"), (sp.coo_array, "pattern")]
)
def test_every_form_of_matrix_market(convert, field, symmetry, tmp_path, store):
    matrix = np.random.default_rng(0).poisson(1, (5, 5))
    matrix = matrix + matrix.T if symmetry == "symmetric" else matrix[:, :3]
    scipy.io.mmwrite(tmp_path / "m.mtx", convert(matrix), "né", field, symmetry=symmetry)
    stored = dask_apm.ingest(tmp_path / "m.mtx", store, rows="documents").to_scipy().toarray()
    np.testing.assert_array_equal(stored, matrix > 0 if field == "pattern" else matrix)


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("1 2 1\n1 2 2e3\n", [[0, 2000]]),
        ("% note\r\n\r\n1 2 1\r\n\r\n1\t2  3.0\r\n", [[0, 3]]),
        ("1 2 0\n", [[0, 0]]),
        ("1 2 1\n1 2 2.5\n", "row 1, column 2.*fractional"),
        ("1 2 1\n1 2 1,200\n", "line 3 is not 3 numbers: '1 2 1,200'"),
        ("1 2 1\n1 2 1 200\n", "line 3 is not 3 numbers"),
        ("1 2 1\n0 1 1\n", "line 3: row 0 is out of range; the header gives rows 1 to 1"),
        ("1 2 1\n1 3 1\n", "column 3"),
        ("1 2 1\n1 1 1\n1 2 1\n", "promises 1 entries, and it has 2"),
        ("1000000000000 2 1\n1 1 1\n", "the limit is"),
    ],
)
def test_matrix_market_entries_are_never_misread(body, outcome, tmp_path, store):
    path = tmp_path / "m.mtx"
    path.write_bytes(f"%%MatrixMarket matrix coordinate integer general\n{body}".encode())
    if isinstance(outcome, str):
        with pytest.raises(dask_apm.Error, match=outcome):
            dask_apm.ingest(path, store, rows="documents")
    else:
        assert (
            dask_apm.ingest(path, store, rows="documents").to_scipy().toarray().tolist() == outcome
        )


def test_labels_stay_text(store):
    words = ["007", "NA", "naïve", "词", "</b>", "a" * 500, " "]
    counts = dask_apm.ingest(np.ones((2, 7)), store, words=words, ids=["007", 7]).counts
    assert counts.dims == ("document", "word")
    assert list(counts.word.values) == dask_apm.open_corpus(store).words == words
    assert list(counts.id.values) == ["007", "7"]
    assert counts.data.compute().todense().tolist() == [[1] * 7] * 2


@pytest.mark.parametrize(
    "text", ["né\nnew york\n", "\ufeffné\r\nnew york", "né \rnew york\t\r", "\nné\n\nnew york\n\n"]
)
def test_word_lists_as_people_save_them(text, tmp_path, store):
    (tmp_path / "words.txt").write_bytes(text.encode())
    corpus = dask_apm.ingest(np.eye(2), store, words=tmp_path / "words.txt")
    assert corpus.words == ["né", "new york"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"words": ["a"]}, "got 1 words for counts with 2 columns"),
        ({"ids": ["a", "b", "c"]}, "got 3 ids for counts with 2 rows"),
        ({"words": ["a", "a"]}, r"duplicate: 'a' \(positions 0 and 1\)"),
        ({"ids": [1, "1"]}, "duplicate: '1'"),
        ({"words": {"b": 1, "a": 0}}, "in the order of the counts"),
        ({"words": ["a", None]}, "got None at 1"),
        ({"words": ["a", "b\udce9"]}, "not valid Unicode"),
        ({"words": "absent.txt"}, "does not exist"),
    ],
)
def test_bad_labels(labels, message, store):
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.ingest(np.eye(2), store, **labels)


def test_fit_takes_a_plain_zarr_array(counts, model, tmp_path):
    zarr.create_array(tmp_path / "plain", data=counts.astype("f4"), chunks=(150, 16))
    plain = dask_apm.fit(tmp_path / "plain", 3, words=word_names(40), penalty=0.03)
    assert_same_model(plain, model, 0)
    assert list(plain.dataset.word) == word_names(40)


@pytest.mark.data
def test_bbc_is_words_by_documents(data, store):
    bbc = data / "bbc"
    corpus = dask_apm.ingest(
        bbc / "bbc.mtx.gz", store, words=bbc / "bbc.terms", ids=bbc / "bbc.docs"
    )
    counts = corpus.to_scipy()
    assert (counts.shape, counts.nnz) == ((2225, 9635), 286_774)
