name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests of installing have pip clone this checkout.
      - uses: actions/setup-python@v5
        with:
          # The last is the default. The tests of installing also need the oldest.
          python-version: |
            3.10
            3.12
      - name: Install the compilers and the emulator that the tests of the C kernels need
        run: |
          sudo apt-get update
          sudo apt-get install --yes clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
      - name: Give the runner's Chrome the name under which the tests of the page look for it
        run: command -v chromium || sudo ln -s "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run

  # Apple Silicon with Metal, and 7 GB. Lint, types and the tests of installing are left to Linux.
  macos:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-15, python: "3.10" } # The last Python of MLX 0.32.
          - { os: macos-26, python: "3.13" } # The newest MLX.
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash # With pipefail.
    env:
      # Metal's API validation, set as in MLX's own CI: a misuse of Metal stops the process.
      METAL_DEVICE_WRAPPER_TYPE: 1
      METAL_DEBUG_ERROR_MODE: 0
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        id: install
        run: |
          # shellcheck source=/dev/null
          source scripts/setup.sh
          setup dev
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
      - name: Download the default encoders, which doctor checks once they are cached
        shell: python
        run: |
          import numpy as np
          from gram_mlx.encoders import AudioEncoder, ImageEncoder, TextEncoder

          TextEncoder().encode(["Hello"])
          ImageEncoder().encode([np.zeros((8, 8, 3), np.uint8)])
          AudioEncoder().encode([(np.sin(np.arange(16_000) / 5), 16_000)])
      - name: Check Metal and the native kernels, and the encoders on MLX against the CPU
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          gram-mlx doctor --json | tee doctor.json
          jq --exit-status '.auto == "mlx" and .backends.native.exact' doctor.json
          jq --exit-status '[.checks["text encoder", "picture encoder", "sound encoder"]]
            | all(.device == "mlx" and .difference < 1e-4)
          ' doctor.json
      - name: Test
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: scripts/test.sh --slow --pytorch
      - name: Check the digests of a larger job, and time it without validation
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          unset METAL_DEVICE_WRAPPER_TYPE METAL_DEBUG_ERROR_MODE
          python -m benchmarks.gpu --rows 20000 --components 5000 --out .
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports-${{ matrix.os }}
          path: |
            doctor.json
            gpu.json
            gpu.md
