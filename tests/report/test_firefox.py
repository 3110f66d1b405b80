"""One whole visit to the report in Firefox. Playwright drives only its own build of that."""

import shutil
import socket

import pytest
from helpers.pages import MARKUP
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PROGRAM, reason="needs firefox on the PATH")]


@pytest.fixture
def firefox(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"gecko_log": str(tmp_path / "log"), "prefs": {"network.dns.disabled": True}}
    browser = Marionette("127.0.0.1", port, bin=PROGRAM, headless=True, **options)
    try:
        browser.start_session()
        browser.timeout.implicit = 20
        browser.set_window_rect(width=1366, height=768)
        yield browser
    finally:
        browser.cleanup()


def test_a_whole_visit(firefox, news):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def run(script):
        return firefox.execute_script(script, sandbox=None)

    def wait_for(selector, text):
        Wait(firefox).until(
            lambda _: text in find(selector).text, message=f"{selector} lacks {text}"
        )

    model, *_, path = news
    firefox.navigate(path.as_uri())
    wait_for("h1", MARKUP)
    run("window.faults = []; addEventListener('error', (error) => faults.push(error.message))")
    find("#timeline").click()
    wait_for("#reading", "documents · Topic")

    find("#card-0").click()
    label, x, y = run(
        """const { label, x, y } = Bokeh.documents[0].get_model_by_name("words").data;
        const { left, top } = document.getElementById("graph").getBoundingClientRect();
        return [label[0], Math.round(left + x[0]), Math.round(top + y[0])];"""
    )
    firefox.actions.sequence("pointer", "mouse").pointer_move(x, y).click().perform()
    wait_for("#selection h3", label)

    edge = model.graph(sign="both").iloc[0]
    find("#search").send_keys(edge.word.upper())
    find(f"#topic-{edge.topic}").click()
    find("#selection .chip").send_keys(Keys.ENTER)
    relation = "attract" if edge.strength > 0 else "are less often together than predicted"
    wait_for("#selection h3", f"{edge.word} and {edge.neighbor} {relation}")
    wait_for("#selection .document", MARKUP)
    find("#zoom-in").click()
    Wait(firefox).until(lambda _: "view=1.40" in firefox.get_url())
    firefox.go_back()
    wait_for("#selection h4", "Strong edges")
    assert run("return [faults, document.images.length]") == [[], 0]
