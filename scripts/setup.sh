# Sourced by the scripts beside it. `setup EXTRAS` installs the checkout into .venv, and puts that
# on the PATH. Set PYTHON to choose the interpreter.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

setup() {
    local python=${PYTHON:-python3} venv=$root/.venv
    if [ ! -x "$venv/bin/pip" ]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || {
            echo "gram-mlx needs Python 3.10 or newer. Name one, as in: PYTHON=python3.12 $0" >&2
            exit 1
        }
        "$python" -m venv "$venv"
    fi
    if ! cmp -s "$root/pyproject.toml" "$venv/installed-$1"; then
        echo "Installing gram-mlx[$1] into $venv" >&2
        "$venv/bin/pip" install --quiet --editable "${root}[$1]" >&2
        cp "$root/pyproject.toml" "$venv/installed-$1"
    fi
    export PATH=$venv/bin:$PATH
}
