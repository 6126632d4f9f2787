"""Builds a program from one line of code for each process."""

PRELUDE = """import os, signal, sys, time
import numpy as np
import pypilot as pi
BIG = np.zeros(10_000)
pilot = pi.configure()
"""


def program(bodies, bundles=""):
    """Return the source and the line of each process. M is MAIN; channel XY leads from X to Y."""
    lines = PRELUDE.splitlines()
    places = {}
    for name, body in bodies.items():
        lines.append(f"def run_{name}(): {body}")
        places["MAIN" if name == "M" else name] = f"program.py:{len(lines)}"
    lines.append("M = pi.MAIN")
    lines += [f"{x} = pilot.process(run_{x}, name='{x}')" for x in bodies if x != "M"]
    lines += [
        f"{x}{y} = pilot.channel({x}, {y}, '{x}{y}')" for x in bodies for y in bodies if x != y
    ]
    lines += [bundles, "with pilot.start(): print(time.time()); run_M()"]
    return "\n".join(lines), places
