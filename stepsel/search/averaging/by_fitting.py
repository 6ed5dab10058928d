"""Weighs a list of models of any family by fitting them: in batches where the likelihood allows, or else singly."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError
from stepsel.fitting.covariance import Estimator
from stepsel.fitting.fit import Fit
from stepsel.fitting.space import Space
from stepsel.linalg.reduction import triangular_factor
from stepsel.scoring.criteria import Criterion
from stepsel.scoring.scorer import Fits
from stepsel.scoring.submodels import Points, Submodels, batch_size
from stepsel.search.averaging.mixture import Leaders, Mixture, Request, Weighed, pool
from stepsel.tolerances import WEIGHTLESS


class Fitting:
    def __init__(self, space: Space, criterion: Criterion, request: Request, submodels: Submodels | None) -> None:
        self._space = space
        self._criterion = criterion
        self._request = request
        self._submodels = submodels

    def parts(self, masks: Mask) -> Iterator[tuple[Weighed | None, int]]:
        """Yields the models of each batch that count, and how many it had."""
        step = min(batch_size(self._space), 32 if self._submodels is None else len(masks))
        for start in range(0, len(masks), step):
            batch = masks[start : start + step]
            yield self._singly(batch) if self._submodels is None else self._together(batch, self._submodels), len(batch)

    def _together(self, masks: Mask, submodels: Submodels) -> Weighed | None:
        points = submodels.fit(masks)
        counts, leaders = self._counted(masks, points.deviances, points.ranks)
        if not (counts.any() and self._request.estimates):
            return self._weighed(leaders)
        matters = _have_weight(leaders)
        try:
            found = submodels.estimates(leaders.masks[matters], Points(*(field[counts][matters] for field in points)))
        except np.linalg.LinAlgError:  # a fit stopped short of an optimum, which Newton's method knows how to report
            return self._singly(masks)
        estimates = [np.zeros((len(matters), *field.shape[1:])) for field in found]
        for estimate, field in zip(estimates, found):
            estimate[matters] = field
        columns = leaders.masks[:, self._space.layout.owners]
        return self._weighed(leaders, (columns, *estimates, np.empty((len(columns), 0))))

    def _singly(self, masks: Mask) -> Weighed | None:
        fits = [self._fit(mask) for mask in masks]
        deviances = np.array([fit.deviance if fit else np.inf for fit in fits])
        counts, leaders = self._counted(masks, deviances, np.array([fit.rank if fit else 0 for fit in fits]))
        if not (counts.any() and self._request.estimates):
            return self._weighed(leaders)
        estimates = [self._padded(mask, fit) for mask, fit, is_in in zip(masks, fits, counts) if is_in and fit]
        return self._weighed(leaders, tuple(map(np.array, zip(*estimates))))

    def _fit(self, mask: Mask) -> Fit | None:
        space = self._space
        try:
            fit = space.fit(np.flatnonzero(mask).tolist())
        except FitError:
            space.note("failed", "some of the models")
            return None
        space.note_state(fit.state, "some of the models")
        return fit

    def _counted(self, masks: Mask, deviances: Floats, ranks: Ints) -> tuple[Mask, Leaders]:
        deviances = np.maximum(deviances, self._space.perfect or -np.inf)
        with np.errstate(all="ignore"):
            values = self._criterion.values(Fits(deviances, ranks), self._space)
        counts = np.isfinite(values) & (values <= self._request.ceiling) & (ranks <= self._request.largest)
        return counts, Leaders(masks[counts], values[counts], deviances[counts], ranks[counts])

    def _weighed(self, leaders: Leaders, estimates: tuple[np.ndarray, ...] | None = None) -> Weighed | None:
        count = len(leaders.values)
        if not count:
            return None
        nothing = np.empty((count, 0))
        estimates = estimates or (nothing, nothing, nothing[:, :, None], np.ones(count), nothing)
        columns, parameters, roots, dispersions, effects = estimates
        masks, values, _, ranks = leaders
        stack = Mixture(-values / 2, masks * 1.0, columns, ranks * 1.0, dispersions, effects, parameters, roots)
        return Weighed(count, pool(stack), leaders.best(self._request.keep))

    def _padded(self, mask: Mask, fit: Fit) -> tuple[Mask, Floats, Floats, float, Floats]:
        """A fit's columns, parameters, root, dispersion and effects, in the upper model's places."""
        space = self._space
        model = np.flatnonzero(mask).tolist()
        is_estimated = np.zeros(len(space.layout.owners), bool)
        is_estimated[space.layout.columns(model)[fit.is_kept]] = True
        first = int(fit.has_intercept)
        is_free = np.r_[np.tile(np.r_[[True] * first, is_estimated], len(fit.levels)), [True] * len(fit.extras)] > 0
        parameters = np.zeros(len(is_free))
        own = np.column_stack([fit.levels, fit.slopes[:, fit.is_kept]])[:, 1 - first :]
        parameters[is_free] = np.append(own, fit.extras)
        reported = fit if self._estimator is None else self._estimator(space.blocks_of(model), fit).as_fit
        assert reported.root is not None
        own_root = reported.root * np.sqrt(reported.dispersion)
        if own_root.shape[1] > len(own_root):
            own_root = triangular_factor(own_root.T).T
        root = np.zeros((len(is_free), len(is_free)))
        root[is_free, : own_root.shape[1]] = own_root
        effects = np.empty(0) if fit.effects is None else fit.effects.values
        return is_estimated, parameters, root, fit.dispersion, effects

    @cached_property
    def _estimator(self) -> Estimator | None:
        return self._space.estimator()


def _have_weight(models: Leaders) -> Mask:
    """Mark those that count in the whole average, or in the average over the models with any one term."""
    best_with = np.where(models.masks, models.values[:, None], np.inf).min(axis=0)
    rivals = np.where(models.masks, best_with, -np.inf).max(axis=1, initial=models.values.min())
    return np.asarray(models.values < rivals + WEIGHTLESS)
