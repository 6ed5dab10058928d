"""How variables become columns: contrasts for factors, products for interactions, and patsy's names for both."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from tokenize import TokenError
from typing import Any

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Factor, Values
from stepsel.errors import DataError
from stepsel.formula.coding import Block

MAX_LEVELS = 1_000_000
MAX_COLUMNS = 5000
MAX_CELLS = 500_000_000
_FILLED_CELLS = 4_000_000


def check_level_count(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise DataError(f"{name} has {count:,} levels; the limit is {MAX_LEVELS:,}. Merge levels, or leave it out.")


def patsy_name(label: str) -> str:
    """patsy respaces the code in a column's name. R's own operators and quotes are left as they were typed."""
    if label.isidentifier() or re.search(r"^[\w.]+(\([\w.]+\))?$|[`^!]|%(in|/)?%|::|\d ?:", label):
        return label

    import patsy

    try:
        return str(patsy.tokens.normalize_token_spacing(label))
    except (patsy.PatsyError, SyntaxError, TokenError):
        return label


def _spelt(level: Any) -> str:
    """A level as patsy writes it in a column's name."""
    return (
        level if isinstance(level, str) else level.decode(errors="replace") if isinstance(level, bytes) else repr(level)
    )


class FactorEncoding:
    """A factor's levels, and patsy's contrasts for them. Dummies need no matrix, so they serve any number of levels.

    `baseline` is the level that treatment coding leaves out: None under other contrasts, or if the reference is no
    level. Each method takes `full`, which asks for a column for each level.
    """

    def __init__(self, name: str, factor: Factor) -> None:
        check_level_count(name, len(factor.levels))
        self.levels = factor.levels
        self._name = name
        self._contrast = factor.contrast
        self._codings: dict[bool, tuple[Floats, list[str]]] = {}
        self.baseline: int | None = 0
        if factor.contrast is not None:
            from stepsel.design.contrasts import baseline_of

            self.baseline = baseline_of(factor.contrast.value, factor.levels)

    def width(self, full: bool) -> int:
        return len(self.suffixes(full)) if self.baseline is None else max(len(self.levels) - (not full), 0)

    def suffixes(self, full: bool) -> list[str]:
        if self.baseline is None:
            return self.coding(full)[1]
        return [f"[{'' if full else 'T.'}{_spelt(self.levels[level])}]" for level in self.dummies(full).tolist()]

    def dummies(self, full: bool) -> Ints:
        """Under treatment coding, the level that each column marks."""
        levels = np.arange(len(self.levels))
        return levels if full else levels[levels != self.baseline]

    def columns(self, codes: Ints, full: bool) -> Floats:
        if self.baseline is None:
            return self.coding(full)[0].T.take(codes, axis=1)
        return (self.dummies(full)[:, None] == codes).astype(float)

    def table(self, full: bool) -> Any:
        """A sparse array with a row for each column, and a column for each level."""
        from scipy.sparse import csr_array

        if self.baseline is None:
            return csr_array(self.coding(full)[0].T)
        levels = self.dummies(full)
        return csr_array((np.ones(len(levels)), levels, np.arange(len(levels) + 1)), (len(levels), len(self.levels)))

    def coding(self, full: bool) -> tuple[Floats, list[str]]:
        """Return a matrix with a row for each level, and the suffixes of its columns."""
        if full not in self._codings:
            self._codings[full] = self._code(full)
        return self._codings[full]

    def _code(self, full: bool) -> tuple[Floats, list[str]]:
        from stepsel.design.contrasts import contrast_matrix

        if len(self.levels) < 2 and not full:
            return np.empty((len(self.levels), 0)), []
        if len(self.levels) > MAX_COLUMNS:
            raise DataError(
                f"{self._name} has {len(self.levels):,} levels; the limit is {MAX_COLUMNS:,} for a matrix of "
                "contrasts, which statsmodels' results and every coding but treatment coding need."
            )
        return contrast_matrix(self._name, self._contrast and self._contrast.value, list(self.levels), full=full)


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """Says what columns a block has. A variable that is listed in neither mapping is one numeric column."""

    factors: Mapping[str, FactorEncoding]
    matrices: Mapping[str, int]

    def among(self, labels: Collection[str]) -> "Encoding":
        return Encoding(
            {label: coding for label, coding in self.factors.items() if label in labels},
            {label: width for label, width in self.matrices.items() if label in labels},
        )

    def suffixes(self, variable: str, full: Sequence[str]) -> list[str]:
        if variable in self.factors:
            return self.factors[variable].suffixes(variable in full)
        return [f"[{column}]" for column in range(self.matrices[variable])] if variable in self.matrices else [""]

    def widths(self, blocks: Sequence[Block]) -> list[int]:
        widths = [1] * len(blocks)
        if special := self.factors.keys() | self.matrices.keys():
            for position, (term, full) in enumerate(blocks):
                for variable in special.intersection(term):
                    factor = self.factors.get(variable)
                    widths[position] *= self.matrices[variable] if factor is None else factor.width(variable in full)
        return widths

    def names(self, blocks: Sequence[Block]) -> list[str]:
        """Name the columns. As in R and patsy, an interaction's first variable varies fastest."""
        names = []
        for term, full in blocks:
            product = [patsy_name(term[0]) + suffix for suffix in self.suffixes(term[0], full)]
            for variable in term[1:]:
                product = [
                    f"{left}:{patsy_name(variable)}{suffix}"
                    for suffix in self.suffixes(variable, full)
                    for left in product
                ]
            names += product
        return names

    def matrix(self, blocks: Sequence[Block], values: Mapping[str, Values], rows: int) -> Floats:
        columns = sum(self.widths(blocks))
        self.check_size(blocks, columns, rows)
        out = np.empty((columns, rows))
        step = max(_FILLED_CELLS // max(columns, 1), 4096)  # a wide block is formed before it is copied
        for start in range(0, rows, step):
            self.fill(out[:, start : start + step], blocks, values, slice(start, start + step))
        return out

    def check_size(self, blocks: Sequence[Block], columns: int, rows: int) -> None:
        if columns * rows > MAX_CELLS:
            raise DataError(
                f"The terms need a matrix of {rows:,} x {columns:,} numbers; the limit is {MAX_CELLS:,}. "
                + self._widest(blocks)[1]
            )

    def check_width(self, blocks: Sequence[Block], columns: int) -> None:
        """Refuse a factorisation of too many columns."""
        if columns > MAX_COLUMNS:
            widest, remark = self._widest(blocks)
            if widest in self.factors:
                remark += f" A linear model or a GLM can absorb it: 'y ~ x | {widest}'."
            raise DataError(
                f"This needs a factorisation of {columns:,} columns; the limit is {MAX_COLUMNS:,}. {remark}"
            )

    def _widest(self, blocks: Sequence[Block]) -> tuple[str, str]:
        """The widest term's label, and a sentence that names it."""
        width, (term, _) = max(zip(self.widths(blocks), blocks))
        return ":".join(term), f"The widest term is {':'.join(term)}, with {width:,} columns."

    def fill(self, out: Floats, blocks: Sequence[Block], values: Mapping[str, Values], rows: slice) -> None:
        """Write the blocks' columns into the rows of `out`."""
        special = self.factors.keys() | self.matrices.keys()
        columns_of = cache(lambda variable, is_full: self._columns(variable, values[variable], rows, is_full=is_full))
        position = 0
        for term, full in blocks:
            if len(term) == 1 and term[0] not in special:
                out[position] = values[term[0]][rows]
                position += 1
                continue
            product = columns_of(term[0], term[0] in full)
            for variable in term[1:]:
                right = columns_of(variable, variable in full)
                product = (right[:, None] * product).reshape(len(right) * len(product), out.shape[1])
            out[position : position + len(product)] = product
            position += len(product)

    def has_codes(self, block: Block) -> bool:
        """Whether the block has a `lookup`: it has a factor, and its numeric variables are single columns."""
        return not self.factors.keys().isdisjoint(block[0]) and self.matrices.keys().isdisjoint(block[0])

    def lookup(self, block: Block, values: Mapping[str, Values]) -> tuple[Ints, Any, Floats | None]:
        """A code for each row, a sparse table with the block's entries for each code, and what multiplies those."""
        from scipy import sparse

        term, full = block
        codes: Any = None
        table: Any = None
        multiplier = None
        for variable in term:
            column = values[variable]
            if not isinstance(column, Factor):
                multiplier = column if multiplier is None else multiplier * column
            elif codes is None:
                codes = column.codes
                table = self.factors[variable].table(variable in full)
            else:
                codes = codes + column.codes.astype(np.intp) * table.shape[1]
                table = sparse.csr_array(sparse.kron(self.factors[variable].table(variable in full), table, "csr"))
        return codes, table, multiplier

    def _columns(self, variable: str, values: Values, rows: slice, *, is_full: bool) -> Floats:
        if isinstance(values, Factor):
            return self.factors[variable].columns(values.codes[rows], is_full)
        return np.atleast_2d(values[rows].T)
