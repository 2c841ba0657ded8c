repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
      - id: skiplists
        name: skipctl lint
        entry: .venv/bin/skipctl lint --strict
        language: system
        files: ^skiplists/
        pass_filenames: false
