"""Give classes or tags from their names, or from texts that describe them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.listed import Listed
from gram_mlx._engine.features.labels import Label, as_label
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.descriptions import Descriptions
from gram_mlx._learner.changes import Plan
from gram_mlx._learner.label_space import LabelSpace, ready_for
from gram_mlx._learner.new_model import NewModel
from gram_mlx._learner.reading import Reader, expected_by
from gram_mlx._learner.results import Change
from gram_mlx._system.encoder_tag import Tag

_ONLY_TEXTS = "`describe` is for a model of texts, and this one takes {}. {}"
_LEARN = "Give it an example of each class with `learn`."
_FIND = (
    "To get a first example of each class, search for it with an encoder that reads phrases too: "
    'find(pool, like="a phrase").'
)


def plan(reader: Reader, wanted: NewModel, model: Model | None, classes: Any) -> Plan:
    """Each class that is named gets these descriptions in place of those that it had."""
    _require_texts(reader, wanted, model)
    given = _texts_by_name(classes)
    texts = sorted({text for _, own in given for text in own})
    if model is None and not texts:
        raise ValueError("There is no model yet, and so no description to take away.")
    model = model or new_model(wanted, reader, texts[0])
    rows = _rows(reader, model, texts)

    names = list(map(LabelSpace(model).speller.name, (name for name, _ in given)))
    model, space, label_type = ready_for(model, names, {type(name) for name, _ in given})
    labelled = [
        (space.convert(name) if own else space.require(name), own)
        for name, (_, own) in zip(names, given, strict=True)
    ]
    old, counts = model.descriptions, model.class_counts()
    added = Descriptions({(label, text): rows[text] for label, own in labelled for text in own})
    new = old.without({label for label, _ in labelled}).plus(added)
    change = Change(
        examples=model.rows(),
        new_classes=sorted(new.labels - counts.keys()),
        removed_classes=sorted(label for label in old.labels - new.labels if not counts[label]),
    )
    nothing = Batch.empty(model.feature_map.width)
    is_same = new.pairs == old.pairs
    return Plan(model, nothing, nothing, change, label_type, descriptions=None if is_same else new)


def carry_over(old: Model, fresh: Model, reader: Reader) -> None:
    """Give `fresh`, which has another feature map or encoder, the descriptions of `old`."""
    if pairs := old.described_as():
        texts = sorted({text for _, text in pairs})
        rows = _rows(reader, fresh, texts)
        fresh.describe(Descriptions({(label, text): rows[text] for label, text in pairs}))


def new_model(wanted: NewModel, reader: Reader, text: str) -> Model:
    """A model with no rows, for texts like this one."""
    _require_texts(reader, wanted, None)
    return wanted.made_for(_stream(reader, None, [text]))[0]


def _require_texts(reader: Reader, wanted: NewModel, model: Model | None) -> None:
    if (model.task.name if model else wanted.task) == "numbers":
        raise ValueError("A model of numbers has no classes to describe. Give it examples.")
    if model:
        model.statistics("be given descriptions")
        if model.settings.encoder is None:
            raise ValueError(_ONLY_TEXTS.format("vectors", _LEARN))
    elif wanted.settings().scaling == "standard":
        raise ValueError('`scaling="standard"` takes its scaler from examples. Learn some first.')
    tag = Tag.parse(model.settings.encoder if model else getattr(reader.embedder.given, "tag", ""))
    if tag and tag.kind != "text":
        takes = {"images": "pictures", "rows": "the rows of a table"}.get(tag.kind, tag.kind)
        raise ValueError(_ONLY_TEXTS.format(takes, _FIND if tag.kind == "images" else _LEARN))


def _texts_by_name(classes: Any) -> list[tuple[Label, list[str]]]:
    """A name with no description describes itself."""
    if isinstance(classes, Mapping):
        pairs = list(classes.items())
    elif isinstance(classes, Iterable) and not isinstance(classes, str | bytes):
        pairs = [(name, name_as_text(name)) for name in classes]
    else:
        pairs = []
    if not pairs:
        raise ValueError(
            'describe takes a list of names, or a dict such as {"card": "a lost or stolen card"}, '
            f"not {classes!r:.40}."
        )
    found = []
    for name, own in pairs:
        label = as_label(name, "A class to describe")
        is_many = isinstance(own, Iterable) and not isinstance(own, str | bytes | Mapping)
        texts = list(own) if is_many else [] if own is None else [own]
        if not str(label).strip():
            raise ValueError("A class's name cannot be blank.")
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise ValueError(
                f"{label!r} is described as {own!r:.40}. Give a text that is not blank, several "
                "such, or none to take its descriptions away."
            )
        found.append((label, [text.strip() for text in texts]))
    return found


def name_as_text(name: Any) -> str:
    if not (isinstance(name, str) and any(map(str.isalpha, name))):
        raise ValueError(
            f"The name {name!r:.40} has no word in it, and so says nothing of its class. Give it a "
            "description."
        )
    return name.replace("_", " ")


def _stream(reader: Reader, model: Model | None, texts: list[str]) -> Stream:
    expected = expected_by(model, reads_labels=False)
    return reader.open(Listed(texts), expected, "ignored", "train", fills_cache=False)


def _rows(reader: Reader, model: Model, texts: list[str]) -> dict[str, Rows]:
    if not texts:
        return {}
    vectors = np.concatenate([part.vectors for part in _stream(reader, model, texts)])
    rows = model.feature_map.quantise(vectors)
    return {text: rows[at : at + 1] for at, text in enumerate(texts)}
