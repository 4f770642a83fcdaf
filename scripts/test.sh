#!/usr/bin/env bash
# Set up .venv and run the tests, on every core. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
# PyTorch brings gigabytes of CUDA on Linux, so it comes only on request.
if [[ " $* " == *" --pytorch "* ]]; then setup dev,images,text; else setup dev; fi
cd "$root"
# Idle BLAS threads sleep rather than spin, since other tests need their cores.
export OPENBLAS_THREAD_TIMEOUT=12 OMP_WAIT_POLICY=passive
# Many tests start a new Python, which would otherwise compile the package each time.
unset PYTHONDONTWRITEBYTECODE
exec pytest --numprocesses auto --dist loadfile "$@"
