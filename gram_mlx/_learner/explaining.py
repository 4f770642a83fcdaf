"""Ask a model why it gave an answer."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import Examples
from gram_mlx._data.readers.listed import is_row_of_frame
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.descriptions import TARGET
from gram_mlx._evaluation.evaluation import column_names
from gram_mlx._evaluation.metrics import label_text
from gram_mlx._evaluation.report import Report, Reportable, Section, ShownExample
from gram_mlx._learner.evaluating import kept_item, preview
from gram_mlx._learner.reading import expected_by
from gram_mlx.encoders._kinds import kind_of


@dataclass(frozen=True, eq=False)
class Vote:
    """What one learned example, or one description, adds to an answer.

    Attributes
    ----------
    id : str or None
        What `correct` and `forget` take. A description has none.
    label
        Its own class, tags or number.
    vote : float
        z' (Z'Z + alpha I)^-1 e, for the features z of the question and e of this example. It goes
        to the score of each of its classes or tags, or is the weight of its number.
    example : str, Path, dict or None
        With `keep_inputs`, its text, path or cells. A file is also found by its source.
    source : str or None
        Where it was read: a path, or a row such as `tickets.csv:5`.
    description : bool
        Whether it is a description. Its text is then the `example`, and its vote is doubled.
    """

    id: str | None
    label: Any
    vote: float
    example: Any
    source: str | None = None
    description: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Reportable):
    """The result of `Learner.explain`. Printing it gives what the command prints.

    Attributes
    ----------
    id : str
    label
        As `Learner.predict` gives it.
    runner_up : label or None
        The best class or tag that is not in the answer.
    score : float
        The plain ridge score of the answer, before `balance`: the sum of the votes of all its
        examples. For tags, that of the best tag. For numbers, the (first) prediction.
    scores : dict
        That of each class or tag in the answer and of the runner-up, or of each target.
    evidence : list of Vote
        The largest votes for the answer, and then those for the runner-up.
    """

    id: str
    label: Any
    runner_up: Label | None
    score: float
    scores: dict[Label, float]
    evidence: list[Vote]

    @property
    def summary(self) -> str:
        """The example's id and its answer."""
        return f"{self.id}: {label_text(self.label)}"

    def _report(self) -> Report:
        votes = Section(
            "votes",
            "Votes",
            [
                {"vote": f"{each.vote:+.3f}", "label": label_text(each.label)}
                for each in self.evidence
            ],
            numbers=["vote"],
            examples=[
                [ShownExample(each.id or "description", preview(each.example), each.source)]
                for each in self.evidence
            ],
            prints_all=True,
        )
        scores = ", ".join(f"{name} {score:.4g}" for name, score in self.scores.items())
        return Report("Explanation", self.summary, [f"Scores: {scores}"], sections=[votes])


def as_collection(example: Any, model: Model) -> Any:
    """A lone example in a list. Files, lists, arrays and frames of examples stay as they are."""
    expected = expected_by(model)
    if is_row_of_frame(example, expected.schema):
        return [dict(example)]
    if isinstance(example, str):
        # It is a path, unless the model takes texts. A user's own encoder may take either.
        may_be_text = bool(expected.encoder and not expected.kind)
        is_lone = expected.kind == "text" or (may_be_text and not os.path.exists(example))
    elif isinstance(example, list | tuple) and example and isinstance(example[0], Real):
        is_lone = True
    else:
        is_vector = getattr(example, "ndim", None) == 1 and not any(map(kind_of, example))
        is_lone = is_vector or isinstance(example, Mapping) or kind_of(example) is not None
    return [example] if is_lone else example


def explain(model: Model, stream: Iterable[Examples], top: int | None) -> Iterator[Explanation]:
    model.statistics("explain its answers")
    model.require_all_kept("Explaining an answer")
    for examples in stream:
        rows = model.feature_map.quantise(examples.vectors)
        for at, name in enumerate(examples.ids):
            yield _explanation(model, name, rows[at : at + 1], top)


def _explanation(model: Model, name: str, row: Rows, top: int | None) -> Explanation:
    with model.lock:
        task, kept, predictor = model.task, model.kept(), model.predictor()
        described = model.descriptions
        voting = Batch.join([kept, described.batch(task)]) if described else kept
        names, votes = column_names(model), model.votes(row, voting.rows)
    votes[len(kept) :] *= TARGET
    plain = predictor.readout.scores(row, 0)
    balanced = plain * predictor.boost
    (answer,) = task.answers(predictor.classes, balanced, predictor.threshold)
    scores = dict(zip(names, plain[0].tolist(), strict=True))

    runner_up, order = None, np.argsort(-votes, kind="stable")
    chosen = order[:top].tolist()
    if task.has_classes:
        ranked = predictor.classes[np.argsort(-balanced[0], kind="stable")].tolist()
        explained = ranked[: len(task.classes_in(answer)) + 1]
        runner_up = next((each for each in explained if each not in task.classes_in(answer)), None)
        scores = {each: scores[each] for each in explained}
        voters = [task.classes_in(label) for label in voting.labels[order]]
        groups = (order[[each in own for own in voters]][:top].tolist() for each in explained)
        chosen = [at for group in groups for at in group]

    def vote_of(at: int) -> Vote:
        label, vote = task.shown(voting.labels[at]), float(votes[at])
        if at >= len(kept):
            return Vote(None, label, vote, described.pairs[at - len(kept)][1], description=True)
        return Vote(kept.ids[at], label, vote, kept_item(model, kept, at), kept.sources[at])

    evidence = list(map(vote_of, dict.fromkeys(chosen)))  # An example may have several of the tags.
    return Explanation(name, answer, runner_up, next(iter(scores.values()), 0.0), scores, evidence)
