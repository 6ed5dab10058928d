"""Minimises the deviances of many GLMs at once, when they share most of their columns."""

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.fitting.family import Family

_TOLERANCE = 1e-10  # on the predicted fall in deviance, relative; that fall is then subtracted as well
_MAX_ITERATIONS = 16  # a separated fit needs more, and is left to the cold refit that recognises it
_CELLS = 32_768  # candidates x rows handled at a time, to stay in cache


class Objective:
    """Deviances, and their gradients with respect to the coefficients (divided by -2)."""

    def __init__(self, family: Family, sample: Sample) -> None:
        self._family, self._y, self._weights, self._offset = family, sample.y, sample.prior_weights, sample.offset
        self.floor = 0.0 if family.estimates_dispersion else 0.1  # the deviance may have units
        self._is_weighted = sample.weights is not None
        self._kernel = {("binomial", "logit"): self._logistic, ("poisson", "log"): self._log_linear}.get(
            (family.name, family.link), self._general
        )
        # The kernels drop terms that depend on the response alone; this puts them back.
        predictor = family.start(sample)
        exact = family.deviance(self._y, family.mean(predictor), self._weights)
        self._constant = float(exact - self._kernel(predictor[None], slice(None))[0][0])

    def __call__(self, theta: Floats, shared: Floats, own: Floats | None) -> tuple[Floats, Floats]:
        size = len(shared)
        deviance, gradient = np.full(len(theta), self._constant), np.zeros_like(theta)
        step = max(256, _CELLS // len(theta))
        on_shared = np.ascontiguousarray(theta[:, :size])
        for start in range(0, len(self._y), step):
            rows = slice(start, start + step)
            predictor = on_shared @ shared[:, rows]
            if own is not None:
                predictor += np.einsum("td,tdn->tn", theta[:, size:], own[:, :, rows])
            if self._offset is not None:
                predictor += self._offset[rows]
            part, score = self._kernel(predictor, rows)
            deviance += part
            if self._is_weighted:
                score *= self._weights[rows]
            gradient[:, :size] += score @ shared[:, rows].T
            if own is not None:
                gradient[:, size:] += np.einsum("tn,tdn->td", score, own[:, :, rows])
        return deviance, gradient

    def _logistic(self, predictor: Floats, rows: slice) -> tuple[Floats, Floats]:
        y, weights = self._y[rows], self._weights[rows]
        linear = predictor @ (weights * y)
        total = np.exp(predictor, out=predictor)
        total += 1
        deviance = 2 * (np.log(total) @ weights - linear)
        score = np.reciprocal(total, out=total)
        score += y - 1
        return deviance, score

    def _log_linear(self, predictor: Floats, rows: slice) -> tuple[Floats, Floats]:
        y, weights = self._y[rows], self._weights[rows]
        linear = predictor @ (weights * y)
        mean = np.exp(predictor, out=predictor)
        return 2 * (mean @ weights - linear), y - mean

    def _general(self, predictor: Floats, rows: slice) -> tuple[Floats, Floats]:
        family, y = self._family, self._y[rows]
        mean = family.mean(predictor)
        return family.deviance(y, mean, self._weights[rows]), (y - mean) * family.slope(predictor) / family.variance(
            mean
        )


def minimise(
    objective: Objective,
    shared: Floats,
    own: Floats | None,
    start: Floats,
    inverse: Floats,
    directions: Floats,
    sign: int,
) -> tuple[Floats, Floats]:
    """Return each model's coefficients and deviance; the deviance is NaN if it did not converge.

    A model's first inverse Hessian is `inverse`, on the shared columns, plus `sign` times the outer products of its
    `directions`. Taking directions away confines the steps to the smaller model.
    """
    solved, minima = start.copy(), np.full(len(start), np.nan)
    alive, theta = np.arange(len(start)), start
    history: list[tuple[Floats, Floats, Floats]] = []
    damping = np.ones((len(start), 1))
    with np.errstate(all="ignore"):
        deviance, gradient = objective(theta, shared, own)
        for _ in range(_MAX_ITERATIONS):
            step = _two_loops(gradient, history, inverse, directions, sign)
            fall = _dot(step, gradient)[:, 0]
            done = np.abs(fall) < _TOLERANCE * (np.abs(deviance) + objective.floor)
            solved[alive[done]], minima[alive[done]] = (theta + step)[done], (deviance - fall)[done]
            going = ~done & np.isfinite(deviance + fall)
            if not going.any():
                break
            if not going.all():
                alive, theta, step, deviance, gradient, damping, directions = (
                    array[going] for array in (alive, theta, step, deviance, gradient, damping, directions)
                )
                own = None if own is None else own[going]
                history = [(moved[going], change[going], weight[going]) for moved, change, weight in history]
            step *= damping
            new_deviance, new_gradient = objective(theta + step, shared, own)
            change = np.nan_to_num(gradient - new_gradient, posinf=0, neginf=0)
            curvature = _dot(step, change)
            history.append((step, change, np.where(curvature > 0, 1 / curvature, 0)))
            better = (new_deviance <= deviance)[:, None]
            theta, gradient = np.where(better, theta + step, theta), np.where(better, new_gradient, gradient)
            deviance, damping = np.where(better[:, 0], new_deviance, deviance), np.where(better, 1, damping / 2)
    return solved, minima


def _two_loops(
    gradient: Floats, history: list[tuple[Floats, Floats, Floats]], inverse: Floats, directions: Floats, sign: int
) -> Floats:
    """Apply the L-BFGS inverse Hessian."""
    rest, shares = gradient.copy(), []
    for moved, change, weight in reversed(history):
        shares.append(weight * _dot(moved, rest))
        rest -= shares[-1] * change
    step = sign * np.einsum("td,tdk->tk", np.einsum("tdk,tk->td", directions, rest), directions)
    step[:, : len(inverse)] += rest[:, : len(inverse)] @ inverse
    for (moved, change, weight), share in zip(history, reversed(shares)):
        step += (share - weight * _dot(change, step)) * moved
    return step


def _dot(one: Floats, other: Floats) -> Floats:
    return np.einsum("tk,tk->t", one, other)[:, None]
