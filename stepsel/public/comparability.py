"""Whether several models have the same rows, response and weights, so that they can be compared."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.errors import DataError, StepselError
from stepsel.fitting.specification import Specification
from stepsel.formula.tokens import identity
from stepsel.public.accepting import spec_of
from stepsel.sources.in_memory import row_source
from stepsel.tolerances import SAME_RESULT


def comparable(models: Sequence[Any], *, same_family: bool = True) -> list[Specification]:
    """Check that models describe the same response on the same rows."""
    if not models:
        raise StepselError("Give at least one model.")
    first, *others = specs = [spec_of(model) for model in models]
    for place, other in enumerate(others, 2):
        pair = f"Models 1 and {place}"
        ours, theirs = first.family, other.family
        # One column of a table cannot hold both a sum of squares and a deviance.
        if ours.name != theirs.name and (same_family or ours.wording.error != theirs.wording.error):
            raise StepselError(f"{pair} are of different kinds: {ours.name} and {theirs.name}.")
        if other.source.nobs != first.source.nobs or not _same_places(first, other):
            raise DataError(
                f"{pair} were fitted on different rows ({first.source.nobs} and {other.source.nobs}). After a search, "
                "compare with result.start, which has the search's rows; otherwise drop the incomplete rows first."
            )
        if not _same_response(first, other):
            raise DataError(
                f"{pair} have different responses ({first.formula.response} and {other.formula.response}), "
                "or the same one on different rows."
            )
        if set(map(identity, first.formula.strata)) != set(map(identity, other.formula.strata)):
            raise DataError(f"{pair} have different strata, so their partial likelihoods cannot be compared.")
        if not _same_weights(first, other):
            raise DataError(f"{pair} have different weights.")
    return specs


def _same_places(first: Specification, other: Specification) -> bool:
    if not (first.source.has_rows and other.source.has_rows):
        return True
    ours, theirs = row_source(first.source), row_source(other.source)
    is_same_frame = ours.frame.index.equals(theirs.frame.index)
    return not is_same_frame or np.array_equal(ours.sample.positions, theirs.sample.positions)


def _same_response(first: Specification, other: Specification) -> bool:
    if first.source.has_rows and other.source.has_rows:
        ours, theirs = first.sample().y, other.sample().y
        return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=SAME_RESULT * np.ptp(ours))
    totals: list[Any] = [getattr(spec.source, "response_total", None) for spec in (first, other)]
    return first.formula.response == other.formula.response and (
        None in totals or bool(np.isclose(totals[0], totals[1]))
    )


def _same_weights(first: Specification, other: Specification) -> bool:
    if first.source.has_rows and other.source.has_rows:
        return np.allclose(first.sample().prior_weights, other.sample().prior_weights, rtol=SAME_RESULT, atol=0)
    return bool(np.isclose(first.source.log_weights, other.source.log_weights))
