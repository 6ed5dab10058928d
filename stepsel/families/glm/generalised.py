"""The family of generalised linear models."""

import copy
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.columns import Factor, Values
from stepsel.design.frame import Frame
from stepsel.design.response import Response
from stepsel.design.sample import Sample
from stepsel.distributions import chi2_log_tail
from stepsel.errors import DataError, FitError, FitWarning, SavedModelError, StepselError, warn
from stepsel.families.glm.deviances import GlmLikelihood
from stepsel.families.glm.glm_model import GeneralizedLinearModel
from stepsel.families.glm.links import LINKS, Link, link_of_statsmodels
from stepsel.families.glm.responses import DISTRIBUTIONS, Distribution, distribution_of_statsmodels
from stepsel.fitting.family import Context, NullResponses, Wording
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.fitting.imported import Imported
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.outcomes import Counts, Numbers, Outcome, YesOrNo
from stepsel.fitting.space import Space
from stepsel.fitting.to_statsmodels import labelled_like
from stepsel.formula.coding import Block
from stepsel.sources.base import Source
from stepsel.sources.extremes import check_varies
from stepsel.sources.folds import TRAINING_ONLY
from stepsel.tolerances import PERFECT, WHOLE_COUNT

_DISCRETE = {"Logit": ("binomial", "logit"), "Probit": ("binomial", "probit"), "Poisson": ("poisson", "log")}
_FOR_OVERDISPERSION = {"poisson": "'negative_binomial' or 'quasipoisson'", "binomial": "'quasibinomial'"}
_PLAIN_OVERDISPERSION = 1.5  # here AIC lets in a quarter of the noise terms, in place of a sixth
_OVERDISPERSION_P = 1e-3  # so that chance alone warns of one search in a thousand
_WIDEST_CHECKED = 500  # columns of an upper model; a forward search should not wait for a fit of more


class Glm(LikelihoodFamily):
    """`twin_class` is the statsmodels class that the user fitted, if it was not `GLM`."""

    model_class = GeneralizedLinearModel
    names: ClassVar[tuple[str, ...]] = tuple(DISTRIBUTIONS)
    can_absorb = True
    tests: tuple[str, ...] = ("Chisq", "LRT", "Rao", "F")

    def __init__(self, distribution: Distribution, link: Link, twin_class: type | None = None) -> None:
        if link.means == (0, 1) and distribution.means != (0, 1):
            raise StepselError(f"The {link.name} link is for probabilities, so it needs family='binomial'.")
        self.distribution = distribution
        self.link = link
        self._twin_class = twin_class
        self.key = distribution.name
        self.printed = distribution.printed
        self.name = f"a {distribution.name} GLM"
        self.estimates_dispersion = distribution.estimates_dispersion
        self.uncounted_parameters = int(distribution.estimates_dispersion)
        self.wording = Wording("Deviance", model=f"{self.printed}, link: {link.name}")

    @classmethod
    def named(cls, family: Any, link: Any = None, /) -> Self | None:
        if isinstance(family, str):
            distribution = DISTRIBUTIONS.get(family)
            return None if distribution is None else cls(distribution, read_link(link, distribution.default_link))
        from statsmodels.genmod.families import Family

        family = family() if isinstance(family, type) and issubclass(family, Family) else family
        if not isinstance(family, Family):
            return None
        if link is not None:
            raise StepselError("A statsmodels family carries its own link. Give the link there, not as link=.")
        family = copy.deepcopy(family)
        return cls(distribution_of_statsmodels(family), link_of_statsmodels(family.link))

    def saved_as(self) -> tuple[str, str | None]:
        if self.link.name not in LINKS:
            raise SavedModelError(f"A model with statsmodels' {self.link.name} link cannot be saved; pickle it.")
        # A prediction needs only the link, so another distribution can stand in for one of statsmodels'.
        stand_in = "binomial" if self.link.means == (0, 1) else "gaussian"
        return self.key if self.key in self.names else stand_in, self.link.name

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        model = results.model
        if (kind := type(model).__name__) in _DISCRETE:
            distribution, link = _DISCRETE[kind]
            return cls(DISTRIBUTIONS[distribution], LINKS[link], type(model))._read(results)
        family = cls.named(model.family) if kind == "GLM" else None
        return None if family is None else family._read(results)

    def _read(self, results: Any) -> Imported:
        """Only IRLS gives R's expected information. The observed one is the same under the canonical link."""
        imported = Imported.of(self, results.model)
        is_canonical = self.distribution.name in DISTRIBUTIONS and self.link.name == self.distribution.default_link
        return imported._replace(
            text=_with_rs_response(results.model, imported.frame),
            has_other_information=not is_canonical and getattr(results, "method", None) != "IRLS",
        )

    def read_response(self, values: Values, label: str) -> Response:
        return self.distribution.read(values, label)

    def prepare(self, source: Source) -> None:
        own = self._spreads if self.distribution.estimates_dispersion else _count_shares
        source.expect_fits("A GLM", [self._outlines, own, *self.distribution.constants])

    def check_response(self, source: Source, label: str) -> None:
        lows, highs, fractions, has_offset = np.transpose(source.total(self._outlines))
        ends = np.array([lows.min(), highs.max()])
        self.distribution.check_range(ends[0], ends[1], label)
        if not (has_offset.any() and ends.any()):
            check_varies(ends, label, source.nobs)
        if not self.estimates_dispersion and fractions.max() > WHOLE_COUNT:
            warn(f"The response {label} gives counts that are not whole numbers, which the {self.key} family assumes.")

    def _outlines(self, sample: Sample) -> list[tuple[float, ...]]:
        """For each part of the rows: the response's ends, its counts' largest fraction, and if it has an offset."""
        counts = self.distribution.counts(sample)
        return [(sample.y.min(), sample.y.max(), np.abs(counts - np.round(counts)).max(), sample.offset is not None)]

    def likelihood(self, sample: Sample) -> GlmLikelihood:
        return self.distribution.likelihood(sample, self.link)

    def dispersions(self, source: Source, blocks: Sequence[Block], fits: Sequence[Fit]) -> Floats:
        return self.pearson_dispersions(source, blocks, fits) if self.estimates_dispersion else np.ones(len(fits))

    def pearson_dispersions(self, source: Source, blocks: Sequence[Block], fits: Sequence[Fit]) -> Floats:
        df_resid = source.nobs - np.array([fit.rank for fit in fits])
        totals = source.total(partial(self._pearson, blocks, fits), keep=False, blocks=blocks)
        return totals / np.where(df_resid > 0, df_resid, np.nan)

    def _pearson(self, blocks: Sequence[Block], fits: Sequence[Fit], sample: Sample) -> Floats:
        residuals = (self.pearson_residuals(sample, predictors_of(sample, blocks, fit)[0], fit) for fit in fits)
        return np.array([np.sum(one**2) for one in residuals])

    def pearson_residuals(self, sample: Sample, predictor: Floats, fit: Fit) -> Floats:
        mean = self.link.inverse(predictor)
        with np.errstate(all="ignore"):
            spread = np.sqrt(self.distribution_at(fit).variance(mean) / sample.prior_weights)
            return np.where(sample.y == mean, 0, (sample.y - mean) / spread)

    def working_weights(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> Floats:
        likelihood = self.distribution_at(fit).likelihood(sample, self.link)
        with np.errstate(all="ignore"):
            return likelihood.working_weights(predictors_of(sample, blocks, fit)[0])

    def distribution_at(self, fit: Fit) -> Distribution:
        """The response's distribution, given any parameter of its own that was estimated."""
        return self.distribution

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        from statsmodels.genmod.generalized_linear_model import GLM

        endog = labelled_like(exog, sample.y)
        # stepsel has already said what there is to say about links, separation and convergence.
        with warnings.catch_warnings(action="ignore"):
            if self._twin_class is not None:
                return self._twin_class(endog, exog, offset=sample.offset).fit(start, disp=False, **options)
            family = self.distribution.twin(self.link.twin())
            model = GLM(endog, exog, family, offset=sample.offset, var_weights=sample.weights)
            model.df_model = exog.shape[1] - 1
            model.df_resid = len(exog) - exog.shape[1]
            # From a certified optimum one step is enough, and more could only lead away from it.
            limits = {"tol": 1e-11 if self.estimates_dispersion else 1e-9} if start is None else {"maxiter": 1}
            return model.fit(start, **{**limits, **options})

    def log_likelihood(self, source: Source, deviance: float) -> float:
        deviance = max(deviance, self.perfect(source, intercept=True))
        if deviance <= 0 and self.estimates_dispersion:
            return math.inf
        return self.distribution.log_likelihood(source, deviance)

    def misfit(self, deviance: Floats, context: Context, scale: float = 0) -> Floats:
        source = context.source
        if scale:
            return deviance / scale
        if not self.estimates_dispersion:
            return deviance - 2 * self.log_likelihood(source, 0.0)
        log_likelihoods = [self.log_likelihood(source, one) if one < np.inf else -np.inf for one in deviance.flat]
        return 2 - 2 * np.reshape(log_likelihoods, deviance.shape) / self.distribution.cases_per_row(source)

    def misfit_of_moves(self, deviance: Floats, dispersion: float, context: Context, scale: float = 0) -> Floats:
        """R's rule for tables: the current model's misfit, moved by the change in deviance over its dispersion."""
        if self.misfit_form(scale) is not None:
            return self.misfit(deviance, context, scale)
        current = deviance[..., -1:]
        with np.errstate(all="ignore"):
            return self.misfit(current, context) + (deviance - current) / max(dispersion, context.perfect)

    def printed_misfit(self, deviance: float, context: Context, scale: float = 0) -> float:
        return 2 * (self.uncounted_parameters - self.log_likelihood(context.source, deviance))

    def misfit_form(self, scale: float = 0) -> str | None:
        if scale or not self.distribution.estimates_dispersion:
            return "linear"
        return "logarithmic" if self.distribution.name == "gaussian" else None

    def perfect(self, source: Source, *, intercept: bool) -> float:
        if not self.distribution.estimates_dispersion:
            return 0.0
        weights, means, within = np.transpose(source.total(self._spreads))
        with np.errstate(all="ignore"):
            between = weights @ self.distribution.unit_deviances(means, np.average(means, weights=weights))
        # A deviance other than a sum of squares is a difference of logs or ratios, and keeps half as many digits.
        return float(within.sum() + between) * (PERFECT**2 if self.distribution.means[0] < 0 else PERFECT / 10)

    def _spreads(self, sample: Sample) -> list[tuple[float, ...]]:
        """For each part of the rows: its weight, its mean, and the deviance about that, which gives others a scale."""
        weights = sample.prior_weights
        mean = np.average(sample.y, weights=weights)
        return [(weights.sum(), mean, float(weights @ self.distribution.unit_deviances(sample.y, mean)))]

    def warn_of_upper_model(self, space: Space) -> None:
        remedies = _FOR_OVERDISPERSION.get(self.key)
        if remedies is None or space.is_robust or space.layout.widths.sum() > min(space.nobs / 2, _WIDEST_CHECKED):
            return
        if self.distribution.means[1] == 1 and not space.source.total(_count_shares):
            return  # single trials cannot show it
        try:
            fit = space.upper_fit
        except FitError:
            return
        of_rows = partial(self._spread_of_counts, space.blocks, fit)
        cases, pearson, damped, expected = space.source.total(of_rows, keep=False, blocks=space.blocks)
        if cases <= fit.rank:
            return
        dispersion = pearson / (cases - fit.rank)
        p = np.exp(chi2_log_tail(np.array(damped), np.array(expected * (1 - fit.rank / cases))))
        if dispersion > _PLAIN_OVERDISPERSION and p < _OVERDISPERSION_P:
            warn(
                f"The counts are overdispersed: even in the upper model, their variance is {dispersion:.3g} times the "
                f"{self.key} family's, so the search keeps too many terms. Use family={remedies}.",
                FitWarning,
            )

    def folds_for_choosing(self, sample: Sample, numbers: Ints) -> Ints:
        """Rows always train if, without their fold, an absorbed level would have only outcomes that they contradict.

        The level's effect would run off, and their loss would say how far the solver had followed it, and no more.
        """
        ends = [end for end in self.distribution.means if (sample.y == end).any()]
        before = None
        # A row that joins the training rows can bring a level with it.
        while before is None or (before != numbers).any():
            before = numbers
            for factor, end in product(sample.absorbed.values(), ends):
                is_off = sample.y != end
                is_stranded = is_off & ~_has_training_rows(factor, numbers, is_off)
                is_stranded &= _has_training_rows(factor, numbers, ~is_off)
                numbers = np.where(is_stranded, TRAINING_ONLY, numbers)
        if (numbers == TRAINING_ONLY).all():
            raise DataError(
                "No row can be held out: the other rows of its level of a forced or absorbed factor all have the "
                "opposite outcome. Use 'aic', 'bic' or PartialF."
            )
        return numbers

    def _spread_of_counts(self, blocks: Sequence[Block], fit: Fit, sample: Sample) -> Floats:
        """The cases, Pearson's statistic, and a damped one with its mean.

        One event where hardly any was expected swamps Pearson's. Damped so, no case's square varies more than a χ².
        """
        predictor = predictors_of(sample, blocks, fit)[0]
        squares = self.pearson_residuals(sample, predictor, fit) ** 2
        cases = np.maximum(self.distribution.cases(sample), 1)
        variances = self.distribution.variance(self.link.inverse(predictor)) * sample.prior_weights / cases
        damping = variances / (variances + 1)
        return np.array([cases.sum(), squares.sum(), damping @ squares, damping @ cases])

    def outcome(self) -> Outcome:
        kinds = {"binomial": YesOrNo, "poisson": Counts, "NegativeBinomial": Counts}
        return kinds.get(self.distribution.name, Numbers).of_means(self.link.inverse)

    def null_responses(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> NullResponses:
        mean = self.link.inverse(predictors_of(sample, blocks, fit)[0])
        return Simulated(sample, self.distribution_at(fit), mean, sample.prior_weights, fit.dispersion)


@dataclass(frozen=True, eq=False, repr=False)
class Simulated:
    sample: Sample
    distribution: Distribution
    mean: Floats
    weights: Floats
    dispersion: float
    description = "responses simulated from the forced model (approximate)"

    def __call__(self, rng: np.random.Generator) -> Sample:
        drawn = self.distribution.simulate(self.mean, self.weights, self.dispersion, rng)
        return self.sample.with_response(drawn)


def _has_training_rows(factor: Factor, numbers: Ints, among: Mask) -> Mask:
    """For each row, whether its level has one of these rows outside its fold."""
    lowest = np.full(len(factor.levels), np.inf)
    highest = np.full(len(factor.levels), -np.inf)
    folds = numbers[among].astype(float)
    np.minimum.at(lowest, factor.codes[among], folds)
    np.maximum.at(highest, factor.codes[among], folds)
    return (lowest[factor.codes] < numbers) | (highest[factor.codes] > numbers)


def _count_shares(sample: Sample) -> int:
    return int(np.count_nonzero((sample.y > 0) & (sample.y < 1)))


def read_link(name: str | None, default: str) -> Link:
    one_of("link", name or default, LINKS)
    return LINKS[name or default]


def _with_rs_response(model: Any, frame: Frame) -> str:
    """statsmodels reads `s + f ~` as counts, and takes the first of two labels (or False) for a success."""
    columns = getattr(model.data.orig_endog, "columns", ())
    if len(columns) != 2:
        return model.formula
    response, _, right = model.formula.partition("~")
    first, second = map(str, columns)
    if dummy := re.fullmatch(rf"{re.escape(response.strip())}\[(.*)\]", first):
        subject = re.sub(r"^C\((\w+)\)$", r"\1", response.strip())
        values = frame.read([subject])[0] if subject in frame.positions else None
        is_text = isinstance(values, Factor) and dummy[1] in values.levels
        is_literal = not is_text and re.fullmatch(r"False|True|-?[\d.]+", dummy[1])
        return f"I(({subject}) == {dummy[1] if is_literal else repr(dummy[1])}) ~{right}"
    return f"cbind({first}, {second}) ~{right}"
