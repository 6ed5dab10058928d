"""All that a prediction needs of a specification, as plain values, and a specification without rows made from those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import patsy

from stepsel.arrays import Floats, Mask
from stepsel.design.columns import Factor
from stepsel.design.contrasts import Contrast
from stepsel.design.encoding import Encoding, FactorEncoding
from stepsel.design.portable import Portable
from stepsel.design.sample import Sample
from stepsel.design.variables import Variables
from stepsel.errors import DataError, SavedModelError
from stepsel.fitting.covariance import Estimate
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.many_levels import eliminated_term
from stepsel.fitting.registry import family_named
from stepsel.fitting.specification import Specification
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.groups import Groups
from stepsel.linalg.solution import solve_all
from stepsel.linalg.tabulation import pieces
from stepsel.saving.saved_variables import loaded_variables, saved_variables
from stepsel.sources.base import Dataset, Source
from stepsel.tolerances import NEGLIGIBLE_PART, TIE

_FIT_FIELDS = (
    "levels",
    "slopes",
    "centre",
    "has_intercept",
    "rank",
    "deviance",
    "dispersion",
    "extras",
    "extras_per_level",
)
_FORMULA_FIELDS = ("response", "terms", "intercept", "offsets", "right_side", "absorbed", "strata")


def saved_predictor(spec: Specification, *, has_covariance: bool) -> dict[str, Any]:
    spec.dataset.check_predicts()
    formula = spec.formula
    source = spec.source
    encoding = source.encoding.among(formula.variables)
    return {
        "family": list(spec.family.saved_as()),
        "formula": {name: getattr(formula, name) for name in _FORMULA_FIELDS},
        "blocks": list(spec.blocks),
        "variables": saved_variables(source.variables.among(_labels_to_predict(formula))),
        "factors": {label: _saved_factor(coding) for label, coding in encoding.factors.items()},
        "matrices": dict(encoding.matrices),
        "offset": _saved_offset(spec.dataset),
        "nobs": source.nobs,
        "is_weighted": source.is_weighted,
        "classes": source.classes,
        "fit": _saved_fit(spec, has_covariance),
        "absorbed": _saved_effects(spec, has_covariance),
        "dependencies": _saved_dependencies(spec) if has_covariance else None,
    }


def loaded_predictor(saved: Mapping[str, Any], functions: Mapping[str, Any]) -> Specification:
    family = family_named(*saved["family"])
    if family is None:
        raise SavedModelError(f"The file is of a kind of model that this stepsel lacks: {saved['family'][0]!r}.")
    numbers = saved["fit"]
    fit = _LoadedFit(
        **{name: numbers[name] for name in _FIT_FIELDS},
        root=numbers["root"],
        diagonal=numbers["diagonal"],
        state=State(numbers["state"]),
        effects=saved["absorbed"] and cast(Any, _LoadedEffects(saved["absorbed"])),
    )
    formula = Formula(**{name: saved["formula"][name] for name in _FORMULA_FIELDS}, mentioned=())
    variables = {label: saved["variables"][label] for label in _labels_to_predict(formula)}
    source = _LoadedSource(saved, loaded_variables(variables, functions), fit)
    offset = saved["offset"]
    dataset = _LoadedDataset(loaded_variables(offset, functions) if isinstance(offset, dict) else offset)
    spec = Specification(dataset, formula, family, source)
    return spec.with_fit(fit, blocks=saved["blocks"], estimate=Estimate(fit, numbers["df"]))


def _labels_to_predict(formula: Formula) -> list[str]:
    return [*formula.variables, *formula.offsets, *formula.strata, *formula.absorbed]


def _saved_factor(coding: FactorEncoding) -> dict[str, Any]:
    if coding.baseline is not None:
        return {"levels": coding.levels, "baseline": coding.baseline}
    return {"levels": coding.levels, "full": coding.coding(True), "reduced": coding.coding(False)}


def _loaded_factor(label: str, saved: Mapping[str, Any]) -> FactorEncoding:
    contrast = (
        Contrast(base=saved["baseline"] + 1) if "baseline" in saved else _Matrices(saved["full"], saved["reduced"])
    )
    return FactorEncoding(label, Factor(np.empty(0, int), saved["levels"], contrast=Portable(contrast)))


@dataclass(frozen=True, eq=False, repr=False)
class _Matrices:
    """Contrasts that are given outright, each with its columns' suffixes."""

    full: tuple[Floats, list[str]]
    reduced: tuple[Floats, list[str]]

    def code_with_intercept(self, _levels: Any) -> Any:
        return patsy.ContrastMatrix(*self.full)

    def code_without_intercept(self, _levels: Any) -> Any:
        return patsy.ContrastMatrix(*self.reduced)


def _saved_offset(dataset: Dataset) -> Any:
    """How to compute the `offset` argument; or, if that is not known, the message that says so."""
    try:
        variables = dataset.offset_variable()
    except DataError as error:
        return str(error)
    return variables and saved_variables(variables)


def _saved_fit(spec: Specification, has_covariance: bool) -> dict[str, Any]:
    fit = spec.fit
    numbers = {name: getattr(fit, name) for name in _FIT_FIELDS} | {"state": fit.state.value}
    if not has_covariance:
        return numbers | {"root": None, "diagonal": None, "df": np.inf}
    root, diagonal = spec.estimate.as_fit.root_and_diagonal
    return numbers | {"root": root, "diagonal": diagonal, "df": float(spec.df_test)}


@dataclass(frozen=True, eq=False, repr=False)
class _LoadedFit(Fit):
    diagonal: Floats | None = None

    @property
    def root_and_diagonal(self) -> tuple[Floats, Floats | None]:
        assert self.root is not None
        return self.root, self.diagonal


def _saved_effects(spec: Specification, has_covariance: bool) -> dict[str, Any] | None:
    effects = spec.fit.effects
    if effects is None:
        return None
    count = len(effects.values)
    has_variances = has_covariance and len(spec.formula.absorbed) == 1 and not spec.is_robust
    return {
        "levels": spec.source.absorbed_levels,
        "values": effects.values,
        "loadings": effects.loadings if has_variances else None,
        "variances": effects.solver.variances(Groups([np.arange(count)], [count])) if has_variances else None,
    }


class _LoadedEffects:
    """As much of `Effects`, and of its solver, as a prediction uses."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.values = saved["values"]
        self.loadings = saved["loadings"]
        self.level_variances = saved["variances"]
        self.solver = self

    def variances(self, groups: Groups) -> Floats:
        if self.level_variances is None:
            raise SavedModelError("A saved model has no intervals if it absorbs several factors, or has robust errors.")
        return self.level_variances[groups.codes[0]]


def _saved_dependencies(spec: Specification) -> Floats | None:
    """Each aliased column as a combination of the others, all centred."""
    intercept = spec.formula.intercept
    if spec.fit.is_kept.all() or spec.fit.effects is not None:
        return None
    if eliminated_term(spec.family, spec.source, list(spec.blocks), intercept=intercept) is not None:
        return None
    problem = spec.family.problem(spec.source, spec.blocks, intercept=intercept)
    solution = solve_all(problem)
    if not np.array_equal(solution.kept, np.flatnonzero(spec.fit.is_kept)):
        return None
    aliased, combinations = solution.plain_dependencies()
    return combinations * problem.scale[aliased, None] / problem.scale[solution.kept]


class _LoadedSource(Source):
    described_as = "a saved model's numbers"

    def __init__(self, saved: Mapping[str, Any], variables: Variables, fit: Fit) -> None:
        self._saved = saved
        self._fit = fit
        self.variables = variables
        factors = {label: _loaded_factor(label, one) for label, one in saved["factors"].items()}
        self.encoding = Encoding(factors, saved["matrices"])
        self.nobs = saved["nobs"]
        self.is_weighted = saved["is_weighted"]
        self.classes = saved["classes"]

    @property
    def absorbed_levels(self) -> dict[str, tuple[Any, ...]]:
        return self._saved["absorbed"]["levels"] if self._saved["absorbed"] else {}

    def follows_dependencies(self, sample: Sample, blocks: Sequence[Block]) -> Mask:
        combinations = self._saved["dependencies"]
        is_kept = self._fit.is_kept
        centre = self._fit.centre[:, None]
        follows = np.ones(len(sample), bool)
        for rows in () if combinations is None else pieces(len(sample), 4096):
            centred = sample.take(rows).matrix(blocks) - centre
            size = np.abs(combinations) @ np.abs(centred[is_kept]) + np.abs(centred[~is_kept])
            gap = np.abs(centred[~is_kept] - combinations @ centred[is_kept])
            follows[rows] = (gap <= NEGLIGIBLE_PART * size + TIE * np.abs(centre[~is_kept])).all(axis=0)
        return follows


class _LoadedDataset(Dataset):
    def __init__(self, offset: Variables | str | None) -> None:
        self._offset = offset

    def offset_variable(self) -> Variables | None:
        if isinstance(self._offset, str):
            raise DataError(self._offset)
        return self._offset

    def source(self, *_: Any, **__: Any) -> Source:
        raise DataError("A saved model holds no rows, so it cannot be fitted again.")
