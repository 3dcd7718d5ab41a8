PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint

install: $(INSTALLED)

# torch goes first, so that nothing else picks its build.
$(INSTALLED): pyproject.toml constraints.txt .python-version
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION)."))' 2>/dev/null || \
		{ echo 'hpc_ner needs Python $(PYTHON_VERSION): get it with `uv python install $(PYTHON_VERSION)`, or run `make PYTHON=/path/to/it`.' >&2; exit 1; }
	@test ! -d .venv || test -d .venv/lib/python$(PYTHON_VERSION) || \
		{ echo '.venv has another Python than $(PYTHON_VERSION). Remove it, and make builds a new one.' >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m hpc_ner.submit grid demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
