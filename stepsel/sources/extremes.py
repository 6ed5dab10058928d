"""Checks that need only the least and greatest values of columns, which every kind of source can give."""

import math
from collections.abc import Mapping

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.columns import Values
from stepsel.errors import DataError
from stepsel.formula.terms import Formula, label
from stepsel.tolerances import LEAST_PRODUCT

# Sums of squares are reported in the response's units, so they must be representable.
_LARGEST_LENGTH = 1e154
_SMALLEST_LENGTH = 1e-154
_MOST_DECADES = 302


def check_varies(values: Floats, label: str, rows: int) -> None:
    """Refuse a response that least squares cannot explain."""
    low, high = float(values.min()), float(values.max())
    if high - low <= 4 * np.spacing(abs(high)):
        raise DataError(f"The response {label} is constant in the {rows} rows used, so there is nothing to explain.")
    if not _SMALLEST_LENGTH < (high - low) * math.sqrt(rows) / 2 < _LARGEST_LENGTH:
        raise DataError(f"The squares of the response {label} are out of floating-point range. Rescale it.")


def check_products(formula: Formula, values: Mapping[str, Values]) -> None:
    """Refuse interactions that floating point cannot hold, and that would otherwise look aliased or infinite."""
    interactions = [term for term in formula.terms if len(term) > 1]
    decades = {}
    nearly_constant = set()
    for variable in set[str]().union(*interactions):
        column = values.get(variable)
        if isinstance(column, np.ndarray) and column.ndim == 1 and (low := column.min()) < (high := column.max()):
            size = max(-low, high)
            decades[variable] = math.log10(size)
            if (high - low) / size / 4 < LEAST_PRODUCT:
                nearly_constant.add(variable)
    if not nearly_constant and sum(map(abs, decades.values())) <= _MOST_DECADES:
        return
    main_effects = {term[0] for term in formula.terms if len(term) == 1}
    for term in interactions:
        if abs(sum(decades.get(variable, 0) for variable in term)) > _MOST_DECADES:
            raise DataError(f"The product {label(term)} is out of floating-point range. Rescale its variables.")
        for variable in term:
            if variable in nearly_constant and not main_effects.isdisjoint(set(term) - {variable}):
                raise DataError(
                    f"{variable} varies so little beside its size that rounding would swamp {label(term)}. "
                    f"Use center({variable}) throughout."
                )
