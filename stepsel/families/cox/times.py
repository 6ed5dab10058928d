"""Reads a `Surv` response, and decides which times are the same."""

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.columns import Factor, Values
from stepsel.design.response import Response
from stepsel.errors import DataError, FormulaError, listing
from stepsel.formula.terms import is_surv
from stepsel.tolerances import TIED_TIMES


def read_times(values: Values, label: str) -> Response:
    """Return the columns (start,) stop and status, with times that differ only by rounding made equal."""
    if isinstance(values, Factor) or values.ndim != 2 or not is_surv(label):
        raise FormulaError(f"A Cox model's response is Surv(time, status) or Surv(start, stop, status); got {label}.")
    status = values[:, -1]
    if ((status != 0) & (status != 1)).any():
        found = np.unique(status)
        raise DataError(
            f"The status in {label} has the values {listing([f'{value:g}' for value in found], 5)}. It comes last, and "
            f"is 0/1, 1/2 or boolean. Otherwise say which is the event, as in Surv(time, status == {found[-1]:g})."
        )
    y = np.column_stack([_merged(values[:, :-1]), status])
    if y.shape[1] == 3 and (is_empty := y[:, 1] <= y[:, 0]).any():
        start, stop = y[is_empty.argmax(), :2]
        raise DataError(
            f"In {label}, {is_empty.sum()} of {len(y)} rows stop at or before their start; the first runs from "
            f"{start:.10g} to {stop:.10g}. Mend those rows, or leave them out with subset."
        )
    return Response(y)


def time_noise(times: Floats, distinct: Floats) -> Floats:
    """How far from these times another may lie and still be the same. `distinct` are the data's, in order."""
    sizes = np.minimum(np.abs(times), np.abs(distinct).max())
    return np.maximum(TIED_TIMES * np.minimum(sizes, distinct[-1] - distinct[0]), 4 * np.spacing(sizes))


def _merged(times: Floats) -> Floats:
    distinct, places = np.unique(times, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > time_noise(distinct, distinct)
    return distinct[is_new][np.cumsum(is_new) - 1][places].reshape(times.shape)
