"""Several completed copies of one table, as one dataset with one set of variables, levels and rows."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from stepsel.design.encoding import Encoding
from stepsel.design.response import ResponseReader, numeric_response
from stepsel.design.rows import RowOptions
from stepsel.design.variables import Namespace, Readers
from stepsel.errors import DataError, listing
from stepsel.formula.terms import Formula
from stepsel.sources.base import Dataset, Source
from stepsel.sources.extremes import check_products
from stepsel.sources.in_memory import FrameDataset


class ImputedSource(Source):
    """`parts` has the source of each imputation."""

    def __init__(self, parts: Sequence[Source]) -> None:
        first = parts[0]
        self.parts = list(parts)
        self.encoding = first.encoding
        self.variables = first.variables
        self.nobs = first.nobs
        self.losses = first.losses
        self.classes = first.classes
        self.absorbed_rank = first.absorbed_rank
        self.log_weights = sum(part.log_weights for part in parts)

    @property
    def response_total(self) -> float:
        return sum(float(part.rows().y.sum()) for part in self.parts)

    @property
    def absorbed_levels(self) -> dict[str, tuple[Any, ...]]:
        return self.parts[0].absorbed_levels

    def recoded(self, encoding: Encoding) -> "ImputedSource":
        return ImputedSource([part.recoded(encoding) for part in self.parts])

    def narrowed(self, formula: Formula, dataset: Dataset) -> tuple[Source, Dataset]:
        sources, datasets = zip(*(part.narrowed(formula, own) for part, own in self.paired_with(dataset)))
        return ImputedSource(sources), ImputedDataset(datasets)

    def saved_with(self, dataset: Dataset) -> Dataset:
        return ImputedDataset([part.saved_with(own) for part, own in self.paired_with(dataset)])

    def paired_with(self, dataset: Dataset) -> list[tuple[Source, Dataset]]:
        return list(zip(self.parts, cast(ImputedDataset, dataset).parts))

    def lacks_rows(self, purpose: str) -> DataError:
        return DataError(
            f"{purpose} needs one set of rows and has no pooled form, and these data are {len(self.parts)} "
            "imputations. The model's `by_imputation` has the ordinary fit to each."
        )


def parts_of(source: Source) -> list[Source]:
    return cast(ImputedSource, source).parts


class ImputedDataset(Dataset):
    def __init__(self, parts: Sequence[Dataset]) -> None:
        self.parts = list(parts)
        self.names = parts[0].names

    def source(
        self, formula: Formula, namespace: Namespace, known: Readers, response: ResponseReader = numeric_response
    ) -> ImputedSource:
        first = self.parts[0].source(formula, namespace, known, response=response)
        return self.source_like(first, formula, response)

    def source_like(self, first: Source, formula: Formula, response: ResponseReader) -> ImputedSource:
        """Transforms keep what they learnt from the first imputation, so that a coefficient means one thing in all."""
        sources = [first]
        for number, part in enumerate(self.parts[1:], 2):
            try:
                sources.append(part.source(formula, {}, first.variables.readers, response=response))
            except DataError as error:
                raise DataError(f"In imputation {number}: {error}") from error
            _check_alike(first, sources[-1], f"Imputations 1 and {number}")
        for source in sources:
            check_products(formula, source.rows().values)
        return ImputedSource(sources)

    def restricted(self, source: Source) -> "ImputedDataset":
        return ImputedDataset([part.restricted(own) for part, own in zip(self.parts, parts_of(source))])

    def unrestricted(self) -> "ImputedDataset":
        return ImputedDataset([part.unrestricted() for part in self.parts])

    @property
    def options(self) -> RowOptions:
        """The first imputation's, which say how new rows get their weights."""
        return cast(FrameDataset, self.parts[0]).options

    @property
    def candidates(self) -> Sequence[str]:
        return self.parts[0].candidates

    @property
    def written(self) -> Mapping[str, str]:
        return self.parts[0].written

    def offset_variable(self) -> Any:
        return self.parts[0].offset_variable()

    def reserved_columns(self) -> set[str]:
        return self.parts[0].reserved_columns()


def _check_alike(first: Source, other: Source, pair: str) -> None:
    if not np.array_equal(first.rows().positions, other.rows().positions):
        ours, theirs = first.losses.by_variable, other.losses.by_variable
        uneven = [label for label in {**ours, **theirs} if ours.get(label) != theirs.get(label)]
        cause = (
            f"{listing(uneven)} is not missing in the same rows. Complete it in all of them."
            if uneven
            else "they differ in what is missing, or in a column that subset or weights use."
        )
        raise DataError(f"{pair} leave different rows to fit ({first.nobs} and {other.nobs}): {cause}")
    ours, theirs = _levels(first), _levels(other)
    for label in {**ours, **theirs}:
        if label not in ours or label not in theirs:
            raise DataError(f"{pair} differ in {label}: it is a factor in one and numeric in the other.")
        if ours[label] != theirs[label]:
            raise DataError(
                f"{pair} differ in the levels of {label} ({listing(ours[label])}, and {listing(theirs[label])}), so "
                "its coefficients cannot be pooled. Impute only levels that were observed, or merge the rare ones."
            )


def _levels(source: Source) -> dict[str, Any]:
    factors: dict[str, Any] = {**source.encoding.factors, **source.rows().absorbed}
    return {label: factor.levels for label, factor in factors.items()} | {"the response": source.classes}
