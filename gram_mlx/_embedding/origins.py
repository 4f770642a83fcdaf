"""Which encoder turns the inputs into vectors, and whether given vectors are of that encoder."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from gram_mlx._embedding import provenance
from gram_mlx._readers.examples import Source
from gram_mlx._system.encoder_tag import Tag


class Origins:
    """``tag`` is that of the model's encoder. A new model takes it from the inputs or ``given``."""

    def __init__(self, sources: Sequence[Source], given: Any, tag: str | None, is_new: bool):
        self.tag, self._given, self._is_new = tag, given, is_new
        self._name = given if given is None or isinstance(given, str) else given.tag
        kinds = {source.kind for source in sources}
        self.kind = next(iter(kinds & provenance.ENCODERS.keys()), None)  # of what is encoded
        if self.kind and len(kinds - {"vectors"}) > 1:
            mixed = " and ".join(sorted(kinds))
            raise ValueError(f"the inputs mix {mixed}, and a model takes one kind. Give one.")
        if is_new and not self.kind:
            self.tag = next((source.encoder for source in sources if source.encoder), self._name)
        # The model's own encoder is not made until an example needs it. Any other is checked now.
        own = Tag.parse(tag)
        self.cache_tag = tag if self.kind else None
        if self.kind and not (own and own.kind == self.kind and given is None):
            self.cache_tag = self.encoder.tag
            self.tag = self.cache_tag if is_new else tag

    @cached_property
    def encoder(self) -> Any:
        assert self.kind
        if self._given is self._name and self._is_new:
            return provenance.new_encoder(self.kind, self._name)
        if self._given is self._name:
            return provenance.encoder_of_model(self.kind, self.tag, self._name)
        if not isinstance(self._given, provenance.ENCODERS[self.kind]):
            raise ValueError(f"the encoder {provenance.describe(self._name)} takes no {self.kind}")
        if self.tag:
            provenance.require_same(self.tag, self._given.tag, "the encoder given is")
        return self._given

    def check_vectors(self, source: Source, will_learn: bool) -> None:
        """Vectors of another encoder often have the same width, and would silently be noise."""
        name = self._name
        if source.encoder and name and not (self.kind or provenance.is_same(source.encoder, name)):
            made_by = provenance.describe(source.encoder)
            raise ValueError(f"{source.path} was made by {made_by}, not {name}. Drop --encoder.")
        origin = source.encoder or name
        if origin and self.tag:
            provenance.require_same(self.tag, origin, f"{source.path} was made by")
        elif self.tag:
            parsed = Tag.parse(self.tag)
            doubt = (
                f"{source.path} does not name its encoder. If it is the model's, say so with "
                f"--encoder {parsed.name if parsed else self.tag}"
            )
            if will_learn:
                raise ValueError(doubt)
            warnings.warn(doubt, stacklevel=2)
        elif origin:
            warnings.warn(
                f"the model does not name its encoder, so nothing checks that it is "
                f"{provenance.describe(origin)}, which made {source.path}",
                stacklevel=2,
            )
