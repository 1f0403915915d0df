# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml $(wildcard setup.py fastfs/_kernels/*.pyx fastfs/_kernels/*.pxd)

.PHONY: demo test lint bench asv

demo: $(VENV)/.has-base
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python asv_bench/compare.py $(ARGS)

asv: $(VENV)/.has-bench
	cd asv_bench && $(abspath $(BIN))/asv machine --yes && $(abspath $(BIN))/asv $(or $(ARGS),run --python=same)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(if $(filter base,$*),,[$*])"
	touch $@
