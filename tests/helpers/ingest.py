"""What the tests of the readers share."""

import warnings

import pytest

import dask_apm


def bags(corpus):
    """Each document as a dictionary from words to counts."""
    counts, words = corpus.to_scipy(), corpus.words
    return [
        {words[w]: int(c) for w, c in zip(counts.indices[a:b], counts.data[a:b], strict=True)}
        for a, b in zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
    ]


def previews(corpus):
    return list(corpus.counts.preview.values)


def ids(corpus):
    return list(corpus.counts.id.values)


def contents(corpus):
    """All that is stored of the documents."""
    by_document = corpus.counts.document.coords
    labels = {name: by_document[name].values.astype(str).tolist() for name in by_document}
    return corpus.words, bags(corpus), labels


class Ingester:
    """Ingests into new stores of one folder."""

    def __init__(self, folder):
        self.folder, self.n_stores, self.notes = folder, 0, ""

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def __call__(self, source, **options):
        self.n_stores += 1
        return dask_apm.ingest(source, self.folder / f".store-{self.n_stores}", **options)

    def noting(self, source, **options):
        """Keeps the warnings in `notes`."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", dask_apm.IngestWarning)
            corpus = self(source, **options)
        self.notes = "\n".join(str(one.message) for one in caught)
        return corpus

    def refuses(self, source, message, **options):
        with pytest.raises(dask_apm.Error, match=message):
            self(source, **options)
        assert not (self.folder / f".store-{self.n_stores}").exists()
