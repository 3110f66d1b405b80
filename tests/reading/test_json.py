"""JSON arrays, and the dotted names of nested fields."""

import gzip
import json
import random

import dask.bag as db
import pandas as pd
import pytest
from helpers.ingest import bags, contents, ids, previews

import dask_apm
from dask_apm.reading import json_files

POSTS = [
    {"kind": "t3", "data": {"id": "a", "title": "Otters", "by": {"name": "x", "age": 30}}},
    {"kind": "t3", "data": {"id": "b", "title": "Herons", "by": None}},
]


@pytest.mark.parametrize("seed", range(12))
def test_an_array_gives_what_the_standard_library_reads(seed, ingest, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(json_files, "READ_CHARACTERS", rng.choice([30, 47, 1 << 16]))
    parts = [*'",:[]{}\\\n é😀', '": NaN,', ": NaN}", "word "]
    records = [
        {
            "id": rng.choice([10**20 + n, f"0{n}"]),
            "text": "".join(rng.choices(parts, k=rng.randrange(30))) + " word",
            "score": rng.choice([1.5, float("nan"), None, -2]),
            "more": [{"deep": [[]]}, {}],
        }
        for n in range(rng.randrange(1, 9))
    ]
    text = json.dumps(records, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
    content = (rng.choice(["", "\ufeff", "\n "]) + text).encode()
    name = rng.choice(["a.json", "a.jsonl", "a.json.gz"])
    path = ingest.file(name, gzip.compress(content) if name.endswith("gz") else content)
    options = {"metadata_columns": "score", "preview": "all"}
    assert contents(ingest(path, **options)) == contents(ingest(json.loads(text), **options))


def test_arrays_of_other_things(ingest):
    assert previews(ingest(ingest.file("a.json", '["cats", null, "dogs"]'))) == ["cats", "", "dogs"]
    tokens = ingest.file("b.json", '[["New York"], ["C++"]]')
    assert bags(ingest(tokens)) == [{"New York": 1}, {"C++": 1}]
    pages = ingest.file("c.json", '[{"id": 1.10, "text": "aa"}]\n[]\n[{"id": 2, "text": "bb"}]')
    assert ids(ingest(pages)) == ["1.10", "2"]
    lines = ingest.file("d.json", '["aa", "bb"]\n["cc"]\n')
    ingest.refuses(lines, "line 2, item 3: more follows .*--format jsonl")
    assert bags(ingest(lines, format="jsonl")) == [{"aa": 1, "bb": 1}, {"cc": 1}]
    assert ingest(ingest.file("e.dump", '["aa", "bb"]'), format="json").n_documents == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"text": "aa"},\n{"text": "b', "line 3, item 2: the file ends .* truncated"),
        ('[{"text": "aa"},\n', "line 1, item 2: the file ends"),
        ('[\n{"text": "aa"}\n{"text": "bb"}]', "line 3, item 2 is not JSON"),
        ('[{"text": "aa"},\n]', "line 2, item 2 is not JSON"),
        ('[{"text": "aa"}, {"text": oops}, {"text": "b', "item 2 is not JSON"),
        ('[{"text": "aa"}, 7]', "item 2 is not a record"),
        ('[{"text": "aa"}] {"text": "bb"}', "more follows"),
        (
            '[{"text": "aa"},\n' + "[" * 10**6,
            "line 2, item 2 is nested deeper than the limit of 100",
        ),
        ("[]", "no documents"),
        ('{\n "posts": [\n  {"text": "aa"},\n  {"te', "line 4 is not JSON .* truncated"),
        ('{"results": [], "next": null}', "no documents"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read(content, message, ingest):
    ingest.refuses(ingest.file("a.json", content), message)


def test_an_array_may_hold_what_json_lines_may(ingest):
    record = '{"text": "a raw\ttab", "score": NaN}'
    array, lines = ingest.file("a.json", f"[{record}]"), ingest.file("a.jsonl", record)
    assert bags(ingest(array)) == bags(ingest(lines)) == [{"raw": 1, "tab": 1}]


def test_the_stated_depth_is_read(ingest):
    deep = "[" * 98 + "]" * 98
    assert ingest(ingest.file("a.json", f'[{{"text": "aa", "x": {deep}}}]')).words == ["aa"]
    ingest.refuses(ingest.file("a.json", f'[{{"text": "aa", "x": [{deep}]}}]'), "nested deeper")


def test_a_cut_is_found_before_any_text_is_split(ingest):
    split, path = [], ingest.file("a.json", json.dumps([{"text": "aa"}] * 20_000)[:-1])
    ingest.refuses(path, "truncated", tokenizer=lambda text: split.append(text) or [text])
    assert not split


def test_dotted_names(ingest, tmp_path):
    pd.DataFrame(POSTS).to_parquet(tmp_path / "a.parquet")
    lines = ingest.file("a.jsonl", "\n".join(map(json.dumps, POSTS)))
    array = ingest.file("a.json", json.dumps(POSTS))
    options = {"id_column": "data.id", "metadata_columns": ["data.by.name", "kind"]}
    for source in (POSTS, db.from_sequence(POSTS, 2), lines, array, tmp_path / "a.parquet"):
        corpus = ingest(source, text_column="Data.Title,kind", **options)
        assert (previews(corpus), ids(corpus)) == (["Otters\n\nt3", "Herons\n\nt3"], ["a", "b"])
        assert list(corpus.counts["data.by.name"].values) == ["x", ""]
    ingest.refuses(lines, "among 'kind', 'data'. Nested .* 'data.title', 'data.by.name'")
    ingest.refuses(lines, "no column 'data.body'", text_column="data.body")


def test_a_key_with_a_dot_is_itself(ingest):
    assert ingest(
        [{"a.b": "own", "a": {"b": "inner"}}], text_column="a.b", stop_words=None
    ).words == ["own"]


def test_an_append_finds_the_nested_text(tmp_path):
    dask_apm.ingest(POSTS[:1], tmp_path, text_column="data.title", id_column="data.id")
    corpus = dask_apm.ingest(POSTS[1:], tmp_path, append=True)
    assert (previews(corpus), ids(corpus)) == (["Otters", "Herons"], ["a", "b"])
