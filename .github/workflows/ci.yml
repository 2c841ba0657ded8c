name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
        include:
          - python: "3.10"
            constraints: --constraint .ci/oldest.txt
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[test]" ${{ matrix.constraints }}
      - run: python -m pytest -n auto -ra

  windows:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
    runs-on: windows-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: cmd
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      # A virtual environment that is not activated: Windows then looks for programs outside it.
      - run: python -m venv .venv
      - run: .venv\Scripts\python -m pip install --editable ".[test]"
      - run: .venv\Scripts\python -m pytest -ra tests/windows
      - run: .venv\Scripts\python -m pytest -ra -n auto -m "not slow" --ignore tests/windows
      - run: .venv\Scripts\python examples\demo\run.py

  everything:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v6
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: git config --global --add safe.directory '*' && bash .ci/run
