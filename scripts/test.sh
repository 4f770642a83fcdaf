#!/usr/bin/env bash
# Set up .venv and run the tests, on every core. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
setup dev
cd "$root"
# Idle BLAS threads sleep rather than spin, since other tests need their cores.
export OPENBLAS_THREAD_TIMEOUT=12 OMP_WAIT_POLICY=passive
exec pytest --numprocesses auto --dist loadfile "$@"
