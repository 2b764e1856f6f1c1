"""A soft-margin support vector machine, learned online on a budget."""

from . import parameters
from .kernel_learner import KernelLearner
from .rule import Rule

_SETTLING = 0.002


class KernelSVM(KernelLearner):
    """Stores each event whose class does not lead by more than 1: Crammer and Singer's hinge loss.

    The steps are those of Pegasos (Shalev-Shwartz et al., 2011), but start at `learning_rate`
    and also shrink with the root of the number of stored events, so that `l2` needs no tuning.

    Parameters
    ----------
    learning_rate
        The coefficient of a first support vector.
    l2
        The penalty on the squared norm of the scores, for each event. More is a softer margin.
    kernel, gamma, degree, coef0, budget, maintenance, forgetting, max_width
        As for `KernelPerceptron`.
    """

    name = "kernel-svm"

    learning_rate: float = parameters.between(1.0, 1e-12, 1e6)
    l2: float = parameters.between(1e-6, 0, 1e6)

    def _new_rule(self) -> Rule:
        return self._margin_rule(margin=1.0, settling=_SETTLING)
