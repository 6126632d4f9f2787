"""Drives the viewer in headless Chromium."""

import shutil

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")

CUT_LABELS = """[...document.querySelectorAll("#labels span")]
    .filter((label) => label.scrollWidth > label.clientWidth).map((label) => label.textContent)"""
OVERFLOWING_NAMES = """[...document.querySelectorAll("#diagram .process text")]
    .filter((text) => text.getBBox().width > text.parentNode.querySelector("rect").getBBox().width)
    .map((text) => text.textContent)"""
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Viewer:
    """An open page. `problems` gathers console messages, exceptions and network requests."""

    def __init__(self, page, path):
        self.page = page
        self.problems = []
        address = path.as_uri()
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("request", lambda asked: asked.url == address or self.problems.append(asked.url))
        page.goto(address)
        self.ask("null")

    def ask(self, expression):
        """Evaluate an expression over `timeline`, once all that is pending has been drawn."""
        return self.page.evaluate(
            f"async () => {{ const timeline = await viewer; await {NEXT_FRAME}; "
            f"return {expression}; }}"
        )

    def view(self):
        """The span of time in view, in milliseconds."""
        return self.ask("[timeline.state.from / 1e6, timeline.state.to / 1e6]")

    def point(self, process, moment):
        """Where on the page a process's bar is, at a time in milliseconds."""
        x, y = self._on_canvas(process, moment)
        box = self.page.locator("#canvas").bounding_box()
        return box["x"] + x, box["y"] + y

    def colour(self, process, moment):
        x, y = self._on_canvas(process, moment)
        pixel = self.ask(f"[...timeline.canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data]")
        return "#{:02x}{:02x}{:02x}".format(*pixel)

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def is_in_sight(self, selector):
        """Whether all of the element shows, with no scrolling of the page or of a panel."""
        return self.page.locator(selector).evaluate(
            """(node) => new Promise((done) =>
                new IntersectionObserver(([seen]) => done(seen.intersectionRatio > 0.99))
                    .observe(node))"""
        )

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def _on_canvas(self, process, moment):
        place = f"[f.x({moment * 1e6}), f.top({process}) + 0.8 * f.barHeight]"
        return self.ask(f"((f) => {place})(timeline.frame())")
