# Each target sets up what it needs in .venv. To choose the Python: make test PYTHON=python3.15
# The version in .python-version comes first, since the sentence encoder runs on no other. The second try is from outside
# the checkout, where pyenv does not insist on that version.
PYTHON ?= python$(shell cat .python-version) python3 python python3.15
PROBE := import sys; sys.exit(1) if sys.version_info < (3, 14) else print(sys.executable)
FOUND := $(shell for name in $(PYTHON); do \
	"$$name" -c '$(PROBE)' || (cd / && "$$name" -c '$(PROBE)') && break; done 2>/dev/null)
VENV := .venv/$(shell "$(FOUND)" -c 'import sys; print(sys.implementation.cache_tag)' 2>/dev/null).stamp

BIN := .venv/bin
PIP := $(BIN)/python -m pip
EVERYTHING := --editable ".[server,cluster,embeddings,neural]" --group dev

# Many images set this. Each of the tests' processes would then spend most of a second compiling the package's source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format constraints

demo: .venv/base.stamp
	$(BIN)/recblend demo

test: .venv/dev.stamp
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev.stamp
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Pins the latest releases that pyproject.toml allows. A new environment keeps out whatever else .venv holds.
constraints: $(VENV)
	$(BIN)/python -m venv --clear .venv/latest
	.venv/latest/bin/python -m pip install --quiet --no-compile $(EVERYTHING)
	.venv/latest/bin/python -m pip list --format freeze --exclude-editable --exclude pip > constraints.txt
	rm -r .venv/latest

# An environment of another Python is replaced.
$(VENV):
	@test -n "$(FOUND)" || { echo "recblend needs Python 3.14 or newer. Name one: make PYTHON=/path/to/python" >&2; exit 1; }
	"$(FOUND)" -m venv --clear .venv
	@touch $@

.venv/base.stamp: pyproject.toml constraints.txt $(VENV)
	$(PIP) install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt $(VENV)
	$(PIP) install --quiet --constraint constraints.txt $(EVERYTHING)
	@touch $@ .venv/base.stamp
