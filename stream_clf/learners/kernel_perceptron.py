"""The kernel perceptron (Aizerman, Braverman and Rozonoer, 1964), on a budget."""

from .kernel_learner import KernelLearner
from .rule import Rule


class KernelPerceptron(KernelLearner):
    """Stores each event that it got wrong or tied on, and scores by kernel values with those.

    Parameters
    ----------
    kernel
        "rbf" is `exp(-gamma * |x - z| ** 2)`, "polynomial" is `(gamma * x . z + coef0) ** degree`,
        and "linear" is that of degree 1.
    gamma
        If None, it follows the events' variance, and for "rbf" is learned for each feature.
    degree, coef0
        See `kernel`.
    budget
        The most support vectors kept.
    maintenance
        What becomes of the weakest vector when the budget is full: "merge" it with a neighbour
        (kernels other than "rbf" project instead), "project" it onto the others, or "remove" it.
    forgetting
        How fast old support vectors fade.
    max_width
        The most coordinates that a vector has. Features beyond three quarters of it share the rest.
    """

    name = "kernel-perceptron"

    def _new_rule(self) -> Rule:
        return self._margin_rule()
