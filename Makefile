PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# Only the modules in use are compiled, once, on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint test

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

# Three workers on two cores, because the tests of the UI spend much of their time waiting.
test: lint
	$(BIN)/pytest --numprocesses 3 --dist worksteal
