"""Stands for a simulation: walk.py SEED STEPS FILE."""

import random
import sys
from pathlib import Path

seed, steps, output = sys.argv[1:]
distance = abs(sum(random.Random(int(seed)).choices([-1, 1], k=int(steps))))
Path(output).write_text(f"distance {distance}\n")
