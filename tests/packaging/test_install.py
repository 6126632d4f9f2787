"""Installs pypilot as a user would, away from the checkout. Needs a package index."""

import ctypes.util
import json
import os
import shutil
import sys
import zipfile

import pytest

from tests import support

pytestmark = pytest.mark.long

INSTALLED_AS = {"pypilot": "pypilot", "apps": "pypilot_apps"}


def succeed(*command, cwd, **variables):
    # Neither the checkout nor its environment may be within reach.
    path = os.pathsep.join(folder for folder in os.get_exec_path() if folder != str(support.BIN))
    variables |= {"PATH": path, "PYTHONPATH": ""}
    outcome = support.run(command, cwd=cwd, env=variables, deadline=600)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that no build reads or leaves files in the checkout."""
    folder = tmp_path_factory.mktemp("source")
    for name in INSTALLED_AS:
        skipped = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(support.ROOT / name, folder / name, ignore=skipped)
    for file in support.ROOT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # By way of the source archive, as for a release.
    succeed(sys.executable, "-m", "build", "--outdir", folder, source, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture
def wheel_url(wheel):
    return wheel.as_uri()


@pytest.fixture
def git_url(source):
    support.need(shutil.which("git"), "git is not installed")
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    succeed("git", "init", cwd=source)
    succeed("git", "add", ".", cwd=source)
    succeed("git", *settings, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=source)
    # pip 23 refuses `name @ URL` with no host.
    return source.as_uri().replace("file://", "git+file://localhost", 1)


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {
        f"{package}/{file.relative_to(source / folder)}"
        for folder, package in INSTALLED_AS.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    assert {"pypilot/py.typed", "pypilot_apps/py.typed"} <= held
    viewer = {name.rpartition(".")[2] for name in held if name.startswith("pypilot/_trace/")}
    assert {"html", "css", "js"} <= viewer


@pytest.mark.parametrize("origin", ["wheel_url", "git_url"])
def test_bang_runs_without_mpi_and_then_with_the_mpich_extra(origin, request, tmp_path):
    url = request.getfixturevalue(origin)
    commands = tmp_path / "a venv" / "bin"
    succeed(sys.executable, "-m", "venv", "--without-pip", commands.parent, cwd=tmp_path)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        commands / "python",
        "install",
        "--no-compile",
    ]
    bang = [commands / "bang", "sample.csv", 1, 2, 3, 4, 5, "--json"]

    succeed(*install, f"pypilot @ {url}", cwd=tmp_path)
    # A machine's own MPI cannot be uninstalled, but it can be hidden.
    hidden = {"MPI4PY_LIBMPI": str(tmp_path / "none")} if ctypes.util.find_library("mpi") else {}
    doctor = support.run([commands / "pypilot", "doctor"], cwd=tmp_path, env=hidden)
    assert "no MPI library can be loaded" in doctor.stdout
    succeed(bang[0], "--make-sample", "sample.csv", "--records", 5000, cwd=tmp_path, **hidden)
    answers = [json.loads(succeed(*bang, cwd=tmp_path, **hidden))]

    succeed(*install, f"pypilot[mpich] @ {url}", cwd=tmp_path)
    for launcher in ([commands / "mpiexec", "-n", 3], [commands / "pypilot", "run", "-n", 4]):
        answers.append(json.loads(succeed(*launcher, *bang, cwd=tmp_path)))

    assert [answer.pop("processes") for answer in answers] == [1, 3, 4]
    assert all(answer.pop("seconds") for answer in answers)
    assert 5000 in answers[0].values()
    assert answers[0] == answers[1] == answers[2]
