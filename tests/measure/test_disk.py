"""The disk limit's view of a command whose descriptors keep changing."""

import os
import subprocess

from pypilot._measure.disk import DiskUse, output_being_written


def test_a_descriptor_that_moves_or_closes_is_no_new_data(tmp_path):
    (tmp_path / "log").write_bytes(bytes(1000))
    with (tmp_path / "stdout").open("wb") as stdout:
        script = "while :; do : >> log; : 3>> log; done"
        shell = subprocess.Popen(["sh", "-c", script], cwd=tmp_path, stdout=stdout, stderr=stdout)
    try:
        for _ in range(1500):
            assert DiskUse([], []).measure([shell.pid]) == 0
            assert output_being_written([str(tmp_path / "other")], [shell.pid]) is None
    finally:
        shell.kill()
        shell.wait()


def test_a_file_counts_though_it_has_been_deleted(tmp_path):
    use = DiskUse([], [])
    before = use.measure([os.getpid()])
    with (tmp_path / "scratch").open("wb", buffering=0) as scratch:
        (tmp_path / "scratch").unlink()
        scratch.write(bytes(100_000))
        assert use.measure([os.getpid()]) >= before + 100_000
