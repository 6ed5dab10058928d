"""The fixed rows that a model or a search works on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Values
from stepsel.design.encoding import Encoding
from stepsel.formula.coding import Block


@dataclass(frozen=True)
class Sample:
    """Complete, finite rows. `weights` include binomial trials; `positions` are the rows' places in the frame."""

    values: Mapping[str, Values]
    encoding: Encoding
    y: Floats
    weights: Floats | None
    offset: Floats | None
    trials: Floats | None
    positions: Ints

    def __len__(self) -> int:
        return len(self.y)

    @property
    def prior_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def target(self) -> Floats:
        """What least squares fits: the response less the offset."""
        return self.y if self.offset is None else self.y - self.offset

    def matrix(self, blocks: Sequence[Block]) -> Floats:
        """Return the blocks' columns, one in each row of the result."""
        return self.encoding.matrix(blocks, self.values, len(self))

    def chunks(self, blocks: Sequence[Block], size: int = 4096) -> Iterator[tuple[Floats, Floats, Floats]]:
        """The blocks' columns, the target and the weights, some rows at a time."""
        target, weights, columns = self.target, self.prior_weights, sum(self.encoding.widths(blocks))
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            matrix = np.empty((columns, len(target[rows])))
            self.encoding.fill(matrix, blocks, self.values, rows)
            yield matrix, target[rows], weights[rows]

    def take(self, rows: Any) -> "Sample":
        """Select or resample rows. Levels and transforms stay as they are."""
        weights, offset, trials = (None if v is None else v[rows] for v in (self.weights, self.offset, self.trials))
        values = {label: column[rows] for label, column in self.values.items()}
        return Sample(values, self.encoding, self.y[rows], weights, offset, trials, self.positions[rows])

    def with_response(self, y: Floats) -> "Sample":
        return replace(self, y=y)
