"""Runs the programs that the manual shows, and follows its links."""

import re

import pytest

from tests import manual, support
from tests.manual import BLOCK

PAGES = manual.pages_in(support.ROOT)


def page_name(page):
    return page.name


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[] if page.name == "README.md" else pytest.mark.long)
        for page in filter(manual.has_programs, PAGES)
    ],
    ids=page_name,
)
def test_programs_print_what_the_page_shows(page, tmp_path):
    manual.run_page(page, tmp_path)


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
