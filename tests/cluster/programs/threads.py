"""Prints OpenMP's variable and BLAS's threads: of this rank, or with `farm` of a local child."""

import importlib
import os
import sys

import threadpoolctl

import pypilot as pi


def threads():
    importlib.import_module("numpy")
    return f"{os.environ['OMP_NUM_THREADS']},{threadpoolctl.threadpool_info()[0]['num_threads']}\n"


if "script" in sys.argv:
    os.environ["OMP_NUM_THREADS"] = "1"
if "farm" in sys.argv:
    with pi.Farm(workers=2) as farm:
        sys.stdout.write(farm.submit(threads).result())
else:
    sys.stdout.write(threads())
