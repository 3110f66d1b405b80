"""One whole visit to the report in Firefox. Playwright drives only its own build of that."""

import shutil
import socket
from xml.etree import ElementTree

import pandas as pd
import pytest
from helpers.pages import MARKUP, pairs_of
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from matplotlib.image import imread

PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PROGRAM, reason="needs firefox on the PATH")]


@pytest.fixture
def firefox(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    prefs = {"network.dns.disabled": True, "browser.download.alwaysOpenPanel": False}
    prefs |= {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    options = {"gecko_log": str(tmp_path / "log"), "prefs": prefs}
    browser = Marionette("127.0.0.1", port, bin=PROGRAM, headless=True, **options)
    try:
        browser.start_session()
        browser.timeout.implicit = 20
        browser.set_window_rect(width=1366, height=768)
        yield browser
    finally:
        browser.cleanup()


def test_a_whole_visit(firefox, news, prose, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def run(script):
        return firefox.execute_script(script, sandbox=None)

    def wait_for(selector, text):
        Wait(firefox).until(
            lambda _: text in find(selector).text, message=f"{selector} lacks {text}"
        )

    def saved(button, name):
        button.click()
        Wait(firefox).until(
            lambda _: (tmp_path / name).exists() and (tmp_path / name).stat().st_size
        )
        Wait(firefox).until(lambda _: not list(tmp_path.glob("*.part")))
        return tmp_path / name

    def in_dialog(text):
        return firefox.find_element(By.XPATH, f"//dialog//button[text()='{text}']")

    model, *_, path = news
    firefox.navigate(path.as_uri())
    wait_for("h1", MARKUP)
    run("window.faults = []; addEventListener('error', (error) => faults.push(error.message))")
    find("#timeline").click()
    wait_for("#reading", "% · Topic")

    find("#card-0").click()
    label, x, y = run(
        """const word = document.querySelector("#graph .word text");
        const { x, y, width, height } = word.getBoundingClientRect();
        return [word.textContent, Math.round(x + width / 2), Math.round(y + height / 2)];"""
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

    name = f"topic-{edge.topic}"
    svg = ElementTree.parse(saved(find(f"#svg-{name}"), f"{name}.svg"))
    assert edge.word in {node.text for node in svg.iter()}
    assert imread(saved(find(f"#png-{name}"), f"{name}.png"))[..., :3].min() < 0.2
    find(f"#table-{name}-edges").click()
    table = pd.read_csv(saved(in_dialog("CSV"), f"{name}-edges.csv"))
    assert pairs_of(table) == pairs_of(model.graph(edge.topic, sign="both"))
    in_dialog("Copy").click()
    wait_for("#said", "Copied")
    in_dialog("Close").click()
    assert run("return [faults, document.images.length]") == [[], 0]

    firefox.navigate(f"{prose[-1].as_uri()}#topic=0")
    find("#selection .excerpt").click()
    wait_for("dialog .whole", prose[1].documents(find("dialog h3").text).text[0])
