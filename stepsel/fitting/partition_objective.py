"""An objective of rows that are not in memory: each answer is one pass, over a `RowObjective` of each partition."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import add, methodcaller
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.sample import Sample
from stepsel.fitting.fit import State
from stepsel.fitting.newton import maximise
from stepsel.fitting.objective import RowObjective
from stepsel.formula.coding import Block
from stepsel.sources.base import Source


class PartitionObjective:
    """`of_rows` makes the objective of any rows of these blocks. It is sent to the workers, so it must hold none.

    A thinned sample of the rows is in memory. It only proposes starts; every answer is of all the rows.
    """

    def __init__(self, source: Source, blocks: Sequence[Block], of_rows: Callable[[Sample], RowObjective]) -> None:
        self._source = source
        self._blocks = blocks
        self._of_rows = of_rows
        self._thinned = of_rows(source.thinned())
        self._last: tuple[Floats, tuple[Floats, ...]] | None = None
        self.rows = source.nobs
        self.likelihood = copy.copy(self._thinned.likelihood)
        self.likelihood.floor *= self.rows / self._thinned.rows
        if self.likelihood.predictor_unit != 1:  # it is the response's spread, and changes a penalised fit
            null = source.problem([], intercept=True)
            self.likelihood.predictor_unit = float(np.sqrt(null.total / null.total_weight))

    def starts(self) -> Iterator[Floats]:
        found = maximise(self._thinned)
        if found is not None and found.state is State.CONVERGED:
            yield found.parameters
        yield from self._thinned.starts()

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        if len(parameters) > 1:
            return self._ask(methodcaller("evaluate", parameters), _add_each)
        deviances, scores, _ = self._expansion(parameters[0])
        return deviances.copy(), scores.copy()

    def information(self, parameters: Floats) -> Floats:
        return self._expansion(parameters)[2].copy()

    def reported_information(self, parameters: Floats) -> Floats | None:
        if self._thinned.reported_information(parameters) is None:
            return None
        return self.informations(parameters[None])[0]

    def informations(self, parameters: Floats) -> Floats:
        return self._ask(methodcaller("informations", parameters), add)

    def least_curvature(self, parameters: Floats, reference: Floats) -> Floats:
        return self._ask(methodcaller("least_curvature", parameters, reference), np.minimum)

    def reach(self, covariance: Floats) -> float:
        return float(self._ask(methodcaller("reach", covariance), np.maximum))

    def inside_limits(self, combination: Floats | None = None, value: float = 0) -> Floats:
        return self._thinned.inside_limits(combination, value)

    def select(self, columns: Ints) -> "PartitionObjective":
        is_all = np.array_equal(columns, np.arange(self._thinned.design.width))
        return self if is_all else self._changed(methodcaller("select", columns))

    def with_barrier(self, strength: float, parameters: Floats) -> "PartitionObjective":
        return self._changed(methodcaller("with_barrier", strength, parameters))

    def _changed(self, change: Callable[[RowObjective], RowObjective]) -> "PartitionObjective":
        return PartitionObjective(self._source, self._blocks, partial(_then, self._of_rows, change))

    def _expansion(self, parameters: Floats) -> tuple[Floats, ...]:
        """Whoever asks for one model's score or information soon asks for the other, so one pass gets both."""
        if self._last is None or not np.array_equal(self._last[0], parameters):
            self._last = parameters.copy(), self._ask(partial(_expand, parameters), _add_each)
        return self._last[1]

    def _ask(self, question: Callable[[RowObjective], Any], join: Callable[[Any, Any], Any]) -> Any:
        return self._source.total(partial(_then, self._of_rows, question), keep=False, join=join, blocks=self._blocks)


def _then(of_rows: Callable[[Sample], RowObjective], action: Callable[[RowObjective], Any], sample: Sample) -> Any:
    return action(of_rows(sample))


def _expand(parameters: Floats, objective: RowObjective) -> tuple[Floats, ...]:
    return *objective.evaluate(parameters[None]), objective.information(parameters)


def _add_each(one: tuple[Floats, ...], other: tuple[Floats, ...]) -> tuple[Floats, ...]:
    return tuple(map(add, one, other))
