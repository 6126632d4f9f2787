"""The last release's manual and examples run on the working tree.

Its campaign is in test_stored.py.
"""

import pytest

from tests import manual, support

PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("api", "classic", "debugging", "farm", "formats")),
    *(f"docs/{name}.md" for name in ("from-mpi4py", "measuring", "simulation", "teams")),
    *(f"docs/{name}.md" for name in ("tutorial", "typed")),
    *(f"docs/how-to/{name}.md" for name in ("master-worker", "slurm", "stencil", "sweep")),
    "docs/how-to/testing.md",
]
RESULTS = {
    "conjugate_gradient.py": "the solution peaks at 0.07365",
    "farm_sweep.py": "chaos begins at 3.570\n",
    "heat.py": "mean temperature 0.25576",
    "hello.py": "Hello from worker 2 on ",
    "kmeans.py": "the clusters hold 2749 1924 2009 1849 3486 3555 2605 1823\n",
    "master_worker.py": "17984 primes\n",
    "pipeline.py": "peak at 5 Hz\npeak at 50 Hz\npeak at 120 Hz\n",
    "sample_sort.py": "the deciles are 0.100094 0.200574 0.299813 ",
    "sum.py": "3.33332833333",
}
# The programs that a change breaks on purpose, as pairs of a page or "examples", and a file's name.
BROKEN = []


def test_none_is_left_out_unless_the_changelog_names_it(last_release):
    root = last_release.root
    pages = filter(manual.has_programs, manual.pages_in(root))
    assert {page.relative_to(root).as_posix() for page in pages} == set(PAGES)
    assert {path.name for path in (root / "examples").glob("*.py")} == set(RESULTS)
    for place, name in BROKEN:
        assert name in (RESULTS if place == "examples" else (root / place).read_text())
        assert name in (support.ROOT / "CHANGELOG.md").read_text()


@pytest.mark.long
@pytest.mark.parametrize("page", PAGES)
def test_page(last_release, tmp_path, page):
    skipped = [name for place, name in BROKEN if place == page]
    manual.run_page(last_release.root / page, tmp_path, skipped)


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in RESULTS if ("examples", name) not in BROKEN])
def test_example(last_release, head, tmp_path, name):
    outcome = head.python(last_release.root / "examples" / name, ranks=3, cwd=tmp_path)
    assert RESULTS[name] in outcome.stdout


def test_the_pi_options_are_kept(head, tmp_path):
    program = "import sys, pypilot; pypilot.configure().run(print, sys.argv[1:])"
    words = ["-picheck=3", "mine", "-pisvc=cdjsmt", "-pilog=named"]
    outcome = head.python("-c", program, *words, cwd=tmp_path)
    assert (outcome.stdout, outcome.stderr) == ("['mine']\n", "")
    assert {path.name for path in tmp_path.iterdir()} == {"named.log", "named.trace"}
