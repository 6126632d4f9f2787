PYTHON ?= python3
# `make test MPI=openmpi VENV=.venv-openmpi` uses the other wheel. One environment holds one MPI.
MPI ?= mpich
VENV ?= .venv
BIN = $(VENV)/bin
# Many tests spend part of their time asleep, so one more than the cores keeps those busy.
JOBS ?= $(shell expr $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) + 1)
# A marker expression that narrows the tests, such as ONLY=uses_mpi.
ONLY ?=
PYTEST = $(BIN)/python -m pytest -n $(JOBS) --dist worksteal
# pytest's status is 5 if it has no test to run.
NONE_IS_FINE = || [ $$? = 5 ]
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP_FLAGS)
PRINT_BUILD_REQUIREMENTS = import sys, tomllib; \
	print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")
# Without cached bytecode, each of the many processes would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long lint docs bench clean

demo: $(VENV)/.has-files $(VENV)/.compiled
	mkdir -p build
	$(BIN)/bang --make-sample build/sample.csv --records 500000 --overwrite
	$(BIN)/pypilot run -n 4 $(BIN)/bang build/sample.csv 1 2 3 4 5

test: $(VENV)/.has-test $(VENV)/.compiled
	$(PYTEST) -m "not long$(if $(ONLY), and ($(ONLY)))" $(TESTS)

# PyTorch is large, so only a run of all the tests installs it.
test-long: $(VENV)/.has-test $(if $(TESTS),,$(VENV)/.has-test-torch) $(VENV)/.compiled
	$(PYTEST) -m "long and not timed$(if $(ONLY), and ($(ONLY)))" $(TESTS) $(NONE_IS_FINE)
	$(BIN)/python -m pytest -m "timed$(if $(ONLY), and ($(ONLY)))" $(TESTS) $(NONE_IS_FINE)

# mypy knows a package by its folder, so it reaches apps/ through a link with the installed name.
lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typed && ln -sfn ../../apps build/typed/pypilot_apps
	MYPYPATH=build/typed $(BIN)/mypy --strict -p pypilot -p pypilot_apps
	PYTHONPATH=build/typed $(BIN)/lint-imports

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build

bench: $(VENV)/.has-bench $(VENV)/.compiled
	$(BIN)/python -m benchmarks $(BENCH)

clean:
	rm -rf .venv .venv-* build dist *.egg-info .hypothesis .*_cache
	find pypilot apps -name '*.so' -delete
	find . -name __pycache__ -type d -prune -exec rm -rf {} +

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# pip would compile the modules afresh each time, so that is left to the rule for .compiled.
$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -c '$(PRINT_BUILD_REQUIREMENTS)' <pyproject.toml >$(VENV)/build-requirements.txt
	$(INSTALL) --upgrade -r $(VENV)/build-requirements.txt
	CC=false $(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@

# pip finds pypilot installed, and adds only what it depends on.
$(VENV)/.has-%: $(VENV)/.installed
	$(INSTALL) "pypilot[$(MPI),$*]"
	touch $@

# A folder changes when a file leaves it. The modules lie beside their sources, where one that has
# lost its .pxd would hide the .py, so all of this Python's are put there again from build/.
CYTHON := $(shell find pypilot apps -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')
TYPED := $(wildcard $(patsubst %.pxd,%.py,$(filter %.pxd,$(CYTHON))))
FOLDERS := $(shell find pypilot apps -type d ! -name __pycache__)
SUFFIX = $$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')

$(VENV)/.compiled: setup.py $(CYTHON) $(TYPED) $(FOLDERS) $(VENV)/.installed
	find pypilot apps -name "*$(SUFFIX)" -delete
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@
