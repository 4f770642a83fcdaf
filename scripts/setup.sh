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
    # An editable install follows the Python as it changes, but not the requirements or the C.
    local inputs
    inputs=$(cksum "$root"/{pyproject.toml,setup.py,gram_mlx/_engine/kernels/c/*})
    if [ "$inputs" != "$(cat "$venv/installed-$1" 2>/dev/null)" ]; then
        echo "Installing gram-mlx[$1] into $venv" >&2
        "$venv/bin/pip" install --quiet --editable "${root}[$1]" >&2
        echo "$inputs" >"$venv/installed-$1"
    fi
    export PATH=$venv/bin:$PATH
}
