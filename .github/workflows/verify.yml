# Verify on every target and shard, merge the evidence, and open a pull request.
# docs/prune.md shows how to call it.
name: verify

on:
  workflow_call:
    inputs:
      targets:
        description: 'JSON, such as [{"name": "pvc-lts", "runner": "pvc"}]. Names are those in skipctl.yaml.'
        type: string
        required: true
      shards:
        description: JSON, counting from 1, such as [1, 2, 3, 4].
        type: string
        default: "[1]"
      setup:
        description: Commands that install the test suite and skipctl on a GPU runner.
        type: string
        required: true
      skipctl:
        description: What pip installs skipctl from, for the job that opens the pull request.
        type: string
        required: true
      db:
        type: string
        default: skiplists
      budget:
        description: The time for each shard.
        type: string
        default: 5h

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  SKIPCTL_DB: ${{ inputs.db }}

jobs:
  verify:
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(inputs.targets) }}
        shard: ${{ fromJSON(inputs.shards) }}
    runs-on: ${{ matrix.target.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Set up
        env:
          SETUP: ${{ inputs.setup }}
        run: eval "$SETUP"
      - name: Verify
        env:
          TARGET: ${{ matrix.target.name }}
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ inputs.shards }}
          BUDGET: ${{ inputs.budget }}
        run: |
          commas=${SHARDS//[^,]/}
          skipctl verify --target "$TARGET" --shard "$SHARD/$((${#commas} + 1))" \
            --budget "$BUDGET" -o "$RUNNER_TEMP/evidence/$TARGET-$SHARD.json"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: skipctl-evidence-${{ matrix.target.name }}-${{ matrix.shard }}
          path: ${{ runner.temp }}/evidence

  propose:
    needs: verify
    # A shard that failed only leaves its tests unproven.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    env:
      BRANCH: skipctl/retire
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # prune checks the commit of each evidence file
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install skipctl
        env:
          SOURCE: ${{ inputs.skipctl }}
        run: pip install "$SOURCE"
      - uses: actions/download-artifact@v4
        with:
          pattern: skipctl-evidence-*
          path: ${{ runner.temp }}/evidence
      - name: Merge the evidence
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          skipctl prune "$RUNNER_TEMP/evidence" --branch "$BRANCH" --body "$RUNNER_TEMP/body.md"
      - name: Open the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git show-ref --quiet --verify "refs/heads/$BRANCH" || exit 0
          git push --force origin "$BRANCH"
          text=(--title "$(git log -1 --format=%s "$BRANCH")" --body-file "$RUNNER_TEMP/body.md")
          if [ -n "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr edit "$BRANCH" "${text[@]}"
          else
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" "${text[@]}"
          fi
