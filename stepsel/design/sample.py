"""The fixed rows that a model or a search works on."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Factor, Values
from stepsel.design.encoding import Encoding
from stepsel.errors import StepselError
from stepsel.formula.coding import Block

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Complete, finite rows. `positions` are their places in the frame, and `weights` include binomial trials.

    `y` has one entry for each row, or one row of entries, as its family read it; `classes` are the labels that its
    codes stand for. `by_row` has whatever else belongs to a row and is no predictor, such as its trials or its cluster.
    `absorbed` has the factors that are in every model but have no columns.
    """

    values: Mapping[str, Values]
    encoding: Encoding
    y: Floats
    weights: Floats | None
    offset: Floats | None
    positions: Ints
    by_row: Mapping[str, Any] = field(default_factory=dict)
    classes: tuple[Any, ...] = ()
    absorbed: Mapping[str, Factor] = field(default_factory=dict)
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.y)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memory": {}}

    @property
    def prior_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def log_weights(self) -> float:
        """The sum of the weights' logarithms."""
        return 0.0 if self.weights is None else float(np.log(self.weights).sum())

    @property
    def target(self) -> Floats:
        """What least squares fits: the response less the offset. A response of several columns counts as zero."""
        if self.y.ndim > 1:
            return np.zeros(len(self))
        return self.y if self.offset is None else self.y - self.offset

    def with_offset(self, predictors: Floats) -> Floats:
        return predictors if self.offset is None else predictors + self.offset

    def remember(self, key: Hashable, compute: Callable[["Sample"], T]) -> T:
        """Compute something of these rows once."""
        if key not in self._memory:
            self._memory[key] = compute(self)
        return self._memory[key]

    def matrix(self, blocks: Sequence[Block]) -> Floats:
        """Return the blocks' columns, one in each row of the result."""
        self.require_no_absorbed()
        return self.encoding.matrix(blocks, self.values, len(self))

    def take(self, rows: Any) -> "Sample":
        """Select or resample rows. Levels and transforms stay as they are."""
        return replace(
            self,
            values={label: column[rows] for label, column in self.values.items()},
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
            positions=self.positions[rows],
            by_row={name: column[rows] for name, column in self.by_row.items()},
            absorbed={label: factor[rows] for label, factor in self.absorbed.items()},
        )

    def absorbing(self, labels: Iterable[str], hidden: Iterable[str] = ()) -> "Sample":
        """Absorb some factors too. Those that are `hidden` become variables without columns."""
        hidden = list(hidden)
        factors = {label: factor for label, factor in self.encoding.factors.items() if label not in hidden}
        return replace(
            self,
            values={**self.values, **dict.fromkeys(hidden, np.empty((len(self), 0)))},
            encoding=Encoding(factors, {**self.encoding.matrices, **dict.fromkeys(hidden, 0)}),
            absorbed={**self.absorbed, **{label: Factor.of(self.values[label], label) for label in labels}},
        )

    def require_no_absorbed(self, feature: str = "This") -> None:
        if self.absorbed:
            raise StepselError(
                f"{feature} needs a column for every coefficient, and the absorbed {next(iter(self.absorbed))} has "
                "none. Write it as a term instead of after the bar; the lower scope keeps it in every model."
            )

    def with_response(self, y: Floats) -> "Sample":
        """`replace` would take a tenth of a permutation test's time."""
        other = object.__new__(Sample)
        vars(other).update(vars(self), y=y, _memory={})
        return other
