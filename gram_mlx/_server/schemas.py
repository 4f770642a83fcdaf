"""The bodies of requests and responses, from which the OpenAPI description is made."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

MOST_EXAMPLES = 1000
MOST_CHARACTERS = 1000  # Of a label or an id.

Name = Annotated[str, Field(max_length=MOST_CHARACTERS)]
Integer = Annotated[int, Field(ge=-(2**53), le=2**53)]
Id = Name | Integer
Class = Name | Integer | bool
Label = Annotated[
    Class | FiniteFloat | list[Class | FiniteFloat],
    Field(description="A class, a list of tags, a number, or a list of numbers."),
]
Example = Annotated[
    list[FiniteFloat] | Annotated[str, Field(min_length=1)] | dict[Name, Any],
    Field(
        description="A vector, a text, a picture or sound as a data: URL, or a row's cells by name."
    ),
]
_BATCH = Field(min_length=1, max_length=MOST_EXAMPLES)
Examples = Annotated[list[Example], _BATCH]
Labels = Annotated[list[Label], _BATCH]
Ids = Annotated[list[Id], _BATCH]
Count = Annotated[int, Field(ge=1, le=MOST_EXAMPLES)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Predict(Request):
    examples: Examples
    ids: Ids | None = None
    top: Count = 2
    window: float | None = Field(None, description="Cut sounds into windows of this many seconds.")


class Learn(Request):
    examples: Examples
    labels: Labels
    ids: Ids | None = Field(None, description="By default each id is made from a content hash.")


class Correct(Request):
    ids: Ids
    labels: Labels


class Forget(Request):
    examples: Examples | None = None
    labels: Labels | None = None
    ids: Ids | None = None
    label: Class | None = None
    ignore_missing: bool = False
    dry_run: bool = False


class Relabel(Request):
    mapping: Annotated[dict[Name, Class | None], _BATCH]


class Explain(Request):
    example: Example | None = None
    id: Id | None = Field(None, description="In place of `example`: one of the pool or the model.")
    top: Count = 5


class Suggest(Request):
    n: Count = 20
    exclude: list[Id] = Field([], description="Ids not to offer, such as those that were skipped.")


class Find(Request):
    like: Examples | None = None
    ids: Ids | None = Field(None, description="In place of `like`: those of the pool or the model.")
    label: Class | None = None
    n: Count = 20


class Guess(Request):
    ids: Ids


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
    ids: list[str] | None = Field(None, description="From /learn: the id of each example.")


class Prediction(BaseModel):
    id: str
    label: Any
    probability: float | None
    runner_up: Any
    unsure: bool | None
    top: list[tuple[Any, float]]
    start: float | None = Field(None, description="For a sound, where this part starts, in s.")
    end: float | None = None


class Predictions(BaseModel):
    predictions: list[Prediction]


class Card(BaseModel):
    """An example of the pool or the model, as the page shows it."""

    id: str | None
    label: Any = Field(None, description="The label that the model has learned for it, if any.")
    example: str | dict[str, str] | None = Field(None, description="Its text, or its cells.")
    media: Literal["picture", "sound"] | None = Field(None, description="What /media has of it.")
    in_pool: bool = False
    at_hand: bool = Field(False, description="Whether /explain and /pool/find can take its id.")
    guess: Any = None
    probability: float | None = None
    runner_up: Any = None
    top: list[tuple[Any, float]] = []
    vote: float | None = None
    score: float | None = None


class Cards(BaseModel):
    examples: list[Card]
    total: int


class Explanation(BaseModel):
    label: Any
    runner_up: Any
    score: Any
    evidence: list[Card]
    prediction: Prediction


class Estimate(BaseModel):
    name: str
    value: float
    interval: tuple[float, float] | None
    is_share: bool
    examples: int = Field(description="How many examples the estimate comes from.")


class Audit(Cards):
    """`examples` are the suspects, the most suspect first, each with a likelier `guess`."""

    estimate: Estimate | None
    notes: list[str]
    confusions: list[tuple[Any, Any, int]]


class Progress(BaseModel):
    size: int
    done: int
    unlabelled: int
    busy: bool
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
