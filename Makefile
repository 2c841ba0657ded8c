PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-wine lint generate benchmark install

demo: $(VENV)/.installed
	$(BIN)/python examples/demo/run.py

# The tests start hundreds of processes, which may not be allowed to cache bytecode.
test: $(VENV)/.installed-test
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -n auto --dist worksteal -ra $(PYTEST_ARGS)

# What differs most on Windows: crashes, hangs, process trees, paths, and files that are held open.
test-wine:
	bash scripts/wine.sh -m pytest -p no:cacheprovider -ra -m 'not slow' tests/windows $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

generate: $(VENV)/.installed
	$(BIN)/python scripts/generate.py

benchmark: $(VENV)/.installed-test
	$(BIN)/python benchmarks/run.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.installed

# Both extras in one run of pip.
install: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[test,dev]"
	touch $(VENV)/.installed $(VENV)/.installed-test $(VENV)/.installed-dev
