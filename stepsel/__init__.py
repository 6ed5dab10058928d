"""Regression variable selection with R's answers."""

from stepsel import datasets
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
    "PartialF",
    "ScopeError",
    "StepResult",
    "StepselError",
    "StepselWarning",
    "Table",
    "add1",
    "aic",
    "anova",
    "best_model",
    "best_subsets",
    "bic",
    "compare",
    "datasets",
    "drop1",
    "extract_aic",
    "glm",
    "lm",
    "near_best",
    "press",
    "step",
    "step_from_both_ends",
    "update",
]
