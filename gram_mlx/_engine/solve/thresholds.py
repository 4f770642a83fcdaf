"""The thresholds that hold until one is tuned. docs/explanation/tuning.md says why."""

import math
from collections.abc import Collection

#: A row gets every tag that scores at least this.
DEFAULT_TAG_THRESHOLD = 0.3


def default_unsure(counts: Collection[int]) -> float:
    """The top score below which a model with these class sizes says "none of these".

    The scores of a row of an unknown class add up to about 1, so its top score falls as classes are
    added. That of a known row rises with the examples of its class.
    """
    typical = max(sum(counts) / max(len(counts), 1), 3)
    if len(counts) < 2:
        return 1 - 0.28 / math.sqrt(typical)
    return 0.37 + 0.55 / math.sqrt(len(counts)) - 0.4 / math.sqrt(min(typical, 100))
