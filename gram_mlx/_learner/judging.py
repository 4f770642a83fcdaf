"""The part of `Learner` that says how good its model is, and what would make it better."""

from dataclasses import replace
from typing import Any

from gram_mlx._evaluation import tuning
from gram_mlx._evaluation.audit import Audit, audit_batch
from gram_mlx._evaluation.evaluation import Evaluation
from gram_mlx._features.rows import Batch
from gram_mlx._learner import auditing, evaluating, suggesting
from gram_mlx._learner.holdings import Holdings
from gram_mlx._learner.keeper import Keeper
from gram_mlx._learner.suggesting import Suggestion
from gram_mlx._model import Model
from gram_mlx._system.atomic import StrPath


class Judge(Keeper):
    def evaluate(
        self,
        examples: Any,
        labels: Any = None,
        ids: Any = None,
        *,
        against: "Keeper | StrPath | None" = None,
    ) -> Evaluation:
        """Test the model on labelled examples. It warns if it has learned any of them.

        Parameters
        ----------
        examples, labels, ids
            As for `learn`.
        against : Learner or path, optional
            An older model, to test on the same examples.
        """
        with self._lock:
            models = [self._fitted()]
            if against is not None:
                other = against if isinstance(against, Keeper) else Keeper.load(against)
                models.append(other._fitted())
                name = "The other model" if other is against else str(against)
                evaluating.require_comparable(models[0], models[1], name)
            return evaluating.evaluate(
                self._read(examples, labels, ids, "required", "test"), models
            )

    def audit(
        self,
        examples: Any = None,
        labels: Any = None,
        ids: Any = None,
        *,
        tune_alpha: bool = False,
        tune_unsure: float | None = None,
        tune_threshold: bool = False,
    ) -> Audit:
        """Predict each example as if it had been forgotten, and rank the labels that look wrong.

        Tuning changes the model's settings, and the audit is then of the tuned model.

        Parameters
        ----------
        examples, labels, ids : optional
            Examples that the model has learned. By default, those that it keeps. It keeps no
            texts, so give them to see them in the report.
        tune_alpha : bool, default=False
            Set `alpha` to the value with the best leave-one-out result.
        tune_unsure : float, optional
            For classes: set the threshold of `unsure`, so that the examples that are still
            answered reach this accuracy.
        tune_threshold : bool, default=False
            For tags: set the threshold to the one with the best micro F1.
        """
        with self._lock, (model := self._fitted()).lock:
            auditing.check_request(model, tune_unsure, tune_threshold)
            held = Holdings(model)
            if examples is None:
                given = auditing.kept_examples(model)
            else:
                inputs = self._read(examples, labels, ids, "required", "train", held.by_key)
                given = auditing.learned_examples(held, inputs)
            if tune_alpha or tune_threshold or tune_unsure is not None:
                self._tune(model, given.batch, tune_alpha, tune_unsure, tune_threshold)
            return given.shown_in(audit_batch(model, given.batch))

    def suggest(self, examples: Any, n: int = 50, ids: Any = None) -> list[Suggestion]:
        """Choose what to label next: examples that the model is unsure of, and unlike each other.

        Parameters
        ----------
        examples, ids
            As for `predictions`. Those that the model has learned are passed over.
        n : int, default=50
            How many to choose. The most useful comes first.
        """
        if isinstance(n, bool) or not isinstance(n, int) or n < 1:
            raise ValueError(f"The number to suggest must be a whole 1 or more, not {n!r}.")
        with self._lock:
            model = self._fitted()
            return suggesting.suggest(model, self._read(examples, None, ids, "ignored", "train"), n)

    def _tune(
        self, model: Model, batch: Batch, alpha: bool, accuracy: float | None, threshold: bool
    ) -> None:
        """Nothing is set until all has been found."""
        best = tuning.best_alpha(model, batch, learned=True) if alpha else model.options.alpha
        if accuracy is not None:
            model.threshold = tuning.unsure_threshold(model, batch, accuracy, best, learned=True)
        elif threshold:
            model.threshold = tuning.tag_threshold(model, batch, best, learned=True)
        model.options = replace(model.options, alpha=best)
        if self._estimator is not None:
            self._estimator.alpha = best
        self._adopt(model)
