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
        os: [ubuntu-latest, windows-latest]
        python: ["3.10", "3.13"]
        include:
          - python: "3.10"
            constraints: --constraint .ci/oldest.txt
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[test]" ${{ matrix.constraints }}
      - run: python -m pytest -n auto -ra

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
