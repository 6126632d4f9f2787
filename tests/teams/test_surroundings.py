"""Teams with what is around them: other libraries, traces and the examples."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.cluster.vq
import scipy.ndimage
import scipy.sparse.linalg

from pypilot._trace.read.files import read_trace
from pypilot._trace.render.page import render_page
from tests import support

HERE = Path(__file__).parent


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_communicator_holds_the_members_in_order_until_the_job_ends(ranks):
    outcome = support.run([sys.executable, HERE / "communicators.py"], ranks=ranks)
    assert (outcome.status, outcome.stdout.split()) == (0, ["True"] * (ranks or 1)), outcome.stderr


def test_a_communicator_needs_a_library(tmp_path):
    missing = {"MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")}
    outcome = support.run([sys.executable, HERE / "communicators.py"], env=missing)
    assert outcome.status == 1 and "communicator() needs an MPI library" in outcome.stderr


@pytest.mark.long
def test_parallel_hdf5_writes_through_a_communicator(tmp_path):
    folder = Path(os.environ.get("PYPILOT_H5PY_ENV", "none"), "bin")
    support.need(folder.is_dir(), "PYPILOT_H5PY_ENV names no environment with parallel h5py")
    python = [folder / "mpiexec", "-n", 4, folder / "python"]
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(support.ROOT)}}
    outcome = support.run([*python, HERE / "communicators.py", "checked.h5"], **options)
    assert (outcome.status, outcome.stdout.split()) == (0, ["True"] * 4), outcome.stderr

    manual = (support.ROOT / "docs/teams.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(import h5py.*?)```", manual, re.DOTALL)[1]
    outcome = support.run([*python, "-c", example], **options)
    assert outcome.status == 0 and (tmp_path / "plate.h5").stat().st_size > 9600, outcome.stderr


def test_a_trace_has_one_call_for_each_member(tmp_path):
    outcome = support.run([sys.executable, HERE / "traced.py", "-pisvc=jc"], ranks=3, cwd=tmp_path)
    assert (outcome.status, sorted(outcome.stdout.split())) == (0, ["21", "None", "None"])
    trace = read_trace(tmp_path / "pilot.trace")
    [team] = trace.graph.bundles
    assert (team.name, team.kind, team.members, trace.warnings) == ("all", "team", (0, 1, 2), [])
    sites = [trace.site_of(call) for call in range(len(trace.calls))]
    assert [(site.call, site.format, site.place.line) for site in sites] == 3 * [
        ("scatter", "grid=(9,), halo=1", 8),
        ("exchange", "grid=(9,), halo=1", 9),
        ("allreduce", '"max"', 10),
        ("shift", "by=1", 11),
        ("reduce", '"+", root=0', 12),
    ]
    assert [site.neighbours for site in sites[:5]] == [None, (1,), None, (1, 2), None]
    assert trace.calls.size[5:10].tolist() == [0, 16, 800_000, 8, 8]
    assert (trace.calls.outcome == 0).all() and render_page(tmp_path / "pilot.trace")
    assert "\tP2\tshift\tall\ttraced.py:11\tby=1\t2.5\n" in (tmp_path / "pilot.log").read_text()


def heat():
    plate, cross = np.ones((31, 31)), np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4
    for _ in range(50):
        plate = scipy.ndimage.convolve(plate, cross, mode="constant")
    return [31, 50], f"mean temperature {plate.mean():.9f},"


def conjugate_gradient():
    laplacian = scipy.sparse.linalg.LaplacianNd((31, 31), boundary_conditions="dirichlet")
    solution = np.linalg.solve(-laplacian.toarray().astype(float), np.full(31**2, 1 / 32**2))
    return [31], f"the solution peaks at {solution.max():.7f}\n"


def kmeans():
    points = np.random.default_rng(1).normal(size=(1001, 2))
    _, nearest = scipy.cluster.vq.kmeans2(points, points[:8].copy(), 10, minit="matrix")
    return [1001, 10], f"the clusters hold {' '.join(map(str, np.bincount(nearest)))}\n"


def sample_sort():
    deciles = np.sort(np.random.default_rng(1).random(10_000))[1000::1000].round(6)
    return [10_000], f"the deciles are {' '.join(map(str, deciles))}\n"


def work_stealing():
    return [8], "8 queens can be placed in 92 ways\n"


def mesh():
    chance = np.random.default_rng(0)
    neighbours = (np.arange(901) + chance.integers(-200, 201, (4, 901))) % 901
    u, changes = chance.random(901), []
    for _ in range(9):
        u, old = np.vstack([u, u[neighbours]]).mean(axis=0), u
        changes.append(abs(u - old).max())
    return [901, 9], f"the largest change fell from {changes[0]:.6f} to {changes[-1]:.6f}\n"


def matrix_product():
    table = np.fromfunction(lambda i, j: (i * j + i) % 7 / 93, (31, 31))
    return [31, 5], f"the norm is {np.linalg.norm(np.linalg.matrix_power(table, 5)):.6e}\n"


def training():
    random = np.random.default_rng(1)
    x = random.normal(size=(101, 9))
    y = np.sin(x.sum(axis=1) / 3)
    first, last = random.normal(size=(9, 9)) / 3, random.normal(size=9) / 3
    for _ in range(40):
        hidden = np.tanh(x @ first)
        error = hidden @ last - y
        first -= 0.02 * np.einsum("n,ni,j,nj->ij", error, x, last, 1 - hidden**2) / 101
        last -= 0.02 * error @ hidden / 101
    return [9, 40, 101], f"the loss is {np.mean(error**2):.6f}\n"


@pytest.mark.long
@pytest.mark.parametrize("ranks", [None, 4])
@pytest.mark.parametrize(
    "answer",
    [heat, conjugate_gradient, kmeans, sample_sort, work_stealing, mesh, matrix_product, training],
)
def test_an_example_gives_the_serial_answer_in_no_more_lines_than_its_twin(answer, ranks):
    arguments, expected = answer()
    example = support.ROOT / "examples" / f"{answer.__name__}.py"
    twin = support.ROOT / "benchmarks" / "peers" / f"{answer.__name__}_mpi4py.py"
    outcome = support.run([sys.executable, example, *arguments], ranks=ranks)
    assert (outcome.status, outcome.stderr) == (0, "") and outcome.stdout.startswith(expected)
    ours, theirs = (list(filter(None, path.read_text().splitlines())) for path in (example, twin))
    assert len(ours) <= len(theirs)
