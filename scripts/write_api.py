"""Writes docs/api.md from the docstrings: uv run python scripts/write_api.py"""

import inspect
from functools import cached_property
from pathlib import Path

import stepsel
import stepsel.sklearn
from stepsel.diagnostics import (
    aliasing,
    component_regression,
    components,
    conditioning,
    correlation,
    inflation,
    overview,
    pruning,
    redundancy,
)
from stepsel.inference import permutation, selective, splitting, stability, validation
from stepsel.public import models, stepwise, subset_results

PAGE = Path(__file__).parent.parent / "docs" / "api.md"


def named(module, names):
    return [getattr(module, name) for name in names.split()]


SECTIONS = {
    "Models": [
        *named(stepsel, "lm glm update"),
        *named(models, "Model LinearModel GeneralizedLinearModel LikelihoodModel"),
    ],
    "Tables and measures": named(stepsel, "anova add1 drop1 compare extract_aic aic bic press Table"),
    "Stepwise search": [
        *named(stepsel, "step StepResult PartialF CrossValidation Holdout step_from_both_ends"),
        stepwise.BothEnds,
    ],
    "Exact search": [
        *named(stepsel, "best_subsets best_model near_best"),
        *named(subset_results, "BestSubsets NearBest Gap"),
    ],
    "Collinearity": [
        *(stepsel.collinearity, overview.CollinearityReport, stepsel.vif, inflation.VifTable),
        *(stepsel.correlations, correlation.Correlations, stepsel.condition_indices, conditioning.ConditionIndices),
        *(stepsel.alias, aliasing.Aliases, stepsel.redun, redundancy.Redundancy, stepsel.prune_by_vif, pruning.Pruned),
        *(stepsel.pca, components.PrincipalComponents, stepsel.pcr, component_regression.ComponentRegression),
    ],
    "Inference after selection": [
        *(stepsel.permutation_test, permutation.PermutationTest, stepsel.bootstrap, stability.Bootstrap),
        *(stepsel.cross_validate, validation.CrossValidated, stepsel.split_sample, splitting.SplitSample),
        *(stepsel.selective_inference, selective.SelectiveTable),
    ],
    "Data": [stepsel.Moments, *named(stepsel.datasets, "load_highway load_sat load_sat_summary make_noise")],
    "scikit-learn": named(stepsel.sklearn, "StepwiseRegressor StepwiseClassifier StepwiseSelector"),
    "Errors and warnings": named(
        stepsel,
        "StepselError FormulaError ScopeError DataError FitError MissingExtraError StepselWarning "
        "MissingDataWarning FitWarning",
    ),
}


def arguments(function):
    given = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(function).parameters.values()
        if one.name != "self"
    ]
    return str(inspect.Signature(given))


def prose(item):
    """Examples are left out; the tests run them where they stand."""
    return inspect.cleandoc(item.__doc__).partition("\n\n>>>")[0]


def members(kind):
    owners = [base for base in kind.__mro__ if base is kind or base.__name__.startswith("_")]
    for name, member in (pair for owner in owners for pair in vars(owner).items()):
        is_property = isinstance(member, property | cached_property)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        if not name.startswith("_") and (is_property or is_method) and member.__doc__:
            call = "" if is_property else arguments(getattr(kind, name))
            yield f"- `{name}{call}`: {' '.join(prose(member).split())}"


def entry(item):
    prefix = {"stepsel.datasets": "datasets.", "stepsel.sklearn": "sklearn."}.get(item.__module__, "")
    is_called = not inspect.isclass(item) or prefix or item in named(stepsel, "PartialF CrossValidation Holdout")
    parts = [f"### {prefix}{item.__name__}", f"`{item.__name__}{arguments(item)}`" if is_called else "", prose(item)]
    return "\n\n".join(filter(None, [*parts, "\n".join(members(item)) if inspect.isclass(item) else ""]))


def page():
    sections = ("\n\n".join([f"## {title}", *map(entry, items)]) for title, items in SECTIONS.items())
    return (
        "\n\n".join(["# API reference", "Generated from the docstrings by `scripts/write_api.py`.", *sections]) + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
