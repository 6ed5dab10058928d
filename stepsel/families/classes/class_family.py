"""What the families for a response of classes share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Factor, Values
from stepsel.design.response import Response
from stepsel.design.sample import Sample
from stepsel.errors import DataError, StepselError
from stepsel.families.classes.class_likelihood import ClassLikelihood, Padded
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.family import NullResponses
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.objective import Objective, RowObjective
from stepsel.fitting.outcomes import Classes, Outcome
from stepsel.fitting.to_statsmodels import labelled_like
from stepsel.formula.coding import Block
from stepsel.sources.base import Source
from stepsel.sources.folds import TRAINING_ONLY

_MOST_CASES = 5_000_000  # that are written out as rows for statsmodels


class ClassFamily(LikelihoodFamily):
    """The response is a code into `source.classes`, and weights count cases."""

    weights_count_cases = True
    most_classes: ClassVar[int]
    outcome_class: ClassVar[type[Classes]] = Classes

    @abstractmethod
    def likelihood(self, sample: Sample) -> ClassLikelihood: ...

    @abstractmethod
    def probabilities(self, predictors: Floats, extras: Floats) -> Floats:
        """A row for each class, from one model's predictors, a row for each, and its extras."""

    @abstractmethod
    def check_labels(self, factor: Factor, label: str) -> None:
        """Check a response of plain text."""

    def read_response(self, values: Values, label: str) -> Response:
        if isinstance(values, Factor):
            if not values.declared:
                self.check_labels(values, label)
            classes = values.used_levels()
            codes = values.with_levels(classes).codes
        elif values.ndim > 1:
            raise DataError(
                f"The response {label} has {values.shape[1]} columns, and needs one, of classes. "
                "For a table of counts, make a row for each cell with DataFrame.melt, and give the counts as weights."
            )
        else:
            distinct, codes = np.unique(values, return_inverse=True)
            is_whole = (distinct % 1 == 0).all() and np.abs(distinct).max() < 2**53
            classes = tuple((distinct.astype(np.int64) if is_whole else distinct).tolist())
        if len(classes) > self.most_classes:
            raise DataError(
                f"The response {label} has {len(classes):,} distinct values, and {self.name} takes at most "
                f"{self.most_classes} classes. Group them, or use lm if they are measurements."
            )
        return Response(codes.astype(float), classes=classes)

    def check_response(self, source: Source, label: str) -> None:
        sample = source.rows(self.name.capitalize())
        if sample.y.min() == sample.y.max():
            raise DataError(
                f"The response {label} is constant: all {len(sample)} rows used have the class "
                f"{sample.classes[int(sample.y[0])]!r}. It needs at least two classes."
            )

    def size(self, source: Source) -> float:
        cases = source.total(_cases)
        return int(cases) if cases.is_integer() else cases

    def objective(self, source: Source, coordinates: Coordinates) -> Objective:
        """A fold or a resample may lack a class. Only fits make up for that; rows that are scored stay as they are."""
        sample = source.rows(self.name.capitalize())
        plain = self.objective_of_rows(sample, coordinates)
        main = cast(ClassLikelihood, self.likelihood_on(sample))
        if not len(main.absent):
            return plain
        shares = sample.prior_weights / sample.prior_weights.sum()
        tokens = [
            self.likelihood(replace(sample, y=np.full(len(sample), float(code)), weights=main.totals[code] * shares))
            for code in main.absent
        ]
        return RowObjective(Padded(main, tokens), plain.design, sample.offset, coordinates.has_constant)

    def folds_for_choosing(self, sample: Sample, numbers: Ints) -> Ints:
        """A class that lies all in one fold is never held out: no model could predict it, yet its loss would decide."""
        codes = sample.y.astype(int)
        some_fold = np.zeros(len(sample.classes), int)
        some_fold[codes] = numbers
        is_spread = np.isin(codes, codes[numbers != some_fold[codes]])
        amended = np.where(is_spread, numbers, TRAINING_ONLY)
        if (amended == TRAINING_ONLY).all():
            raise DataError("Every held-out row has a class that no training row has. Use folds that mix the classes.")
        return amended

    def outcome(self) -> Outcome:
        return self.outcome_class(lambda predictors, extras: np.array([*map(self.probabilities, predictors, extras)]))

    def null_responses(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> NullResponses:
        if not blocks and sample.weights is None and sample.offset is None:
            return _Shuffled(sample)
        return _Drawn(sample, self.probabilities(predictors_of(sample, blocks, fit), fit.extras))

    def cases_for_twin(self, sample: Sample, exog: Any) -> tuple[Any, Any, Floats | None]:
        """The response, columns and offset. statsmodels takes no weights, so each row is repeated for its cases."""
        if len(np.unique(sample.y)) < len(sample.classes):
            raise DataError("statsmodels cannot fit rows that lack one of the model's classes.")
        if sample.weights is not None and ((sample.weights % 1).any() or sample.weights.sum() > _MOST_CASES):
            raise StepselError(
                f"statsmodels takes no weights for {self.name}, so its results need whole weights that sum to at most "
                f"{_MOST_CASES:,}. Use this model's own params, bse, summary and predict."
            )
        rows = np.repeat(np.arange(len(sample)), sample.prior_weights.astype(int))
        offset = None if sample.offset is None else sample.offset[rows]
        if not isinstance(exog, pd.DataFrame):
            return sample.y[rows], exog[rows], offset
        exog = exog.iloc[rows]
        classes = pd.Categorical.from_codes(sample.y[rows].astype(int), list(sample.classes), ordered=True)
        return labelled_like(exog, classes), exog, offset

    @staticmethod
    def check_covariance(results: Any) -> None:
        if (kind := getattr(results, "cov_type", "nonrobust")) != "nonrobust":
            raise StepselError(
                f"stepsel cannot reproduce the {kind} covariance of a {type(results.model).__name__} fit. "
                "Fit it without cov_type."
            )


def _cases(sample: Sample) -> float:
    return float(sample.prior_weights.sum())


@dataclass(frozen=True, eq=False, repr=False)
class _Shuffled:
    sample: Sample
    description = "permuted responses"

    def __call__(self, rng: np.random.Generator) -> Sample:
        return self.sample.with_response(rng.permutation(self.sample.y))


@dataclass(frozen=True, eq=False, repr=False)
class _Drawn:
    """Each of a row's cases draws a class of its own, so a weighted row may become several."""

    sample: Sample
    probabilities: Floats
    description = "responses simulated from the forced model (approximate)"

    def __call__(self, rng: np.random.Generator) -> Sample:
        weights = self.sample.prior_weights
        cases = np.maximum(np.round(weights), 1)
        counts = rng.multinomial(cases.astype(np.int64), (self.probabilities / self.probabilities.sum(axis=0)).T)
        rows, codes = np.nonzero(counts)
        if len(rows) == len(self.sample):
            return self.sample.with_response(codes.astype(float))
        return replace(
            self.sample.take(rows), y=codes.astype(float), weights=counts[rows, codes] * (weights / cases)[rows]
        )
