PYTHON ?= python3
VENV := .venv
BIN = $(VENV)/bin
UV := .uv/bin/uv
# Three workers on two cores, because some tests spend much of their time waiting.
PYTEST = $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Only the modules in use are compiled, once, on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint quick test test-lowest pins tables

install: $(VENV)/installed

# Any Python can run uv, which then finds or fetches the one that .python-version names.
$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet --constraint constraints.txt uv

$(VENV)/installed: pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)
	$(UV) pip install --quiet --python $(VENV) --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/icuflow demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

quick: lint
	$(PYTEST) -m "not slow"

test: lint
	$(PYTEST)

test-lowest: VENV := .venv-lowest
test-lowest: | $(UV)
	$(UV) venv --quiet --clear $(VENV)
	$(UV) pip compile --quiet pyproject.toml --extra ray --no-deps --resolution lowest-direct \
		--output-file $(VENV)/lowest.txt
	$(UV) pip install --quiet --python $(VENV) --constraint $(VENV)/lowest.txt --editable ".[dev]"
	$(PYTEST) -m "not slow"

pins: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --extra dev --upgrade --no-annotate \
		--custom-compile-command "make pins" --output-file constraints.txt

tables: install
	$(BIN)/python -m tests.manual_tables > docs/tables.md
