"""The family of Cox models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.design.columns import Values
from stepsel.design.response import Response
from stepsel.design.sample import Sample
from stepsel.errors import DataError, FormulaError
from stepsel.families.cox import phreg
from stepsel.families.cox.cox_model import CoxModel
from stepsel.families.cox.null_outcomes import PermutedOutcomes, SimulatedOutcomes
from stepsel.families.cox.partial_likelihood import PartialLikelihood
from stepsel.families.cox.risk_sets import RiskSets
from stepsel.families.cox.survival_outcome import Survival
from stepsel.families.cox.times import read_times
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.family import NullResponses, Wording
from stepsel.fitting.fit import Fit, State, predictors_of
from stepsel.fitting.imported import Imported
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.objective import RowObjective
from stepsel.fitting.outcomes import Outcome
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.design_matrix import DenseMatrix
from stepsel.linalg.problem import Problem
from stepsel.linalg.reduction import Reduction, reduce_rows
from stepsel.sources.base import Source

_PURPOSE = "A Cox model"


class Cox(LikelihoodFamily):
    names = ("cox",)
    model_class = CoxModel
    wording = Wording(model="Cox")
    has_constant = False
    troubles: ClassVar[Mapping[State, str]] = {
        **LikelihoodFamily.troubles,
        State.SEPARATED: (
            "The events are separated by {}, as by a level that has none: some coefficients are infinite there and "
            "their tests mean nothing. A deviance is the limit that its fit approaches."
        ),
    }

    def __init__(self, ties: str = "efron") -> None:
        one_of("ties", ties, ("efron", "breslow"))
        self.ties = ties
        self.name = "a Cox model" if ties == "efron" else "a Cox model with Breslow's ties"

    def check_formula(self, formula: Formula) -> None:
        if formula.absorbed:
            raise self.refusal(f"Absorbing {formula.absorbed[0]}", f"Write strata({formula.absorbed[0]}) instead.")
        for label in (label for label in formula.variables if label.startswith("cluster(")):
            raise FormulaError(f"{label} is no term. Take it out of the formula, and pass cluster={label[8:-1]!r}.")
        if not formula.intercept:
            raise self.refusal("Removing the intercept", "It has none; leave out the '- 1'.")

    def read_response(self, values: Values, label: str) -> Response:
        return read_times(values, label)

    def check_response(self, source: Source, label: str) -> None:
        if not self.size(source):
            raise DataError(
                f"{label} has no events in the {source.nobs} rows used, so there is nothing to explain. "
                "An event has the status 1 of 0/1, 2 of 1/2, or True."
            )

    def size(self, source: Source) -> int:
        return int(source.rows(_PURPOSE).y[:, -1].sum())

    def largest_rank(self, source: Source) -> int:
        """Only differences among rows that share risk sets can be seen."""
        sets = RiskSets.of(source.rows(_PURPOSE))
        return int(np.count_nonzero(sets.is_at_risk) - sets.groups.max() - 1)

    def likelihood(self, sample: Sample) -> PartialLikelihood:
        return sample.remember(self.ties, lambda rows: PartialLikelihood(RiskSets.of(rows), rows.weights, self.ties))

    def problem(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Problem:
        """A column that is constant within every risk set is aliased, as it would be with an intercept for each."""
        sample = source.rows(_PURPOSE)
        if not RiskSets.of(sample).groups.any():
            return source.problem(blocks, intercept=True)
        return sample.remember(_WithinGroups, _WithinGroups).problem(blocks, intercept=True)

    def objective_of_rows(self, sample: Sample, coordinates: Coordinates) -> RowObjective:
        """Differences between strata would cost the information its digits, and loosen every bound on a move."""
        sample.encoding.check_size(coordinates.blocks, coordinates.width, len(sample))
        columns = coordinates.design(sample).dense()  # laid out just now, so it is ours to change
        if (sets := RiskSets.of(sample)).groups.any():
            columns = sets.centre(columns)
        return RowObjective(self.likelihood(sample), DenseMatrix(columns), sample.offset, has_constant=False)

    def outcome(self) -> Outcome:
        return Survival(lambda predictors, _: np.exp(predictors[:, 0]), self.likelihood)

    def null_responses(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> NullResponses:
        if blocks or sample.offset is not None or sample.y.shape[1] == 3 or np.ptp(sample.prior_weights):
            return SimulatedOutcomes(sample, self.likelihood(sample), predictors_of(sample, blocks, fit)[0])
        return PermutedOutcomes(sample)

    def cluster_factor(self, clusters: int, nobs: int, rank: int) -> float:
        return 1.0

    def needs_sandwich(self, source: Source) -> bool:
        """Fractional weights cannot count cases, so they are taken for sampling weights, as in R."""
        weights = source.rows().prior_weights
        return bool((weights != np.round(weights)).any())

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        return phreg.fit_twin(sample, exog, self.ties, start)

    def saved_as(self) -> tuple[str, str]:
        return "cox", self.ties

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        return phreg.read(results, cls(results.model.ties)) if type(results.model).__name__ == "PHReg" else None


class _WithinGroups(Source):
    """A sample's columns as its risk sets see them. They keep their own means."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.encoding = sample.encoding
        self.nobs = len(sample)

    def reduce(self, blocks: Sequence[Block]) -> Reduction:
        sample = self._sample
        columns = sample.matrix(blocks)
        shares = sample.prior_weights / sample.prior_weights.sum()
        means = columns @ shares
        RiskSets.of(sample).centre(columns)

        def read(out: Floats, rows: slice) -> None:
            out[:-1] = columns[:, rows]
            out[-1] = 0

        within = reduce_rows(read, rows=len(sample), columns=len(columns) + 1, weights=sample.weights)
        return replace(within, shift=within.shift + np.r_[0, means - columns @ shares, 0])
