"""The record of one fit, and the interface of the ways to make one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.formula.coding import Block
from stepsel.linalg.solution import Solution
from stepsel.sources.base import Source


@dataclass(frozen=True)
class Fit:
    """`misfit` is R's `AIC` less twice the rank. For a GLM, `solution` is the last weighted least-squares step."""

    solution: Solution
    deviance: float
    misfit: float
    dispersion: float
    predictor: Floats | None = None
    working_weights: Floats | None = None
    iterations: int = 0
    converged: bool = True
    separated: bool = False

    @property
    def rank(self) -> int:
        return self.solution.rank


class Method(ABC):
    """A kind of model."""

    name: str
    is_linear = False
    is_binomial = False
    is_gaussian = False
    estimates_dispersion = False

    @abstractmethod
    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit: ...

    @abstractmethod
    def statsmodels_fit(self, sample: Sample, endog: Any, exog: Any, **options: Any) -> Any:
        """Fit full-rank columns with statsmodels. `options` go to its `fit`."""

    @abstractmethod
    def measure(self, sample: Sample, results: Any) -> tuple[float, float, float]:
        """Return the deviance, the misfit and the dispersion of a statsmodels fit."""

    @abstractmethod
    def deviance(self, sample: Sample, predictor: Floats) -> Floats:
        """Return the deviance of linear predictors, which lie along the last axis and include no offset."""

    @abstractmethod
    def check_response(self, source: Source, label: str) -> None: ...

    def measure_empty(self, sample: Sample) -> tuple[float, float, float]:
        """As `measure`, for the model without coefficients."""
        return float(self.deviance(sample, np.zeros(len(sample)))), math.nan, math.nan

    def is_separated(self, sample: Sample, results: Any) -> bool:
        """Say whether a statsmodels fit's coefficients are on their way to infinity."""
        return False

    def endog(self, sample: Sample) -> Floats:
        return sample.y

    @property
    def extra_parameters(self) -> int:
        """How many parameters the likelihood has beside the coefficients."""
        return int(self.estimates_dispersion)
