"""The compiled modules do what their plain Python forms do."""

import importlib.machinery
import os
import random
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import pytest

from pypilot._format.filling import Filling
from pypilot._format.lookup import codec_to_read
from pypilot._format.sums import add, adder_for, magnitude_bound
from tests import support
from tests.core import codec_cases

FORMAT = support.ROOT / "pypilot" / "_format"
PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def compiled_codec():
    path = FORMAT / f"codec{importlib.machinery.EXTENSION_SUFFIXES[0]}"
    support.need(path.exists(), "nothing is compiled")
    if os.environ.get("PYPILOT_PLAIN"):
        pytest.skip("a compiled module cannot be loaded beside the plain ones that it calls")
    return path


@pytest.mark.parametrize(
    "seeds", [range(2000), pytest.param(range(2000, 20_000), marks=pytest.mark.long)]
)
def test_the_codecs_give_the_same_bytes_values_and_errors(compiled_codec, seeds):
    carried = sum(1 for _ in codec_cases.compare(codec_cases.codec_class_in(compiled_codec), seeds))
    assert len(seeds) / 2 < carried < len(seeds)


@pytest.mark.parametrize("seed", range(4))
def test_the_compiled_codec_fills_an_array_as_the_general_code_does(compiled_codec, seed):
    chance, kind, filled = random.Random(seed), codec_cases.codec_class_in(compiled_codec), 0
    for _ in range(300):
        code, dtype = chance.choice([("lf", "f8"), ("d", "i4"), ("hu", "u2")])
        length = chance.choice([0, 1, 6, 512, 514, 3000])
        general = codec_to_read(f"%{chance.choice(['^', max(length, 2)])}{code}", (), False, False)
        codec = kind(general.fields, general.note)
        sent = codec_cases.some_array(chance, dtype, general.fields[0].count or length)
        content, separate, _ = codec.encode((sent,))
        other = codec_cases.some_array(chance, chance.choice([dtype, "i8"]), length)
        out = np.zeros_like(chance.choice([sent, sent, other]), order=chance.choice("KC"))
        out.flags.writeable = chance.random() < 0.9
        buffers = codec.fill(content, out) if codec.is_plain_out(out) else None
        if buffers is None:
            assert not out.any()
            continue
        for buffer, part in zip(buffers, separate, strict=True):
            buffer[:] = part
        filling = Filling(general, np.zeros_like(out), "a channel")
        for buffer, part in zip(buffers := filling.buffers(content), separate, strict=True):
            buffer[:] = part
        assert out.tobytes() == filling.finish(content, buffers).tobytes()
        filled += 1
    assert filled > 50


INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_bound_on_magnitudes_is_never_too_low(dtype):
    chance, limits = np.random.default_rng(0), np.iinfo(dtype)
    for bits in range(limits.max.bit_length() + 1):
        low, high = max(-(2**bits), limits.min), 2**bits - 1
        items = chance.integers(low, high, 37, dtype, endpoint=True)
        lone = np.eye(37, dtype=dtype)[bits % 37] * (low or high)
        swapped = items.astype(items.dtype.newbyteorder())
        for array in (items, items[::2], swapped, lone, *np.array([[low], [high]], dtype)):
            largest = max(abs(item) for item in array.tolist())
            assert largest <= magnitude_bound(array) <= 2 * largest + 1


@pytest.mark.parametrize("dtype", [*INTEGERS, "f4", "f8", "c8", "c16"])
def test_a_sum_is_numpys_or_is_left_to_numpy(dtype):
    chance, adder = np.random.default_rng(0), adder_for(np.dtype(dtype))
    is_whole = dtype in INTEGERS
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_whole else (0, 0)
    for count in range(1, 200):
        if is_whole:
            left, right = chance.integers(low // 2, high // 2, (2, count), dtype, endpoint=True)
            edges = np.array([low, high, high // 2 + 1, low // 2, 1, 0], dtype)
            left[at := chance.integers(count)], right[at] = chance.choice(edges, 2)
        else:
            left, right = (chance.normal(size=(2, count)) * (1 + 3j if "c" in dtype else 1)).astype(
                dtype
            )
        fits = not is_whole or low <= int(left[at]) + int(right[at]) <= high
        expected = left + right if adder and fits else right.copy()
        assert add(adder, left, right, right) == bool(adder and fits)
        assert right.tobytes() == expected.tobytes()


def stamped(stamps, seed):
    """Return a record without its two times, or None if its numbers are refused."""
    chance, window = random.Random(seed), bytearray(b"\xff" * 192)
    codes = "".join(chance.choices("qQd", k=chance.randrange(5))).encode()
    choices = [*codec_cases.EDGES, *codec_cases.REALS, True, np.int32(5), np.float32(0.1), "x"]
    values = tuple(chance.choices(choices, k=len(codes) + (chance.random() < 0.1)))
    before = time.perf_counter_ns()
    if not codes:
        stamps.stamp_begin(window, 64, chance.randbytes(chance.randrange(40)), seed)
    else:
        try:
            stamps.stamp_numbers(window, 64, codes, values, seed)
        except Exception:
            return None
    stamps.stamp_end(window, 64, chance.randrange(-4, 9), chance.getrandbits(63))
    began, ended = (int.from_bytes(window[at : at + 8], "little") for at in (64, 120))
    assert before <= began <= ended <= time.perf_counter_ns()
    return window[:64] + window[72:120] + window[128:]


def test_a_trace_has_the_same_records_from_either_form(compiled_codec):
    path = support.ROOT / "pypilot" / "_trace" / "record" / "stamps.py"
    plain, compiled = (
        codec_cases.module_in(path.with_suffix(suffix), "pypilot._trace.record.stamps")
        for suffix in (".py", importlib.machinery.EXTENSION_SUFFIXES[0])
    )
    records = [stamped(plain, seed) for seed in range(3000)]
    assert records == [stamped(compiled, seed) for seed in range(3000)]
    assert 500 < records.count(None) < 2500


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
        "PYPILOT_PLAIN": "0",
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


def test_a_preloaded_profiler_sees_the_compiled_sends(compiled_codec, tmp_path):
    support.need(shutil.which("cc"), "there is no C compiler")
    library = tmp_path / "profiler.so"
    source = PROGRAMS / "profiler.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    command = ["env", f"LD_PRELOAD={library}", sys.executable, PROGRAMS / "profiled.py"]
    variables = {"PYPILOT_PLAIN": "0", "PYPILOT_SHARED_MEMORY": "0"}
    outcome = support.run(command, ranks=2, env=variables)
    assert outcome.status == 0, outcome.stderr
    assert int(outcome.stdout) >= 20


@pytest.mark.long
def test_a_build_leaves_no_module_from_an_earlier_one(tmp_path):
    support.need(shutil.which("cc"), "there is no C compiler")
    shutil.copy(support.ROOT / "setup.py", tmp_path)
    package = tmp_path / "pypilot"
    package.mkdir()
    for name in ("__init__.py", "kept.pyx", "dropped.pyx"):
        (package / name).touch()

    def built(*options):
        command = [sys.executable, "setup.py", "build_ext", *options]
        outcome = support.run(command, cwd=tmp_path, env={"CFLAGS": "-O0"})
        assert outcome.status == 0, outcome.stderr
        return sorted(path.name.partition(".")[0] for path in tmp_path.rglob("*.so"))

    assert built() == ["dropped", "kept"]
    (package / "dropped.pyx").unlink()
    assert built("--inplace") == ["kept", "kept"]
    (package / "kept.pyx").write_text('cdef extern from "absent.h":\n    pass\n')
    assert built("--inplace") == []
