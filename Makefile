# Each target sets up what it needs in .venv. To choose the Python: make test PYTHON=python3.13
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint format constraints

demo: .venv/base.stamp
	$(BIN)/recblend demo

test: .venv/dev.stamp
	$(BIN)/pytest $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev.stamp
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Pins what .venv holds. The marker leaves newer Pythons, for which these releases have no wheels, free to choose.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools \
		| sed 's/$$/; python_version < "3.15"/' > constraints.txt

.venv/pip.stamp:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "recblend needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	@touch $@

.venv/base.stamp: pyproject.toml constraints.txt | .venv/pip.stamp
	$(INSTALL) --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | .venv/pip.stamp
	$(INSTALL) --editable ".[server,cluster,embeddings]" --group dev
	@touch $@ .venv/base.stamp
