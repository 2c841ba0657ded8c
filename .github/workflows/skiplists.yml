name: skiplists

on:
  pull_request:
    paths: ["skiplists/**", "action.yml"]

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: ./
        with:
          strict: "true"
