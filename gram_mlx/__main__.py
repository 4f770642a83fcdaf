"""``python -m gram_mlx`` is the ``gram-mlx`` command."""

import sys

from gram_mlx._cli import main

if __name__ == "__main__":
    sys.exit(main())
