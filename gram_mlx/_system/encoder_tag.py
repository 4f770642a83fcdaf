"""An encoder's identity, as a model keeps it in its ``encoder`` setting."""

import json
from typing import NamedTuple


class Tag(NamedTuple):
    """All that names one of our encoders. Any other string is a free tag of someone's own."""

    kind: str
    name: str
    revision: str
    preprocessing: str

    def __str__(self) -> str:
        return json.dumps(self._asdict())

    def anonymous(self) -> "Tag":
        """All that decides the vectors. A folder that has moved is still the same encoder."""
        return self._replace(name="")

    @classmethod
    def parse(cls, text: str | None) -> "Tag | None":
        """The tag written in ``text``, or None if it is a free one."""
        try:
            tag = cls(**json.loads(text or ""))
        except (ValueError, TypeError, RecursionError):
            return None
        return tag if all(isinstance(part, str) for part in tag) else None


def identity(tag: str | None) -> str | None:
    """``tag`` less the place that the encoder was loaded from: what to hash or compare."""
    parsed = Tag.parse(tag)
    return str(parsed.anonymous()) if parsed else tag


def input_note(tag: str | None, width: int) -> str | None:
    """What to give a graph that takes vectors, if no encoder can make them without the model."""
    if not ((parsed := Tag.parse(tag)) and parsed.kind == "rows"):
        return None
    return (
        f"no columns, but the vectors of {width:,} numbers that Learner.vectors makes of whole "
        "rows with this model. To predict from the columns themselves, export a readout-only model."
    )


def same_encoder(first: str | None, second: str | None) -> bool:
    """Whether vectors made under the two tags mix. Free tags must be equal to the letter."""
    return identity(first) == identity(second)
