"""A Dask DataFrame, reduced where it lies: one pass for factors' levels, if there are any, and one for the numbers.

An iterative fit asks for more passes, as totals.
"""

import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import accumulate, repeat
from operator import add
from typing import Any, TypeVar

import numpy as np

from stepsel.design.columns import Factor
from stepsel.design.encoding import Encoding
from stepsel.design.frame import Frame, without_rows
from stepsel.design.response import ResponseReader, numeric_response
from stepsel.design.rows import Losses, RowOptions, check_any_rows, encode
from stepsel.design.sample import Sample
from stepsel.design.variables import Namespace, Readers, Variables
from stepsel.errors import DataError, StepselError
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.reduction import Reduction, merge
from stepsel.sources import partition_tasks as tasks
from stepsel.sources.base import Source
from stepsel.sources.extremes import check_products, check_varies
from stepsel.sources.folds import TRAINING_ONLY, Folds
from stepsel.sources.in_memory import FrameDataset
from stepsel.sources.thinning import stack, thin
from stepsel.tolerances import SAME_TOTAL

T = TypeVar("T")

_FAN_IN = 16
# The steps of a Dask plan after which the order of the rows can differ from run to run. A persisted frame (FromGraph)
# may have come from any of them.
_UNORDERED_STEPS = frozenset({"ShuffleBase", "HashJoinP2P", "ReadParquetPyarrowFS", "FusedParquetIO", "FromGraph"})


class PartitionDataset(FrameDataset):
    """`frame` has the columns and no rows.

    `required` are variables of an earlier search, which still decide the rows.
    """

    def __init__(self, data: Any, frame: Frame, options: RowOptions, required: Readers) -> None:
        super().__init__(frame, options)
        self.data = data
        self._required = required

    def __getstate__(self) -> dict[str, Any]:
        # A Dask graph can hold all of the data, or the credentials for reading them.
        return vars(self) | {"data": None}

    @classmethod
    def open(cls, data: Any, namespace: Namespace, **options: Any) -> "PartitionDataset":
        for name in (name for name, value in options.items() if not isinstance(value, str | None)):
            raise DataError(f"With a Dask DataFrame, {name} must be a column's name or an expression over the columns.")
        frame = Frame(without_rows(data))
        dataset = cls(data.copy(), frame, RowOptions.read(frame, namespace, **options), {})
        _check_row_by_row(dataset.options.variables)
        return dataset

    def source(
        self, formula: Formula, namespace: Namespace, known: Readers, response: ResponseReader = numeric_response
    ) -> "PartitionSource":
        variables = Variables({**self._required, **self.find_variables(formula, namespace, known).readers})
        _check_row_by_row(variables)
        return PartitionSource(self, tasks.Recipe(formula, variables, self.options, response))

    def restricted(self, source: Source) -> "PartitionDataset":
        return PartitionDataset(self.data, self.frame, self.options, source.variables.readers)

    def unrestricted(self) -> "PartitionDataset":
        return PartitionDataset(self.data, self.frame, self.options, {})


def _check_row_by_row(variables: Variables) -> None:
    for label, reader in variables.readers.items():
        if not isinstance(reader, str) and not reader.is_row_by_row:
            raise DataError(
                f"{label} may depend on other rows, so it cannot be computed partition by partition. "
                "Add it to the Dask DataFrame as a column first."
            )


class PartitionSource(Source):
    """Nothing is read until a number is needed, so a starting model costs no pass of its own."""

    described_as = "a Dask DataFrame's partitions"

    def __init__(self, dataset: PartitionDataset, recipe: tasks.Recipe) -> None:
        self._dataset = dataset
        self._recipe = recipe
        self.variables = recipe.variables
        self.is_weighted = recipe.options.weights is not None
        self._surveys: dict[tuple[Any, ...], tasks.Survey] = {}
        self._folds: list[Folds] = []
        self._summaries: list[tuple[list[Block], list[Folds], tasks.Answer]] = []
        self._expected: list[tasks.Task] = []
        self._kept: dict[tasks.Task, Any] = {}
        self._thinned: Sample | None = None

    def __getstate__(self) -> dict[str, Any]:
        self.before_saving(lambda: self._totals)
        return vars(self) | {"_thinned": None}

    def before_saving(self, compute: Callable[[], Any]) -> None:
        # While Dask is itself pickling, it holds a lock that a pass would wait for.
        if self._dataset.data is not None and not _is_called_by_dask():
            compute()

    def recoded(self, encoding: Encoding) -> "PartitionSource":
        source = PartitionSource(self._dataset, self._recipe)
        source.encoding = encoding
        source._expected = self._expected
        return source

    def expect(self, folds: Folds) -> Folds:
        if not (folds.is_random or isinstance(folds.given, str)):
            raise DataError("With a Dask DataFrame, give a number of folds, a share, or the name of a column.")
        if folds not in self._folds:
            self._folds.append(folds)
        return folds

    def expect_fits(self, purpose: str, totals: Sequence[tasks.Task]) -> None:
        self._expected = list(totals)

    def total(
        self,
        task: Callable[[Sample], T],
        *,
        keep: bool = True,
        join: Callable[[Any, Any], Any] = add,
        blocks: Sequence[Block] | None = None,
    ) -> T:
        known = self._totals
        if keep and task in self._kept:
            return self._kept[task]
        recipe = self._labelled if blocks is None or known.losses.rows else self._labelled.narrowed(blocks)
        work = partial(tasks.answer, recipe, self.encoding, task)
        found = self._pass(recipe, repeat(work), partial(tasks.merge_answers, partial(reduce, join)))
        if found.rows != known.rows:
            raise tasks.changed("The number of rows")
        if abs(found.response_total - known.response_total) > SAME_TOTAL * known.value.response_size:
            raise tasks.changed("The response")
        if keep:
            self._kept[task] = found.value
        return found.value

    def thinned(self) -> Sample:
        _ = self._totals
        if self._thinned is None:
            self._thinned = stack(self.total(self._thinning, keep=False))
        return self._thinned

    @property
    def _thinning(self) -> Callable[[Sample], list[Sample]]:
        columns = sum(self.encoding.widths(self.blocks(self._recipe.formula)))
        return partial(thin, self._projected(self._recipe).optimize().npartitions, columns)

    @cached_property
    def classes(self) -> tuple[Any, ...]:  # type: ignore[override]
        labels = self._labelled.labels
        if labels is None:
            return ()
        one_of_each = replace(labels, codes=np.arange(len(labels.levels)))
        return self._recipe.response(one_of_each, str(self._recipe.formula.response)).classes

    @cached_property
    def _labelled(self) -> tasks.Recipe:
        """The recipe with the response's labels, if it has any."""
        label = self._recipe.formula.response
        frame = self._dataset.frame
        if label is None:
            return self._recipe
        if not any(frame.series(name).dtype == object for name in self.variables.columns(label)):
            empty = self.variables.evaluate([label], frame)[label]
            if not isinstance(empty, Factor) or empty.is_logical:
                return self._recipe
        factor, counts = self._survey().factors.get(label, (None, {}))
        if factor is None or factor.is_logical:
            return self._recipe
        return replace(self._recipe, labels=factor.with_levels([level for level in factor.levels if level in counts]))

    @cached_property
    def encoding(self) -> Encoding:  # type: ignore[override]
        frame = self._dataset.frame
        labels = self._recipe.formula.variables
        columns = {name for label in labels for name in self.variables.columns(label)}
        if all(frame.series(name).dtype.kind in "fiumM" for name in columns):
            values = self.variables.evaluate(labels, frame).values()
            if not any(isinstance(column, Factor) or column.ndim > 1 for column in values):
                return Encoding({}, {})
        survey = self._survey()
        factors = {
            label: encode(label, factor, np.array([counts[level] for level in factor.levels]))
            for label, (factor, counts) in survey.factors.items()
            if label in labels
        }
        return Encoding(factors, {label: width for label, width in survey.widths.items() if width and label in labels})

    @cached_property
    def nobs(self) -> int:  # type: ignore[override]
        return self._totals.rows

    @cached_property
    def losses(self) -> Losses:  # type: ignore[override]
        return self._totals.losses

    @cached_property
    def log_weights(self) -> float:  # type: ignore[override]
        return self._totals.value.log_weights

    @property
    def response_total(self) -> float:
        """With `nobs` and `log_weights`, tells whether two models were fitted to the same rows."""
        return self._totals.response_total

    def reduce(self, blocks: Sequence[Block]) -> Reduction:
        return merge(list(self._parts(blocks, None).values()))

    def reduce_by_fold(self, blocks: Sequence[Block], folds: Folds) -> dict[int, Reduction]:
        self.expect(folds)
        parts = self._parts(blocks, folds)
        folds.check_rows(self.nobs)
        folds.check_count(len(parts))
        return parts if folds.is_split or folds.is_random else dict(enumerate(parts.values(), TRAINING_ONLY + 1))

    @property
    def _totals(self) -> tasks.Answer:
        if not self._summaries:
            self._summarise(self.blocks(self._recipe.formula))
        return self._summaries[0][2]

    def _parts(self, blocks: Sequence[Block], folds: Folds | None) -> dict[Any, Reduction]:
        _ = self._totals
        for held, split_by, summary in self._summaries:
            if (columns := self.find(blocks, held)) is not None and (folds is None or folds in split_by):
                pick = [0, *(column + 1 for column in columns), -1]
                parts = summary.value.parts[0 if folds is None else split_by.index(folds)]
                return {fold: Reduction(part.factor[pick], part.shift[pick]) for fold, part in parts.items()}
        self._summarise(list(blocks))
        return self._parts(blocks, folds)

    def _survey(self) -> tasks.Survey:
        # Dask fuses small files by the columns that are read, so other columns can mean other partitions.
        columns = self._columns(self._recipe)
        if columns not in self._surveys:
            found = self._pass(self._recipe, repeat(partial(tasks.survey, self._recipe)), tasks.merge_surveys)
            check_any_rows(sum(found.rows), found.losses)
            self._surveys[columns] = found
        return self._surveys[columns]

    def _summarise(self, blocks: list[Block]) -> None:
        folds = list(self._folds)
        encoding = self.encoding
        _ = self.classes  # a family that refuses the labels should name all of them
        expected = [] if self._summaries or not self._expected else [*self._expected, self._thinning]
        places = self._places() if any(one.is_random for one in folds) else None
        if self._surveys:
            # Each partition may be within the limit, and their merged factor beyond it.
            width = sum(encoding.widths(blocks))
            encoding.check_size(blocks, width, min(sum(next(iter(self._surveys.values())).rows), 4 * width))
        work = partial(tasks.summarise, self._labelled, encoding, blocks, folds, expected)
        works = (partial(work, place) for place in places or repeat(None))
        found = self._pass(self._labelled, works, partial(tasks.merge_answers, tasks.merge_summaries))
        check_any_rows(found.rows, found.losses)
        summary = found.value
        formula = self._recipe.formula
        if formula.response is not None and not self._expected:  # a family that iterates checks its own response
            check_varies(summary.target_ends, formula.response, found.rows)
        check_products(replace(formula, terms=tuple(term for term, _ in blocks)), summary.ends)
        if expected:
            *totals, shares = summary.totals
            self._kept.update(zip(expected, totals))
            self._thinned = stack(shares)
        self._summaries.append((blocks, folds, found._replace(value=summary._replace(totals=[]))))

    def _places(self) -> list[tasks.Place] | None:
        """Say where each partition lies among the rows; None if their order can differ from run to run."""
        data = self._projected(self._recipe)
        steps = {kind.__name__ for step in data.optimize(fuse=False).expr.walk() for kind in type(step).__mro__}
        if steps & _UNORDERED_STEPS and not (data.known_divisions and self._survey().is_indexed):
            return None
        counts = self._survey().rows
        ends = list(accumulate(counts))
        return [tasks.Place(end - rows, rows, ends[-1]) for rows, end in zip(counts, ends)]

    def _columns(self, recipe: tasks.Recipe) -> tuple[Any, ...]:
        frame = self._dataset.frame
        names = recipe.columns | {one.given for one in self._folds if not one.is_random}
        return tuple(frame.table.columns[sorted(map(frame.position, names))])

    def _projected(self, recipe: tasks.Recipe) -> Any:
        if self._dataset.data is None:
            raise DataError(
                "This needs another pass over the Dask DataFrame, which a pickled model does not carry. "
                "Fit the model on the DataFrame again; to predict by partition, call model.predict(data) directly."
            )
        return self._dataset.data[list(self._columns(recipe))]

    def _pass(self, recipe: tasks.Recipe, works: Iterable[Callable[..., Any]], combine: Callable[..., Any]) -> Any:
        """Give each partition its work, and merge on the cluster, in a fixed order so that reruns agree exactly."""
        from dask import delayed

        # A partial keeps its arguments opaque, so that Dask does not take them apart.
        partitions = self._projected(recipe).to_delayed()
        pieces = [delayed(work, pure=False)(partition) for work, partition in zip(works, partitions)]
        while len(pieces) > 1:
            pieces = [delayed(combine)(*pieces[start : start + _FAN_IN]) for start in range(0, len(pieces), _FAN_IN)]
        try:
            return pieces[0].compute()
        except StepselError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(
                "A partition of the Dask DataFrame could not be computed. Check that its meta= or dtype= describes "
                f"the columns of every partition. The cause was {type(error).__name__}: {error}"
            ) from error


def _is_called_by_dask() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(module.partition(".")[0] in ("dask", "distributed") for module in modules)
