"""How far a move can change the deviance, where the curvature changes at a bounded rate.

Lengths are in the metric of an information matrix. Along a step of length d the curvature is at least
`kept` · exp(-`rate` · d) of it. Integrating twice, and using exp(-x) + x - 1 ≥ x²/(2 + x), gives these (Bach 2010).
A NaN bounds nothing.
"""

import numpy as np

from stepsel.arrays import Floats


@np.errstate(all="ignore")
def least_rise(distance: Floats, gradient: Floats | float, rate: Floats | float, kept: Floats | float = 1) -> Floats:
    """At `distance` or more from an optimum, of whose gradient a length of `gradient` is left."""
    return np.fmax(kept * distance**2 / (1 + rate * distance / 2) - 2 * gradient * distance, 0)


@np.errstate(all="ignore")
def greatest_fall(gradient: Floats, rate: Floats | float, kept: Floats | float = 1) -> Floats:
    """From a point whose gradient has this length. A finite fall also proves that the optimum is finite."""
    reach = rate * gradient / kept
    return np.where(reach < 1, gradient**2 / kept / (1 - reach / 2), np.inf)
