"""Builds the compiled modules. Each has a plain Python form, so a failure is only a warning.

A `.pyx` file is compiled as it is, and stands in for a `.py` file of its name. Any other `.py` file
is compiled if a `.pxd` beside it gives its types.
"""

import os
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGES = {"pypilot": "pypilot", "apps": "pypilot_apps"}
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
DIRECTIVES = {
    "language_level": 3,
    # Annotations are for mypy. As C types they would refuse subclasses.
    "annotation_typing": False,
    "auto_pickle": False,
}
# These build in half the time of Python's own -O3 -g, and run no slower. CFLAGS replaces them.
FLAGS = [] if "CFLAGS" in os.environ else ["-O2", "-g0"]


def extensions() -> list[Extension]:
    found = []
    for folder, package in PACKAGES.items():
        typed = [path.with_suffix(".py") for path in Path(folder).rglob("*.pxd")]
        sources = {path.with_suffix(""): path for path in typed if path.exists()}
        sources |= {path.with_suffix(""): path for path in Path(folder).rglob("*.pyx")}
        for stem, path in sorted(sources.items()):
            name = ".".join([package, *stem.parts[1:]])
            found.append(Extension(name, [str(path)], extra_compile_args=FLAGS))
    return found


class AllOrNothing(build_ext):
    """Compiled modules call one another's C functions, so some without the rest would not load.

    Nor may one from an earlier build stay, since Python would prefer it to the newer source.
    """

    def run(self) -> None:
        self.built: set[Path] = set()
        super().run()
        if len(self.built) < len(self.extensions):
            # With --inplace, these are the copies beside the sources.
            for module in self.extensions:
                Path(self.get_ext_fullpath(module.name)).unlink(missing_ok=True)

    def build_extension(self, module: Extension) -> None:
        super().build_extension(module)
        self.built.add(Path(self.get_ext_fullpath(module.name)))

    def build_extensions(self) -> None:
        super().build_extensions()
        if len(self.built) < len(self.extensions):
            self.built.clear()
        for output in set(Path(self.build_lib).rglob(f"*{SUFFIX}")) - self.built:
            output.unlink()


def include_path() -> list[str]:
    """Cython seeks a `.pxd` by its module's name, and the apps' folder has another name."""
    root = Path("build/cython/include")
    shutil.rmtree(root, ignore_errors=True)
    for path in Path("apps").rglob("*.pxd"):
        copy = root / PACKAGES["apps"] / path.relative_to("apps")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
    return [".", str(root)]


# Cython's worker processes may import this file.
if __name__ == "__main__":
    modules = cythonize(
        extensions(),
        compiler_directives=DIRECTIVES,
        build_dir="build/cython",
        include_path=include_path(),
        nthreads=os.cpu_count(),
    )
    for module in modules:
        module.optional = True
    setup(
        ext_modules=modules,
        cmdclass={"build_ext": AllOrNothing},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
