"""The bodies of requests and responses, from which the OpenAPI description is made."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Query
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

MOST_EXAMPLES = 1000
MOST_CHARACTERS = 1000  # Of a label or an id.
MOST_SHOWN = 100_000  # Ids that the page has shown already.


def printable(text: str) -> str:
    """A file's name, or a message that quotes one, need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def _example(value: Any) -> Any:
    """A vector, a text, or a dict of plain cells. Nothing is nested any deeper."""
    if isinstance(value, dict):
        return {_text(name): _cell(cell) for name, cell in value.items()}
    if isinstance(value, list):
        return _vector(value)
    if isinstance(value, str) and value:
        return _text(value)
    raise ValueError("give a list of finite numbers, a text, a data: URL, or an object of cells")


def _cell(value: Any) -> Any:
    if isinstance(value, dict) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("a cell is a text, a finite number, a boolean, null, or a list of numbers")
    if isinstance(value, list):
        return _vector(value).tolist()
    return _text(value) if isinstance(value, str) else value


def _vector(values: list[Any]) -> np.ndarray:
    vector = np.array(values) if set(map(type, values)) <= {int, float} else None
    # An integer that is too large for NumPy makes an array of objects.
    if vector is None or vector.dtype == object or not np.isfinite(vector).all():
        raise ValueError("a list holds finite numbers only")
    return vector.astype(float)


def _text(text: str) -> str:
    text.encode()  # It raises a ValueError for half a surrogate pair.
    return text


def _not_blank(name: str) -> str:
    if not name.strip():
        raise ValueError("a class cannot be blank")
    return name


def _batch(least: int = 1, most: int = MOST_EXAMPLES) -> Any:
    """Validation stops at the first item that is wrong, so that a bad list costs little."""
    return Field(min_length=least, max_length=most, fail_fast=True)


_NUMBERS = {"type": "array", "items": {"type": "number"}}
_CELL = {"anyOf": [_NUMBERS, *({"type": t} for t in ("string", "number", "boolean", "null"))]}
_ROW = {"type": "object", "additionalProperties": _CELL}

Name = Annotated[str, Field(max_length=MOST_CHARACTERS)]
NewName = Annotated[Name, AfterValidator(_not_blank)]
Integer = Annotated[int, Field(ge=-(2**53), le=2**53)]
Id = Name | Integer
Class = NewName | Integer | bool
Label = Annotated[
    Class | FiniteFloat | Annotated[list[Class | FiniteFloat], _batch(0)],
    Field(description="A class, a list of tags, a number, or a list of numbers."),
]
Example = Annotated[
    Any,
    PlainValidator(_example),
    WithJsonSchema({"anyOf": [_NUMBERS, {"type": "string", "minLength": 1}, _ROW]}),
    Field(
        description="A vector, a text, a picture or sound as a data: URL, or a row's cells by name."
    ),
]
Examples = Annotated[list[Example], _batch()]
Labels = Annotated[list[Label], _batch()]
Ids = Annotated[list[Id], _batch()]
Description = str | Annotated[list[str], _batch(0)] | None
ShownId = Annotated[str, Field(strict=False, coerce_numbers_to_str=True)]
Shown = Annotated[list[ShownId], _batch(0, MOST_SHOWN)]
Count = Annotated[int, Field(ge=1, le=MOST_EXAMPLES)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _is_small(cls, body: Any) -> Any:
        """Each wrong key of an object is an error of its own, and a million take seconds."""
        parts = [body, body.get("mapping"), body.get("classes")] if isinstance(body, dict) else []
        if any(isinstance(part, dict) and len(part) > MOST_EXAMPLES for part in parts):
            raise ValueError(f"an object has over {MOST_EXAMPLES:,} keys")
        return body


# What programs send


class Predict(Request):
    examples: Examples
    ids: Ids | None = None
    top: Count = 2
    window: float | None = Field(None, description="Cut sounds into windows of this many seconds.")


class Learn(Request):
    examples: Examples
    labels: Labels
    ids: Ids | None = Field(None, description="By default each is made from the content.")


class Correct(Request):
    ids: Ids
    labels: Labels


class Forget(Request):
    examples: Examples | None = None
    labels: Labels | None = None
    ids: Ids | None = None
    label: Name | Integer | bool | None = None
    keep_last: Annotated[int, Field(ge=1, le=2**53)] | None = None
    ignore_missing: bool = False
    dry_run: bool = False


class Relabel(Request):
    mapping: Annotated[dict[Name, Class | None], Field(min_length=1)]


class Describe(Request):
    classes: Annotated[list[NewName], _batch()] | dict[NewName, Description] = Field(
        description="Names, or {name: its descriptions}. Null removes them."
    )


class Explain(Request):
    example: Example | None = None
    id: Id | None = Field(None, description="In place of `example`: one of the pool or the model.")
    top: Count = 5


class _Limit(BaseModel, extra="forbid"):
    limit: int = Field(100, ge=0, le=MOST_EXAMPLES)


class _Listing(_Limit):
    label: str | None = Field(None, description="Only those of this class or tag.")
    after: str | None = Field(None, description="The last id of the part before.")


Limit = Annotated[_Limit, Query()]
Listing = Annotated[_Listing, Query()]


# What the page sends


class Named(Request):
    ids: Shown


class Suggest(Request):
    n: Count = 20
    exclude: Shown = Field([], description="Ids not to offer, such as those that were skipped.")


class Find(Request):
    like: Examples | None = None
    ids: Shown | None = Field(None, description="In place of `like`: of the pool or the model.")
    label: Name | Integer | bool | None = None
    phrase: NewName | None = None
    n: Count = 20


class Review(Request):
    what: Literal["examples", "suspects", "copies"]
    label: Name | None = None
    likelier: Name | None = Field(None, description="With `label`, the suspects of one confusion.")
    shown: Shown = []
    n: Annotated[int, Field(ge=1, le=MOST_SHOWN)] = 60


class Answer(Request):
    id: str
    key: str | None = Field(description="As the example's card has it.")
    was: Label | None = Field(description="The label that the card showed.")
    label: Label | None = Field(description="Null forgets the example.")


class Answers(Request):
    answers: Annotated[list[Answer], _batch()]
    new_classes: Shown = Field([], description="Any other class or tag must exist already.")


class Rename(Request):
    old: Name
    new: NewName
    join: bool = False


# Responses


class Problem(BaseModel):
    detail: str = Field(description="The cause, and the remedy.")


class Change(BaseModel):
    added: int
    removed: int
    moved: int
    already_known: int
    skipped: int
    examples: int
    new_classes: list[Any]
    removed_classes: list[Any]
    applied: bool
    ids: list[str] = Field(description="From /learn: the id of each example.")


class Prediction(BaseModel):
    id: str
    label: Any
    probability: float | None
    runner_up: Any
    unsure: bool | None
    top: list[tuple[Any, float]]
    interval: Any = Field(None, description="For numbers, at 90%: [low, high], or one a target.")
    start: float | None = Field(None, description="For a sound, where this part starts, in s.")
    end: float | None = None


class Predictions(BaseModel):
    predictions: list[Prediction]


class Card(BaseModel):
    """An example of the pool or the model, as the page shows it."""

    id: str
    key: str | None = Field(None, description="The hash of its content.")
    source: str | None = Field(None, description="Where it was read.")
    label: Any = Field(None, description="The label that the model has learned for it, if any.")
    example: str | dict[str, str] | None = Field(None, description="Its text, or its cells.")
    media: Literal["picture", "sound"] | None = Field(None, description="What /media has of it.")
    in_pool: bool = False
    at_hand: bool = Field(False, description="Whether /explain and /pool/find can take its id.")
    guess: Any = Field(None, description="The prediction, if it has no label.")
    probability: float | None = None
    runner_up: Any = None
    interval: Any = None
    unsure: bool | None = None
    top: list[tuple[Any, float]] = []
    likelier: Any = Field(None, description="For a suspect, what the other examples suggest.")
    group: int | None = Field(None, description="Near copies of each other have the same.")
    vote: float | None = None
    score: float | None = Field(None, description="From /pool/find.")


class Cards(BaseModel):
    examples: list[Card]
    total: int
    version: int = Field(description="They show this version of the model, or a later one.")


class Answered(Cards):
    removed_classes: list[str]


class Renamed(BaseModel):
    name: str = Field(description="The name that it has now, or that of the class it would join.")
    applied: bool


class Explanation(BaseModel):
    label: Any
    runner_up: Any
    score: Any = None
    evidence: list[Card] = Field(default=[], description="Only if all examples are kept.")
    descriptions: list[tuple[Any, str, float]] = Field(
        default=[], description="The class, the text and the vote of those that count most."
    )
    prediction: Prediction
    preview: str | None = Field(default=None, description="An upload, as any browser can show it.")
    version: int


class Estimate(BaseModel):
    name: str
    value: float
    interval: tuple[float, float] | None
    is_share: bool
    examples: int = Field(description="How many examples the estimate comes from.")
    is_precise: bool = Field(description="Whether `value` can be quoted without its interval.")


class Audit(Cards):
    """`examples` are the suspects, the most suspect first."""

    estimate: Estimate | None
    notes: list[str]
    confusions: list[tuple[Any, Any, int]]
    copies: int = Field(description="How many sets of near copies there are.")


class Progress(BaseModel):
    size: int
    done: int
    unlabelled: int
    busy: bool
    unreadable: int
    reasons: list[tuple[str, str]] = Field(description="The first unreadable files, and why.")
    error: str | None


class Info(BaseModel):
    """The fields of `Learner.info()`, and the server's own."""

    model_config = ConfigDict(extra="allow")

    task: Literal["classes", "tags", "numbers"]
    examples: int
    counts: dict[str, int]
    name: str = Field(description="The name of the model's file.")
    kind: str | None = Field(description="What it takes: text, images, sounds, rows or vectors.")
    version: int = Field(description="It grows with each change.")
    pool: Progress
    keys: dict[str, str] = Field(description="The class or tag of each digit key on the page.")
