"""The compiled modules do what their plain Python forms do."""

import importlib.machinery
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import support
from tests.core import codec_cases

FORMAT = support.ROOT / "pypilot" / "_format"
PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def compiled_codec():
    path = FORMAT / f"codec{importlib.machinery.EXTENSION_SUFFIXES[0]}"
    support.need(path.exists(), "nothing is compiled")
    return path


@pytest.mark.parametrize(
    "seeds", [range(2000), pytest.param(range(2000, 20_000), marks=pytest.mark.long)]
)
def test_the_codecs_give_the_same_bytes_values_and_errors(compiled_codec, seeds):
    carried = sum(1 for _ in codec_cases.compare(codec_cases.codec_class_in(compiled_codec), seeds))
    assert len(seeds) / 2 < carried < len(seeds)


@pytest.mark.long
def test_the_compiled_codec_stays_in_its_memory(tmp_path):
    support.need(shutil.which("gcc"), "gcc is not installed")
    source, module = tmp_path / "codec.c", tmp_path / "codec.so"
    cython = [sys.executable, "-m", "cython", "-3", FORMAT / "codec.pyx", "-o", source]
    subprocess.run(cython, check=True, cwd=support.ROOT)
    options = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover", "-shared", "-fPIC"]
    include = sysconfig.get_path("include")
    subprocess.run(["gcc", *options, "-I", include, source, "-o", module], check=True)
    sanitizer = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    variables = {
        "LD_PRELOAD": sanitizer,
        # Python's own allocator would hide an overrun inside its pools.
        "PYTHONMALLOC": "malloc",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYPILOT_PLAIN": "1",
    }
    command = [sys.executable, codec_cases.__file__, module, 3000]
    outcome = support.run(command, env=variables, deadline=300)
    assert outcome.status == 0, outcome.stderr
    assert int(outcome.stdout.removeprefix("refused ")) > 1000


@pytest.mark.parametrize("other", ["plain", "unknown MPI"])
def test_compiled_ranks_and_others_understand_each_other(compiled_codec, other):
    command = [sys.executable, PROGRAMS / "mixed_ranks.py", other]
    outcome = support.run(command, ranks=2, env={"PYPILOT_PLAIN": "0"})
    assert (outcome.status, outcome.stderr) == (0, "")
    expected = {"plain": "plain Python", "unknown MPI": "plain Python where it calls MPI, since"}
    ours, theirs = outcome.stdout.splitlines()
    assert ours == "compiled" and theirs.startswith(expected[other])
