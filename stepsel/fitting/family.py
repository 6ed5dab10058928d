"""What a kind of model must give, and what it then gets. The rest of the core knows a family only through this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.columns import Values
from stepsel.design.response import Response, numeric_response
from stepsel.design.sample import Sample
from stepsel.errors import StepselError
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.outcomes import Outcome
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.problem import Problem
from stepsel.sources.base import Source

if TYPE_CHECKING:
    from stepsel.fitting.imported import Imported
    from stepsel.fitting.likelihood_family import LikelihoodFamily
    from stepsel.fitting.space import Space


class Context(Protocol):
    """What a score needs to know of the data. Across lanes, `total` and `upper_dispersion` are columns."""

    @property
    def family(self) -> "Family": ...
    @property
    def source(self) -> Source: ...
    @property
    def nobs(self) -> int: ...
    @property
    def intercept(self) -> bool: ...
    @property
    def total(self) -> Any: ...
    @property
    def perfect(self) -> Any: ...
    @property
    def upper_dispersion(self) -> Any: ...


class Wording(NamedTuple):
    """What a family's tables call things. A table of moves has no column for the deviance or its change if None."""

    deviance: str | None = None
    change: str | None = None
    score_prefix: str = ""  # as in QAIC
    scaled_aic: str | None = None  # the column of an AIC at a known scale
    ratio: str | None = "LRT"
    model: str = ""  # heads a sequential table
    analysis: str = "Deviance"
    tests_intercept: bool = False  # in a type 3 table
    error: str = "deviance"  # completes "held-out mean ..."
    comparison: tuple[str, str, str] = ("Resid. Df", "Resid. Dev", "Deviance")


class Family(ABC):
    """A kind of model. The defaults suit one whose deviance is minus twice the log likelihood."""

    name: str  # to complete "... has no meaning for"
    model_class: ClassVar[Any]  # the `Model` that users get
    names: ClassVar[tuple[str, ...]] = ()  # by which `glm` or a saved file knows it
    wording = Wording()
    tests: tuple[str, ...] = ("Chisq", "LRT")  # the first is the default
    # Whether the formula's intercept is a coefficient. If not, it still decides how factors are coded.
    has_constant = True
    estimates_dispersion = False
    # Whether a criterion can score a model. If not, only Wald tests compare models.
    has_scores = True
    # Whether a row stands for as many cases as its weight says, so that `size` is their sum.
    weights_count_cases = False
    # The parameters that `aic` counts and `extract_aic` does not, such as a variance.
    uncounted_parameters = 0
    # An ability: the deviance is the residual sum of squares of `problem`, so that algebra can stand in for fits.
    is_quadratic = False
    # An ability: rows are independent and have one predictor with a constant, so factors can be absorbed.
    can_absorb = False
    troubles: ClassVar[Mapping[State, str]] = {
        State.SEPARATED: (
            "The outcome is separated by {}: some coefficients are infinite there and their tests mean nothing. "
            "A deviance is the limit that its fit approaches."
        ),
        State.AT_EDGE: (
            "With {}, the optimum lies on the edge of the range that the link allows. The deviance is right, but the "
            "standard errors and tests are not."
        ),
        State.UNCONVERGED: "The fit did not converge for {}; the deviance reached was used, and may be too high.",
    }

    @property
    def as_likelihood(self) -> "LikelihoodFamily | None":
        """An ability: the family itself, if it gives its likelihood for stepsel's own solvers to work on."""
        return None

    # The formula and the response

    def check_formula(self, formula: Formula) -> None:
        """Refuse the parts of a formula that this family has no use for."""
        if formula.strata:
            raise self.refusal(formula.strata[0], "It goes with coxph; for a factor, write factor(...).")
        if formula.absorbed and not self.can_absorb:
            raise self.refusal(f"Absorbing {formula.absorbed[0]}", "Write it as a term.")
        if formula.absorbed and not formula.intercept:
            raise StepselError(
                "Absorbed factors include the constant, so the formula cannot remove it. Drop the 0 or -1."
            )

    def read_response(self, values: Values, label: str) -> Response:
        """Read the formula's left side, on the rows that are complete."""
        return numeric_response(values, label)

    def prepare(self, source: Source) -> None:  # noqa: B027
        """Tell a new source what will be asked of it, before it reads anything."""

    @abstractmethod
    def check_response(self, source: Source, label: str) -> None:
        """Raise a `DataError` if these rows cannot be fitted."""

    # Counting

    def predictors(self, source: Source) -> int:
        """How many linear predictors a row has, and so how many coefficients a column costs."""
        return 1

    def base_rank(self, source: Source, *, intercept: bool) -> int:
        """How many counted parameters the model without terms has."""
        return source.absorbed_rank or (intercept and self.has_constant) * self.predictors(source)

    def size(self, source: Source) -> float:
        """The n of BIC, of AICc and of the residual degrees of freedom."""
        return source.nobs

    def largest_rank(self, source: Source) -> int:
        """The most that a search may spend. An estimated dispersion needs a degree of freedom of its own."""
        return source.nobs * self.predictors(source) - self.estimates_dispersion

    def parameter_names(self, source: Source, columns: list[str], *, intercept: bool) -> list[str]:
        """Name `Fit.params`. Any that are left over at the end are not shown among the coefficients."""
        return ["Intercept"] * (intercept and self.has_constant and not source.absorbed_rank) + columns

    # Fitting

    def problem(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Problem:
        """The columns under the prior weights. They alone settle which are aliased, whatever the response."""
        return source.problem(blocks, intercept=intercept)

    @abstractmethod
    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool, guess: Fit | None = None) -> Fit:
        """Fit the blocks, or raise a `FitError`. `guess` has coefficients of the same blocks to try first."""

    @abstractmethod
    def refit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        """Fit the blocks with statsmodels, for `engine="refit"`."""

    @abstractmethod
    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        """Return statsmodels' results for columns of full rank, the constant among them if there is one.

        `exog` is an array or a DataFrame, `start` has `Fit.params` without the aliased ones, and `options` go to `fit`.
        """

    @classmethod
    def named(cls, name: Any, option: Any = None, /) -> Self | None:
        """Return the family if it has this name. Its one option, such as a link, goes to the constructor."""
        if name not in cls.names:
            return None
        return cls() if option is None else cls(option)  # type: ignore[call-arg]

    def saved_as(self) -> tuple[str, str | None]:
        """A name and an option from which `named` makes a family that predicts as this does."""
        raise self.refusal("Saving", "Pickle it, for use with this version of stepsel.")

    @classmethod
    def of_statsmodels(cls, results: Any) -> "Imported | None":
        """Read statsmodels' results, if they are of this family."""
        return None

    # Scoring

    def log_likelihood(self, source: Source, deviance: float) -> float:
        """R's `logLik`; NaN if there is none."""
        return -deviance / 2

    def misfit(self, deviance: Floats, context: Context, scale: float = 0) -> Floats:
        """What an information criterion adds its penalty to. It rises with the deviance."""
        return deviance / (scale or 1)

    def misfit_of_moves(self, deviance: Floats, dispersion: float, context: Context, scale: float = 0) -> Floats:
        """As `misfit`, for a table of moves, whose last model is the current one and has this dispersion."""
        return self.misfit(deviance, context, scale)

    def printed_misfit(self, deviance: float, context: Context, scale: float = 0) -> float:
        """R's `extractAIC` without its penalty. Printouts are shifted to agree with it, and no choice depends on it."""
        with np.errstate(divide="ignore"):
            return float(self.misfit(np.array(deviance), context, scale))

    def misfit_form(self, scale: float = 0) -> str | None:
        """Say if `misfit` is `"linear"` in the deviance or `"logarithmic"`, as n times its log, for pruning."""
        return "linear"

    def perfect(self, source: Source, *, intercept: bool) -> float:
        """The deviance below which a fit is exact up to rounding, and is reported in place of that noise."""
        return 0.0

    def warn_of_upper_model(self, space: "Space") -> None:  # noqa: B027
        """Warn if a search's upper model shows that this family does not suit the data."""

    # Robust covariances

    def cluster_factor(self, clusters: int, nobs: int, rank: int) -> float:
        """What a clustered covariance is multiplied by."""
        return clusters / (clusters - 1)

    def needs_sandwich(self, source: Source) -> bool:
        """Whether the likelihood's own covariance is wrong for these data even if rows are independent."""
        return False

    def working_weights(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> Floats:
        """Each row's weight in the information, which gives its leverage."""
        raise self.refusal("Leverage")

    # Other rows and responses

    def deviance(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> float:
        """The deviance of any rows at a fit's parameters."""
        raise self.refusal("Held-out deviance", "Use 'aic', 'bic', 'aicc' or PartialF.")

    def folds_for_choosing(self, sample: Sample, numbers: Ints) -> Ints:
        """Amend the rows' fold numbers, if the held-out loss of some rows could not tell one model from another."""
        return numbers

    def held_out_deviance(self, sample: Sample, is_held_out: Mask, blocks: Sequence[Block], fit: Fit) -> float:
        """The deviance of some of the rows, at a fit to the others."""
        return self.deviance(sample.take(is_held_out), blocks, fit)

    def outcome(self) -> Outcome:
        """Say what the model predicts, and by which measures that is judged."""
        raise self.refusal("Predictive performance")

    def null_responses(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> "NullResponses":
        """Say how to draw responses that only these blocks, with this fit, can explain."""
        raise self.refusal("A permutation test", "Use bootstrap or split_sample.")

    def refusal(self, feature: str, advice: str = "") -> StepselError:
        return StepselError(f"{feature} has no meaning for {self.name}. {advice}".strip())

    def require_squares(self, feature: str, advice: str = "") -> None:
        if not self.is_quadratic:
            raise self.refusal(feature, advice)


class NullResponses(Protocol):
    """`description` completes "999 reruns on ..."."""

    @property
    def description(self) -> str: ...

    def __call__(self, rng: np.random.Generator) -> Sample: ...


def gaussian_log_likelihood(rss: float, source: Source) -> float:
    nobs = source.nobs
    return (source.log_weights - nobs * (math.log(2 * math.pi / nobs) + math.log(rss) + 1)) / 2 if rss > 0 else math.inf
