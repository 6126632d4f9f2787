"""Prints the mean of the walks in a folder: merge.py FOLDER UNITS_FILE."""

import statistics
import sys
from pathlib import Path

folder, units = map(Path, sys.argv[1:])
distances = [int(path.read_text().split()[1]) for path in folder.glob("*.txt")]
print(f"{len(distances)} walks, mean {statistics.mean(distances)} {units.read_text().strip()}")
