"""Assigns rows to folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import share, whole_number
from stepsel.arrays import Ints
from stepsel.design.frame import aligned
from stepsel.errors import DataError

TRAINING_ONLY = -1  # the fold of rows that are never held out


@dataclass(frozen=True, eq=False)
class Folds:
    """`given` is a count or a label for each row; for a single split, a share or a mask of the rows held out."""

    given: Any
    seed: int
    is_split: bool

    @classmethod
    def checked(cls, given: Any, seed: int, *, is_split: bool) -> "Folds":
        if np.ndim(given) > 0:
            given = given.copy() if isinstance(given, pd.Series) else np.array(given)
        elif is_split:
            share("validation", given)
        else:
            whole_number("folds", given, least=2)
        return cls(given, whole_number("seed", seed), is_split)

    @property
    def is_random(self) -> bool:
        return np.ndim(self.given) == 0

    def draw(self, rows: int, stream: int = 0) -> Ints:
        """Deal rows into folds of equal size."""
        order = np.random.default_rng([self.seed, stream]).permutation(rows)
        if self.is_split:
            return np.where(order < round(self.given * rows), 0, TRAINING_ONLY)
        return (order + stream) % self.given

    def assign(self, positions: Ints, index: pd.Index, fixed_positions: Ints) -> Ints:
        """Number each row's fold. Rows are given by their places in the frame, so copies of one share a fold."""
        if self.is_random:
            distinct, inverse = np.unique(positions, return_inverse=True)
            if not self.is_split and self.given > len(distinct):
                raise DataError(
                    f"folds={self.given} is more than the {len(distinct)} rows. For leave-one-out use 'press'."
                )
            numbers = self.draw(len(distinct))[inverse]
        else:
            numbers = self._read(positions, index, fixed_positions)
        if len(np.unique(numbers)) < 2:
            raise DataError(f"{self._name} must leave some rows to fit on and some to hold out.")
        return numbers

    @property
    def _name(self) -> str:
        return "validation" if self.is_split else "folds"

    def _read(self, positions: Ints, index: pd.Index, fixed_positions: Ints) -> Ints:
        given = self.given
        if isinstance(given, pd.Series):
            is_for_rows_used = len(given) == len(fixed_positions) < len(index)
            given = aligned(given, index[fixed_positions] if is_for_rows_used else index, self._name).to_numpy()
        if given.ndim != 1 or len(given) not in (len(index), len(fixed_positions)):
            used = f" (or of the {len(fixed_positions)} rows used)" if len(fixed_positions) < len(index) else ""
            raise DataError(
                f"{self._name} has {len(given)} entries; it needs one for each of the {len(index)} rows{used}."
            )
        labels = given[positions if len(given) == len(index) else np.searchsorted(fixed_positions, positions)]
        if pd.isna(labels).any():
            raise DataError(f"{self._name} has missing entries. Give every row one.")
        if not self.is_split:
            return pd.factorize(labels)[0]
        if pd.api.types.infer_dtype(labels) != "boolean":
            raise DataError("validation must be a share, or true for each row that is held out and false for the rest.")
        return np.where(labels.astype(bool), 0, TRAINING_ONLY)
