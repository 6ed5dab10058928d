"""Assigns rows to folds."""

from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import fixed_seed, share, whole_number
from stepsel.arrays import Ints
from stepsel.design.columns import Factor, as_array
from stepsel.design.frame import Frame, aligned
from stepsel.design.sample import Sample
from stepsel.errors import DataError

TRAINING_ONLY = -1  # the fold of rows that are never held out
_DECK = 65_536  # rows are shuffled this many at a time, so that a partition can draw its own folds
_NOISY_BITS = 20  # of a float, which may depend on the order in which a cluster added numbers up


class Folds:
    """`given` is a count or, for a single split, a share; or else labels (a mask), or the column that holds them."""

    def __init__(self, given: Any, seed: int, is_split: bool) -> None:
        self.given = given
        self.seed = seed
        self.is_split = is_split
        self.is_random = isinstance(given, int | float)
        self._name = "validation" if is_split else "folds"

    @classmethod
    def checked(cls, given: Any, seed: int | None, *, is_split: bool) -> "Folds":
        name = "validation" if is_split else "folds"
        if pd.api.types.is_list_like(given):
            given = given.copy() if isinstance(given, pd.Series) else as_array(given, name).copy()
            if given.ndim != 1:
                raise DataError(f"{name} must be one column, with an entry for each row.")
        elif not isinstance(given, str):
            given = share(name, given) if is_split else whole_number(name, given, least=2)
        return cls(given, fixed_seed(seed), is_split)

    def draw(self, total: int, start: int, count: int) -> Ints:
        """Deal `total` rows into folds of equal size, and return those of `count` rows from `start`."""
        self.check_rows(total)
        decks = []
        for first in range(start - start % _DECK, start + count, _DECK):
            size = min(_DECK, total - first)
            order = np.random.default_rng([self.seed, first]).permutation(size)
            held_out = np.where(order < round(self.given * size), 0, TRAINING_ONLY) if self.is_split else None
            decks.append((first + order) % self.given if held_out is None else held_out)
        return np.concatenate(decks)[start % _DECK :][:count]

    def draw_by_content(self, sample: Sample) -> Ints:
        """Draw each row's fold from a hash of its values, for rows that come in no fixed order."""
        keys = np.full(len(sample), np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0])
        for values in (sample.target, sample.prior_weights, *map(sample.values.get, sorted(sample.values))):
            numbers = np.asarray(values.codes if isinstance(values, Factor) else values, float)
            for column in np.atleast_2d(numbers.T):
                keys = pd.util.hash_array(keys + (column.view(np.uint64) >> np.uint64(_NOISY_BITS)))
        # Equal rows must not share a fold, and it does not matter which of them gets which.
        copies = pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64)
        keys = pd.util.hash_array(keys + copies)
        if self.is_split:
            return np.where(keys / 2.0**64 < self.given, 0, TRAINING_ONLY)
        return (keys % np.uint64(self.given)).astype(int)

    def check_rows(self, total: int) -> None:
        if self.is_random and not self.is_split and self.given > total:
            raise DataError(f"folds={self.given} is more than the {total} rows. For leave-one-out use 'press'.")

    def assign(self, positions: Ints, frame: Frame, fixed_positions: Ints, clusters: Ints | None = None) -> Ints:
        """Number each row's fold. `clusters` has the cluster of each row of the frame, which random folds keep whole.

        Rows are given by their places in the frame, so copies of a row or of a cluster share a fold.
        """
        if self.is_random:
            distinct, inverse = np.unique(positions if clusters is None else clusters[positions], return_inverse=True)
            if clusters is not None and not self.is_split and self.given > len(distinct):
                raise DataError(
                    f"folds={self.given} is more than the {len(distinct)} clusters, and a fold keeps its clusters "
                    "whole. Use fewer folds."
                )
            numbers = self.draw(len(distinct), 0, len(distinct))[inverse]
        else:
            labels = self.labels(self._read(positions, frame, fixed_positions))
            numbers = labels if self.is_split else pd.factorize(labels)[0]
        self.check_count(1 + int(numbers.min() < numbers.max()))
        return numbers

    def on_rows(self, frame: Frame, positions: Ints) -> "Folds":
        """The same folds, with nothing of other rows and columns, which a pickle must not carry."""
        if self.is_random:
            return self
        numbers = self.assign(positions, frame, positions)
        return Folds(numbers != TRAINING_ONLY if self.is_split else numbers, self.seed, self.is_split)

    def labels(self, given: Any) -> Any:
        if pd.isna(given).any():
            raise DataError(f"{self._name} has missing entries. Give every row one.")
        if not self.is_split:
            return given
        if pd.api.types.infer_dtype(given) != "boolean":
            raise DataError("validation must be a share, or true for each row that is held out and false for the rest.")
        return np.where(given.astype(bool), 0, TRAINING_ONLY)

    def check_count(self, distinct: int) -> None:
        if distinct < 2:
            raise DataError(f"{self._name} must leave some rows to fit on and some to hold out.")

    def _read(self, positions: Ints, frame: Frame, fixed_positions: Ints) -> Any:
        given = frame.series(self.given) if isinstance(self.given, str) else self.given
        index = frame.index
        if isinstance(given, pd.Series):
            is_for_rows_used = len(given) == len(fixed_positions) < len(index)
            given = aligned(given, index[fixed_positions] if is_for_rows_used else index, self._name).to_numpy()
        if len(given) not in (len(index), len(fixed_positions)):
            used = f" (or of the {len(fixed_positions)} rows used)" if len(fixed_positions) < len(index) else ""
            raise DataError(
                f"{self._name} has {len(given)} entries; it needs one for each of the {len(index)} rows{used}."
            )
        return given[positions if len(given) == len(index) else np.searchsorted(fixed_positions, positions)]
