"""Records inside a JSON object, in the shapes that web services give them."""

import json

import pandas as pd
import pytest
from helpers.ingest import ids, previews

TEXTS = ["Owls hunt at dusk", "Rates fell again", "A late goal won it"]
POSTS = [{"id": f"p{n}", "text": text, "by": {"name": "Ann"}} for n, text in enumerate(TEXTS)]


def saved(ingest, *values, name="a.json", indent=None):
    return ingest.file(name, "\n".join(json.dumps(value, indent=indent) for value in values))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "values",
    [
        [{"count": 3, "next": None, "results": POSTS}],
        [{"status": "ok", "message": {"facets": [], "items": POSTS}}],
        [{"message": "success", "data": POSTS, "links": [{"rel": "self"}]}],
        [{"data": POSTS[:2], "next": "a1"}, {"data": POSTS[2:], "next": "b2"}, {"data": []}],
        [[{"page": 1, "data": POSTS[:1]}, {"page": 2, "data": POSTS[1:]}]],
        [{"order": ["p0"], "posts": {post["id"]: {"text": post["text"]} for post in POSTS}}],
        [{post["id"]: {"text": post["text"]} for post in POSTS}],
        [json.loads(pd.DataFrame(POSTS).to_json())],
        [json.loads(pd.DataFrame(POSTS).to_json(orient="table", index=False))],
        [pd.DataFrame(POSTS)[["id", "text"]].to_dict("list") | {"count": 3}],
        POSTS,
    ],
)
def test_the_records_are_found(values, indent, ingest):
    corpus = ingest(saved(ingest, *values, indent=indent))
    assert (ids(corpus), previews(corpus)) == (["p0", "p1", "p2"], TEXTS)


def test_a_folder_of_pages_may_end_in_an_empty_one(ingest, tmp_path):
    for number, posts in enumerate([POSTS[:2], POSTS[2:], []]):
        saved(ingest, {"items": posts, "page": number}, name=f"in/{number}.json", indent=1)
    corpus = ingest.noting(tmp_path / "in", metadata_columns=["by.name"])
    assert previews(corpus) == TEXTS
    assert ingest.notes.endswith("2.json, which is empty")


def test_a_record_with_a_list_is_no_page(ingest, tmp_path):
    posts = [{"body": text, "comments": [{"text": "Yes"}, {"text": "No"}]} for text in TEXTS]
    assert previews(ingest(saved(ingest, *posts))) == TEXTS
    assert (
        previews(ingest.noting(saved(ingest, *posts), text_column="comments.text", stop_words=None))
        == ["Yes", "No"] * 3
    )
    for number, post in enumerate(posts):
        saved(ingest, post, name=f"in/{number}.json")
    assert previews(ingest.noting(tmp_path / "in")) == TEXTS
    answers = [{"answer": text, "n": 1, "entities": [{"text": "Paris"}]} for text in TEXTS]
    ingest.refuses(saved(ingest, *answers), "among 'answer', .* such as 'entities.text'")


TAGS = {"hashtags": [{"text": "flood"}]}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"text": "Rivers rise", "entities": TAGS}, "Rivers rise"),
        ({"id": 1, "message": "Rivers rise", "entities": TAGS}, "Rivers rise"),
        ({"tokens": ["Rivers", "rise"], **TAGS}, "Rivers rise"),
    ],
)
def test_a_record_keeps_its_own_text_however_few_they_are(record, expected, ingest, tmp_path):
    saved(ingest, record, name="in/a.json")
    for source in (
        tmp_path / "in",
        saved(ingest, [record]),
        saved(ingest, record, record, name="b.json"),
    ):
        assert set(previews(ingest.noting(source))) == {expected}


def test_a_page_with_an_error_is_named(ingest):
    pages = {"message": "Page 1 of 2", "results": POSTS}, {"message": "Too many requests"}
    assert previews(ingest.noting(saved(ingest, *pages))) == TEXTS
    assert "skipped a value without the list 'results'" in ingest.notes


def test_a_wrapper_with_a_text_of_its_own_gets_a_warning(ingest):
    path = saved(ingest, {"description": "All my posts from the last ten years", "posts": POSTS})
    assert previews(ingest.noting(path)) == TEXTS
    assert "--text-column description" in ingest.notes
    assert ingest(path, text_column="description").n_documents == 1


def test_other_lists_of_texts_are_named(ingest):
    page = {"data": POSTS, "includes": {"users": [{"description": "Birds and bees"}]}}
    assert previews(ingest.noting(saved(ingest, page))) == TEXTS
    assert "skipped ['includes.users']" in ingest.notes
    path = saved(ingest, {"train": POSTS[:2], "test": POSTS[2:]})
    ingest.refuses(path, "has the lists 'train', 'test'")
    assert previews(ingest(path, text_column="test.text")) == TEXTS[2:]


def test_a_dotted_name_leads_into_records_and_through_lists(ingest):
    hits = {
        "hits": {"total": 3, "hits": [{"_index": "a", "_score": 2, "_source": p} for p in POSTS]}
    }
    ingest.refuses(path := saved(ingest, hits), "such as '_source.text'")
    assert previews(ingest(path, text_column="_source.text")) == TEXTS
    chats = {"chats": {"list": [{"messages": POSTS[:1]}, {"messages": POSTS[1:]}]}}
    assert previews(ingest(saved(ingest, chats), text_column="chats.list.messages.text")) == TEXTS


def test_a_text_in_pieces(ingest):
    styled = {"text": ["Bring a ", {"type": "bold", "text": "rake"}, "!"]}
    parted = {"text": [{"text": "One"}, {"text": "Two"}]}
    assert previews(ingest(saved(ingest, {"messages": [styled, parted]}))) == [
        "Bring a rake!",
        "One\n\nTwo",
    ]
    index = {"hunt": [1], "Owls": [0, 3], "voles.": [2]}
    works = [{"title": "Dusk", "abstract_inverted_index": index}]
    works += [{"title": "Dawn", "abstract_inverted_index": None}]
    assert previews(ingest(saved(ingest, {"results": works}))) == [
        "Dusk\n\nOwls hunt voles. Owls",
        "Dawn",
    ]
