"""The deviance of some rows at fits to the others, for choosing among those fits."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.fitting.space import Space
from stepsel.formula.coding import Block

STRAY = "stray rows"
WHY_STRAY = (
    "Some held-out rows get a mean that the family does not allow, and so may new rows. They were scored at the "
    "nearest fitted mean. A link without a limit, such as a gamma's log, avoids this."
)


class HeldOutRows:
    """A row that is predicted past a limit of the link is scored at the nearest of the other rows' fitted means.

    Its deviance would be infinite, and so one row would rule a model out, however well that predicts the rest.
    """

    def __init__(self, space: Space, is_held_out: Mask) -> None:
        self._space = space
        self._sample = space.source.rows()
        self._is_held_out = is_held_out

    def deviance(self, blocks: Sequence[Block], fit: Fit) -> float:
        deviance = self._space.family.held_out_deviance(self._sample, self._is_held_out, blocks, fit)
        family = self._space.family.as_likelihood
        if math.isfinite(deviance) or family is None:
            return deviance
        likelihood = family.likelihood_on(self._sample.take(self._is_held_out))
        predictors = predictors_of(self._sample, blocks, fit)
        own = predictors[:, self._is_held_out]
        fitted = predictors[:, ~self._is_held_out]
        low, high = likelihood.limits
        is_stray = (own <= low) | (own >= high)
        if not is_stray.any():
            return deviance
        self._space.note(STRAY, "")
        own[is_stray] = own[is_stray].clip(fitted.min(), fitted.max())
        with np.errstate(all="ignore"):
            return float(likelihood.evaluate(own[None], fit.extras[None], slice(None)).deviance[0])


class HeldOutBatches(HeldOutRows):
    """The same for many fits at once, which are parameters in one set of coordinates."""

    def __init__(self, space: Space, is_held_out: Mask, coordinates: Coordinates) -> None:
        super().__init__(space, is_held_out)
        family = space.family.as_likelihood
        assert family is not None
        self._coordinates = coordinates
        self._is_by_row = family.likelihood_on(self._sample).is_by_row
        rows = self._sample.take(is_held_out) if self._is_by_row else self._sample
        self._objective = family.objective_of_rows(rows, coordinates)

    def deviances(self, parameters: Floats, of_training: Callable[[], Floats]) -> Floats:
        found = self._objective.evaluate(parameters)[0]
        if not self._is_by_row:
            return found - of_training()
        if self._objective.likelihood.has_limits:
            for place in np.flatnonzero(np.isinf(found)):
                fit = self._coordinates.to_fit(parameters[place], self._objective.likelihood.predictors)
                found[place] = self.deviance(self._coordinates.blocks, fit)
        return found
