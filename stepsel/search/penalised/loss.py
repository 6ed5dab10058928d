"""What a penalty is added to."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from stepsel.arrays import Floats, Ints
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.fit import State
from stepsel.linalg.problem import Problem
from stepsel.search.penalised.penalised_groups import Axes
from stepsel.search.penalised.penalty import Penalty
from stepsel.tolerances import LASSO_EXACT, LASSO_FLAT, LASSO_FLAT_IN_FOLDS, LASSO_ROUGH, LASSO_ROUGH_IN_FOLDS


class Precision(NamedTuple):
    """Up to `most_exact` entries a path is solved to the last digits. Past that, its conditions hold to `rough` λ.

    For a likelihood of many rows, a step that would lower the deviance by less than the share `flat` is the last.
    """

    most_exact: int
    rough: float
    flat: float

    def slack(self, entries: int) -> float:
        return LASSO_EXACT if entries <= self.most_exact else self.rough


REPORTED = Precision(300, LASSO_ROUGH, LASSO_FLAT)
HELD_OUT = Precision(64, LASSO_ROUGH_IN_FOLDS, LASSO_FLAT_IN_FOLDS)


class Refit(NamedTuple):
    parameters: Floats
    rank: int
    state: State


class Rows(ABC):
    """The rows that one path is fitted to: all of them, or all but a fold.

    There are `count` of them. Parameters are laid out by `coordinates`, and a batch of them has a row for each model.
    """

    problem: Problem
    coordinates: Coordinates
    count: int
    predictors = 1
    extras_per_level: Floats

    @abstractmethod
    def loss(self, axes: Axes, precision: Precision) -> "Loss": ...

    @abstractmethod
    def refit(self, columns: Ints) -> Refit:
        """Fit some of the columns without a penalty."""

    @abstractmethod
    def deviances(self, parameters: Floats) -> Floats: ...


class Fold(NamedTuple):
    """`held_out` gives a batch of parameters' deviances on the fold's own rows, which weigh `weight` in all."""

    training: Rows
    held_out: Callable[[Floats], Floats]
    weight: float


class Loss(ABC):
    """Half the mean deviance, as a function of a point: `free` entries, and then each axis's, one for each predictor.

    It works on λ / `unit`, and a ridge penalty is divided by `ridge_unit` too. Up to `most_at_once` entries, it is
    cheaper to solve for all of them than to screen.
    """

    free: int
    unit = 1.0
    ridge_unit = 1.0
    largest_score: float | None = None  # that any axis could have, if that is known
    most_at_once: int

    @abstractmethod
    def start(self) -> tuple[Floats, State]:
        """The best point whose penalised entries are zero, and how that fit ended."""

    @abstractmethod
    def scores(self, points: Floats) -> Floats:
        """Minus the gradient at each point."""

    @abstractmethod
    def hessian(self, entries: Ints, point: Floats) -> Floats:
        """Of some entries, whose values are in `point`. The others are zero, here and in `follow`."""

    @abstractmethod
    def follow(self, entries: Ints, point: Floats, penalty: Penalty, lambdas: Floats, tolerances: Floats) -> Floats:
        """Return the entries' best values at each λ, as far as they can be found. Later calls only append entries."""

    @abstractmethod
    def parameters(self, points: Floats) -> Floats: ...
