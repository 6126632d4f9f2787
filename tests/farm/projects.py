"""Generates small projects from a seed, and edits them.

A project is a set of units, each a few lines of a module that yield one number and use other units.
So it knows by itself which tasks an edit reaches, without asking the farm.
"""

import random
import textwrap
from dataclasses import dataclass, field

MODULES = ["base", "pkg.core", "model", "late"]
"""Each uses only those before it. The last is imported by no one but a task."""
INPUTS = range(3)

# How each kind of unit is defined, and used. N is its name, K its number, and USES its terms.
KINDS = {
    "constant": ("N = K", "N"),
    "function": ("def N(x):\n    return K + USES", "N(x)"),
    "default": ("def N(x, k=K):\n    return k + USES", "N(x)"),
    "lambda": ("N = {'f': lambda x: K + USES, 'g': abs}", "N['f'](x)"),
    "closure": ("def make_N(k):\n    return lambda x: k + USES\nN = make_N(K)", "N(x)"),
    "class": (
        "class N:\n    k = K\n    def run(self, x):\n        return self.k + USES",
        "N().run(x)",
    ),
    "subclass": (
        "class Base_N:\n    @property\n    def k(self):\n        return K\n"
        "class N(Base_N):\n    @staticmethod\n    def run(x):\n        return N().k + USES",
        "N.run(x)",
    ),
    "dataclass": (
        "@dataclasses.dataclass\nclass Of_N:\n    k: int\n    noise: str = 'NOISE'\nN = Of_N(K)",
        "N.k",
    ),
    "options": ("N = types.SimpleNamespace(k=K, noise='NOISE')", "N.k"),
    "table": ("N = {'k': K, 'noise': 'NOISE'}", "N['k']"),
    "array": ("N = np.full(3, K)", "int(N.sum())"),
    "decorated": (
        "def add_N(f):\n    @functools.wraps(f)\n    def wrapper(x):\n        return K + f(x)\n"
        "    return wrapper\n@add_N\ndef N(x):\n    return USES",
        "N(x)",
    ),
    "vectorized": ("@np.vectorize\ndef N(x):\n    x = int(x)\n    return K + USES", "int(N(x))"),
    "variable": ("def N(x):\n    return int(os.environ['VALUE_N'])", "N(x)"),
    "file": ("def N(x):\n    return int(pathlib.Path('data', 'N' + '.txt').read_text())", "N(x)"),
    "imported file": ("N = int(pathlib.Path('data/N.txt').read_text())", "N"),
    "glob": ("def N(x):\n    return len(glob.glob('data/N/*.in'))", "N(x)"),
    "optional file": (
        "def N(x):\n    return int(os.path.exists(os.path.join('data', 'N')))",
        "N(x)",
    ),
    "cached loader": (
        "@functools.cache\ndef N():\n    with open(os.path.join('data', 'N') + '.txt') as file:\n"
        "        return int(file.read())",
        "N()",
    ),
    "lazy global": (
        "held_N = None\ndef N():\n    global held_N\n    if held_N is None:\n"
        "        held_N = int(np.loadtxt(os.path.join('data', 'N') + '.txt'))\n    return held_N",
        "N()",
    ),
    "child": (
        "def N(x):\n    return int(subprocess.check_output(['cat', 'data/' + str('N') + '.txt']))",
        "N(x)",
    ),
    "scratch": (
        "def N(x):\n    with tempfile.TemporaryDirectory(dir='.') as folder:\n"
        "        path = pathlib.Path(folder, 'own.txt')\n        path.write_text(str(K + USES))\n"
        "        return int(path.read_text())",
        "N(x)",
    ),
    "checkpoint": (
        "def N(x):\n    path = pathlib.Path(f'N-{x}-{os.getpid()}.ckpt')\n"
        "    steps = path.read_text() if path.exists() else ''\n    path.write_text(steps + '.')\n"
        "    return K + USES",
        "N(x)",
    ),
    "distribution": ("N = __import__('scipy.stats').stats.norm(K, 2)", "int(N.mean())"),
    "connection": (
        "db_N = sqlite3.connect(':memory:')\nname_N = f'p{os.getpid()}'\ndef N(x):\n"
        "    assert name_N == f'p{os.getpid()}'\n"
        "    return db_N.execute('SELECT K').fetchone()[0] + USES",
        "N(x)",
    ),
    "setting": ("N = 0", "N"),
}
IN_FILES = {"file", "imported file", "cached loader", "lazy global", "child"}
ONLY_IN_MODULES = {"connection", "setting"}
IMPORTS = """\
import dataclasses, functools, glob, os, pathlib, sqlite3, subprocess, tempfile, types
import numpy as np
"""
SCRIPT = """
def note(name):
    with open("computed.log", "a") as log:
        log.write(name + "\\n")

import json, sys
import pypilot as pi
options = json.loads(sys.argv[1])
if options == "plain":
    print([list(map(task, {inputs})) for task in TASKS])
else:
    with pi.Farm(**options) as farm:
        print([list(farm.map(task, {inputs})) for task in TASKS])
"""


@dataclass
class Unit:
    name: str
    kind: str
    module: str
    uses: list["Unit"]
    number: int
    style: int
    noise: str = "a"
    comments: int = 0
    history: list[int] = field(default_factory=list)

    def reach(self):
        return {self.name}.union(*(unit.reach() for unit in self.uses))

    def term(self, home):
        """Return an expression for its number, and the import that this needs."""
        use, module = KINDS[self.kind][1], self.module
        if module == home:
            return use.replace("N", self.name), ""
        if self.style % 2 and self.kind not in ("setting", "connection"):
            return use.replace("N", self.name), f"from {module} import {self.name}"
        return use.replace("N", f"{module}.{self.name}"), f"import {module}"

    def source(self):
        terms = [unit.term(self.module) for unit in self.uses]
        text = KINDS[self.kind][0].replace("NOISE", self.noise).replace("K", str(self.number))
        text = text.replace("None", "@@").replace("Namespace", "%%").replace("N", self.name)
        text = text.replace("@@", "None").replace("%%", "Namespace")
        text = text.replace("USES", " + ".join([term for term, _ in terms] or ["x"]))
        return "\n".join([*(line for _, line in terms), *["# a comment"] * self.comments, text, ""])


class Project:
    def __init__(self, seed, folder, kinds):
        self.chance, self.folder, self.units = random.Random(seed), folder, []
        self._fresh = iter(range(10, 10**6))
        for index, kind in enumerate(kinds):
            homes = [*MODULES[:3]] + ([] if kind in ONLY_IN_MODULES else ["__main__"])
            self._add(f"u{index}", kind, self.chance.choice(homes))
        self._add("lazy", "function", "late")
        self._add("unused", "function", "late")
        used = [unit for unit in self.units if unit.module != "late"]
        self.chance.shuffle(used)
        self.tasks = [used[n::4] for n in range(3)]
        self.tasks[0].append(self.units[-2])
        self.write()

    def edit(self):
        """Make one edit. Return what it was, and the tasks that it reaches."""
        unit, choice = self.chance.choice(self.units), self.chance.random()
        if choice < 0.1:
            unit.comments += 1
            edit, reaches = "a comment", False
        elif choice < 0.3 and "NOISE" in KINDS[unit.kind][0] and unit.kind != "dataclass":
            unit.noise += "a"
            edit, reaches = "an unused part", False
        else:
            unit.history.append(unit.number)
            unit.number = next(self._fresh)
            edit, reaches = "the number", True
            if unit.kind == "optional file":
                unit.number += (unit.number - unit.history[-1] + 1) % 2
        self.write()
        tasks = [
            f"task{n}"
            for n, units in enumerate(self.tasks)
            if reaches and any(unit.name in used.reach() for used in units)
        ]
        # A file that comes and goes has only two states, and the journal then has both.
        is_known = unit.kind == "optional file" and len(unit.history) > 1
        return f"{edit} of {unit.name}, a {unit.kind} in {unit.module}", [] if is_known else tasks

    def variables(self):
        return {f"VALUE_{u.name}": str(u.number) for u in self.units if u.kind == "variable"}

    def write(self):
        for name in ("data", "pkg"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "pkg/__init__.py").touch()
        for module in [*MODULES, "__main__"]:
            text = IMPORTS + "".join(u.source() for u in self.units if u.module == module)
            if module == "__main__":
                text += self._script()
            name = "script" if module == "__main__" else module.replace(".", "/")
            (self.folder / f"{name}.py").write_text(text)
        for unit in self.units:
            path = self.folder / "data" / unit.name
            if unit.kind in IN_FILES:
                path.with_suffix(".txt").write_text(str(unit.number))
            elif unit.kind == "optional file":
                path.touch() if unit.number % 2 else path.unlink(missing_ok=True)
            elif unit.kind == "glob":
                path.mkdir(exist_ok=True)
                (path / f"{unit.number}.in").touch()

    def _add(self, name, kind, module):
        order = [*MODULES, "__main__"]
        usable = [u for u in self.units if order.index(u.module) <= order.index(module)]
        usable = [unit for unit in usable if unit.module != "late"]
        count = min(len(usable), self.chance.randrange(3)) if "USES" in KINDS[kind][0] else 0
        uses = self.chance.sample(usable, count)
        self.units.append(
            Unit(name, kind, module, uses, next(self._fresh), self.chance.randrange(4))
        )

    def _script(self):
        lines = [
            f"import {unit.module}\n{unit.module}.{unit.name} = {unit.number}"
            for unit in self.units
            if unit.kind == "setting"
        ]
        for number, units in enumerate(self.tasks):
            terms = [(unit, *unit.term("__main__")) for unit in units]
            inside = [line for u, _, line in terms if u.module == "late" or (line and u.style > 2)]
            lines += [line for *_, line in terms if line not in inside]
            body = [
                *inside,
                f"note('task{number}')",
                f"return [{', '.join(t for _, t, _ in terms)}]",
            ]
            lines.append(f"def task{number}(x):\n" + textwrap.indent("\n".join(body), "    "))
        lines.append("TASKS = task0, task1, task2")
        return "\n".join(lines) + SCRIPT.format(inputs=INPUTS)
