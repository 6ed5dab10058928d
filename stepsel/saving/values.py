"""Python values as strict JSON. What JSON lacks becomes an object with one key, which starts with `$`."""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from patsy import mgcv_cubic_splines, state

from stepsel.design import splines, transforms
from stepsel.design.portable import Portable
from stepsel.errors import SavedModelError

_TRANSFORMS: dict[str, type] = {
    "scale": transforms.Scale,
    "patsy.scale": transforms.PatsyScale,
    "poly": transforms.Poly,
    "bs": splines.BSpline,
    "patsy.bs": splines.PatsyBSpline,
    "ns": splines.NaturalSpline,
    "rcs": splines.RestrictedSpline,
    "center": state.Center,
    "standardize": state.Standardize,
    "cr": mgcv_cubic_splines.CR,
    "cc": mgcv_cubic_splines.CC,
    "te": mgcv_cubic_splines.TE,
}
_ARRAY_KINDS = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}


def encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        kind = _ARRAY_KINDS.get(value.dtype.kind, "object")
        flat = value.astype(kind).ravel()
        items = flat.tolist() if kind != "object" and np.isfinite(flat).all() else encoded(flat.tolist())
        return {"$array": [kind, list(value.shape), items]}
    if isinstance(value, np.datetime64 | datetime.datetime):
        moment = pd.Timestamp(value)
        # A zone without a name of the tz database cannot be read back; the text has its offset.
        zone = getattr(moment.tz, "key", None) or getattr(moment.tz, "zone", None)
        return {"$time": [moment.isoformat(), zone]}
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        return {"$duration": pd.Timedelta(value).isoformat()}
    if isinstance(value, np.generic):
        return encoded(float(value) if isinstance(value, np.floating) else value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(map(encoded, value))
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encoded(item) for key, item in value.items()}
        return {"$pairs": [[encoded(key), encoded(item)] for key, item in value.items()]}
    return _encoded_object(value)


def _encoded_object(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {"$tuple": encoded(list(value))}
    if isinstance(value, set | frozenset):
        return {"$set": encoded(sorted(value, key=repr))}
    if isinstance(value, datetime.date):
        return {"$date": value.isoformat()}
    if isinstance(value, Decimal):
        return {"$decimal": str(value)}
    if isinstance(value, pd.Interval):
        return {"$interval": encoded([value.left, value.right, value.closed])}
    if isinstance(value, pd.Period):
        return {"$period": [str(value), value.freqstr]}
    if isinstance(value, Portable):
        value = value.value
        for name, kind in _TRANSFORMS.items():
            if type(value) is kind:
                return {"$transform": [name, encoded(vars(value))]}
    raise SavedModelError(
        f"The model holds a {type(value).__name__}, which a saved model cannot. If it is a factor's level, convert "
        "that column to text; if the formula uses it, make it a column."
    )


def decoded(entries: dict[str, Any]) -> Any:
    """`json`'s object hook, so it is called from the inside out."""
    key = next(iter(entries), "")
    return _READERS[key](entries[key]) if key.startswith("$") else entries


def _array(parts: list[Any]) -> Any:
    kind, shape, items = parts
    if kind not in (*_ARRAY_KINDS.values(), "object"):
        raise ValueError(f"an array cannot be of the kind {kind!r}")
    return np.array(items, kind).reshape(shape)


def _transform(parts: list[Any]) -> Portable:
    name, learnt = parts
    transform: Any = object.__new__(_TRANSFORMS[name])
    vars(transform).update(learnt)
    return Portable(transform)


_READERS: dict[str, Callable[[Any], Any]] = {
    "$array": _array,
    "$time": lambda parts: pd.Timestamp(parts[0]) if parts[1] is None else pd.Timestamp(parts[0]).tz_convert(parts[1]),
    "$duration": pd.Timedelta,
    "$number": float,
    "$pairs": dict,
    "$tuple": tuple,
    "$set": set,
    "$date": datetime.date.fromisoformat,
    "$decimal": Decimal,
    "$interval": lambda parts: pd.Interval(*parts),
    "$period": lambda parts: pd.Period(parts[0], parts[1]),
    "$transform": _transform,
}
