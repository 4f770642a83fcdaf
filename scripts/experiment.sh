#!/usr/bin/env bash
# Set up .venv and run `gram-mlx experiment` with these arguments. With none, it takes the digits.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
setup plot
exec gram-mlx experiment --out results/experiment "$@"
