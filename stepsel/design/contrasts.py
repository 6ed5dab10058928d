"""R's contrasts and patsy's. patsy makes their matrices, and is imported only if one is needed."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.vectors import as_text
from stepsel.errors import DataError

# With patsy's name for each.
R_CONTRASTS = {
    "contr.treatment": "Treatment",
    "contr.SAS": "Treatment",
    "contr.sum": "Sum",
    "contr.helmert": "Helmert",
    "contr.poly": "Poly",
}
PATSY_CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")


class Contrast:
    """One of `R_CONTRASTS`. Treatment coding is against the level `reference`, or else the `base`-th, from 1."""

    def __init__(
        self, name: str = "contr.treatment", base: int | None = 1, *, reference: Any = None, how_many: int | None = None
    ) -> None:
        if not (base is None or (isinstance(base, Real) and base == round(base))):
            raise ValueError(f"base is a level's position, from 1; got {base!r}")
        self.name = name
        self.base = base and int(base)
        self.reference = reference
        self.how_many = how_many

    def left_out(self, levels: Sequence[Any]) -> int | None:
        """Under treatment coding, the position of the level that has no dummy, if that level is there."""
        if self.reference in levels:
            return levels.index(self.reference)
        # A partition that lacks the reference knows only its name, which may be the text of a number.
        if isinstance(self.reference, str) and self.reference in (names := list(map(as_text, levels))):
            return names.index(self.reference)
        if self.base is None or not 1 <= self.base <= len(levels):
            return None
        return len(levels) - 1 if self.name == "contr.SAS" else self.base - 1

    def code_with_intercept(self, levels: list[Any]) -> Any:
        """Where R needs a column for each level it takes dummies, whatever the contrast."""
        import patsy

        return patsy.Treatment().code_with_intercept(levels)

    def code_without_intercept(self, levels: list[Any]) -> Any:
        import patsy

        if R_CONTRASTS[self.name] != "Treatment":
            coding = getattr(patsy, R_CONTRASTS[self.name])()
        elif (place := self.left_out(levels)) is not None:
            coding = patsy.Treatment(levels[place])
        elif self.base is None:
            raise patsy.PatsyError(f"there is no level {self.reference!r}")
        else:
            raise patsy.PatsyError(f"base must be from 1 to {len(levels)}")
        coded = coding.code_without_intercept(levels)
        return patsy.ContrastMatrix(coded.matrix[:, : self.how_many], coded.column_suffixes[: self.how_many])


class Unusable:
    """It is refused only when columns are made of it: a saved model has its own matrices, and predicts with those."""

    def code_without_intercept(self, levels: list[Any]) -> Any:
        raise ValueError("base and how.many go with the bare name of one of R's contrasts, such as contr.treatment")

    code_with_intercept = code_without_intercept


def baseline_of(contrast: Any, levels: Sequence[Any]) -> int | None:
    """The position of the level that is left out, if every other level has a dummy."""
    if isinstance(contrast, Contrast):
        has_dummies = R_CONTRASTS[contrast.name] == "Treatment" and contrast.how_many is None
        return contrast.left_out(levels) if has_dummies else None

    import patsy

    if contrast is not patsy.Treatment and type(contrast) is not patsy.Treatment:
        return None
    reference = getattr(contrast, "reference", None)
    if reference is None or reference in levels:
        return 0 if reference is None else levels.index(reference)
    is_position = isinstance(reference, int) and -len(levels) <= reference < len(levels)
    return reference % len(levels) if is_position else None


def contrast_matrix(name: str, contrast: Any, levels: list[Any], *, full: bool) -> tuple[Floats, list[str]]:
    """Return a matrix with a row for each level, and the suffixes of its columns."""
    import patsy

    try:
        coded = patsy.contrasts.code_contrast_matrix(full, levels, contrast, patsy.Treatment)
    except IndexError as error:
        raise DataError(f"The contrasts of {name} must be a matrix with a row for each level.") from error
    except (patsy.PatsyError, AttributeError, TypeError, ValueError) as error:
        raise DataError(f"Cannot code {name}, whose levels are {levels}: {error}") from error
    if len(coded.matrix) != len(levels):
        raise DataError(f"The contrasts of {name} have {len(coded.matrix)} rows for {len(levels)} levels.")
    if not np.isfinite(coded.matrix).all():
        raise DataError(f"The contrasts of {name} must be finite numbers.")
    return np.asarray(coded.matrix, float), list(coded.column_suffixes)
