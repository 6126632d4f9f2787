from itertools import pairwise
from xml.etree import ElementTree

import pytest

from pypilot._base.units import format_size
from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.render.summary import render_summary
from tests.trace.browser import CUT_LABELS, OVERFLOWING_NAMES
from tests.trace.story import Story, circle, slow_worker, wide_ring

COMPUTING, READING, WRITING, DIMMED = "#d3dae1", "#e69f00", "#0072b2", "#e9edf0"
MAIN, A, B, C = range(4)


@pytest.fixture
def viewer(show, tmp_path):
    return show(slow_worker(tmp_path / "pilot.trace"))


def test_a_run_opens_whole_and_a_click_shows_a_calls_source(viewer):
    assert viewer.texts("#labels span") == ["MAIN", "A", "B", "C"]
    assert "B takes 90% of the critical path" in viewer.text("#verdict")
    assert viewer.ask("timeline.arrows.length") == 6
    colours = [viewer.colour(*where) for where in [(B, 30), (MAIN, 50), (A, 17.5)]]
    assert colours == [COMPUTING, READING, WRITING]

    viewer.page.mouse.click(*viewer.point(MAIN, 50))
    assert viewer.text("#details-heading h2") == "MAIN: gather on 'results'"
    assert viewer.text("#details figcaption") == "story.py:21"
    assert viewer.text("#details .current") == 'results.gather("%d")'
    assert "1700 | 9700 | 1700" in viewer.text("#details")
    assert viewer.is_in_sight("#details dl")
    viewer.page.locator("#details .link").last.click()
    assert viewer.text("#details-heading h2") == "B: write on 'from_B'"


def test_the_mouse_zooms_about_the_pointer_and_pans(viewer):
    mouse = viewer.page.mouse
    x, y = viewer.point(B, 30)
    mouse.move(x, y)
    mouse.wheel(0, -360)
    viewer.page.locator("#span", has_not_text="100 ms").wait_for()
    start, end = viewer.view()
    assert end - start < 50
    assert viewer.point(B, 30)[0] == pytest.approx(x, abs=2)

    mouse.down()
    mouse.move(x - 100, y, steps=2)
    mouse.up()
    assert viewer.point(B, 30)[0] == pytest.approx(x - 100, abs=2)

    mouse.move(*viewer.point(B, 32))
    viewer.page.keyboard.down("Shift")
    mouse.down()
    mouse.move(*viewer.point(B, 36), steps=2)
    mouse.up()
    assert viewer.view() == pytest.approx([32, 36], abs=0.1)


def test_the_keyboard_zooms_pans_and_selects(viewer):
    press = viewer.page.keyboard.press
    whole = viewer.view()
    press("+")
    start, end = viewer.view()
    assert whole[0] < start < end < whole[1]
    press("ArrowRight")
    assert viewer.view()[0] > start
    press("0")
    assert viewer.view() == whole
    for key, title in [
        ("n", "MAIN: broadcast on 'jobs'"),
        ("ArrowDown", "A: read on 'to_A'"),
        ("n", "A: write on 'from_A'"),
    ]:
        press(key)
        assert viewer.text("#details-heading h2") == title
    press("f")
    assert viewer.view() == pytest.approx([16.5, 18.5])


def test_search_and_filters_narrow_the_timeline(viewer):
    page = viewer.page
    page.keyboard.press("/")
    page.keyboard.type("9700\n")
    assert viewer.text("#matches") == "2 matches"
    assert [viewer.colour(MAIN, 50), viewer.colour(A, 3)] == [READING, DIMMED]
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    assert (viewer.text("#matches"), page.input_value("#search")) == ("2 matches", "9700")
    assert viewer.text("#details-heading h2") == "B: write on 'from_B'"
    for title in ("MAIN: gather on 'results'", "B: write on 'from_B'"):
        page.keyboard.press("m")
        assert viewer.text("#details-heading h2") == title
    page.fill("#search", "HALF")
    page.keyboard.press("Enter")
    assert viewer.text("#details .text") == "half way"
    assert viewer.colour(MAIN, 50) == DIMMED
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    assert viewer.colour(MAIN, 50) == READING

    page.locator("#diagram .process", has_text="C").click()
    assert viewer.texts("#labels span") == ["MAIN", "C"]
    assert viewer.ask("timeline.arrows.length") == 2
    page.click("#focus")
    page.uncheck("[name=messages]")
    page.uncheck("[name=reading]")
    assert viewer.ask("timeline.arrows.length") == 0
    assert viewer.colour(MAIN, 50) == DIMMED


def test_each_finding_leads_to_its_place(viewer):
    for tab, title in [
        ("Critical path", "B: computing"),
        ("Waits", "MAIN: gather on 'results'"),
        ("Channels", "Channel 'to_A'"),
        ("Notes", "B: note at 50.00 ms"),
    ]:
        viewer.page.get_by_role("tab", name=tab).click()
        viewer.page.locator("#findings table").last.locator("tr[tabindex]").first.click()
        assert viewer.text("#details-heading h2") == title


def test_a_deadlock_opens_on_its_cycle(show, tmp_path):
    viewer = show(circle(tmp_path / "pilot.trace"))
    assert viewer.text("#verdict h2") == "Deadlock: A, B and C wait for one another in a circle."
    assert viewer.texts("#labels .culprit span") == ["A", "B", "C"]
    assert viewer.texts("#diagram .process.culprit title") == ["A", "B", "C"]
    assert viewer.text("#details .current") == 'ba.read("%d")'
    start, end = viewer.view()
    assert start < 1 < 4 < end < 10


def test_a_deadlocks_advice_keeps_its_code_on_the_page_and_in_the_summary(show, tmp_path):
    advice = "Likely fix: let each read while it is writing:\n  with out.writing():\n      read()"
    waits = "  A in write()\n    waits for B to read\nThey wait in a cycle: A -> B -> A."
    folder = circle(tmp_path / "pilot.trace", f"pypilot: deadlock\n{waits}\n{advice}")
    assert show(folder).text("#verdict .advice") == advice
    assert f"story.py:14\n{advice}\n\n" in render_summary(findings(analyse(folder)))


def test_sizes_read_as_they_do_in_a_terminal(viewer):
    sizes = [0, 999, 1000, 1023, 1024, 11_800, 1_023_000, 1_048_575, 5 * 2**30, 2**52]
    assert viewer.ask(f"{sizes}.map(formatSize)") == list(map(format_size, sizes))


def test_a_culprit_among_many_comes_first_and_the_rest_are_folded(show, tmp_path):
    workers = [f"W{number}" for number in range(1, 40)]
    channels = {f"from {name}": (name, "MAIN") for name in workers}
    bundles = {"all": ("gatherer", "MAIN", list(channels))}
    story = Story(tmp_path / "pilot.trace", ["MAIN", *workers], channels, bundles)
    story.call("MAIN", "gather", "all", 1)
    story.deadlock(500, {"MAIN": ["W30"]})
    viewer = show(story.end(**dict.fromkeys(workers, 5)))
    assert viewer.texts("#labels span")[:3] == ["W30", "MAIN", "W1"]
    assert viewer.texts("#diagram .process title") == ["MAIN", "W1", "W2", "W3", "W30"]
    viewer.page.locator("#diagram text", has_text="35 more like these").click()
    assert len(viewer.texts("#diagram .process title")) == 40


def test_a_crowded_trace_is_summed_up_until_zoomed(show, tmp_path):
    story = Story(tmp_path / "pilot.trace", ["MAIN", "W"], {"down": ("MAIN", "W")})
    for number in range(3000):
        story.call("MAIN", "write", "down", number, number + 0.5, value=f"<{number}>")
        story.call("W", "read", "down", number, number + 0.9)
    viewer = show(story.end(MAIN=3000, W=3000))
    assert "of 3,000 messages drawn" in viewer.text("#density")
    for name in ("messages", "path"):
        viewer.page.uncheck(f"[name={name}]")
    # The colours rise from the bottom of a bar, and the probe is a fifth of the way up.
    assert [viewer.colour(process, 1500) for process in (MAIN, A)] == [WRITING, READING]
    viewer.page.uncheck("[name=reading]")
    assert viewer.colour(A, 1500) == DIMMED
    viewer.page.check("[name=reading]")
    viewer.page.fill("#search", "<1234>")
    viewer.page.keyboard.press("Enter")
    start, end = viewer.view()
    assert start < 1234 < end < start + 20
    assert viewer.colour(MAIN, 1234.25) == WRITING


def test_the_programs_text_stays_text_in_the_page_and_the_saved_svg(show, tmp_path):
    markup = "</script><u id=x>&lt;{{data}}\x01"
    story = Story(tmp_path / "pilot.trace", ["MAIN", markup], {markup: ("MAIN", markup)})
    story.call("MAIN", "write", markup, 1, 5, value=markup)
    story.remark("note", "MAIN", 6, markup)
    story.remark("failed", markup, 8, markup)
    viewer = show(story.end())
    assert viewer.texts("#labels .culprit span") == viewer.texts("#details .text") == [markup]
    viewer.page.mouse.click(*viewer.point(MAIN, 3))
    assert markup in viewer.texts("#details code")
    for tab in viewer.page.get_by_role("tab").all():
        tab.click()
        assert viewer.page.locator("#x").count() == 0

    with viewer.page.expect_download() as download:
        viewer.page.click("#save-svg")
    picture = ElementTree.parse(download.value.path()).getroot()
    assert picture.tag == "{http://www.w3.org/2000/svg}svg"
    assert markup.replace("\x01", "\ufffd") in picture.itertext()


def test_a_serial_run_with_no_calls_opens(show, tmp_path):
    viewer = show(Story(tmp_path / "pilot.trace", ["MAIN"], {}).end(MAIN=10))
    for key in ("n", "ArrowDown", "f", "+"):
        viewer.page.keyboard.press(key)
    assert viewer.text("#details-heading h2") == "MAIN: computing"
    assert "This run has no channels." in viewer.texts("#diagram text")


def test_a_long_deadlock_fits_a_small_screen_and_says_what_it_leaves_out(show, tmp_path):
    viewer = show(wide_ring(tmp_path / "pilot.trace"))
    assert viewer.is_in_sight("#details dl")
    assert viewer.is_in_sight("#details .source")
    assert (len(viewer.texts("#verdict li code")), viewer.text(".more")) == (4, "Show 4 more")
    viewer.page.click(".more")
    assert len(viewer.texts("#verdict li code")) == 8
    assert viewer.texts("#labels .culprit span")[-1] == "worker 14"
    assert viewer.ask(CUT_LABELS) == viewer.ask(OVERFLOWING_NAMES) == []
    drawn = "".join(viewer.texts("#diagram text"))
    assert "a_very_long_process_name_for_spectral_fitting_07" in drawn
    assert all(f"ring {n}" in drawn and f"back {n}" in drawn for n in range(8))
    viewer.page.keyboard.press("m")
    assert viewer.text("#details-heading h2") == "worker 14: read on 'ring 6'"


def test_each_of_many_lines_has_its_own_place_on_a_box(show, tmp_path):
    workers = [f"W{number}" for number in range(15)]
    channels = {f"to {name}": ("MAIN", name) for name in workers}
    bundles = {"all": ("broadcaster", "MAIN", list(channels))}
    channels |= {f"from {name}": (name, "MAIN") for name in workers}
    viewer = show(Story(tmp_path / "pilot.trace", ["MAIN", *workers], channels, bundles).end())
    ends = "layOutDiagram(timeline.trace, []).lines.flatMap((l) => l.ends.map((e) => [e.x, e.y]))"
    points = sorted(viewer.ask(ends))
    assert len(points) == 2 * 31
    assert all(x != after_x or after - y > 8 for (x, y), (after_x, after) in pairwise(points))


def test_the_finding_about_passing_messages_leads_to_a_message(show, tmp_path):
    story = Story(tmp_path / "pilot.trace", ["MAIN", "W"], {"down": ("MAIN", "W")})
    story.call("MAIN", "write", "down", 10, 90, size=10**9)
    story.call("W", "read", "down", 0, 95, size=10**9)
    viewer = show(story.end(MAIN=91, W=100))
    viewer.page.get_by_text("Passing messages takes 85% of the critical path").click()
    assert viewer.text("#details-heading h2") == "W: read on 'down'"


def test_the_theme_follows_the_system_until_it_is_switched(viewer):
    viewer.page.emulate_media(color_scheme="dark")
    viewer.page.locator("html.dark").wait_for()
    assert viewer.colour(B, 30) == "#46515d"
    assert viewer.page.locator("#diagram svg > rect").get_attribute("fill") == "#1a2128"
    viewer.page.click("#theme")
    assert viewer.colour(B, 30) == COMPUTING
