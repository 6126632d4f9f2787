import pytest

from pypilot._trace.render.page import render_page
from tests import support
from tests.trace.browser import CHROMIUM, Viewer


@pytest.fixture(scope="package")
def browser():
    support.need(CHROMIUM, "the viewer's tests need Chromium on PATH (apt-get install chromium)")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM)
        yield chromium.new_context(viewport={"width": 1366, "height": 680}, offline=True)
        chromium.close()


@pytest.fixture
def show(browser, tmp_path):
    """Open a trace in the browser. The test fails if the page logs, throws or fetches anything."""
    viewers = []

    def show(folder):
        path = tmp_path / "page.html"
        path.write_text(render_page(folder), encoding="utf-8")
        viewers.append(Viewer(browser.new_page(), path))
        return viewers[-1]

    yield show
    for viewer in viewers:
        viewer.ask("null")
        viewer.page.close()
        # Chromium remarks on the tests' own reading of pixels.
        assert [text for text in viewer.problems if "willReadFrequently" not in text] == []
