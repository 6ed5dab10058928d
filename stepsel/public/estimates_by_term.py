"""Gathers models' coefficients by term and level, for tables and forest plots."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from stepsel.arguments import name_list, of_type, one_of, positive, share
from stepsel.arrays import Floats
from stepsel.distributions import critical_value, two_sided_p
from stepsel.errors import StepselError, listing, suggestion
from stepsel.fitting.fit import State
from stepsel.fitting.specification import Specification
from stepsel.formula.coding import Block
from stepsel.formula.tokens import as_prose, column_name
from stepsel.public.intervals import is_profiled
from stepsel.report.estimates import Estimates, Row, Sheet, Value
from stepsel.sources.in_memory import without_absorbed

if TYPE_CHECKING:
    from stepsel.public.models import Model
    from stepsel.public.savable import Contents

Per: TypeAlias = Mapping[str, float] | str | None
Parts: TypeAlias = tuple[tuple[str, str], ...]  # of one row: each variable, with its level or column if it has any

_SELECTED = "Intervals and p-values ignore the selection, and overstate the evidence."
_NOT_ROBUST = "AIC keeps the likelihood, and does not allow for that covariance."
_SEPARATED = "The outcome is separated, so some estimates are infinite."
_AVERAGED = "Estimates are {}, with zero where a term is absent. Wald intervals and tests."
_NO_ERRORS = "Estimates are {}, and have no standard errors."
_MEASURES = {
    "nobs": "Observations",
    "nevent": "Events",
    "r.squared": "R²",
    "adj.r.squared": "Adjusted R²",
    "concordance": "Concordance",
    "logLik": "Log likelihood",
    "deviance": "Deviance",
}


@dataclass
class Gathering:
    """Models are added one by one. `exponentiate` and `method` are each model's usual ones where they are None."""

    level: float = 0.95
    exponentiate: bool | None = None
    method: str | None = None
    per: Per = None
    labels: Mapping[str, str] | None = None
    intercept: bool | None = None
    _terms: dict[Hashable, dict[Hashable, Row]] = field(default_factory=dict)
    _columns: dict[str, Estimates] = field(default_factory=dict)
    _units: dict[str, float] = field(default_factory=dict)
    _variables: dict[str, bool] = field(default_factory=dict)  # whether each is one numeric column
    _notes: dict[str, dict[str, None]] = field(default_factory=dict)
    _methods: dict[str, dict[str, None]] = field(default_factory=dict)
    _has_given: bool = False

    def __post_init__(self) -> None:
        share("level", self.level)
        one_of("exponentiate", self.exponentiate, (None, True, False))
        one_of("intercept", self.intercept, (None, True, False))
        one_of("method", self.method, (None, "wald", "profile"))
        of_type("labels", self.labels, Mapping | None, "a dict from variables to their names")
        if isinstance(self.per, Mapping):
            self._units = {name: positive(f"per[{name!r}]", size) for name, size in self.per.items()}
        elif not (self.per is None or (isinstance(self.per, str) and self.per == "sd")):
            raise StepselError(f"per must be 'sd' or a dict such as {{'age': 10}}; got {self.per!r}.")

    def add(self, name: str, model: "Model", measures: Mapping[str, float]) -> None:
        """Models that are added under one name share a column."""
        spec = model.spec
        method = self.method or model._usual_interval
        limits = model.conf_int(level=self.level, method=method)
        numbers = np.column_stack([model.params, model.bse, limits, model.pvalues])
        if spec.fit.state is State.SEPARATED:
            # Where a limit is infinite, the other numbers only say where the solver stopped.
            is_endless = np.isinf(numbers[:, 2:4]).any(axis=1)
            with np.errstate(invalid="ignore"):
                numbers[is_endless, 0] = numbers[is_endless, 2] + numbers[is_endless, 3]
            numbers[is_endless, 1] = numbers[is_endless, 4] = np.nan
        self._take_notes(name, model, method, measures)
        self._place(name, model, numbers, measures)

    def add_given(self, name: str, contents: "Contents", measures: Mapping[str, float]) -> None:
        """Coefficients that are no ordinary fit: averaged, penalised or shrunk. They have no likelihood to profile."""
        if self.method == "profile":
            raise StepselError(f"Coefficients that are {contents.made_by} have no profile. Leave method= out.")
        (model,) = contents.predictors
        spec = model.spec
        columns = spec.source.encoding.names(spec.blocks)
        names = spec.family.parameter_names(spec.source, columns, intercept=spec.fit.has_intercept)
        params = contents.params[names].to_numpy()
        errors = np.full(len(names), np.nan) if contents.errors is None else contents.errors[names].to_numpy()
        is_aliased = (params == 0) & (errors == 0)  # in every model of an average
        params, errors = np.where(is_aliased, np.nan, [params, errors])
        margin = critical_value(self.level, contents.df) * errors
        with np.errstate(all="ignore"):
            p = two_sided_p(params / errors, contents.df)
        self._has_given = True
        note = _NO_ERRORS if contents.errors is None else _AVERAGED
        for text in filter(None, [note.format(contents.made_by), *contents.notes]):
            self._note(name, text)
        self._place(name, model, np.column_stack([params, errors, params - margin, params + margin, p]), measures)

    def _place(self, name: str, model: "Model", numbers: Floats, measures: Mapping[str, float]) -> None:
        """`numbers` has a row for each coefficient, with the fields of a `Value`."""
        spec = model.spec
        ratio_name = model._ordinary._ratio_name
        classes = model._ordinary.spec.source.classes
        is_ratio = ratio_name is not None if self.exponentiate is None else self.exponentiate
        scale = (ratio_name or "exp(Estimate)") if is_ratio else "Estimate"
        self._meet(model._ordinary.spec)
        if spec.formula.absorbed:
            absorbed = ", ".join(self._label(factor) for factor in spec.formula.absorbed)
            self._note(name, f"Fixed effects are absorbed for {absorbed}.")
        if spec.formula.strata:
            strata = ", ".join(re.sub(r"^\S*?strata\((.*)\)$", r"\1", self._label(one)) for one in spec.formula.strata)
            self._note(name, f"Stratified by {strata}.")
        has_constants = not is_ratio if self.intercept is None else self.intercept
        outcomes = classes[1:] if len(spec.fit.levels) > 1 else [None]
        size = spec.fit.has_intercept + spec.fit.slopes.shape[1]
        for place, outcome in enumerate(outcomes):
            title = name if outcome is None else f"{name}{': ' * bool(name)}{outcome} vs {classes[0]}"
            values: dict[Hashable, Value] = {}
            own = iter(numbers[place * size : (place + 1) * size])
            if spec.fit.has_intercept:
                constant = next(own)
                if has_constants:
                    values[self._row("Intercept", "Intercept", Row("Intercept"))] = _value(constant, is_ratio)
            for block in spec.blocks:
                for parts, is_reference in _parts_of(spec, block):
                    key = self._row(frozenset(block[0]), frozenset(parts), self._named(spec, parts))
                    if is_reference:
                        values[key] = Value(float(is_ratio), is_reference=True)
                    else:
                        unit = math.prod(self._unit(variable) for variable in block[0])
                        values[key] = _value(next(own) * [unit, unit, unit, unit, 1], is_ratio)
            for extra in range(len(outcomes) * size, len(numbers)) if has_constants else ():
                label = spec.names[extra - len(numbers)]
                values[self._row(("extra", label), ("extra", label), Row(label))] = _value(numbers[extra], is_ratio)
            earlier = self._columns[title].values if title in self._columns else {}
            self._columns[title] = Estimates(title, scale, is_ratio, {**earlier, **values}, {} if place else measures)

    def sheet(self, terms: Sequence[str] | str | None = None, counted: Specification | None = None) -> Sheet:
        """With only `terms`, in their order. A factor's levels are `counted` on that model's rows."""
        self._check_names()
        order = sorted(self._terms, key=_rank) if terms is None else self._chosen(terms)
        rows = {key: row for term in order for key, row in self._terms[term].items()}
        notes = [self._method_note()] if self._methods else []
        notes += [self._subject(names) + note for note, names in self._notes.items()]
        if any(row.is_basis for row in rows.values()):
            notes.append("Numbered rows are the columns of one curve, and have no meaning one by one.")
        if any(isinstance(term, frozenset) and len(term) > 1 for term in order):
            notes.append("A main effect holds where the variables that it interacts with are 0 or at their reference.")
        counts = {} if counted is None else _counts(counted)
        counts = {key: count for key, count in counts.items() if key in rows}
        return Sheet(rows, list(self._columns.values()), self.level, notes, counts)

    def _row(self, term: Hashable, key: Hashable, row: Row) -> Hashable:
        """Another model may write the same interaction in another order: the first spelling serves for all."""
        rows = self._terms.setdefault(term, {})
        rows.setdefault(key, row._replace(term=next(iter(rows.values()), row).term))
        return key

    def _meet(self, spec: Specification) -> None:
        encoding = spec.source.encoding
        for variable in spec.formula.variables:
            is_number = variable not in encoding.factors and variable not in encoding.matrices
            self._variables[variable] = is_number
            if self.per == "sd" and is_number and variable not in self._units:
                self._units[variable] = _deviation(spec, variable)

    def _unit(self, variable: str) -> float:
        return _look_up(self._units, variable, 1.0) if self._variables[variable] else 1.0

    def _label(self, variable: str) -> str:
        labels = self.labels or {}
        return str(_look_up(labels, variable, column_name(variable) or as_prose(variable, labels)))

    def _named(self, spec: Specification, parts: Parts) -> Row:
        names = []
        for variable, _ in parts:
            name = self._label(variable)
            unit = self._unit(variable)
            names.append(name if unit == 1 else f"{name} (per {float(f'{unit:.3g}') if self.per == 'sd' else unit:g})")
        is_basis = any(variable in spec.source.encoding.matrices for variable, _ in parts)
        return Row(" × ".join(names), " × ".join(level for _, level in parts if level), is_basis)

    def _check_names(self) -> None:
        known = {spelling: is_number for name, is_number in self._variables.items() for spelling in _spellings(name)}
        for name in self._units:
            if not known.get(name):
                numeric = [name for name, is_number in self._variables.items() if is_number]
                raise StepselError(
                    f"per names {name!r}, but the numeric variables are {listing(numeric) or 'none'}. "
                    "A column inside a spline or a function has no one effect per unit; plot_effects draws its curve."
                )

    def _chosen(self, terms: Sequence[str] | str) -> list[Hashable]:
        chosen: list[Hashable] = []
        for text in name_list("terms", terms):
            matches = [term for term in self._terms if _is_called(term, text)]
            if not matches:
                known = [":".join(sorted(term)) for term in self._terms if isinstance(term, frozenset)]
                hint = suggestion(text, known) or f" The terms are {listing(known)}."
                raise StepselError(f"There is no term {text!r}.{hint}")
            chosen += matches
        return chosen

    def _take_notes(self, name: str, model: "Model", method: str, measures: Mapping[str, float]) -> None:
        spec = model.spec
        kind = "Profile likelihood intervals, Wald tests" if is_profiled(spec, method) else "Wald intervals and tests"
        if spec.covariance is not None and spec.is_robust:
            kind += f"; standard errors are {spec.covariance.describe(spec.source)}"
        elif math.isfinite(spec.df_test) and not is_profiled(spec, method):
            kind = "Intervals and tests from Student's t"
        self._methods.setdefault(kind, {})[name] = None
        if model._note:
            self._note(name, _SELECTED)
        if spec.is_robust and "AIC" in measures:
            self._note(name, _NOT_ROBUST)
        if spec.fit.state is State.SEPARATED:
            self._note(name, _SEPARATED)

    def _note(self, name: str, text: str) -> None:
        self._notes.setdefault(text, {})[name] = None

    def _method_note(self) -> str:
        if len(self._methods) == 1 and not self._has_given:
            return f"{next(iter(self._methods))}."
        return "\n".join(f"{self._subject(names)}{kind}." for kind, names in self._methods.items())

    def _subject(self, names: Mapping[str, None]) -> str:
        return f"{', '.join(' '.join(name.split()) for name in names)}: " if any(names) else ""


def measures_of(model: "Model", wanted: Sequence[str] | None) -> dict[str, float]:
    """Columns of `glance`, under their printed names. A model has no entry for a measure that it lacks."""
    found = model._measures()
    found["nobs"] = found.get("n", found["nobs"])  # a survival model's nobs counts its events
    if wanted is None:
        of_fit = ["r.squared", "adj.r.squared"] if "adj.r.squared" in found else ["concordance"]
        wanted = ["nobs", "nevent", *of_fit, "AIC"]
    return {_MEASURES.get(name, name): found[name] for name in wanted if not math.isnan(found.get(name, math.nan))}


def _value(numbers: Any, is_ratio: bool) -> Value:
    """A ratio's standard error is by the delta method, as Stata prints it."""
    estimate, error, lower, upper, p = numbers
    if is_ratio:
        with np.errstate(all="ignore"):
            estimate, lower, upper = np.exp([estimate, lower, upper])
            error = error * estimate
    return Value(estimate, error, lower, upper, p)


def _parts_of(spec: Specification, block: Block) -> Iterator[tuple[Parts, bool]]:
    """A term's rows in the order of its columns, and whether each is a reference level, which has no column."""
    term, full = block
    encoding = spec.source.encoding
    factor = encoding.factors.get(term[0])
    if len(term) == 1 and factor is not None and factor.baseline is not None:
        for place, level in enumerate(factor.levels):
            yield ((term[0], _level_name(level)),), place == factor.baseline and not full
        return
    levels = [_columns_of(spec, variable, full) for variable in term]
    for combination in product(*reversed(levels)):
        yield tuple(zip(term, reversed(combination))), False


def _columns_of(spec: Specification, variable: str, full: Sequence[str]) -> list[str]:
    encoding = spec.source.encoding
    if variable in encoding.matrices:
        return [str(column + 1) for column in range(encoding.matrices[variable])]
    factor = encoding.factors.get(variable)
    if factor is None or factor.baseline is None:
        return [re.sub(r"^\[(.*)\]$", r"\1", suffix) for suffix in encoding.suffixes(variable, full)]
    return [_level_name(factor.levels[level]) for level in factor.dummies(variable in full)]


def _level_name(level: Any) -> str:
    text = str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
    return text if text.strip() else repr(text)


def _counts(spec: Specification) -> dict[Hashable, int]:
    if not spec.source.has_rows:
        return {}
    sample: Any = spec.sample()
    cases = spec.cases
    return {
        frozenset([(variable, _level_name(level))]): round(count)
        for variable, factor in spec.source.encoding.factors.items()
        if variable in sample.values
        for level, count in zip(factor.levels, np.bincount(sample.values[variable].codes, cases, len(factor.levels)))
    }


def _deviation(spec: Specification, variable: str) -> float:
    source = without_absorbed(spec.source)  # the variable's own spread is wanted, not what the factors leave of it
    problem = source.problem([((variable,), ())], intercept=True)
    size = max(spec.observations, source.nobs)  # weights that are shares may sum to 1
    deviation = problem.scale[0] / math.sqrt(problem.total_weight * (1 - 1 / size))
    return float(deviation) if problem.vectors[0].any() else 1.0


def _spellings(variable: str) -> list[str]:
    return [variable, column_name(variable) or variable]


def _look_up(given: Mapping[str, Any], variable: str, default: Any) -> Any:
    return next((given[spelling] for spelling in _spellings(variable) if spelling in given), default)


def _is_called(term: Hashable, text: str) -> bool:
    if not isinstance(term, frozenset):
        return text == (term[1] if isinstance(term, tuple) else term)
    if len(term) == 1:
        return text in _spellings(*term)
    return len(text) == len(":".join(term)) and all(f":{variable}:" in f":{text}:" for variable in term)


def _rank(term: Hashable) -> float:
    """The intercept, the terms by degree, and then the extras."""
    return len(term) if isinstance(term, frozenset) else math.inf if isinstance(term, tuple) else 0
