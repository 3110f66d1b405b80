"""Nothing in the report leads nowhere, misleads, or loses the reader's place. In Chromium."""

import re

import numpy as np
import pytest
from helpers.models import word_names
from helpers.pages import assert_readable, content_of, drawn, drawn_pairs
from playwright.sync_api import expect

import dask_apm

pytestmark = pytest.mark.slow

# For each word of a topic: its strong edges, and for each whether it looks bare and what it shows.
WALK = """([topic, words]) => words.map((word) => {
    const show = () => {
        history.replaceState(null, "", `#${new URLSearchParams({ topic, word })}`);
        dispatchEvent(new PopStateEvent("popstate"));
        return [...document.querySelectorAll("#selection .chip")];
    };
    return show().map((_, at) => {
        const chip = show()[at];
        const ends = [...chip.querySelectorAll("bdi")].map((end) => end.textContent);
        chip.click();
        const panel = document.getElementById("selection");
        return [ends, chip.classList.contains("bare"), panel.querySelectorAll(".document").length,
            panel.querySelector("code")?.textContent];
    });
})"""


@pytest.mark.parametrize("is_full", [False, True])
def test_every_edge_leads_to_documents_or_says_how_to_get_them(visit, prose, monkeypatch, is_full):
    model, corpus, path = prose
    if is_full:
        monkeypatch.setattr("dask_apm.report.page.passages.MOST_EDGES", 6)
        page = visit(model, corpus=corpus, n_edges=2)
    else:
        page = visit(path)
    words = list(dict.fromkeys(model.graph(0).word))[:4]
    offered = [edge for edges in page.evaluate(WALK, [0, words]) for edge in edges]
    assert {is_bare for _, is_bare, *_ in offered} == {False, is_full}
    for _, is_bare, n_documents, call in offered:
        assert n_documents == 0 if is_bare else n_documents >= 2
        assert not is_bare or len(eval(call, {"model": model, "corpus": corpus}))


def test_a_passage_marks_both_words_as_they_are_written(visit, prose, forms):
    model, _, path = prose
    page, written = visit(path), {word: form for form, word in forms.items()}
    edges = model.graph(sign="positive")
    edges = edges[edges.word.isin(written) | edges.neighbor.isin(written)]
    edges = edges.drop_duplicates(["word", "neighbor"])
    assert set(written) <= {*edges.word, *edges.neighbor}
    for edge in edges.itertuples():
        page.goto(f"{path.as_uri()}#topic={edge.topic}&from={edge.word}&to={edge.neighbor}")
        expect(page.locator("#selection h3")).to_have_text(
            f"{edge.word} and {edge.neighbor} attract"
        )
        for document in page.locator("#selection .document").all():
            marks = set(document.locator("mark").all_text_contents())
            assert marks == {written.get(word, word) for word in (edge.word, edge.neighbor)}
    expect(page.locator("#holdings")).to_contain_text("excerpts of their text")


@pytest.mark.parametrize("preview", [True, False])
def test_without_the_passage_a_document_says_why_it_was_chosen(visit, prose, tmp_path, preview):
    model, corpus, _ = prose
    edge = (
        model.graph(sign="positive").query("word.str.len() < 4 and neighbor.str.len() < 4").iloc[0]
    )
    texts = ["And so on. " * 30 + f"{edge.word} {edge.neighbor} {text}" for text in ("w0", "w1")]
    texts += list(corpus.counts.preview[:200].values)
    short = dask_apm.ingest(
        ["And so on. " * 30 + text for text in texts],
        tmp_path / "c",
        preview=preview,
        boilerplate="keep",
    )
    page = visit(model, f"topic={edge.topic}&from={edge.word}&to={edge.neighbor}", corpus=short)
    first = page.locator("#selection .document").first
    row = short.to_scipy()[[int(first.locator(".source bdi").inner_text())]].toarray()[0]
    for word in (edge.word, edge.neighbor):
        n = row[short.words.index(word)]
        expect(first.locator(".reason")).to_contain_text(f"“{word}” {'once' if n == 1 else n}")
    expect(first).to_contain_text("the first 200 characters" if preview else "Commonest words")


@pytest.mark.parametrize("most_edges", [60_000, 1000])
def test_a_words_edges_are_those_of_the_library(visit, monkeypatch, most_edges):
    monkeypatch.setattr("dask_apm.report.page.content.MOST_EDGES", most_edges)
    random = np.random.default_rng(0)
    edges = np.triu(random.normal(0, 0.02, (3, 80, 80)) * (random.random((3, 80, 80)) < 0.3), 1)
    nodes = random.normal(-2, 1, (3, 80))
    model = dask_apm.from_parameters(nodes, edges + edges.swapaxes(1, 2), model="apm")
    page, n_listed = visit(model, n_edges=3), 0
    for word in map(str, range(10, 13)):
        page.fill("#search", word)
        for place in range(3):
            entry = page.locator("#overview .topic").nth(place)
            topic, said = int(entry.get_attribute("id")[6:]), entry.inner_text()
            entry.click()
            pairs = page.locator("#selection .chip bdi").all_text_contents()
            if not pairs:
                assert "attracts" not in said
                expect(page.locator("#selection code")).to_contain_text("model.neighbors")
                continue
            strong = model.neighbors(word, 8, topic=topic, sign="both").neighbor
            assert [end for end in pairs if end != word] == list(strong)
            assert said.endswith(
                f"attracts {', '.join(model.neighbors(word, 3, topic=topic).neighbor)}"
            )
            assert word in set(drawn(page, "words").label)
            assert_readable(page)
            n_listed += 1
    assert 0 < n_listed <= 9
    assert (n_listed == 9) == (most_edges > 1000)


def test_the_search_splits_and_folds_as_the_corpus_did(visit, prose, forms):
    model, _, path = prose
    page = visit(path)
    others = {"STRASSE": "strasse", "ΚΟΣΜΟΣ": "κόσμοσ", "etats unis": "états_unis", " W3": "w3"}
    for typed, word in (forms | others | {"health-care": "health_care", "w12/zz": "w12"}).items():
        page.fill("#search", typed)
        expect(page.locator("#overview > .quiet bdi")).to_have_text(word)
    ordered = model.dataset.share.sel(word="w12").to_pandas().sort_values(ascending=False).index
    assert page.locator("#overview b").all_text_contents() == [f"Topic {n}" for n in ordered]
    expect(page.locator("#overview")).to_contain_text("is not in the model")
    page.fill("#search", "w1")
    expect(page.locator("#overview")).not_to_contain_text("is not in the model")
    page.fill("#search", "(q")
    expect(page.locator("#overview")).to_contain_text("None of the model's 40 words")
    page.fill("#search", "")
    expect(page.locator("#overview .topic")).to_have_count(3)


def test_the_search_finds_forms_and_pairs_and_says_what_it_shows(visit, ample_counts, tmp_path):
    words = ["battery", "cheval", "œuvre", "didn't make", *word_names(40)[4:]]
    texts = [" ".join(np.repeat(words, row)) for row in ample_counts] + ["batteries chevaux"] * 5
    options = {"clean": True, "lemmas": "en,fr", "boilerplate": "keep", "phrases": False}
    corpus = dask_apm.ingest(texts, tmp_path / "c", **options)
    model = dask_apm.fit(corpus, 3, penalty=0.01, progress=False)
    page, forms = visit(model), {"batteries": "battery", "Chevaux": "cheval", "oeuvre": "œuvre"}
    for typed, word in (forms | {"doesn’t make": "not_make"}).items():
        page.fill("#search", typed)
        expect(page.locator("#instead")).to_have_text(f"“{typed}” is counted as “{word}”.")
    page.fill("#search", "batt")
    expect(page.locator("#instead")).to_have_text("“batt” is not in the model. Shown is “battery”.")
    edge = model.graph(sign="positive").iloc[0]
    page.fill("#search", f"{edge.neighbor} {edge.word}")
    page.click(f"#pair-{edge.topic}")
    expect(page.locator("#selection h3")).to_have_text(f"{edge.word} and {edge.neighbor} attract")


def test_words_that_several_documents_share_are_quoted_once(visit, prose, tmp_path):
    edges, filler = prose[0].graph(sign="positive"), "And so on. " * 30
    edge = edges.query("word.str.len() < 4 and neighbor.str.len() < 4").iloc[0]
    texts = [f"{edge.word} {edge.neighbor} {filler} {f'{edge.word} ' * n}" for n in (1, 2, 3)]
    corpus = dask_apm.ingest(texts, tmp_path / "c", boilerplate="keep", preview="all")
    view = f"topic={edge.topic}&from={edge.word}&to={edge.neighbor}"
    documents = visit(prose[0], view, corpus=corpus).locator("#selection .document")
    expect(documents).to_have_count(1)
    expect(documents).to_contain_text(re.compile(r"also in \d, \d\."))


def test_a_word_without_an_edge_leads_to_passages(visit, prose):
    model, _, path = prose
    page, linked = visit(path), model.graph(sign="both")[["word", "neighbor"]].to_numpy()
    lone = set(model.dataset.word.values) - set(linked.ravel())
    assert lone
    for word in sorted(lone)[:5]:
        page.fill("#search", word)
        page.press("#search", "Enter")
        expect(page.locator("#selection h3")).to_have_text(word)
        expect(page.locator("#selection .document mark").first).to_be_visible()


def test_the_address_keeps_the_whole_view_and_back_works(visit, news):
    page = visit(news[-1])

    def view():
        controls = [
            page.input_value(control) for control in ("#search", "#count", "#sign :checked")
        ]
        texts = [page.inner_text(panel) for panel in ("#overview", "#heading", "#selection")]
        return controls, texts, drawn(page, "words").x.to_numpy()

    def assert_shows(expected):
        page.wait_for_timeout(50)
        *texts, places = view()
        assert texts == list(expected[:2])
        np.testing.assert_allclose(places, expected[2], atol=4)

    page.click("#topic-0")
    page.check("[value=attract]")
    page.fill("#count", "2")
    page.fill("#search", "w1")
    page.click("#zoom-in")
    earlier = view()
    page.locator("#listed .chip").first.click()
    later = view()
    page.reload()
    page.locator("h2").wait_for()
    assert_shows(later)
    page.go_back()
    assert_shows(earlier)
    for _ in range(2):
        page.go_back()
    expect(page.locator("h2")).to_have_text("All topics")
    page.goto(f"{news[-1].as_uri()}#topic=1&word=absent&edges=-1&view=0_x&from=w1&column=no")
    assert_readable(page)


def test_the_keyboard_reaches_an_edge_soon_and_keeps_its_place(visit):
    edges = np.diag(np.linspace(0.01, 0.1, 19), 1)
    nodes = np.random.default_rng(0).normal(size=(10, 20))
    page = visit(dask_apm.from_parameters(nodes, [edges + edges.T] * 10, model="apm"), n_edges=4)

    def after(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.evaluate("document.activeElement.id")

    topic = after("Tab", "Tab", "ArrowDown", "ArrowDown", "Enter")
    expect(page.locator("h2")).to_contain_text(f"Topic {topic[6:]}:")
    assert any(after("Tab").startswith("edge-") for _ in range(6))
    edge = after("ArrowRight")
    assert after("Enter") == edge
    expect(page.locator(f"#{edge}")).to_have_attribute("aria-current", "true")
    assert after("Tab") == "close"
    assert after("Enter") == edge

    page.locator("#leading .row").first.press("Enter")
    page.locator("#selection .chip").first.press("Enter")  # The panel that it was in gives way.
    assert after() == "selection"
    expect(page.locator("#selection h3")).to_contain_text("attract")


def test_typical_documents_show_the_picture(visit, prose):
    model, corpus, path = prose
    counts, words = corpus.to_scipy(), np.array(corpus.words)
    page, weights = visit(path), model.dataset.weights.values
    for topic in range(3):
        page.click(f"#topic-{topic}")
        rows = list(map(int, page.locator("#selection .source bdi").all_text_contents()))
        assert len(rows) == 5
        assert (weights[rows].argmax(axis=1) == topic).all()
        for row in rows:
            held = set(words[counts[[row]].indices])
            assert sum(set(pair) <= held for pair in drawn_pairs(page)) >= 2
        assert all(
            document.locator("mark").count() > 1
            for document in page.locator("#selection .document").all()
        )


def test_on_a_phone_the_graph_is_in_view_and_a_tap_reads_the_chart(visit, news):
    page, timeline = visit(news[-1], width=360, height=640), content_of(news[-1])["timeline"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.tap("#card-2")
    assert 0 < page.locator("#graph").bounding_box()["y"] < 340
    page.select_option("#picker", "1")
    assert 0 < page.locator("#graph").bounding_box()["y"] < 340
    page.tap("#timeline")
    period, percent = re.match(r"(\S+): ([\d.]+)%", page.inner_text("#reading")).groups()
    place = timeline["period"].index(period)
    assert 20 < place < 45
    assert float(percent) == pytest.approx(100 * timeline["prevalence"][1][place], abs=0.6)


def test_the_chart_stays_for_another_topic_and_the_selection_for_the_slider(visit, news):
    page = visit(news[-1], "topic=0", 1366, 700)
    page.locator("#time").evaluate("(chart) => chart.scrollIntoView({ block: 'center' })")
    top = page.locator("#timeline").bounding_box()["y"]
    for chooser in ("#topic-1", "#key-2", "#all-topics"):
        page.click(chooser)
        assert page.locator("#timeline").bounding_box()["y"] == pytest.approx(top, abs=2)

    page.click("#card-0")
    page.locator("#listed .chip").last.click()
    chosen = page.inner_text("#selection")
    page.press("#count", "Home")
    assert page.inner_text("#selection") == chosen
    assert (drawn(page, "edges").halo == "#ffe28a").sum() == 1
