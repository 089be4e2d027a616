name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian packages Chromium and PostgreSQL as .ci/run expects them.
    container: python:3.11-bookworm
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
        with:
          # One test runs the released commit beside today's code.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
