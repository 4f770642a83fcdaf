"""The thresholds that hold until one is tuned. docs/explanation/tuning.md says why.

`described` is the share of a fit's rows that are descriptions. From those alone any row's scores
add up to nearly 2, so with few columns all of them are high, and the threshold must be too.
"""

import math
from collections.abc import Collection

#: A row gets every tag that scores at least this, in a model of examples alone.
TAG_THRESHOLD = 0.3


def default_for_tags(tags: int, described: float) -> float:
    return TAG_THRESHOLD + math.sqrt(described) * (0.23 + 1.2 / max(tags, 1) - TAG_THRESHOLD)


def default_unsure(counts: Collection[int], described: float = 0) -> float:
    """The top score below which a model with these class sizes says "none of these".

    The scores of a row of an unknown class add up to about 1, so its top score falls as classes are
    added. That of a known row rises with the examples of its class.
    """
    classes = max(len(counts), 1)
    typical = max(sum(counts) / classes, 3)
    if classes == 1:
        usual = 1 - 0.28 / math.sqrt(typical)
    else:
        usual = 0.37 + 0.55 / math.sqrt(classes) - 0.4 / math.sqrt(min(typical, 100))
    return usual + described**2 * (0.18 + 1.2 / classes - usual)
