"""Learn new classes at any time, and always equal the ridge fit on all the data at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gram_mlx._estimators.classifier import GramClassifier
    from gram_mlx._estimators.regressor import GramRegressor
    from gram_mlx._estimators.tagger import GramTagger
    from gram_mlx._evaluation.audit import Audit, audit
    from gram_mlx._evaluation.compare import Comparison, compare
    from gram_mlx._evaluation.evaluation import Evaluation
    from gram_mlx._learner.explaining import Explanation, Vote
    from gram_mlx._learner.learner import Learner
    from gram_mlx._learner.reading import Files
    from gram_mlx._learner.results import Change, Example, Info, Match, Prediction, Suggestion
    from gram_mlx._system.errors import EncoderError, InputWarning, ModelFileError

__version__ = "0.4.0"
__all__ = [
    "Audit",
    "Change",
    "Comparison",
    "EncoderError",
    "Evaluation",
    "Example",
    "Explanation",
    "Files",
    "GramClassifier",
    "GramRegressor",
    "GramTagger",
    "Info",
    "InputWarning",
    "Learner",
    "Match",
    "ModelFileError",
    "Prediction",
    "Suggestion",
    "Vote",
    "audit",
    "compare",
]

_HOMES = {
    "Audit": "._evaluation.audit",
    "Change": "._learner.results",
    "Comparison": "._evaluation.compare",
    "EncoderError": "._system.errors",
    "Evaluation": "._evaluation.evaluation",
    "Example": "._learner.results",
    "Explanation": "._learner.explaining",
    "Files": "._learner.reading",
    "GramClassifier": "._estimators.classifier",
    "GramRegressor": "._estimators.regressor",
    "GramTagger": "._estimators.tagger",
    "Info": "._learner.results",
    "InputWarning": "._system.errors",
    "Learner": "._learner.learner",
    "Match": "._learner.results",
    "ModelFileError": "._system.errors",
    "Prediction": "._learner.results",
    "Suggestion": "._learner.results",
    "Vote": "._learner.explaining",
    "audit": "._evaluation.audit",
    "compare": "._evaluation.compare",
}


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and `gram-mlx predict` and `--help` do without it.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
