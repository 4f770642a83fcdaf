"""Learn one model from a features file, with each rank taking a share of the rows.

    mlx.launch --backend ring --hosts 127.0.0.1 -n 2 \\
        -- python scripts/learn_sharded.py FEATURES.npz MODEL.safetensors

Every rank needs the file, with x_train and y_train. To learn from data that differs from machine
to machine, load each rank's own rows instead of slicing.
"""

import argparse

import mlx.core as mx
import numpy as np

from gram_mlx import GramClassifier
from gram_mlx.distributed import all_merge


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("features", help="an .npz file with x_train and y_train")
    parser.add_argument("model", help="where rank 0 saves the joint model")
    parser.add_argument("--components", type=int, default=10_000, help="R (default: 10,000)")
    args = parser.parse_args()

    group = mx.distributed.init(strict=True)
    shard = slice(group.rank(), None, group.size())
    with np.load(args.features) as data:
        X, y = data["x_train"][shard], data["y_train"][shard]

    classifier = GramClassifier(args.components)
    if len(X):
        classifier.partial_fit(X, y)
    all_merge(classifier, group)
    if group.rank() == 0:
        classifier.save(args.model)
    # mlx.launch exits with 0 even if a rank dies, so this line is the sign of success.
    print(f"rank {group.rank()} learned {len(X)} rows; joint digest {classifier.digest()}")


if __name__ == "__main__":
    main()
