"""R's `scale`, `poly` and `ns`, as patsy stateful transforms: they learn from the data once and then stay fixed."""

from typing import Any

import numpy as np

from stepsel.arrays import Floats


class _Transform:
    """Adapts learn-then-apply to patsy's protocol. stepsel always passes the data as one chunk."""

    def __init_subclass__(cls) -> None:
        cls.__patsy_stateful_transform__ = cls  # type: ignore[attr-defined]

    def memorize_chunk(self, x: Any, *args: Any, **options: Any) -> None:
        self.learn(np.asarray(x, dtype=float), *args, **options)

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *_args: Any, **_options: Any) -> Floats:
        return self.apply(np.asarray(x, dtype=float))

    learn: Any
    apply: Any


class Scale(_Transform):
    ddof = 1

    def learn(self, x: Floats, center: bool | float = True, scale: bool | float = True, **patsy_options: Any) -> None:
        scale, ddof = patsy_options.pop("rescale", scale), patsy_options.pop("ddof", self.ddof)
        if patsy_options:
            raise TypeError(f"scale() has no option {next(iter(patsy_options))!r}")
        self.centre = x.mean(axis=0) if center is True else float(center)
        if scale is True:
            self.spread = np.hypot.reduce(x - self.centre, axis=0) / np.sqrt(len(x) - ddof)
        else:
            self.spread = float(scale or 1)

    def apply(self, x: Floats) -> Floats:
        return (x - self.centre) / self.spread


class PatsyScale(Scale):
    """What `scale` means in a statsmodels fit that is handed in."""

    ddof = 0


class Poly(_Transform):
    """Orthonormal polynomials, by the Arnoldi recurrence, which stays accurate where a Vandermonde matrix does not."""

    def learn(self, x: Floats, degree: int = 1, raw: bool = False) -> None:
        if np.ndim(degree) or degree < 1 or degree != int(degree):
            raise ValueError("poly() takes one variable and a positive whole degree")
        self.degree, self.raw = int(degree), raw
        if raw:
            return
        if self.degree >= len(np.unique(x)):
            raise ValueError(f"the degree must be less than the number of distinct values, {len(np.unique(x))}")
        self.centre, self.constant = x.mean(), 1 / np.sqrt(len(x))
        self.recurrence = []
        basis = np.full((1, len(x)), self.constant)
        for _ in range(self.degree):
            raised = (x - self.centre) * basis[-1]
            overlap = basis @ raised
            overlap += basis @ (raised - overlap @ basis)
            remainder = raised - overlap @ basis
            self.recurrence.append((overlap, np.hypot.reduce(remainder)))
            basis = np.vstack([basis, remainder / self.recurrence[-1][1]])

    def apply(self, x: Floats) -> Floats:
        if self.raw:
            return x[:, None] ** np.arange(1, self.degree + 1)
        basis = np.full((1, len(x)), self.constant)
        for overlap, norm in self.recurrence:
            basis = np.vstack([basis, ((x - self.centre) * basis[-1] - overlap @ basis) / norm])
        return basis[1:].T


class NaturalSpline(_Transform):
    """Cubic B-splines constrained to be linear beyond the boundary knots."""

    def learn(
        self, x: Floats, df: int | None = None, knots: Any = None, intercept: bool = False, Boundary_knots: Any = None
    ) -> None:
        self.boundary = np.sort(Boundary_knots) if Boundary_knots is not None else np.array([x.min(), x.max()])
        if knots is None:
            count = 0 if df is None else max(int(df) - 1 - intercept, 0)
            inside = x[(x >= self.boundary[0]) & (x <= self.boundary[1])]
            knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
        knots = np.sort(np.atleast_1d(knots))
        if self.boundary[0] == self.boundary[1] or np.isin(knots, self.boundary).any():
            raise ValueError("there are too few distinct values for these knots; lower df or give knots")
        self.knots = np.r_[[self.boundary[0]] * 4, knots, [self.boundary[1]] * 4].astype(float)
        self.first = 0 if intercept else 1
        self.projection = np.linalg.qr(self._bsplines(self.boundary, 2).T, mode="complete")[0][:, 2:]

    def apply(self, x: Floats) -> Floats:
        inside = np.clip(x, *self.boundary)
        return (self._bsplines(inside, 0) + (x - inside)[:, None] * self._bsplines(inside, 1)) @ self.projection

    def _bsplines(self, x: Floats, derivative: int) -> Floats:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, np.eye(len(self.knots) - 4), 3)(x, derivative)[:, self.first :]
