# The public names. `__init__.py` reads this file, and imports each on first use.

from . import datasets
from .diagnostics.aliasing import Aliases, alias
from .diagnostics.component_regression import ComponentRegression, pcr
from .diagnostics.components import PrincipalComponents, pca
from .diagnostics.conditioning import ConditionIndices, condition_indices
from .diagnostics.correlation import Correlations, correlations
from .diagnostics.inflation import VifTable, vif
from .diagnostics.overview import CollinearityReport, collinearity
from .diagnostics.pruning import Pruned, prune_by_vif
from .diagnostics.redundancy import Redundancy, redun
from .errors import (
    DataError,
    FitError,
    FitWarning,
    FormulaError,
    MissingDataWarning,
    MissingExtraError,
    SavedModelError,
    ScopeError,
    StepselError,
    StepselWarning,
)
from .families.cox.cox_model import CoxModel
from .families.cox.coxph import coxph
from .families.cox.proportionality import ProportionalHazardsTest, cox_zph
from .families.glm.glm import glm
from .families.glm.glm_model import GeneralizedLinearModel
from .families.linear.linear_model import LinearModel
from .families.linear.lm import lm
from .families.multinomial.multinom import multinom
from .families.multinomial.multinomial_model import MultinomialModel
from .families.ordinal.ordinal_model import OrdinalModel
from .families.ordinal.polr import polr
from .families.pooled.imputations import Imputations
from .families.pooled.pooled_model import PooledModel
from .families.pooled.separate_searches import SeparateSearches, step_by_imputation
from .inference.bootstrapping import Bootstrap, bootstrap
from .inference.comparison import SelectorComparison, compare_selectors
from .inference.cross_validation import CrossValidated, cross_validate
from .inference.importance import RelativeImportance, relative_importance
from .inference.performance import performance
from .inference.permutation import PermutationTest, permutation_test
from .inference.selective import SelectiveTable, selective_inference
from .inference.sizes import ChosenSize, choose_size
from .inference.splitting import SplitSample, split_sample
from .inference.stability import StabilitySelection, stability_selection
from .inference.validated import Shrunk
from .public.accepting import update
from .public.anova import anova
from .public.averaging import average_models
from .public.averaging_results import ModelAverage
from .public.best_subsets import best_model, best_subsets, near_best
from .public.measures import aic, bic, compare, extract_aic, press
from .public.models import Model
from .public.paper_tables import regression_table, univariable_table
from .public.penalised import lasso
from .public.penalised_results import LassoResult
from .public.results import StepResult
from .public.saved_model import SavedModel, load
from .public.single_terms import add1, drop1
from .public.step import BothEnds, step, step_from_both_ends
from .public.subset_results import BestSubsets, Gap, NearBest
from .report.estimates import EstimateTable
from .report.table import Table
from .scoring.criteria import CrossValidation, Holdout
from .scoring.partial_f import PartialF
from .sources.moments import Moments

__version__: str

__all__ = [
    "Aliases",
    "BestSubsets",
    "Bootstrap",
    "BothEnds",
    "ChosenSize",
    "CollinearityReport",
    "ComponentRegression",
    "ConditionIndices",
    "Correlations",
    "CoxModel",
    "CrossValidated",
    "CrossValidation",
    "DataError",
    "EstimateTable",
    "FitError",
    "FitWarning",
    "FormulaError",
    "Gap",
    "GeneralizedLinearModel",
    "Holdout",
    "Imputations",
    "LassoResult",
    "LinearModel",
    "MissingDataWarning",
    "MissingExtraError",
    "Model",
    "ModelAverage",
    "Moments",
    "MultinomialModel",
    "NearBest",
    "OrdinalModel",
    "PartialF",
    "PermutationTest",
    "PooledModel",
    "PrincipalComponents",
    "ProportionalHazardsTest",
    "Pruned",
    "Redundancy",
    "RelativeImportance",
    "SavedModel",
    "SavedModelError",
    "ScopeError",
    "SelectiveTable",
    "SelectorComparison",
    "SeparateSearches",
    "Shrunk",
    "SplitSample",
    "StabilitySelection",
    "StepResult",
    "StepselError",
    "StepselWarning",
    "Table",
    "VifTable",
    "add1",
    "aic",
    "alias",
    "anova",
    "average_models",
    "best_model",
    "best_subsets",
    "bic",
    "bootstrap",
    "choose_size",
    "collinearity",
    "compare",
    "compare_selectors",
    "condition_indices",
    "correlations",
    "cox_zph",
    "coxph",
    "cross_validate",
    "datasets",
    "drop1",
    "extract_aic",
    "glm",
    "lasso",
    "lm",
    "load",
    "multinom",
    "near_best",
    "pca",
    "pcr",
    "performance",
    "permutation_test",
    "polr",
    "press",
    "prune_by_vif",
    "redun",
    "regression_table",
    "relative_importance",
    "selective_inference",
    "split_sample",
    "stability_selection",
    "step",
    "step_by_imputation",
    "step_from_both_ends",
    "univariable_table",
    "update",
    "vif",
]
