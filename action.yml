name: skipctl lint
description: Review a pull request's changes to a database of known issues. Check out with fetch-depth 0 first.
inputs:
  db:
    description: The database's folder.
    default: skiplists
  base:
    description: The ref to compare with. By default, the pull request's base.
    default: ${{ github.event.pull_request.base.sha }}
  inventory:
    description: A file of test ids, to show the impact test by test.
    default: ""
  strict:
    description: Whether warnings fail too.
    default: "false"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install skipctl
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m pip install --quiet --target "$RUNNER_TEMP/skipctl" "$GITHUB_ACTION_PATH"
    - name: Lint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHONPATH: ${{ runner.temp }}/skipctl
        DB: ${{ inputs.db }}
        BASE: ${{ inputs.base }}
        INVENTORY: ${{ inputs.inventory }}
        STRICT: ${{ inputs.strict }}
      run: |
        options=(--db "$DB" --format github)
        if [ -n "$BASE" ]; then options+=(--base "$BASE"); fi
        if [ -n "$INVENTORY" ]; then options+=(--inventory "$INVENTORY"); fi
        if [ "$STRICT" = true ]; then options+=(--strict); fi
        "$PYTHON" -m skipctl lint "${options[@]}"
