"""The functions and constants that a formula can use without importing them: R's, and patsy's.

Parameters have R's names and order, with `_` for a dot. `FUNCTIONS` lists every function; patsy's own stand there as
None, and `builtin` imports them.
"""

import importlib
import inspect
import re
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design import factors, operators, vectors
from stepsel.design.columns import Factor
from stepsel.design.contrasts import PATSY_CONTRASTS, R_CONTRASTS, Contrast
from stepsel.design.splines import BSpline, NaturalSpline, RestrictedSpline
from stepsel.design.survival import surv
from stepsel.design.transforms import Poly, Scale
from stepsel.design.vectors import Truth, as_list, numbers, side_by_side, text, truth, vector


def builtin(name: str) -> Any:
    if name in CONSTANTS:
        return CONSTANTS[name]
    return FUNCTIONS[name] or getattr(importlib.import_module("patsy"), name)


def match_arguments(function: Any, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Match as R does: names first, which may be cut short, and then the other arguments in order."""
    if not named:
        return list(given), named
    positional, keywords = _parameters(function)
    options = {}
    for name, value in named.items():
        starting = [known for known in (*positional, *keywords) if known.startswith(name) and known not in named]
        is_short = len(starting) == 1 and name not in (*positional, *keywords)
        options[starting[0] if is_short else name] = value
    rest = list(given)
    arguments = []
    for name in positional:
        if name not in options and not rest:
            break
        arguments.append(options.pop(name) if name in options else rest.pop(0))
    return arguments + rest, options


@cache
def _parameters(function: Any) -> tuple[list[str], list[str]]:
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "memory")]
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return positional, [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


@cache
def has_memory(function: Any) -> bool:
    return "memory" in inspect.signature(function).parameters


def _of_numbers(function: Callable[[Floats], Any]) -> Callable[[Any], Any]:
    return lambda x: function(numbers(x))


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(numbers(x))

    return function


def log(x: Any, base: Any = None) -> Any:
    if base is None:
        return np.log(numbers(x))
    values, bases = side_by_side(numbers(x), numbers(base))
    # These two are exact at powers of the base, which matters under floor().
    exact = {2: np.log2, 10: np.log10}.get(bases.item() if bases.ndim == 0 else 0)
    return exact(values) if exact else np.log(values) / np.log(bases)


def round_to(x: Any, digits: Any = 0) -> Floats:
    """Take the nearer of the two decimals on either side, as stored; a tie goes to the even one."""
    values, places = side_by_side(numbers(x), np.floor(numbers(digits) + 0.5))
    size = np.abs(values)
    unit = 10.0 ** np.abs(places)
    scaled = np.where(places < 0, size / unit, size * unit)
    low, high = (np.where(places < 0, whole * unit, whole / unit) for whole in (np.floor(scaled), np.ceil(scaled)))
    goes_down = (size - low < high - size) | ((size - low == high - size) & (np.floor(scaled) % 2 == 0))
    return np.where(scaled > 1e15, values, np.sign(values) * np.where(goes_down, low, high))


def signif(x: Any, digits: Any = 6) -> Floats:
    values = numbers(x)
    places = np.maximum(numbers(digits), 1) - 1 - np.floor(np.log10(np.abs(values)))
    unit = 10.0 ** np.abs(places)
    rounded = np.where(places < 0, np.rint(values / unit) * unit, np.rint(values * unit) / unit)
    return np.where(np.isfinite(unit), rounded, values)


def _parallel(strict: Any, lenient: Any) -> Callable[..., Any]:
    def function(*columns: Any, na_rm: Any = False) -> Any:
        return reduce(lenient if na_rm else strict, side_by_side(*map(numbers, columns)))

    return function


def _by_row(strict: Any, lenient: Any) -> Callable[..., Any]:
    return lambda x, na_rm=False: (lenient if na_rm else strict)(numbers(x), axis=1)


def _present(*columns: Any) -> Floats:
    values = np.concatenate([np.ravel(numbers(column)) for column in columns])
    return values[~np.isnan(values)]


def _summary(function: Callable[[Floats], Any]) -> Callable[..., Any]:
    """A summary always leaves out missing values; otherwise one of them would cost every row."""
    return lambda x, *, na_rm=True: function(_present(x))


def _pooled_summary(function: Callable[[Floats], Any]) -> Callable[..., Any]:
    return lambda *columns, na_rm=True: function(_present(*columns))


def extremes(*columns: Any, na_rm: Any = True) -> Any:
    """R's `range`; of whole numbers alone, Python's."""
    if all(type(column) is int for column in columns):
        return range(*columns)
    return [_present(*columns).min(), _present(*columns).max()]


def quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: Any = True, names: Any = True) -> Any:
    return np.quantile(_present(x), numbers(probs))


def identity(x: Any) -> Any:
    return x


def combine(*items: Any) -> list[Any]:
    return [element for item in items if item is not None for element in as_list(item)]


def seq(*ends: Any, by: Any = None, length_out: Any = None, **named: Any) -> Any:
    given = {**dict(zip(("from", "to", "by"), ends)), **named} | ({} if by is None else {"by": by})
    if len(ends) > 3 or not {"from", "to"} <= given.keys() <= {"from", "to", "by"}:
        raise TypeError("seq() takes from and to, and then by or length.out")
    start, stop = (numbers(given[end]).item() for end in ("from", "to"))
    if length_out is not None:
        return np.linspace(start, stop, len(operators.sequence(1, length_out))).tolist()
    if "by" not in given:
        return operators.sequence(start, stop)
    step = numbers(given["by"]).item()
    if (stop - start) / step < 0:
        raise ValueError("by has the wrong sign")
    nearer = min if step > 0 else max
    return [nearer(start + count * step, stop) for count in operators.sequence(0, (stop - start) / step)]


def cbind(*columns: Any, **named: Any) -> Floats:
    if columns and named:
        raise TypeError("name all of the columns or none, so that their order is clear")
    arrays = list(map(numbers, (*columns, *named.values())))
    rows = max(len(array) for array in arrays if array.ndim)
    return np.column_stack([array if array.ndim else np.full(rows, array) for array in arrays])


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    """A branch that is not taken may be missing without costing the row. A factor gives its labels."""
    branches = [vector(yes), vector(no)]
    if any(isinstance(branch, Factor) for branch in branches):
        first, second = text(yes), text(no)
        shifted = np.where(second.codes < 0, -1, second.codes + len(first.levels))
        holds, one, other = side_by_side(truth(test), first.codes, shifted)
        codes = np.where(np.isnan(holds), -1, np.where(holds == 1, one, other))
        return vectors.text_from(codes, [*first.levels, *second.levels])
    holds, one, other = side_by_side(truth(test), *map(numbers, branches))
    chosen = np.where(np.isnan(holds), np.nan, np.where(holds == 1, one, other))
    return Truth(chosen) if all(isinstance(branch, Truth) for branch in branches) else chosen


def as_logical(x: Any) -> Truth:
    if not isinstance(values := vector(x), Factor):
        return Truth(truth(values))
    meanings = dict.fromkeys(("TRUE", "true", "True", "T"), 1) | dict.fromkeys(("FALSE", "false", "False", "F"), 0)
    return Truth(text(values).by_level(lambda label: meanings.get(label, np.nan)))


def as_date(x: Any, format: str = "ISO8601") -> Any:
    if isinstance(x, str):
        return pd.to_datetime(x, format=format).normalize()
    if not isinstance(values := vector(x), Factor):
        return pd.Series(np.floor(numbers(values)).astype("datetime64[D]"))
    dates = [np.datetime64(as_date(label, format), "D") for label in text(values).levels]
    return pd.Series(np.array([*dates, "NaT"], "datetime64[D]")[text(values).codes])


def difftime(time1: Any, time2: Any, *, units: str) -> Floats:
    """R's default unit depends on the data, so one must be given."""
    per_day = {"secs": 86400, "mins": 1440, "hours": 24, "days": 1, "weeks": 1 / 7}
    if len(matches := [name for name in per_day if name.startswith(units)]) != 1:
        raise ValueError(f"units is one of {list(per_day)}")
    return numbers(operators.operate(time1, "-", time2)) * per_day[matches[0]]


def format_date(x: Any, format: str = "%Y-%m-%d") -> Any:
    if not isinstance(x, pd.Series):
        return x.__format__(format)  # Python's, as in a lambda
    if x.dtype.kind != "M":
        raise TypeError("format() takes dates; for other values use as.character()")
    dates = vectors.labels(x)
    return vectors.text_from(dates.codes, [date.strftime(format) for date in dates.levels])


def find_interval(x: Any, vec: Any) -> Floats:
    if not (np.diff(edges := np.ravel(numbers(vec))) >= 0).all():
        raise ValueError("the breaks must be sorted")
    return np.where(vectors.missing(x), np.nan, np.searchsorted(edges, numbers(x), "right"))


def _edited(x: Any, edit: Callable[[str], str]) -> Factor:
    labels = text(x)
    return vectors.text_from(labels.codes, list(map(edit, labels.levels)))


def grepl(pattern: str, x: Any, ignore_case: Any = False, *, fixed: Any = False) -> Truth:
    if "[:" in pattern and not fixed:
        raise ValueError("patterns are Python's, which have no classes such as [:digit:]; write [0-9]")
    compiled = re.compile(re.escape(pattern) if fixed else pattern, re.IGNORECASE if ignore_case and not fixed else 0)
    return Truth.of(text(x).by_level(lambda label: bool(compiled.search(label))) == 1)


def _contrast(name: str, n: Any = None, base: int = 1) -> Contrast:
    return Contrast(name, base)


_NUMPY_NAMES = {name: name for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign")}
_NUMPY_NAMES |= {name: name for name in ("floor", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh")}
_NUMPY_NAMES |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_SCIPY_NAMES = {"plogis": "expit", "qlogis": "logit", "pnorm": "ndtr", "qnorm": "ndtri", "lgamma": "gammaln"}

# Numbers from numbers, so that a NaN from complete input is an undefined value and not a missing one.
ARITHMETIC: dict[str, Any] = {
    **{name: _of_numbers(getattr(np, theirs)) for name, theirs in _NUMPY_NAMES.items()},
    **{name: _special(theirs) for name, theirs in _SCIPY_NAMES.items()},
    "ceiling": _of_numbers(np.ceil),
    "atan2": lambda y, x: np.arctan2(*side_by_side(numbers(y), numbers(x))),
    "log": log,
    "logb": log,
    "round": round_to,
    "signif": signif,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "I": identity,
    "offset": identity,
    "cbind": cbind,
}
# Their text is meant as labels, even where it looks like numbers.
TEXT_MAKERS: dict[str, Any] = {
    "as.character": lambda x: text(x),
    "format": format_date,
    "paste": lambda *parts, sep=" ": operators.join(list(parts), sep, keep_missing=False),
    "paste0": lambda *parts: operators.join(list(parts), "", keep_missing=False),
    "substr": lambda x, start, stop: _edited(x, lambda label: label[max(int(start), 1) - 1 : max(int(stop), 0)]),
}
# Each row's value depends on that row alone.
ROW_BY_ROW: dict[str, Any] = {
    **ARITHMETIC,
    **TEXT_MAKERS,
    **dict.fromkeys(PATSY_CONTRASTS),
    **{name: partial(_contrast, name) for name in R_CONTRASTS},
    "C": factors.categorical,
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "ordered": factors.ordered,
    "as.ordered": factors.as_ordered,
    "relevel": factors.relevel,
    "c": combine,
    "seq": seq,
    "ifelse": ifelse,
    "xor": lambda x, y: operators.operate(Truth(truth(x)), "!=", Truth(truth(y))),
    "is.na": lambda x: Truth.of(vectors.missing(x)),
    "is.finite": lambda x: Truth.of(np.isfinite(numbers(x))),
    "as.logical": as_logical,
    "as.Date": as_date,
    "as.vector": lambda x: text(x) if isinstance(vector(x), Factor) else vector(x),
    "difftime": difftime,
    "findInterval": find_interval,
    "rowSums": _by_row(np.sum, np.nansum),
    "rowMeans": _by_row(np.mean, np.nanmean),
    "nchar": lambda x: text(x).by_level(len),
    "tolower": lambda x: _edited(x, str.lower),
    "toupper": lambda x: _edited(x, str.upper),
    "trimws": lambda x: _edited(x, lambda label: label.strip(" \t\r\n")),
    "startsWith": lambda x, prefix: Truth(text(x).by_level(lambda label: label.startswith(prefix))),
    "endsWith": lambda x, suffix: Truth(text(x).by_level(lambda label: label.endswith(suffix))),
    "grepl": grepl,
}
FUNCTIONS: dict[str, Any] = {
    **ROW_BY_ROW,
    **dict.fromkeys(("center", "standardize", "cr", "cc", "te")),
    "scale": Scale,
    "poly": Poly,
    "polym": Poly,
    "bs": BSpline,
    "ns": NaturalSpline,
    "rcs": RestrictedSpline,
    "cut": factors.cut,
    "interaction": factors.interaction,
    "strata": factors.strata,
    "Surv": surv,
    "droplevels": factors.droplevels,
    "addNA": factors.add_missing_level,
    "as.numeric": factors.as_numeric,
    "as.double": factors.as_numeric,
    "as.integer": factors.as_integer,
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(partial(np.std, ddof=1)),
    "var": _summary(partial(np.var, ddof=1)),
    "IQR": _summary(lambda x: np.ptp(np.quantile(x, [0.25, 0.75]))),
    "min": _pooled_summary(np.min),
    "max": _pooled_summary(np.max),
    "sum": _pooled_summary(np.sum),
    "range": extremes,
    "quantile": quantile,
}
MISSING = dict.fromkeys(("NA", "NaN", "NA_real_", "NA_integer_", "NA_character_"), np.nan)
CONSTANTS: dict[str, Any] = {
    **MISSING,
    "TRUE": True,
    "FALSE": False,
    "T": True,
    "F": False,
    "NULL": None,
    "Inf": np.inf,
    "pi": np.pi,
    "np": np,
}
