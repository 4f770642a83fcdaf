"""Which encoder made, or is to make, the vectors, and whether it is the model's own."""

from typing import Any

from gram_mlx._system.encoder_tag import Tag, same_encoder
from gram_mlx._system.errors import EncoderError
from gram_mlx.encoders import TextEncoder
from gram_mlx.encoders._custom import is_custom
from gram_mlx.encoders._kinds import KINDS
from gram_mlx.encoders._pair import is_pair
from gram_mlx.encoders._text import CUT


def describe(tag: str | None) -> str:
    parsed = Tag.parse(tag)
    if parsed is None:
        return tag or "no named encoder"
    revision = "+".join(part.split(":")[-1][:12] for part in parsed.revision.split("+"))
    return f"{parsed.name} ({parsed.kind}, revision {revision})"


def is_same(first: str, second: str) -> bool:
    """Whether two tags name one encoder. A free tag matches a full one by its name alone."""
    one, other = Tag.parse(first), Tag.parse(second)
    if one and other:
        return same_encoder(first, second)
    return (one.name if one else first) == (other.name if other else second)


def require_same(model_tag: str, tag: str, what: str) -> None:
    if not is_same(model_tag, tag):
        ours, theirs = describe(model_tag), describe(tag)
        if ours == theirs:
            ours, theirs = model_tag, tag
        raise ValueError(
            f"{what} {theirs}, but the model's encoder is {ours}. Their vectors do not mix: "
            "use the model's encoder, or start a new model."
        )


def checked(encoder: Any, kind: str, tag: str | None) -> Any:
    """An encoder that the user gave as an object, for a model with this ``tag``."""
    if not (is_custom(encoder) or isinstance(encoder, _class_for(kind))):
        raise ValueError(f"the encoder {describe(encoder.tag)} takes no {kind}")
    if (saved := Tag.parse(tag)) and not is_custom(encoder):
        encoder = encoder._as_saved(saved)
    if tag:
        require_same(tag, encoder.tag, "the encoder given is")
    return encoder


def new_encoder(kind: str, name: str | None, **arguments: Any) -> Any:
    """The encoder that ``name`` names: a folder, a hub name, hub name@revision, or a tag."""
    make = _class_for(kind)
    if name is None:
        return make(**arguments)
    if Tag.parse(name):
        return make.from_tag(name)
    return make(name, **arguments)


def encoder_of_model(kind: str, tag: str | None, name: str | None) -> Any:
    """The encoder of an existing model with this ``tag``, for inputs of this ``kind``."""
    parsed = Tag.parse(tag)
    if parsed and parsed.kind != kind:
        raise ValueError(f"the model's encoder is {describe(tag)}, which does not take {kind}")
    if parsed and name in (None, parsed.name):
        return _class_for(kind).from_tag(str(parsed))
    if name is None:
        raise EncoderError(
            f"the model learned vectors of {describe(tag)}, so it cannot encode {kind} by itself. "
            "Give it vectors, or name the encoder that made them with `encoder`. Pass an encoder "
            "of your own again, as in Learner.load(path, encoder=your_encoder)."
        )
    # A model keeps the prefix that it was made with, or its lack of one.
    preprocessing = parsed.preprocessing if parsed else None
    is_plain_pair = not parsed and is_pair(name, None)
    encoder = new_encoder(
        kind, name, **{} if is_plain_pair else _class_for(kind)._arguments(preprocessing)
    )
    if not Tag.parse(name):  # Vectors under a free tag are another library's, which cuts texts.
        encoder = encoder._as_saved(parsed or Tag(kind, name, "", CUT))
    if tag is not None and tag != name:
        require_same(tag, encoder.tag, "`encoder` is")
    return encoder


def require_prefix(encoder: Any, prefix: str) -> None:
    if not isinstance(encoder, TextEncoder):
        raise ValueError("`prefix` is for texts that a named encoder reads. Leave it out.")
    if encoder._prefixes != {prefix}:
        held = " and ".join(map(repr, sorted(encoder._prefixes)))
        raise ValueError(
            f"the encoder's prefix is {held}, which cannot change. Leave `prefix` "
            "out, or start a new model."
        )


def _class_for(kind: str) -> Any:
    return KINDS[kind].encoder
