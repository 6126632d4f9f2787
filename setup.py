"""Builds the compiled modules. Each has a plain Python form, so a failure is only a warning.

A `.pyx` file is compiled as it is. A `.py` file is compiled if a `.pxd` beside it gives its types.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGES = {"pypilot": "pypilot", "apps": "pypilot_apps"}
DIRECTIVES = {
    "language_level": 3,
    # Annotations are for mypy. As C types they would refuse subclasses.
    "annotation_typing": False,
}


def extensions() -> list[Extension]:
    found = []
    for folder, package in PACKAGES.items():
        typed = (path.with_suffix(".py") for path in Path(folder).rglob("*.pxd"))
        for path in sorted({*Path(folder).rglob("*.pyx"), *filter(Path.exists, typed)}):
            name = ".".join([package, *path.with_suffix("").parts[1:]])
            found.append(Extension(name, [str(path)]))
    return found


modules = cythonize(extensions(), compiler_directives=DIRECTIVES, build_dir="build/cython")
for module in modules:
    module.optional = True
setup(ext_modules=modules, options={"build_ext": {"parallel": os.cpu_count()}})
