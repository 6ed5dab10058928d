"""R's functions that make and read factors, and patsy's `C`.

A function with a `memory` keeps there what it learnt from the fit's rows, so that new rows are read in the same way.
The memory is None on a part of the data, from which nothing can be learnt.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design import vectors
from stepsel.design.columns import Factor
from stepsel.design.contrasts import R_CONTRASTS, Contrast, Unusable
from stepsel.design.portable import Portable
from stepsel.design.vectors import as_list, as_text, numbers, vector
from stepsel.errors import listing, warn

Memory: TypeAlias = dict[str, Any] | None

_MOST_CELLS = 10_000  # beyond this, an interaction lists only the combinations that occur
_POLYNOMIAL = Portable(Contrast("contr.poly"))


def _whole(memory: Memory, what: str) -> dict[str, Any]:
    if memory is None:
        raise ValueError(f"{what} may depend on other rows, and these data are empty or come in partitions")
    return memory


def as_factor(x: Any) -> Factor:
    return replace(vectors.labels(x), declared=True)


def droplevels(x: Any) -> Factor:
    made = as_factor(x)
    return made.with_levels(made.used_levels())


def factor(
    x: Any, levels: Any = None, labels: Any = None, exclude: Any = np.nan, ordered: Any = None, *, memory: Memory
) -> Factor:
    made = as_factor(x) if memory is None or levels is not None else droplevels(x)
    if (levels is not None or labels is not None) and made.contrast is not _POLYNOMIAL:
        made = replace(made, contrast=None)  # a reference among the old levels no longer holds
    if levels is not None:
        made = _matched(made, [level for level in as_list(levels) if not pd.isna(level)])
    excluded = [] if exclude is None else as_list(exclude)
    if unwanted := {as_text(level) for level in excluded if not pd.isna(level)}:
        made = made.with_levels([level for level in made.levels if as_text(level) not in unwanted])
    elif not excluded and (levels is None or any(map(pd.isna, as_list(levels)))):
        _whole(memory, "a level for missing values")
        made = add_missing_level(made, ifany=levels is None)
    if labels is not None:
        made = _labelled(made if levels is not None else _with_learnt_levels(made, memory), as_list(labels))
    if ordered is None:
        return made
    return replace(made, ordered=bool(ordered), contrast=_POLYNOMIAL if ordered else None)


def ordered(x: Any, levels: Any = None, labels: Any = None, *, memory: Memory) -> Factor:
    return factor(x, levels, labels, ordered=True, memory=memory)


def as_ordered(x: Any) -> Factor:
    return replace(as_factor(x), ordered=True, contrast=_POLYNOMIAL)


def add_missing_level(x: Any, ifany: Any = False) -> Factor:
    made = as_factor(x)
    if ifany and (made.codes >= 0).all():
        return made
    return replace(made, codes=np.where(made.codes < 0, len(made.levels), made.codes), levels=(*made.levels, "<NA>"))


def _matched(made: Factor, levels: Sequence[Any]) -> Factor:
    """Recode to other levels. As in R, the number 4 matches the text "4"."""
    place = {as_text(level): position for position, level in enumerate(levels)}
    if len(place) < len(levels):
        raise ValueError("the levels must be distinct")
    equal = {level: position for position, level in enumerate(levels)}
    recode = np.array([*(equal.get(level, place.get(as_text(level), -1)) for level in made.levels), -1])
    return replace(made, codes=recode[made.codes], levels=tuple(levels))


def _matched_wholly(made: Factor, levels: Sequence[Any], complaint: str) -> Factor:
    matched = _matched(made, levels)
    if len(lost := made.codes[(matched.codes < 0) & (made.codes >= 0)]):
        raise ValueError(f"the value {made.levels[lost[0]]!r} is not among {complaint}")
    return matched


def _with_learnt_levels(made: Factor, memory: Memory) -> Factor:
    levels = _whole(memory, "the numbering of levels that are not listed").setdefault(
        "levels", list(map(as_text, made.levels))
    )
    return _matched_wholly(made, levels, "the levels that the model was fitted with")


def _labelled(made: Factor, labels: list[Any]) -> Factor:
    if len(labels) == 1 < len(made.levels):
        labels = [f"{labels[0]}{number + 1}" for number in range(len(made.levels))]
    if len(labels) != len(made.levels):
        raise ValueError(f"labels needs {len(made.levels)} entries, one for each level")
    return replace(made, levels=tuple(labels)).with_levels(list(dict.fromkeys(labels)))


def categorical(
    data: Any, contrast: Any = None, levels: Any = None, *, base: int | None = None, how_many: int | None = None
) -> Factor:
    """patsy's `C`, and R's, whose third argument is how many contrasts to keep."""
    made = as_factor(data)
    if isinstance(levels, int):
        how_many = levels
    elif levels is not None:
        made = replace(_matched_wholly(made, as_list(levels), "the given levels"), contrast=None)
    if isinstance(contrast, str) or (contrast is None and (base is not None or how_many is not None)):
        if contrast and contrast not in R_CONTRASTS:
            raise ValueError(f"the contrasts are {listing(list(R_CONTRASTS))}; got {contrast!r}")
        contrast = Contrast(contrast or "contr.treatment", 1 if base is None else base, how_many=how_many)
    elif base is not None or how_many is not None:
        contrast = Unusable()
    return made if contrast is None else replace(made, contrast=Portable(contrast))


def relevel(x: Any, ref: Any, *, memory: Memory) -> Factor:
    """Put a level first. A number is its position, from 1; one that cannot be a position is its name."""
    made = as_factor(x)
    names = list(map(as_text, made.levels))
    name = as_text(as_list(ref)[0])
    if not isinstance(ref, str | bool):
        _whole(memory, "a level given by position")
    if memory is not None and not memory:
        is_position = not isinstance(ref, str | bool) and name.isdigit() and 1 <= int(name) <= len(names)
        if not is_position and name not in names:
            raise ValueError(f"ref must be one of the levels {listing(names)}, or a position among them; got {ref!r}")
        memory["reference"] = names[int(name) - 1] if is_position else name
    name = memory["reference"] if memory else name
    reference = made.levels[names.index(name)] if name in names else ref
    # The contrast holds the reference even where the levels of several parts of the data are merged.
    made = replace(made, contrast=Portable(Contrast(base=1 if memory else None, reference=reference)))
    return made.with_levels(sorted(made.levels, key=lambda level: level != reference))


def interaction(*parts: Any, drop: Any = False, sep: str = ".", lex_order: Any = False) -> Factor:
    """The first factor varies fastest, unless `lex_order`."""
    factors = list(map(as_factor, parts))
    made = replace(factors[0], levels=tuple(map(as_text, factors[0].levels)))
    for other in factors[1:]:
        slow, fast = (made, other) if lex_order else (other, made)
        shape = (len(slow.levels), len(fast.levels))
        major, minor = vectors.side_by_side(slow.codes, fast.codes)
        codes = np.where((major < 0) | (minor < 0), -1, major.astype(np.int64) * shape[1] + minor)
        is_sparse = drop or math.prod(shape) > _MOST_CELLS
        cells = np.unique(codes[codes >= 0]) if is_sparse else np.arange(math.prod(shape))
        pairs = [(slow.levels[cell // shape[1]], fast.levels[cell % shape[1]]) for cell in cells.tolist()]
        names = tuple(sep.join(map(as_text, pair if lex_order else pair[::-1])) for pair in pairs)
        if len(set(names)) < len(names):
            raise ValueError(f"two combinations would share a name; choose a sep other than {sep!r}")
        made = Factor(np.where(codes < 0, -1, np.searchsorted(cells, codes)), names)
    return made


def strata(*parts: Any) -> Factor:
    return as_factor(parts[0]) if len(parts) == 1 else interaction(*parts, drop=True, sep=", ", lex_order=True)


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: int = 3,
    ordered_result: Any = False,
    *,
    memory: Memory,
) -> Factor | Floats:
    """Bin numbers, at the given breaks or into a number of equal bins."""
    values = numbers(x)
    edges = numbers(breaks)
    if edges.size == 1:
        memory = _whole(memory, "a number of bins")
        edges = np.array(memory.get("breaks") or memory.setdefault("breaks", _equal_breaks(values, int(edges.item()))))
    edges = np.sort(edges)
    if not (np.diff(edges) > 0).all():
        raise ValueError("the breaks must be distinct")
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if include_lowest:
        codes = np.where(values == edges[0 if right else -1], 0 if right else len(edges) - 2, codes)
    names = _bin_names(edges, dig_lab, right=bool(right), closed=bool(include_lowest))
    made = Factor(np.where(codes > len(edges) - 2, -1, codes), names)
    if labels is False:
        return made.as_numbers() + 1
    if labels is not None:
        made = _labelled(made, as_list(labels))
    return as_ordered(made) if ordered_result else made


def _equal_breaks(values: Floats, count: int) -> list[float]:
    low, high = np.nanmin(values), np.nanmax(values)
    if not (2 <= count <= _MOST_CELLS and 0 < high - low < np.inf):
        raise ValueError(f"cutting needs from 2 to {_MOST_CELLS:,} bins, and finite values that vary")
    margin = (high - low) / 1000
    return [float(low - margin), *np.linspace(low, high, count + 1)[1:-1].tolist(), float(high + margin)]


def _bin_names(edges: Floats, digits: int, *, right: bool, closed: bool) -> tuple[str, ...]:
    for precision in range(digits, max(digits, 17) + 1):
        ends = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if closed:
        names[0 if right else -1] = f"[{names[0 if right else -1][1:-1]}]"
    return tuple(names)


def as_numeric(x: Any, *, memory: Memory) -> Floats:
    """As in R, a factor gives its codes, from 1, and text is parsed."""
    values = vector(x)
    is_coded = isinstance(values, Factor) and values.declared
    if memory is not None:
        is_coded = memory.setdefault("is_coded", is_coded)
    if is_coded:
        return _with_learnt_levels(as_factor(x), memory).as_numbers() + 1
    if not isinstance(values, Factor):
        return numbers(values)
    parsed = values.by_level(_parsed)
    if len(lost := np.ravel(values.codes[np.isnan(parsed) & (values.codes >= 0)])):
        warn(f"{len(lost)} values are not numbers, such as {values.levels[lost[0]]!r}, and count as missing.")
    return parsed


def _parsed(label: Any) -> float:
    try:
        return np.nan if "_" in str(label) else float(label)
    except (TypeError, ValueError):
        return np.nan


def as_integer(x: Any, *, memory: Memory) -> Floats:
    return np.trunc(as_numeric(x, memory=memory))
