"""The covariance of a fit's parameters, and the Wald tests that it gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.rows import CLUSTER
from stepsel.design.sample import Sample
from stepsel.errors import StepselError
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.reduction import triangular_factor
from stepsel.linalg.solution import solve_all
from stepsel.sources.base import Source
from stepsel.tolerances import NO_VARIANCE

if TYPE_CHECKING:
    from stepsel.fitting.space import Space


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fit's covariance is its dispersion times R M R', where R is its root and M the `inflation`.

    M has no units and is well conditioned whatever the columns are. It is None for the likelihood's own covariance.
    `df` are the denominator degrees of freedom of tests, which are z and chi-squared tests if they are infinite.
    """

    fit: Fit
    df: float
    inflation: Floats | None = None

    @classmethod
    def of_likelihood(cls, family: Family, source: Source, fit: Fit) -> "Estimate":
        return cls(fit, family.size(source) - fit.rank if family.estimates_dispersion else math.inf)

    @cached_property
    def matrix(self) -> Floats:
        """The covariance of the `Fit.params` that are not NaN."""
        root = self.fit.covariance_root
        with np.errstate(over="ignore"):
            return self.fit.dispersion * (self._inflated(root) @ root.T)

    @cached_property
    def errors(self) -> Floats:
        """Those of `Fit.params`. A variance that is zero only because there are too few clusters gives NaN."""
        errors = self.fit.unit_errors
        if self.inflation is not None:
            is_kept = ~np.isnan(self.fit.params)
            directions = self.fit.covariance_root / errors[is_kept, None]
            ratios = np.einsum("ij,ij->i", self._inflated(directions), directions)
            errors[is_kept] *= np.sqrt(np.where(ratios > self.floor, ratios, np.nan))
        return errors * math.sqrt(self.fit.dispersion)

    @cached_property
    def as_fit(self) -> Fit:
        """The fit, with the root of this covariance over the dispersion."""
        if self.inflation is None or self.fit.root is None:
            return self.fit
        values, vectors = np.linalg.eigh(np.nan_to_num(self.inflation))
        lengths = np.sqrt(np.maximum(values, 0)) if np.isfinite(self.inflation).all() else np.nan
        return self.fit.with_changes(root=self.fit.root @ (vectors * lengths))

    @property
    def floor(self) -> float:
        """The ratio to the likelihood's variance below which a variance is rounding error."""
        return 0.0 if self.inflation is None else NO_VARIANCE * max(np.diagonal(self.inflation).max(initial=0), 1)

    def test(self, columns: Ints) -> tuple[Floats, Floats]:
        """For each row of `columns`, the F statistic that their slopes are zero, and its denominator df.

        The columns are not aliased. F is NaN where their covariance is singular.
        """
        slopes, covariances = self.whitened(columns, self.whiteners(columns))
        return squared_lengths(slopes, covariances, self.floor) / slopes.shape[1], np.full(len(slopes), self.df)

    def whiteners(self, columns: Ints) -> Floats:
        """For each row of `columns`, a triangle that is a root of their slopes' covariance under the likelihood."""
        rows = self._root_rows(columns).transpose(0, 2, 1)
        return triangular_factor(rows).transpose(0, 2, 1) * math.sqrt(self.fit.dispersion)

    def whitened(self, columns: Ints, whiteners: Floats) -> tuple[Floats, Floats]:
        """The columns' slopes and their covariances, in the units of the whiteners."""
        slopes = self.fit.slopes[:, columns].transpose(1, 0, 2).reshape(len(columns), -1, 1)
        both = np.concatenate([slopes, self._root_rows(columns) * math.sqrt(self.fit.dispersion)], axis=2)
        if not (np.isfinite(whiteners).all() and np.diagonal(whiteners, axis1=1, axis2=2).all()):
            whiteners = np.full(whiteners.shape, np.nan)  # a fit with no error left has no tests
        sizes = np.abs(whiteners).max(axis=2, keepdims=True)
        both = np.linalg.solve(whiteners / sizes, both / sizes)
        return both[:, :, 0], self._inflated(both[:, :, 1:]) @ both[:, :, 1:].transpose(0, 2, 1)

    def _root_rows(self, columns: Ints) -> Floats:
        fit = self.fit
        assert fit.root is not None
        places = (np.cumsum(fit.is_kept) - 1 + fit.has_intercept)[columns]
        starts = np.arange(len(fit.levels)) * (fit.has_intercept + fit.is_kept.sum())
        return fit.root[(starts[:, None] + places[:, None]).reshape(len(columns), -1)]

    def _inflated(self, rows: Floats) -> Floats:
        return rows if self.inflation is None else rows @ self.inflation


def squared_lengths(vectors: Floats, covariances: Floats, floor: float = 0) -> Floats:
    """v' C⁻¹ v for a stack of each; NaN where an eigenvalue of C is not above the floor."""
    is_known = np.isfinite(covariances).all(axis=(-1, -2), keepdims=True)
    values, axes = np.linalg.eigh(np.where(is_known, covariances, 0))
    return np.sum(np.einsum("...i,...ij->...j", vectors, axes) ** 2 / np.where(values > floor, values, np.nan), axis=-1)


Estimator = Callable[[Sequence[Block], Fit], Estimate]
# From a model and its moves to what `Wald.moves` returns, and the model's deviance.
Shortcut = Callable[[Sequence[int], Mask], tuple[Floats, float]]


class Covariance(ABC):
    """A covariance in place of the likelihood's own."""

    kind: str

    @abstractmethod
    def estimator(self, family: Family, source: Source) -> Estimator:
        """What estimates it for any fit to these data. It may keep work that one model can pass to the next."""

    @abstractmethod
    def twin_options(self, family: Family, sample: Sample) -> dict[str, Any]:
        """What makes statsmodels' `fit` give this covariance."""

    def shortcut(self, space: "Space") -> Shortcut | None:
        """An ability: to test the moves of this space without fitting its models."""
        return None

    def correct_twin(self, results: Any, estimate: Estimate) -> None:  # noqa: B027
        """Give statsmodels' results this covariance, where its options alone do not."""

    def estimate(self, family: Family, source: Source, formula: Formula, fit: Fit) -> Estimate:
        return self.estimator(family, source)(source.blocks(formula), fit)

    @property
    def is_robust(self) -> bool:
        """Whether the likelihood's tests would contradict it, so that every test must be a Wald test."""
        return self.kind != "nonrobust"

    def describe(self, source: Source) -> str:
        """Completes "Standard errors are ..."."""
        return f"robust ({self.kind})"

    def note(self, source: Source) -> str:
        """What a printout with tests or criteria says of it."""
        return (
            f"Standard errors are {self.describe(source)}, and tests are Wald tests on that covariance.\n"
            "Information criteria keep the likelihood, and so do not allow for it."
        )

    def refusal(self, feature: str, advice: str) -> StepselError:
        return StepselError(
            f"{feature} assumes independent rows with the model's own variance, which this model's {self.kind} "
            f"covariance does not. {advice}"
        )


@dataclass(frozen=True)
class ImportedCovariance(Covariance):
    """That of a statsmodels fit. `by_row` names the settings, such as the groups, that travel with the rows.

    With `is_observed`, statsmodels fits by Newton's method, which makes it use the observed information.
    """

    kind: str
    settings: Mapping[str, Any]
    by_row: tuple[str, ...]
    use_t: bool
    is_observed: bool = False

    def estimator(self, family: Family, source: Source) -> Estimator:
        return partial(self._estimate, family, source)

    def twin_options(self, family: Family, sample: Sample) -> dict[str, Any]:
        by_row = {name: sample.by_row[name] for name in self.by_row if name != CLUSTER}
        if CLUSTER in self.by_row and by_row["groups"].ndim == 1:
            by_row["groups"] = sample.by_row[CLUSTER]  # in which a resample's copies of a cluster are distinct
        options = {"cov_type": self.kind, "cov_kwds": {**self.settings, **by_row}, "use_t": self.use_t}
        return options | {"method": "newton"} if self.is_observed else options

    def _estimate(self, family: Family, source: Source, blocks: Sequence[Block], fit: Fit) -> Estimate:
        """statsmodels gets centred, scaled columns, and its covariance is expressed in the fit's root."""
        df = source.nobs - fit.rank if self.use_t else math.inf
        if fit.root is None or not len(fit.root):
            return Estimate(fit, df)
        sample = source.rows()
        solution = solve_all(family.problem(source, blocks, intercept=fit.has_intercept or not family.has_constant))
        coordinates = Coordinates.of_model(blocks, solution, has_constant=fit.has_intercept)
        options = self.twin_options(family, sample)
        results = family.twin(sample, coordinates.design(sample).dense().T, coordinates.from_fit(fit), **options)
        if results.normalized_cov_params is None and not self.is_robust:  # as on the edge of a parameter's range
            return Estimate(fit, df)
        theirs = np.asarray(results.cov_params()) / fit.dispersion
        to_ours = coordinates.to_fit(np.zeros(len(fit.root)), len(fit.levels), np.eye(len(fit.root))).root
        assert to_ours is not None
        root = np.linalg.solve(to_ours, fit.root)
        covariance = root @ root.T  # stands for any extras that statsmodels holds fixed
        covariance[: len(theirs), : len(theirs)] = theirs
        inverse = np.linalg.pinv(root, rcond=0)
        inflation = inverse @ covariance @ inverse.T
        return Estimate(fit, getattr(results, "df_resid_inference", df) if self.use_t else df, inflation)
