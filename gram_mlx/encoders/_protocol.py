"""What every encoder offers, and the error for an item that cannot be decoded."""

from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Encoder(Protocol):
    """Anything that turns items into vectors. An encoder need not inherit from this class.

    Examples
    --------
    >>> class Letters:
    ...     tag = "letter-counts-v1"
    ...
    ...     def encode(self, items):
    ...         return [[text.count(letter) for letter in "acgt"] for text in items]
    >>> isinstance(Letters(), Encoder)
    True
    """

    @property
    def tag(self) -> str:
        """The name under which vectors are cached, and which a saved model records.

        It must change whenever the vectors do.
        """

    def encode(self, items: Any, /) -> Any:
        """The vectors of a list of n items: finite numbers, of shape (n, width)."""


class UnreadableError(ValueError):
    """A picture or sound that is damaged, too large, or something else altogether.

    One that ``may_be_intact`` could not be opened, or has no decoder here.
    """

    def __init__(self, source: object, reason: str, may_be_intact: bool = False):
        super().__init__(f"cannot read {source}: {reason}")
        self.source = source
        self.reason = reason
        self.may_be_intact = may_be_intact

    def __reduce__(self) -> tuple:  # so that it crosses from the workers of a parallel search
        return type(self), (self.source, self.reason, self.may_be_intact)
