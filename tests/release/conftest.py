"""The releases, taken from the repository's history and run beside the working tree.

Each writes its files afresh for each test, under this Python: a journal knows a function by its
bytecode, so a stored one would hold for one version of Python only.
"""

import io
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

from tests import support

RELEASES = {"first_release": "b2eb6d4", "last_release": "84237ec"}
PROGRAMS = Path(__file__).with_name("programs")


class Version:
    """Runs Python programs and commands with one version of pypilot."""

    def __init__(self, root, **env):
        self.root, self._env = root, env
        project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
        self.entry_points = project["scripts"]

    def python(self, *words, status=0, **options):
        outcome = support.run([sys.executable, *words], env=self._env, **options)
        assert outcome.status == status, outcome.stderr
        return outcome

    def command(self, name, *words, **options):
        module, function = self.entry_points[name].split(":")
        return self.python("-c", f"import {module} as m; m.{function}()", *words, **options)


@pytest.fixture(scope="session")
def head():
    return Version(support.ROOT)


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return unpacked(RELEASES["first_release"], tmp_path_factory)


@pytest.fixture(scope="session")
def last_release(tmp_path_factory):
    return unpacked(RELEASES["last_release"], tmp_path_factory)


@pytest.fixture(scope="session", params=RELEASES, ids=RELEASES.get)
def release(request):
    return request.getfixturevalue(request.param)


def unpacked(commit, tmp_path_factory):
    wanted = ["pypilot", "apps", "examples", "docs", "README.md", "pyproject.toml"]
    command = ["git", "-C", support.ROOT, "archive", commit, *wanted]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        pytest.skip(f"commit {commit} is not in this checkout; try `git fetch --unshallow`")
    root = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(root, filter="data")
    (root / "apps").rename(root / "pypilot_apps")
    version = Version(root, PYTHONPATH=str(root))
    where = "import pypilot, pypilot_apps; print(pypilot.__file__, pypilot_apps.__file__)"
    assert version.python("-c", where, cwd=root.parent).stdout.count(str(root)) == 2
    return version
