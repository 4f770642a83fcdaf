name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        # macos-15 is Apple Silicon, where MLX runs on Metal.
        os: [ubuntu-latest, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: .ci/run
      - name: Show the device, and check the golden digest on it
        if: ${{ !cancelled() }}
        run: .venv/bin/gram-mlx doctor
