"""A corpus and its model go through random changes beside a plain twin, while the storage fails."""

from collections import Counter

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import slow
from helpers.faults import Bucket, Disk, Faults
from helpers.ingest import bags

import dask_apm
from dask_apm.corpus_store import corpus as stored

SUBJECTS = [[f"{subject}{n}" for n in range(5)] for subject in ("cat", "dog")]


class Life:
    """Each change returns a call, and what the twin becomes if that call does not raise."""

    def __init__(self, storage, random):
        self.random, self.n_made = random, 0
        self.corpus, self.model = f"{storage.url}/corpus", f"{storage.url}/model"
        self.documents = self.made(12)  # id: text and year, in the order of the corpus
        dask_apm.ingest(self.table(self.documents), self.corpus, metadata_columns=["year"])
        options = {"penalty": 0.05, "min_df": 1, "max_iter": 2, "progress": False}
        dask_apm.fit(self.corpus, 2, out=self.model, **options)
        self.version, self.versions = 1, {1: self.read_model()}

    def document(self):
        self.n_made += 1
        words = self.random.choice(SUBJECTS[self.random.integers(2)], 6)
        return " ".join([*words, f"only{self.n_made}"]), int(self.random.integers(2000, 2010))

    def made(self, n):
        return {f"id{self.n_made}": self.document() for _ in range(n)}

    def some(self):
        return self.random.choice(list(self.documents), self.random.integers(1, 4), False).tolist()

    def table(self, documents):
        rows = [(name, *document) for name, document in documents.items()]
        return pd.DataFrame(rows, columns=["id", "text", "year"])

    def read_model(self, version=None):
        """From its arrays, since building a dataset would take a quarter of the test's time."""
        model = dask_apm.open_model(self.model, version=version)._stored
        tiles = range(len(model.manifest["tile_sizes"]))
        return tuple(
            np.concatenate([model.by_document(name, tile) for tile in tiles]).tolist()
            for name in ("id", "weights")
        )

    def append(self, corrected=(), **options):
        given = {name: self.document() for name in corrected} | self.made(
            self.random.integers(1, 4)
        )
        table, options = self.table(given), options | {"append": True}
        return lambda: dask_apm.ingest(table, self.corpus, **options), self.documents | given

    def correct(self):
        return self.append(self.some(), replace=True)

    def remove(self):
        year = self.documents[self.some()[0]][1]
        gone, how = (
            [n for n, document in self.documents.items() if document[1] == year],
            f"year == {year}",
        )
        if self.random.random() < 0.5:
            gone, how = self.some(), None
        if len(self.documents) - len(gone) < 8:
            return self.append()
        left = {name: document for name, document in self.documents.items() if name not in gone}
        return lambda: dask_apm.remove(self.corpus, None if how else gone, how), left

    def compact(self):
        return lambda: dask_apm.compact(self.corpus), self.documents

    def overwrite(self):
        table = self.table(documents := dict(reversed(self.documents.items())))
        options = {"overwrite": True, "metadata_columns": ["year"]}
        return lambda: dask_apm.ingest(table, self.corpus, **options), documents

    def refit(self):
        return lambda: dask_apm.refit(self.corpus, self.model, progress=False), None

    def roll_back(self):
        number = int(self.random.choice(list(self.versions)[-2:]))

        def call():
            dask_apm.open_model(self.model, version=number).save(self.model, overwrite=True)

        return call, number

    def latest(self):
        return dask_apm.open_model(self.model)._stored.version.number

    def check(self):
        corpus = dask_apm.open_corpus(self.corpus)
        counts, (texts, years) = corpus.counts, zip(*self.documents.values(), strict=True)
        assert counts.id.values.tolist() == list(self.documents)
        assert (tuple(counts.preview.values), tuple(counts.year.values)) == (texts, years)
        assert bags(corpus) == [Counter(text.split()) for text in texts]
        matrix, (_, frequency, tokens) = corpus.to_scipy(), corpus._stored.vocabulary
        np.testing.assert_array_equal([frequency, tokens], [(matrix > 0).sum(0), matrix.sum(0)])
        assert self.latest() == self.version
        for number in list(self.versions)[-2:]:
            assert self.read_model(number) == self.versions[number]


def choose_call(calls, random):
    """Most calls write arrays. Half the faults are kept for those that decide a commit."""
    names = "link", "fsync", "rm", "rm_file", "ls", "listdir"
    deciding = [n for n, (name, path) in enumerate(calls) if name in names or "manifests" in path]
    return random.choice(deciding if random.random() < 0.5 else len(calls))


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
@pytest.mark.parametrize(
    ("kind", "seed", "n_faults"),
    [
        (Bucket, 0, 8),
        slow(Disk, 0, 10),
        *(slow(Bucket, seed, 200) for seed in (1, 2, 3, 4)),
        slow(Bucket, 6, 130),
        slow(Disk, 5, 70),
    ],
)
def test_a_call_that_returns_took_effect_and_one_that_raises_did_not(
    tmp_path, monkeypatch, kind, seed, n_faults
):
    monkeypatch.setattr(stored, "TILE_DOCUMENTS", 16)
    storage, random, outcomes = kind(tmp_path), np.random.default_rng(seed), Counter()
    with dask.config.set(num_workers=1, scheduler="sync"):
        life = Life(storage, random)
        changes = [life.append, life.correct, life.remove, life.compact, life.refit, life.roll_back]
        while outcomes.total() < n_faults:
            change = random.choice([*changes, life.remove, life.overwrite])
            call, expected = change()
            # A rehearsal shows which calls there are, and what a re-fit gives without a fault.
            with storage.undone():
                with storage.failing(Faults()) as rehearsal:
                    call()
                number, fitted = life.latest(), life.read_model()
            chosen = {choose_call(rehearsal.calls, random): random.choice(["before", "after"])}
            with storage.failing(Faults(lambda n, *_, at=chosen: at.get(n))) as faults:
                try:
                    call()
                    is_done = True
                except dask_apm.Error as error:
                    assert "the storage failed" in str(error)  # noqa: PT017
                    is_done = False
            outcomes[is_done] += faults.n_failed
            if is_done and isinstance(expected, dict):
                life.documents = expected
            elif is_done:
                assert (
                    fitted == life.versions[expected]
                    if expected
                    else fitted[0] == list(life.documents)
                )
                life.version, life.versions[number] = number, fitted
            life.check()
    assert outcomes[True] and outcomes[False]  # noqa: PT018


def test_an_outage_at_the_commit_is_said_to_be_one(tmp_path):
    def fails(_, name, path):
        if is_first := name == "pipe_file" and "manifests/2" in path and not faults.n_failed:
            return "after"
        return "before" if faults.n_failed and not is_first else None

    storage = Bucket(tmp_path)
    dask_apm.ingest(["old text"], storage.url)
    with (
        storage.failing(Faults(fails)) as faults,
        pytest.raises(dask_apm.Error, match="not known whether version 2"),
    ):
        dask_apm.ingest(["new text"], storage.url, overwrite=True)
    assert bags(dask_apm.open_corpus(storage.url)) == [{"new": 1, "text": 1}]


@pytest.mark.parametrize("n_failures", [1, 2, 3, 1000])
def test_listings_that_fail_after_a_commit_remove_nothing(tmp_path, n_failures):
    def fails(_, name, path):
        is_late = any(called == "rm_file" for called, _ in faults.calls)
        return (
            "before"
            if is_late and name in ("ls", "info") and faults.n_failed < n_failures
            else None
        )

    storage = Bucket(tmp_path)
    dask_apm.ingest(["old text"], storage.url)
    with storage.failing(Faults(fails)) as faults:
        dask_apm.ingest(["new text"], storage.url, overwrite=True)
    assert faults.n_failed
    assert bags(dask_apm.open_corpus(storage.url)) == [{"new": 1, "text": 1}]


def test_a_compaction_that_cannot_delete_says_so(tmp_path):
    storage = Bucket(tmp_path)
    dask_apm.ingest(["kept text", "private text"], storage.url)
    dask_apm.remove(storage.url, ["1"])
    refused = Faults(lambda _, name, __: "before" if name == "rm" else None)
    with storage.failing(refused), pytest.raises(dask_apm.Error, match="Compact it again"):
        dask_apm.compact(storage.url)
    assert bags(dask_apm.compact(storage.url)) == [{"kept": 1, "text": 1}]
    assert len({path.split("/")[3] for path in storage.files() if "/segments/" in path}) == 1
