# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml $(wildcard setup.py fastfs/_*/*.pyx fastfs/_kernels/*.pxd)

.PHONY: demo test test-checked test-generic lint bench asv

demo: $(VENV)/.has-base
	$(BIN)/python examples/demo.py

# Tests and lint share one install, as each would build the extensions again.
test: $(VENV)/.has-test,lint
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto $(ARGS)

# A copy gets the checked build, so that the checkout's own stays fast.
test-checked:
	rm -rf build/checked && mkdir -p build/checked
	git ls-files | tar -cf - -T - | tar -xf - -C build/checked
	FASTFS_BOUNDSCHECK=1 NUMBA_BOUNDSCHECK=1 FASTFS_DATA=$(abspath $(or $(FASTFS_DATA),../shared/data)) $(MAKE) -C build/checked test

test-generic:
	NUMBA_CPU_NAME=generic $(MAKE) test

lint: $(VENV)/.has-test,lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.has-bench
	$(BIN)/python asv_bench/compare.py $(ARGS)

asv: $(VENV)/.has-bench
	cd asv_bench && $(abspath $(BIN))/asv machine --yes && $(abspath $(BIN))/asv $(or $(ARGS),run --python=same)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(if $(filter base,$*),,[$*])"
	touch $@
