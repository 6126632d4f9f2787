"""The page at 1366 x 680, the size that the `show` fixture gives it."""

import pytest

from tests.trace.story import Story, queue_readers

NAMES = ["MAIN", *(f"worker {number}" for number in range(1, 8))]
BROKEN_WORDS = """[...document.querySelectorAll("#findings td .name")].flatMap((name) => {
    const range = document.createRange();
    range.selectNodeContents(name.firstChild);
    return range.getClientRects().length > 1 ? [name.textContent] : [];
})"""
# Notes the right edge of each label, and then looks for a wait's arrow that runs through one.
COVERED_LABELS = """(() => {
    const context = timeline.canvas.getContext("2d");
    const labels = [];
    context.fillText = (text, x, y) =>
        labels.push({ text, x, y, right: x + context.measureText(text).width });
    timeline.draw();
    const frame = timeline.frame();
    const crosses = ({ x, y, right }, arrow) => {
        const [y1, y2] = [arrow.process, arrow.peer].map((p) => frame.top(p) + frame.barHeight / 2);
        return arrow.x > x && arrow.x < right && (y - 1 - y1) * (y - 1 - y2) < 30;
    };
    const arrows = waitArrows(frame);
    const covered = labels.filter((label) => arrows.some((arrow) => crosses(label, arrow)));
    return [labels.length > 0, arrows.length > 0, covered.map(({ text }) => text)];
})()"""


def stuck(folder, writers):
    """Each worker reads from its writer late in the run, and MAIN has finished."""
    channels = {f"input of {r}": (w, r) for w, r in zip(writers, NAMES[1:], strict=True)}
    story = Story(folder, NAMES, channels)
    for start, (name, (_, reader)) in enumerate(channels.items()):
        story.call(reader, "read", name, 700 + 20 * start)
    story.deadlock(1000, {reader: [writer] for writer, reader in channels.values()})
    return story.end(MAIN=1)


@pytest.mark.parametrize("writers", [NAMES[:-1], ["MAIN"] * 7], ids=["line", "star"])
def test_eight_processes_fit(show, tmp_path, writers):
    viewer = show(stuck(tmp_path / "pilot.trace", writers))
    assert viewer.is_in_sight("#diagram svg")
    viewer.page.get_by_role("tab", name="Waits").click()
    assert "sum" in viewer.text("#findings .hint") and "waited for" in viewer.texts("#findings th")
    assert viewer.texts("#findings .name")[:2] == ["worker 1", "MAIN"]
    assert not viewer.ask(BROKEN_WORDS)
    viewer.page.click("#zoom-all")
    assert viewer.ask(COVERED_LABELS) == [True, True, []]


def test_search_finds_a_processs_exception(show, tmp_path):
    story = Story(tmp_path / "pilot.trace", ["MAIN", "W"], {})
    story.remark("failed", "W", 5, "KeyError: 'Wavelength'")
    viewer = show(story.end())
    viewer.page.keyboard.press("Escape")
    viewer.page.fill("#search", "wavelength")
    viewer.page.press("#search", "Enter")
    assert viewer.text("#matches") == "1 match"
    assert viewer.ask("timeline.state.selection") == {"type": "failure", "index": 0}


def test_a_slow_reader_leads_the_page(show, tmp_path):
    viewer = show(queue_readers(tmp_path / "pilot.trace"))
    assert viewer.text("#verdict .link").startswith("B is 4 times slower")
    viewer.page.get_by_role("tab", name="Queues").click()
    assert viewer.texts("#findings td")[:4] == ["B", "2", "", "80 ms"]
