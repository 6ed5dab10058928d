"""R's four residual plots."""

from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.errors import StepselError
from stepsel.fitting.glm import Glm
from stepsel.fitting.specification import Specification
from stepsel.report.plots.canvas import BLUE, GREY, ORANGE, grid, literal
from stepsel.sources.rows import row_source


def plot_diagnostics(spec: Specification, ax: Any) -> Any:
    from scipy.special import ndtri

    index = row_source(spec.source, "A residual plot").index
    fitted, pearson, deviance = _residuals(spec)
    leverage = spec.leverages
    with np.errstate(all="ignore"):
        spread = np.where(leverage < 1 - 1e-10, np.sqrt(spec.fit.dispersion * (1 - leverage)), np.nan)
        distance = (pearson / spread) ** 2 * leverage / (1 - leverage)
    standard, panels = deviance / spread, grid(ax, 2, (9, 7))
    finite = np.isfinite(standard)
    quantiles = np.full(len(index), np.nan)
    quantiles[finite] = ndtri((standard[finite].argsort().argsort() + 0.5) / finite.sum())
    along = "Fitted values" if spec.method.is_linear else "Linear predictor"
    plots = [
        ("Residuals vs Fitted", along, "Residuals" if spec.method.is_linear else "Pearson residuals", fitted, pearson),
        ("Normal Q-Q", "Theoretical quantiles", "Standardised residuals", quantiles, standard),
        ("Scale-Location", along, "√|Standardised residuals|", fitted, np.sqrt(np.abs(standard))),
        ("Residuals vs Leverage", "Leverage", "Standardised residuals", leverage, pearson / spread),
    ]
    for panel, (title, x_name, y_name, x, y) in zip(panels.flat, plots):
        panel.plot(x, y, "o", color=BLUE, markerfacecolor="none", markersize=4, alpha=min(1, 0.2 + 300 / len(x)))
        panel.set(title=title, xlabel=x_name, ylabel=y_name)
        extreme = np.argsort(-np.nan_to_num(distance if x is leverage else np.abs(y)))[:3]
        for row, text in zip(extreme, literal(index[extreme])):
            panel.annotate(text, (x[row], y[row]), xytext=(4, 2), textcoords="offset points", fontsize="small")
        if x is not quantiles:
            _smooth(panel, x, y)
    panels[0, 0].axhline(0, color=GREY, linestyle=":")
    panels[0, 1].axline((0, 0), slope=1, color=GREY, linestyle=":")
    _cook_contours(panels[1, 1], spec.fit.rank)
    return panels


def _residuals(spec: Specification) -> tuple[Floats, Floats, Floats]:
    """The horizontal axis, and the Pearson and deviance residuals."""
    sample = spec.sample("A residual plot")
    if spec.method.is_linear:
        weighted = spec.linear_residuals * np.sqrt(sample.prior_weights)
        return sample.y - spec.linear_residuals, weighted, weighted
    if not isinstance(spec.method, Glm) or spec.fit.predictor is None:
        raise StepselError(f"Residual plots are for linear models and GLMs, not {spec.method.name}.")
    family = spec.method.family
    mean = family.mean(spec.fit.predictor)
    pearson = (sample.y - mean) * np.sqrt(sample.prior_weights / family.variance(mean))
    return spec.fit.predictor, pearson, family.deviance_residuals(sample.y, mean, sample.prior_weights)


def _smooth(panel: Any, x: Floats, y: Floats) -> None:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    if np.ptp(x) > 1e-9 * np.abs(x).max():
        with np.errstate(all="ignore"):
            panel.plot(*lowess(y, x, it=0, delta=0.01 * np.ptp(x)).T, color=ORANGE)


def _cook_contours(panel: Any, rank: int) -> None:
    limits = panel.get_ylim()
    leverage = np.linspace(1e-3, min(panel.get_xlim()[1], 0.999), 100)
    for level in (0.5, 1):
        edge = np.sqrt(level * rank * (1 - leverage) / leverage)
        lines = panel.plot(leverage, edge, leverage, -edge, color=GREY, linestyle="--", linewidth=0.8)
    panel.legend(lines[:1], ["Cook's distance 0.5, 1"], frameon=False, fontsize="small")
    panel.set(ylim=limits, xlim=(0, None))
