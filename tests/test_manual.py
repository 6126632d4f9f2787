"""Runs the programs that the manual shows, and follows its links.

A Python block whose first line is `# file: NAME` is saved. Each `$` line of a console block is then
run, and must print the lines that follow it, if there are any.
"""

import re
import shlex

import pytest

from tests import support

PAGES = sorted([*support.ROOT.glob("*.md"), *support.ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_PROGRAMS = [p for p in PAGES if "\n# file: " in p.read_text() or p.name == "slurm.md"]


def page_name(page):
    return page.name


@pytest.mark.parametrize("page", WITH_PROGRAMS, ids=page_name)
def test_programs_print_what_the_page_shows(page, tmp_path):
    commands = 0
    for language, text in BLOCK.findall(page.read_text()):
        if named := re.match(r"# file: (\S+)", text):
            (tmp_path / named[1]).write_text(text)
        elif language == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                outcome = support.run(shlex.split(command), cwd=tmp_path)
                assert outcome.status == (24 if "deadlock" in shown else 0), outcome.stderr
                assert not shown or outcome.stdout + outcome.stderr == shown
                commands += 1
    assert commands


def test_no_python_example_goes_untried():
    unnamed = [
        page.name
        for page in PAGES
        for language, text in BLOCK.findall(page.read_text())
        if language == "python" and not text.startswith("# file: ")
    ]
    # tests/cli/test_notebook.py and tests/teams run these, which need a kernel or a parallel h5py.
    assert set(unnamed) == {"notebooks.md", "teams.md"} and unnamed.count("teams.md") == 1


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
