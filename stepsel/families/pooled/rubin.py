"""Rubin's rules for coefficients, and the D1 test for several at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.sample import Sample
from stepsel.errors import FitError, StepselError
from stepsel.families.pooled.d1 import d1_test, observed_df
from stepsel.families.pooled.imputed_data import parts_of
from stepsel.families.pooled.linear_moves import LinearMoves
from stepsel.fitting.covariance import Covariance, Estimate, Estimator, Shortcut
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.space import Space
from stepsel.formula.coding import Block
from stepsel.sources.base import Source

if TYPE_CHECKING:
    from stepsel.families.pooled.pooled import Pooled


@dataclass(frozen=True, eq=False)
class PooledFit(Fit):
    """The mean of the imputations' fits, which are its `parts`. Its covariance is a `PooledEstimate`."""

    parts: tuple[Fit, ...] = ()

    @classmethod
    def of(cls, parts: Sequence[Fit]) -> "PooledFit":
        first = parts[0]
        for number, part in enumerate(parts, 1):
            if not np.array_equal(part.is_kept, first.is_kept):
                raise FitError(
                    f"Imputations 1 and {number} do not have the same aliased columns, as when one of them leaves a "
                    "cell of an interaction empty, so their coefficients cannot be pooled. Simplify the model."
                )
        centre = np.mean([part.centre for part in parts], axis=0)
        slopes = np.array([part.slopes for part in parts])
        shifts = centre - np.array([part.centre for part in parts])
        moved = np.einsum("mpc,mc->p", np.nan_to_num(slopes), shifts) / len(parts)
        effects = first.effects and replace(
            first.effects, values=np.mean([part.effects.values for part in parts if part.effects], axis=0)
        )
        return cls(
            levels=np.mean([part.levels for part in parts], axis=0) + moved * bool(first.has_intercept or effects),
            slopes=slopes.mean(axis=0),
            centre=centre,
            has_intercept=first.has_intercept,
            rank=first.rank,
            deviance=sum(part.deviance for part in parts) / len(parts),
            dispersion=sum(part.dispersion for part in parts) / len(parts),
            extras=np.mean([part.extras for part in parts], axis=0) - first.extras_per_level * moved[0],
            extras_per_level=first.extras_per_level,
            state=next((part.state for part in parts if part.state is not State.CONVERGED), State.CONVERGED),
            effects=effects,
            parts=tuple(parts),
        )

    def guess_for(self, picks: Ints) -> Fit:
        return replace(self, parts=tuple(part.guess_for(picks) for part in self.parts))


class Pooling(NamedTuple):
    """By parameter: the standard error, Barnard and Rubin's (1999) df, and the fraction of missing information."""

    errors: Floats
    df: Floats
    missing_information: Floats


@dataclass(frozen=True, eq=False)
class PooledEstimate(Estimate):
    """`df` are those that complete data would have."""

    parts: Sequence[Estimate] = field(default_factory=list)

    @cached_property
    def pooling(self) -> Pooling:
        count = len(self.parts)
        within = np.hypot.reduce([part.errors for part in self.parts], axis=0) / math.sqrt(count)
        between = np.hypot.reduce(self._deviations([part.fit.params for part in self.parts]), axis=0)
        errors = np.hypot(within, between)
        with np.errstate(all="ignore"):
            share = (between / errors) ** 2
            df = 1 / (share**2 / (count - 1) + 1 / (observed_df(self.df) * (1 - share)))
            return Pooling(errors, df, share + (1 - share) * 2 / (df + 3))

    @cached_property
    def errors(self) -> Floats:
        return self.pooling.errors

    @cached_property
    def matrix(self) -> Floats:
        is_kept = ~np.isnan(self.fit.params)
        deviations = self._deviations([part.fit.params[is_kept] for part in self.parts])
        return np.mean([part.matrix for part in self.parts], axis=0) + deviations.T @ deviations

    @cached_property
    def as_fit(self) -> Fit:
        fit = self.fit
        # Measured from the common centre, a fit's `params` and their root are the centred ones that can be averaged.
        centred = [part.as_fit.with_changes(centre=part.fit.centre - fit.centre) for part in self.parts]
        roots = [part.covariance_root * math.sqrt(part.dispersion / len(centred)) for part in centred]
        deviations = self._deviations([part.params[~np.isnan(fit.params)] for part in centred])
        return fit.with_changes(root=np.hstack([*roots, deviations.T]) / math.sqrt(fit.dispersion or 1))

    @property
    def floor(self) -> float:
        return self.parts[0].floor

    def test(self, columns: Ints) -> tuple[Floats, Floats]:
        whiteners = self.parts[0].whiteners(columns)
        slopes, covariances = zip(*(part.whitened(columns, whiteners) for part in self.parts))
        return d1_test(np.array(slopes), np.array(covariances), self.df, self.floor)

    def _deviations(self, values: Sequence[Floats]) -> Floats:
        """Scaled so that their cross-product is what the imputations add to the covariance."""
        count = len(values)
        return (np.array(values) - np.mean(values, axis=0)) * math.sqrt((1 + 1 / count) / (count - 1))


@dataclass(frozen=True)
class Rubin(Covariance):
    """`within` is each imputation's covariance, if that is not the likelihood's."""

    within: Covariance | None
    kind: str = "pooled"

    def estimator(self, family: Family, source: Source) -> Estimator:
        inner = cast("Pooled", family).inner
        sources = parts_of(source)
        estimators = [None if self.within is None else self.within.estimator(inner, part) for part in sources]

        def estimate(blocks: Sequence[Block], fit: Fit) -> Estimate:
            parts = [
                Estimate.of_likelihood(inner, part, own) if estimator is None else estimator(blocks, own)
                for estimator, part, own in zip(estimators, sources, cast(PooledFit, fit).parts)
            ]
            return PooledEstimate(fit, min(family.size(source) - fit.rank, *(part.df for part in parts)), parts=parts)

        return estimate

    def shortcut(self, space: Space) -> Shortcut | None:
        inner = cast("Pooled", space.family).inner
        return LinearMoves.of(space, inner) if inner.is_quadratic and self.within is None else None

    def twin_options(self, family: Family, sample: Sample) -> dict[str, Any]:
        return {}

    def describe(self, source: Source) -> str:
        parts = parts_of(source)
        within = "" if self.within is None else f"{self.within.describe(parts[0])} and "
        return f"{within}pooled over {len(parts)} imputations"

    def note(self, source: Source) -> str:
        return f"Standard errors are {self.describe(source)}.\nA term's test is D1, and a deviance is their mean."

    def refusal(self, feature: str, advice: str) -> StepselError:
        return StepselError(
            f"{feature} has no pooled form for imputations. The model's `by_imputation` has the fit to each."
        )
