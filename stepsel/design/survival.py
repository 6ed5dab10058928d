"""R's `Surv`, which joins times and a status into a response."""

from numbers import Real
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.columns import Factor
from stepsel.design.factors import Memory
from stepsel.design.vectors import numbers, side_by_side, vector
from stepsel.errors import listing


def surv(time: Any, time2: Any = None, event: Any = None, type: str | None = None, *, memory: Memory) -> Floats:
    """Return the columns (start,) stop and status. Durations and dates count days.

    A status of 1 and 2 is decoded here, on all rows, because a subset with only ones would pass for all events.
    """
    if type not in (None, "right", "counting"):
        raise ValueError(f"stepsel fits right-censored and start-stop times, and not type={type!r}")
    given = [part for part in (time, time2, event) if part is not None]
    status = _status(given.pop()) if len(given) > 1 else np.array(1.0)
    is_one_or_two = bool((np.isnan(status) | (status == 1) | (status == 2)).all())
    is_shifted = is_one_or_two and bool((status == 2).any() or (memory or {}).get("is_shifted"))
    if memory is not None:
        memory.setdefault("is_shifted", is_shifted)
    columns = side_by_side(*map(numbers, given), status - is_shifted)
    if any(column.ndim > 1 for column in columns):
        raise ValueError("each time, and the status, must be one column")
    return np.column_stack(np.broadcast_arrays(*columns))


def _status(given: Any) -> Floats:
    values = vector(given)
    if not isinstance(values, Factor):
        return numbers(values)
    if not all(isinstance(level, Real) for level in values.levels):
        raise ValueError(
            f"the status holds the labels {listing(list(map(repr, values.levels)), 4)}. Say which is the event, "
            f"as in {getattr(given, 'name', None) or 'status'} == {values.levels[-1]!r}"
        )
    return values.by_level(float)
