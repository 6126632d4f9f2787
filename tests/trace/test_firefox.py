"""The page in Firefox. Playwright cannot drive Debian's build, so Mozilla's own client does."""

import socket

import pytest

from pypilot._trace.render.page import render_page
from tests import support
from tests.trace.browser import CUT_LABELS, FIREFOX, NEXT_FRAME, OVERFLOWING_NAMES
from tests.trace.story import slow_worker, straggler, wide_ring

pytestmark = pytest.mark.long

ESCAPE, ENTER = "\ue00c", "\ue007"
OFFLINE = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}


class Firefox:
    def __init__(self, client, folder):
        self.client, self._folder = client, folder

    def show(self, story):
        path = self._folder / f"{story.__name__}.html"
        path.write_text(render_page(story(path.with_suffix(".trace"))), encoding="utf-8")
        self.client.navigate(path.as_uri())
        self.ask("addEventListener('error', (event) => (window.problem = event.message))")

    def ask(self, expression):
        script = f"""window.viewer.then(async (timeline) => {{
            await {NEXT_FRAME};
            return [window.problem ?? null, {expression}];
        }}).then(arguments[0], (error) => arguments[0]([String(error), null]))"""
        problem, answer = self.client.execute_async_script(script, sandbox=None)
        assert problem is None
        return answer

    def find(self, selector):
        return self.client.find_element("css selector", selector)

    def press(self, keys):
        self.client.actions.sequence("key", "keyboard").send_keys(keys).perform()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    support.need(FIREFOX, "these tests need Firefox on PATH (apt-get install firefox-esr)")
    from marionette_driver.marionette import Marionette

    folder = tmp_path_factory.mktemp("firefox")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    log = str(folder / "gecko.log")
    client = Marionette(bin=FIREFOX, port=port, headless=True, gecko_log=log, prefs=OFFLINE)
    try:
        client.start_session()
        client.set_window_rect(width=1366, height=768)
        yield Firefox(client, folder)
    finally:
        client.cleanup()


def test_search_keys_and_theme(firefox):
    firefox.show(slow_worker)
    assert firefox.ask("timeline.arrows.length") == 6
    firefox.press(f"/9700{ENTER}{ESCAPE}m")
    assert firefox.find("#matches").text == "2 matches"
    assert firefox.find("#details-heading h2").text == "B: write on 'from_B'"
    firefox.find("#theme").click()
    assert firefox.ask("getComputedStyle(document.body).backgroundColor") == "rgb(17, 22, 27)"


def test_a_deadlocks_names_and_details_fit(firefox):
    firefox.show(wide_ring)
    assert firefox.ask(CUT_LABELS) == firefox.ask(OVERFLOWING_NAMES) == []
    bottom = "document.querySelector('#details .source').getBoundingClientRect().bottom"
    assert firefox.ask(f"{bottom} < innerHeight")


def test_a_farms_tasks(firefox):
    firefox.show(straggler)
    assert firefox.ask("timeline.marks.length") == 3
    firefox.find("#canvas").click()
    firefox.find("#verdict .link").click()
    assert firefox.find("#details-heading h2").text == "fit(sample=2)"
