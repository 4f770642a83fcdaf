"""Results as a data frame, in the library that the user works in."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_LIBRARIES = ("pandas", "polars", "pyarrow")


@dataclass(frozen=True, eq=False)
class FrameStyle:
    """The library and the index of the frame or column that a result was made from."""

    library: str | None = None
    index: Any = None

    @classmethod
    def of(cls, examples: Any) -> "FrameStyle":
        if type(examples).__module__.startswith("gram_mlx"):
            examples = getattr(examples, "table", None)  # `Files` may hold a frame.
        if type(examples).__module__.partition(".")[0] in ("builtins", "numpy"):
            return cls()  # Importing narwhals takes time.
        import narwhals

        given = narwhals.from_native(examples, pass_through=True, allow_series=True)
        if not isinstance(given, narwhals.DataFrame | narwhals.LazyFrame | narwhals.Series):
            return cls()
        library = given.implementation.value
        return cls(library if library in _LIBRARIES else None, narwhals.maybe_get_index(given))

    def frame(self, columns: Mapping[str, Any], library: str | None = None) -> Any:
        import narwhals

        library = library or self.library or next(filter(find_spec, _LIBRARIES), None)
        if library is None:
            raise ImportError("A data frame needs pandas, polars or pyarrow. Install one of them.")
        if library not in _LIBRARIES:
            raise ValueError(f"library must be 'pandas', 'polars' or 'pyarrow', not {library!r}.")
        frame: Any = narwhals.from_dict(columns, backend=import_module(library)).to_native()
        # Rows that had no label are in no evaluation, and the index then no longer fits.
        if library == "pandas" and self.index is not None and len(self.index) == len(frame):
            frame.index = self.index
        return frame
