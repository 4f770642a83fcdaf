#!/usr/bin/env bash
# Set up .venv and run the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
setup dev
cd "$root"
exec pytest "$@"
