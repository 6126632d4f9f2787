"""Installs pypilot as a user would, away from the checkout. Needs a package index."""

import ctypes.util
import json
import os
import shutil
import sys
import sysconfig
import tarfile
import zipfile

import pytest

from tests import support

pytestmark = pytest.mark.long

INSTALLED_AS = {"pypilot": "pypilot", "apps": "pypilot_apps"}
COMPILED = sysconfig.get_config_var("EXT_SUFFIX")


def succeed(*command, cwd, **variables):
    # Neither the checkout nor its environment may be within reach.
    path = os.pathsep.join(folder for folder in os.get_exec_path() if folder != str(support.BIN))
    # Optimising would take most of the time, and shows nothing about packaging.
    variables |= {"PATH": path, "PYTHONPATH": "", "PYPILOT_PLAIN": "", "CFLAGS": "-O0"}
    outcome = support.run(command, cwd=cwd, env=variables, deadline=600)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that no build reads or leaves files in the checkout."""
    folder = tmp_path_factory.mktemp("source")
    for name in INSTALLED_AS:
        skipped = shutil.ignore_patterns("__pycache__", ".*", "*.so")
        shutil.copytree(support.ROOT / name, folder / name, ignore=skipped)
    for file in support.ROOT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="module")
def files(source):
    """Where each file of the packages belongs in an installation."""
    return {
        f"{package}/{file.relative_to(source / folder)}"
        for folder, package in INSTALLED_AS.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }


@pytest.fixture(scope="module")
def compiled(files):
    """The modules that a C compiler must make: from a .pyx, or from a .py that has a .pxd."""
    stems = {name.rpartition(".")[0] for name in files}
    wanted = {s for s in stems if f"{s}.pyx" in files or {f"{s}.py", f"{s}.pxd"} <= files}
    return {stem + COMPILED for stem in wanted}


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    support.need(shutil.which("cc"), "there is no C compiler")
    folder = tmp_path_factory.mktemp("dist")
    # By way of the source archive, as for a release.
    succeed(sys.executable, "-m", "build", "--outdir", folder, source, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture
def wheel_url(wheel):
    return wheel.as_uri()


@pytest.fixture(scope="module")
def git_url(source):
    support.need(shutil.which("git"), "git is not installed")
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    succeed("git", "init", cwd=source)
    succeed("git", "add", ".", cwd=source)
    succeed("git", *settings, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=source)
    # pip 23 refuses `name @ URL` with no host.
    return source.as_uri().replace("file://", "git+file://localhost", 1)


def test_the_source_archive_holds_every_source_and_no_generated_code(wheel, files):
    with tarfile.open(next(wheel.parent.glob("*.tar.gz"))) as archive:
        held = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert {name.removeprefix("pypilot_") for name in files} | {"setup.py"} <= held
    assert not [name for name in held if name.startswith("build/") or name.endswith(".so")]


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(wheel, files, compiled):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name for name in held if not name.endswith("/")} == files | compiled
    assert {"pypilot/py.typed", "pypilot_apps/py.typed"} <= held
    viewer = {name.rpartition(".")[2] for name in held if name.startswith("pypilot/_trace/")}
    assert {"html", "css", "js"} <= viewer


@pytest.mark.parametrize(
    ("origin", "has_compiler"), [("wheel_url", True), ("git_url", True), ("git_url", False)]
)
def test_bang_runs_without_mpi_and_then_with_the_mpich_extra(
    origin, has_compiler, compiled, request, tmp_path
):
    support.need(shutil.which("cc") or not has_compiler, "there is no C compiler")
    url = request.getfixturevalue(origin)
    commands = tmp_path / "a venv" / "bin"
    succeed(sys.executable, "-m", "venv", "--without-pip", commands.parent, cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", commands / "python"]
    install = [*pip, "install", "--no-compile"]
    bang = [commands / "bang", "sample.csv", 1, 2, 3, 4, 5, "--json"]

    succeed(*install, f"pypilot @ {url}", cwd=tmp_path, **({} if has_compiler else {"CC": "false"}))
    [packages] = commands.parent.glob("lib/*/site-packages")
    installed = {str(path.relative_to(packages)) for path in packages.glob("pypilot*/**/*.so")}
    assert installed == (compiled if has_compiler else set())

    # A machine's own MPI cannot be uninstalled, but it can be hidden.
    hidden = {"MPI4PY_LIBMPI": str(tmp_path / "none")} if ctypes.util.find_library("mpi") else {}
    doctor = support.run([commands / "pypilot", "doctor"], cwd=tmp_path, env=hidden)
    assert "no MPI library can be loaded" in doctor.stdout
    succeed(bang[0], "--make-sample", "sample.csv", "--records", 5000, cwd=tmp_path, **hidden)
    answers = [json.loads(succeed(*bang, cwd=tmp_path, **hidden))]

    # pip finds pypilot installed, and adds only the extra.
    succeed(*install, "pypilot[mpich]", cwd=tmp_path)
    for launcher in ([commands / "mpiexec", "-n", 3], [commands / "pypilot", "run", "-n", 4]):
        answers.append(json.loads(succeed(*launcher, *bang, cwd=tmp_path)))

    assert [answer.pop("processes") for answer in answers] == [1, 3, 4]
    assert all(answer.pop("seconds") for answer in answers)
    assert 5000 in answers[0].values()
    assert answers[0] == answers[1] == answers[2]
