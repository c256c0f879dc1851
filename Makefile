PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Three workers on two cores, because some tests spend much of their time waiting.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Only the modules in use are compiled, once, on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint test test-all

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/icuflow demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test: lint
	$(PYTEST) -m "not slow"

test-all: lint
	$(PYTEST)
