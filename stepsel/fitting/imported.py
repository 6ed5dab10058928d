"""What a family reads from a statsmodels fit, so that it can be fitted again."""

from typing import Any, NamedTuple

import numpy as np

from stepsel.arrays import Ints
from stepsel.design.frame import Frame
from stepsel.errors import DataError, StepselError
from stepsel.fitting.family import Family


class Imported(NamedTuple):
    """`text` is the formula as stepsel spells it, and `used` has the places in the frame of the fit's rows.

    `weights` has their prior weights, if they have any.
    `clusters` has each one's cluster, if the fit has them elsewhere than in its `cov_kwds`.
    `has_other_information` says that its errors come from the observed information, and the family's own do not.
    `correction` says why its errors are wrong, if they are known to be; the family's own then replace them.
    """

    family: Family
    text: str
    frame: Frame
    used: Ints
    weights: Any = None
    clusters: Any = None
    has_other_information: bool = False
    correction: str = ""

    @classmethod
    def of(cls, family: Family, model: Any) -> "Imported":
        """Take a statsmodels model's formula and frame as they stand."""
        if not has_formula(model):
            raise StepselError(
                "This statsmodels fit has no formula string and frame. Use statsmodels.formula.api or lm()."
            )
        frame = Frame.of(model.data.frame)
        used = np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", []))
        if len(used) != len(model.endog):
            raise not_the_same_fit("its number of rows differs")
        return cls(family, model.formula, frame, used, getattr(model, "var_weights", None))


def has_formula(model: Any) -> bool:
    return isinstance(getattr(model, "formula", None), str) and getattr(model.data, "frame", None) is not None


def not_the_same_fit(symptom: str) -> DataError:
    return DataError(
        f"Refitting this statsmodels model does not give the fit that was passed in: {symptom}. The fit may not have "
        "converged, its DataFrame may have been edited since, or patsy reads the formula otherwise than R (as with "
        "I(x^2)). Fit it again, or use lm() or glm()."
    )
