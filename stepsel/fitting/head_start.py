"""Finds a start near the optimum of a likelihood of many rows, without the information of them all.

It only proposes: Newton's method then certifies the point, or goes on from it.
"""

import numpy as np

from stepsel.arrays import Floats
from stepsel.fitting.fit import State
from stepsel.fitting.newton import maximise
from stepsel.fitting.objective import Objective
from stepsel.fitting.quasi_newton import approach
from stepsel.tolerances import SMALL_STEP

THINNING = 17  # every so many rows are fitted first; a prime is least likely to be a period of the data
_LEAST_ROWS = 100_000
_LEAST_ROWS_PER_COLUMN = 100 * THINNING  # with fewer, the thinned information is too rough to save any work
_LEAST_COLUMNS = 12  # with fewer, the information costs no more than the score
_NEARLY_SMALL_STEP = 100 * SMALL_STEP  # once this is taken, the next is small enough for the solver


def is_worth_thinning(rows: int, columns: int) -> bool:
    return columns >= _LEAST_COLUMNS and rows >= max(_LEAST_ROWS, _LEAST_ROWS_PER_COLUMN * columns)


def head_start(objective: Objective, thinned: Objective) -> list[Floats]:
    """Go on from the optimum of the thinned rows, with their curvature. There is no start if they have no optimum."""
    found = maximise(thinned)
    if found is None or found.state is not State.CONVERGED:
        return []
    covariance = found.root @ found.root.T / THINNING
    # Where the decrement is below this, so is each parameter's step below its share of the largest.
    enough = (_NEARLY_SMALL_STEP * np.abs(found.parameters).max()) ** 2 / np.diagonal(covariance).max()
    end = approach(objective, found.parameters[None], lambda scores: scores @ covariance, lambda _: enough)
    return list(end.parameters + end.steps)
