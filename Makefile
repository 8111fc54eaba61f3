# Every target sets up what it needs in .venv, from plain Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadgroup

.PHONY: demo test test-slow docs bench

demo: $(VENV)/has-tomoloom
	$(BIN)/tomoloom demo

# The tests run side by side, so the libraries' own thread pools would only spin.
test test-slow: export OMP_NUM_THREADS = 1
test test-slow: export OMP_WAIT_POLICY = PASSIVE
test test-slow: export OPENBLAS_NUM_THREADS = 1
test: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/has-dev
	$(PYTEST) -m slow

docs: $(VENV)/has-dev
	$(BIN)/python docs/generate.py

bench: $(VENV)/has-bench
	$(BIN)/python benchmarks/run.py $(GROUPS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-tomoloom: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*,learn]"
	touch $@
