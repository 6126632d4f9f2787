"""Runs or resumes 100,000 tasks that read one file. Prints the seconds, and MAIN's bytes read."""

import json
import sys
import time

import psutil

import pypilot as pi

PATH = sys.argv[1]


def byte_at(offset):
    with open(PATH, "rb", buffering=0) as file:
        file.seek(offset)
        return file.read(1)[0]


with pi.Farm(journal="resume.db") as farm:
    began, read_before = time.perf_counter(), psutil.Process().io_counters().read_chars
    assert sum(farm.map(byte_at, range(100_000))) == 0
    read = psutil.Process().io_counters().read_chars - read_before
    print(json.dumps([time.perf_counter() - began, read]))
