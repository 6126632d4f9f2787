"""Runs each argument in turn, and prints which files that existed it was about to change."""

import sys

from pypilot._debug.file_changes import watch_files


class Stopped(BaseException):
    pass


def stop(path):
    if path not in made:
        raise Stopped(path)


made = set()
watch_files(made.add, stop)
for statement in sys.argv[1:]:
    try:
        exec(f"import os, pathlib, shutil, tempfile, numpy; {statement}")
        print("-")
    except Stopped as stopped:
        print(stopped.args[0].rpartition("/")[2])
