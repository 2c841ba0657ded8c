PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint generate benchmark

demo: $(VENV)/.installed
	$(BIN)/python examples/demo/run.py

# The tests start hundreds of processes, which may not be allowed to cache bytecode.
test: $(VENV)/.installed-test
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -n auto --dist worksteal -ra $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

generate: $(VENV)/.installed
	$(BIN)/python scripts/generate.py

benchmark: $(VENV)/.installed-test
	$(BIN)/python benchmarks/run.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
