"""Regression variable selection with R's answers."""

from stepsel import datasets
from stepsel.diagnostics.aliasing import alias
from stepsel.diagnostics.component_regression import pcr
from stepsel.diagnostics.components import pca
from stepsel.diagnostics.conditioning import condition_indices
from stepsel.diagnostics.correlation import correlations
from stepsel.diagnostics.inflation import vif
from stepsel.diagnostics.overview import collinearity
from stepsel.diagnostics.pruning import prune_by_vif
from stepsel.diagnostics.redundancy import redun
from stepsel.errors import (
    DataError,
    FitError,
    FitWarning,
    FormulaError,
    MissingDataWarning,
    MissingExtraError,
    ScopeError,
    StepselError,
    StepselWarning,
)
from stepsel.inference.permutation import permutation_test
from stepsel.inference.selective import selective_inference
from stepsel.inference.splitting import split_sample
from stepsel.inference.stability import bootstrap
from stepsel.inference.validation import cross_validate
from stepsel.public.anova import anova
from stepsel.public.fit import glm, lm, update
from stepsel.public.measures import aic, bic, compare, extract_aic, press
from stepsel.public.models import GeneralizedLinearModel, LinearModel
from stepsel.public.results import StepResult
from stepsel.public.single_terms import add1, drop1
from stepsel.public.stepwise import step, step_from_both_ends
from stepsel.public.subsets import best_model, best_subsets, near_best
from stepsel.report.table import Table
from stepsel.scoring.criteria import CrossValidation, Holdout
from stepsel.scoring.significance import PartialF
from stepsel.sources.moments import Moments

__all__ = [
    "CrossValidation",
    "DataError",
    "FitError",
    "FitWarning",
    "FormulaError",
    "GeneralizedLinearModel",
    "Holdout",
    "LinearModel",
    "MissingDataWarning",
    "MissingExtraError",
    "Moments",
    "PartialF",
    "ScopeError",
    "StepResult",
    "StepselError",
    "StepselWarning",
    "Table",
    "add1",
    "aic",
    "alias",
    "anova",
    "best_model",
    "best_subsets",
    "bic",
    "bootstrap",
    "collinearity",
    "compare",
    "condition_indices",
    "correlations",
    "cross_validate",
    "datasets",
    "drop1",
    "extract_aic",
    "glm",
    "lm",
    "near_best",
    "pca",
    "pcr",
    "permutation_test",
    "press",
    "prune_by_vif",
    "redun",
    "selective_inference",
    "split_sample",
    "step",
    "step_from_both_ends",
    "update",
    "vif",
]
