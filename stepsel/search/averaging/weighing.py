"""Model averaging: which models, by which route, and the one fit that stands for them all."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stepsel.arrays import Mask
from stepsel.errors import FitError, ScopeError, StepselError
from stepsel.fitting.fit import Fit
from stepsel.fitting.space import Space
from stepsel.progress import progress_bar
from stepsel.scoring.criteria import Criterion
from stepsel.scoring.submodels import Submodels
from stepsel.search.averaging.by_fitting import Fitting
from stepsel.search.averaging.by_updating import Walk
from stepsel.search.averaging.mixture import Request, Weighed
from stepsel.search.exact.driver import ExactPlan, search_exactly
from stepsel.search.lattice import Lattice
from stepsel.search.selector import Selection, Selector
from stepsel.threads import one_blas_thread
from stepsel.tolerances import TIE

# As powers of 2: the most models that each route takes, and how many it weighs in about a second.
_UPDATED = 30, 23
_BATCHED = 18, 12
_SINGLE = 15, 9
_MOST_COLUMNS = 2000  # the work on their covariance grows as the cube


class Weigher:
    """Weighs the models of a space by exp(-criterion/2). Those that have no finite criterion do not count."""

    def __init__(self, space: Space, criterion: Criterion, request: Request) -> None:
        self._space = space
        self._criterion = criterion
        self._request = request
        self._has_plain_errors = not space.is_robust or not request.estimates
        is_sliced = space.has_fixed_coding(()) and len(space.layout.owners) <= _MOST_COLUMNS
        self._updates = space.family.is_quadratic and is_sliced and self._has_plain_errors
        self._lattice = Lattice(space.scope)
        self.count = self._lattice.count(2 ** _UPDATED[0])

    @cached_property
    def _submodels(self) -> Submodels | None:
        return Submodels.of(self._space) if self._has_plain_errors else None

    @property
    def _limits(self) -> tuple[int, int]:
        return _UPDATED if self._updates else _SINGLE if self._submodels is None else _BATCHED

    @property
    def is_possible(self) -> bool:
        return self.count <= 2 ** self._limits[0]

    @property
    def is_quick(self) -> bool:
        return self.count <= 2 ** self._limits[1]

    def every_model(self, advice: str) -> Weighed:
        """The advice goes with the refusal, if there are too many."""
        if self.is_possible:
            return self._enumerated(self._request)
        most = self._limits[0]
        count = f"{self.count:,}" if self.count <= 2 ** _UPDATED[0] else f"more than {2 ** _UPDATED[0]:,}"
        reason = f"for {self._space.family.name}"
        if self._limits == _SINGLE:
            reason = "when, as here, each must be fitted on its own"
        raise ScopeError(
            f"The scope has {count} models, and at most {2**most:,} ({most} terms without interactions) can be "
            f"weighed {reason}. {advice}"
        )

    def within(self, margin: float) -> Weighed:
        """Only the models whose criterion is within the margin of the best."""
        space = self._space
        request = self._request
        if self.is_quick:
            best = self._enumerated(request._replace(keep=1, estimates=False)).leaders.values[0]
            slack = TIE * (abs(best) + self._criterion.tie_floor)
            return self._enumerated(request._replace(ceiling=best + margin + slack))
        plan = ExactPlan(space.scope, self._criterion, margin=margin, n_jobs=request.n_jobs, progress=request.progress)
        return self._fitted(np.array(list(map(space.scope.mask, search_exactly(plan, space).models))), request)

    def _enumerated(self, request: Request) -> Weighed:
        if self._updates:
            return self._pooled(Walk(self._space, self._criterion, request, self.count).parts(), self.count, request)
        return self._fitted(self._lattice.masks(self._lattice.codes()), request)

    def _fitted(self, masks: Mask, request: Request) -> Weighed:
        with one_blas_thread():
            parts = Fitting(self._space, self._criterion, request, self._submodels).parts(masks)
            return self._pooled(parts, len(masks), request)

    def _pooled(self, parts: Iterable[tuple[Weighed | None, int]], count: int, request: Request) -> Weighed:
        whole = None
        with progress_bar(count, "Weighing", "models", show=request.progress) as bar:
            for part, done in parts:
                if part is not None:
                    whole = part if whole is None else whole.joined(part, request.keep)
                bar.update(done)
        if whole is None:
            raise FitError(
                f"{self._criterion.name} is undefined for every model: the forced terms may be too many for "
                f"{self._space.nobs} rows. Force fewer, or use another criterion."
            )
        return whole


@dataclass(frozen=True, eq=False, repr=False)
class Averaging(Selector):
    """Its selection is the best model's terms, with the blocks of all the models and their averaged coefficients."""

    criterion: Criterion
    margin: float | None = None
    described_as = "the averaging"

    def select(self, space: Space) -> Selection:
        return averaged(space, self.weigh(space))

    def weigh(self, space: Space, *, keep: int = 1, n_jobs: int = 1, progress: bool = False) -> Weighed:
        if (columns := len(space.layout.owners)) > _MOST_COLUMNS:
            raise ScopeError(
                f"The scope has {columns:,} columns, and at most {_MOST_COLUMNS:,} can be averaged. "
                "Absorb a factor that has many levels, as in 'y ~ x | firm'."
            )
        request = Request(space.family.largest_rank(space.source), keep=keep, n_jobs=n_jobs, progress=progress)
        weigher = Weigher(space, self.criterion, request)
        if self.margin is not None:
            return weigher.within(self.margin)
        return weigher.every_model(
            "Give margin=, such as margin=6, to average only the models near the best, or force or leave out terms."
        )


def averaged(space: Space, weighed: Weighed) -> Selection:
    """The fit whose predictors are the weighted mean of the models'. Its rank is their mean rank, rounded."""
    family = space.family
    mixture = weighed.mixture
    model = np.flatnonzero(mixture.terms > 0).tolist()
    columns = space.layout.columns(model)
    blocks = space.blocks_of(model)
    first = int(space.intercept and family.has_constant and not space.source.absorbed_rank)
    predictors = family.predictors(space.source)
    width = first + len(space.layout.owners)
    places = width * np.arange(predictors)[:, None] + np.append(np.arange(first), first + columns)
    extras = np.arange(width * predictors, len(mixture.parameters))
    coefficients = mixture.parameters[places]
    dispersion = float(mixture.dispersion)
    problem = space.problem
    fit = Fit(
        levels=coefficients[:, 0] if first else np.zeros(predictors),
        slopes=coefficients[:, first:],
        centre=(problem.shift + problem.rest)[columns],
        has_intercept=bool(first),
        rank=round(float(mixture.rank)),
        deviance=np.nan,
        root=mixture.root[np.append(places, extras)] / np.sqrt(dispersion or 1),
        dispersion=dispersion,
        extras=mixture.parameters[extras],
    )
    if len(extras) or len(mixture.effects):
        plain = space.fit_blocks(blocks)
        fit = replace(fit, extras_per_level=plain.extras_per_level)
        if plain.effects is not None:
            loadings = np.zeros((len(columns), len(mixture.effects)))
            loadings[plain.is_kept] = plain.effects.loadings
            effects = replace(plain.effects, values=mixture.effects.copy(), loadings=loadings)
            fit = replace(fit, levels=plain.levels, effects=effects)
    best = np.flatnonzero(weighed.leaders.masks[0]).tolist()
    return Selection(best, blocks, replace(fit, deviance=_deviance(space, model, fit)))


def _deviance(space: Space, model: list[int], fit: Fit) -> float:
    if space.family.is_quadratic:
        problem = space.problem.select(space.layout.columns(model))
        residuals = problem.response - (fit.slopes[0] * problem.scale[:-1] / problem.scale[-1]) @ problem.vectors[:-1]
        return float(residuals @ residuals) * problem.unit
    try:
        return space.family.deviance(space.source.rows(), space.blocks_of(model), fit)
    except StepselError:  # the family or the source cannot price given coefficients
        return np.nan
