PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test quick lint benchmark-gpu

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pba-augment needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/pba demo

test: setup
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

quick: lint
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA holds the image sets that docs/benchmarks.md describes.
benchmark-gpu: setup
	$(BIN)/python -m pip install --quiet --editable '.[benchmark]'
	$(BIN)/python scripts/benchmark_gpu.py $(DATA)
