"""The forms that a response can take."""

from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.columns import Factor, Values
from stepsel.design.text import check_not_numbers
from stepsel.errors import DataError, listing


class Response(NamedTuple):
    """For `cbind(successes, failures)`, `y` is the share of successes among `trials`."""

    y: Floats
    trials: Floats | None = None


def read_response(values: Values, label: str, *, binomial: bool) -> Response:
    if isinstance(values, Factor):
        if values.is_logical:
            return Response(values.as_numbers())
        if binomial and (values.declared or len(values.levels) <= 2):
            return Response((values.codes > 0).astype(float))
        if not values.declared:
            check_not_numbers(values.levels, values.counts(), label, as_factor=False)
        needed = "two labels, or be a Categorical" if binomial else "numbers; for two labels use family='binomial'"
        raise DataError(f"The response {label} holds {listing([repr(v) for v in values.levels])}. It needs {needed}.")
    if values.ndim == 1:
        return Response(values)
    if not binomial or values.shape[1] != 2:
        raise DataError(
            f"The response {label} has {values.shape[1]} columns. "
            "It needs one, or cbind(successes, failures) with family='binomial'."
        )
    if (values < 0).any():
        raise DataError(f"The response {label} has negative counts.")
    trials = values.sum(axis=1)
    return Response(np.divide(values[:, 0], trials, out=np.zeros(len(trials)), where=trials > 0), trials)
