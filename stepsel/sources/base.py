"""What every kind of data offers to the layers below."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from operator import add
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.design.encoding import Encoding
from stepsel.design.frame import Frame
from stepsel.design.response import ResponseReader, numeric_response
from stepsel.design.rows import Losses, read_numbers
from stepsel.design.sample import Sample
from stepsel.design.variables import Namespace, Readers, Variables
from stepsel.errors import DataError
from stepsel.formula.coding import Block, code_terms
from stepsel.formula.terms import Formula
from stepsel.linalg.problem import Problem
from stepsel.linalg.reduction import Reduction

if TYPE_CHECKING:
    from stepsel.sources.folds import Folds

T = TypeVar("T")


class Source:
    """Some variables on a fixed set of rows."""

    encoding: Encoding
    variables: Variables
    nobs: int
    described_as = "these data"
    has_rows = False
    is_weighted = False
    log_weights = 0.0  # the sum of the logs of the weights, which the likelihood includes
    losses = Losses()
    classes: tuple[Any, ...] = ()  # the labels that the response's codes stand for
    absorbed_rank = 0  # of the absorbed factors' dummies
    _reduced: tuple[list[Block], Problem] | None = None

    def rows(self, purpose: str = "This") -> Sample:
        """Return the rows, or refuse in the name of `purpose`."""
        raise self.lacks_rows(purpose)

    @property
    def absorbed_levels(self) -> dict[str, tuple[Any, ...]]:
        return {label: factor.levels for label, factor in self.rows().absorbed.items()}

    def total(
        self,
        task: Callable[[Sample], T],
        *,
        keep: bool = True,
        join: Callable[[Any, Any], Any] = add,
        blocks: Sequence[Block] | None = None,
    ) -> T:
        """Sum, or otherwise `join`, something of each part of the rows. With `keep`, a task is run only once.

        If `blocks` are given, the task uses no other predictors, which then need not be read.
        """
        sample = self.rows()
        return sample.remember(task, task) if keep else task(sample)

    def follows_dependencies(self, sample: Sample, blocks: Sequence[Block]) -> Mask | None:
        """Mark the new rows whose aliased columns are as these data's, if there is no `problem` to tell that by."""
        return None

    def expect_fits(self, purpose: str, totals: Sequence[Callable[[Sample], Any]]) -> None:
        """Say that iterative fits will need these totals, so that one pass serves them all, or refuse `purpose`."""
        self.rows(purpose)

    def thinned(self) -> Sample:
        """As many of the rows as are quick to fit in memory."""
        return self.rows()

    def recoded(self, encoding: Encoding) -> "Source":
        """The same data under other contrasts."""
        return self

    def narrowed(self, formula: Formula, dataset: "Dataset") -> tuple["Source", "Dataset"]:
        """These data, and the dataset that they came from, with nothing that this formula's fit does not use."""
        return self, dataset

    def before_saving(self, compute: Callable[[], Any]) -> None:
        """Compute something now, if it needs rows that a pickle of this source will not be able to read."""

    def saved_with(self, dataset: "Dataset") -> "Dataset":
        """What a pickle of this source holds in place of the dataset that it came from."""
        return dataset

    def lacks_rows(self, purpose: str) -> DataError:
        return DataError(f"{purpose} needs the individual rows in memory, which {self.described_as} do not give.")

    def reduce(self, blocks: Sequence[Block]) -> Reduction:
        raise self.lacks_rows("This")

    def expect(self, folds: "Folds") -> "Folds":
        """Say that these folds will be asked for, so that one pass serves both needs. Returns them for these rows."""
        return folds

    def reduce_by_fold(self, blocks: Sequence[Block], folds: "Folds") -> dict[int, Reduction]:
        raise self.lacks_rows("Holding rows out")

    def blocks(self, formula: Formula) -> list[Block]:
        return code_terms(formula.terms, self.encoding.factors, intercept=formula.intercept)

    def problem(self, blocks: Sequence[Block], *, intercept: bool) -> Problem:
        """The data are read only for blocks that the largest problem so far does not hold."""
        if self._reduced is not None and self._reduced[1].intercept == intercept:
            held, problem = self._reduced
            if held == blocks:
                return problem
            if (columns := self.find(blocks, held)) is not None:
                return problem.select(np.array(columns, int))
        problem = Problem.standardize(self.reduce(blocks), intercept=intercept)
        if self._reduced is None or len(blocks) >= len(self._reduced[0]):
            self._reduced = list(blocks), problem
        return problem

    def find(self, blocks: Sequence[Block], held: Sequence[Block]) -> list[int] | None:
        """Return the blocks' columns among those of `held`, or None if some are not there."""
        starts = [0, *accumulate(self.encoding.widths(held))]
        places = dict(zip(held, range(len(held))))
        columns: list[int] = []
        for block in blocks:
            if (place := places.get(block)) is not None:
                columns += range(starts[place], starts[place + 1])
                continue
            # The same interaction with its variables in another order has the same columns in another order.
            key = [set(part) for part in block]
            twins = (
                at for at, other in enumerate(held) if len(other[0]) == len(block[0]) and [*map(set, other)] == key
            )
            if (place := next(twins, None)) is None:
                return None
            term, full = held[place]
            shape = [len(self.encoding.suffixes(variable, full)) for variable in term]
            grid = np.arange(starts[place], starts[place + 1]).reshape(shape, order="F")
            columns += grid.transpose([term.index(variable) for variable in block[0]]).ravel(order="F").tolist()
        return columns


class Dataset:
    """The user's data with `subset`, `weights` and `offset`, before any formula has picked rows and variables."""

    names: Sequence[str] = ()

    def source(
        self, formula: Formula, namespace: Namespace, known: Readers, response: ResponseReader = numeric_response
    ) -> Source:
        """Evaluate a formula's variables, reusing the `known` ones' readers, and fix the rows."""
        raise NotImplementedError

    def restricted(self, source: Source) -> "Dataset":
        """Return these data on the rows of one of their sources."""
        return self

    def unrestricted(self) -> "Dataset":
        """Return these data as they were before any search fixed their rows."""
        return self

    @property
    def candidates(self) -> Sequence[str]:
        """The columns that `.` and scope="all" stand for."""
        return self.names

    @property
    def written(self) -> Mapping[str, str]:
        """Those of `subset`, `weights` and `offset` that were given as expressions."""
        return {}

    def check_predicts(self) -> None:
        """Raise if a fit to these data cannot be applied to new rows."""

    def offset_variable(self) -> Variables | None:
        """The one variable that gives the `offset` argument on new rows, or None if there was none."""
        return None

    def offset_for(self, frame: Frame) -> Floats | None:
        if (variables := self.offset_variable()) is None:
            return None
        (values,) = variables.evaluate(list(variables.readers), frame).values()
        return read_numbers(values, "offset", frame)

    def reserved_columns(self) -> set[str]:
        """The columns that the weights, the offset and the clusters use."""
        return set()
