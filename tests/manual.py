"""Runs the programs that a page of a manual shows.

A Python block whose first line is `# file: NAME` is saved. Each `$` line of a console block is then
run, and must print the lines that follow it, if there are any.
"""

import re
import shlex

from tests import support

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def pages_in(root):
    return sorted([*root.glob("*.md"), *root.glob("docs/**/*.md")])


def has_programs(page):
    return "\n# file: " in page.read_text() or page.name == "slurm.md"


def run_page(page, folder, skipped=()):
    """Run the page's commands on the working tree, except those that name a `skipped` program."""
    commands = 0
    for language, text in BLOCK.findall(page.read_text()):
        if named := re.match(r"# file: (\S+)", text):
            (folder / named[1]).write_text(text)
        elif language == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                commands += 1
                if set(skipped).isdisjoint(words := shlex.split(command)):
                    outcome = support.run(words, cwd=folder)
                    printed = outcome.stdout + outcome.stderr
                    assert outcome.status == (24 if "deadlock" in shown else 0), printed
                    assert not shown or printed == shown, f"{command} printed:\n{printed}"
    assert commands
