"""Online classification of raw event streams."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import InputError, StreamClfError, UsageError
from .learners import LEARNERS

if TYPE_CHECKING:
    from .learners.auto import AutoClassifier as AutoClassifier
    from .learners.kernel_perceptron import KernelPerceptron as KernelPerceptron
    from .learners.kernel_svm import KernelSVM as KernelSVM
    from .learners.linear_discriminant import LinearDiscriminant as LinearDiscriminant
    from .learners.linear_svm import LinearSVM as LinearSVM
    from .learners.logistic import LogisticRegression as LogisticRegression
    from .learners.nearest_subspace import NearestSubspace as NearestSubspace
    from .learners.newton import NewtonLogistic as NewtonLogistic
    from .learners.perceptron import Perceptron as Perceptron
    from .learners.quadratic_discriminant import QuadraticDiscriminant as QuadraticDiscriminant
    from .learners.voted_perceptron import VotedPerceptron as VotedPerceptron
    from .live import LiveClassifier as LiveClassifier
    from .loading import load as load
    from .merging import merge as merge
    from .multilabel import MultiLabelClassifier as MultiLabelClassifier

# Each name's module, imported on first use so that `--help` stays quick.
_MODULES = {
    **{class_name: f"learners.{module}" for module, class_name in LEARNERS.values()},
    "LiveClassifier": "live",
    "MultiLabelClassifier": "multilabel",
    "load": "loading",
    "merge": "merging",
}

__all__ = ["InputError", "StreamClfError", "UsageError"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
