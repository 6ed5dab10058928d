"""Catches text columns that would silently become the wrong factor: numbers, identifiers, stray blanks."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.arrays import Ints
from stepsel.errors import DataError, warn

_LOOKS_NUMERIC = re.compile(
    r"[\s'=\"(<>]*[-+−–]?\s*(?:[$€£¥₹]|USD|EUR)?\s*[-+−]?(?:\d[\d\s.,'’_]*|[.,]\d+)(?:[eE][-+]?\d+)?"
    r"\s*(?:[%$€£¥₹*-]|USD|EUR)?[\s\")]*"
)
_MOST_NUMBERED_LEVELS = 12


def check_text(levels: Sequence[Any], counts: Ints, name: str) -> None:
    """Refuse text that is unlikely to be meant as a factor."""
    check_not_numbers(levels, counts, name)
    rows = int(counts.sum())
    if rows > 2 and len(levels) > (0.9 * rows if rows > 20 else rows - 1):
        raise DataError(
            f"{name} has {len(levels)} levels in {rows} rows, so it identifies rows rather than describing them. "
            f"Leave it out, as in 'y ~ . - {name}', or make it the index."
        )
    seen: dict[str, str] = {}
    for text in map(str, levels):
        if (twin := seen.setdefault(text.strip(), text)) != text:
            raise DataError(
                f"{name} has the levels {twin!r} and {text!r}, which differ only in blanks. "
                f"Clean it with .str.strip(), or write C({name}) if they are distinct."
            )
    if "" in seen:
        warn(f"{name} has blank text, {seen['']!r}, as a level. If that means missing, replace it with None.")


def check_not_numbers(levels: Sequence[Any], counts: Ints, name: str, *, as_factor: bool = True) -> None:
    texts = list(map(str, levels))
    numeric = np.array([_LOOKS_NUMERIC.fullmatch(text) is not None for text in texts], bool)
    remedy = f"Convert it with pd.to_numeric, or write C({name}) if it is meant as a factor."
    if as_factor and len(texts) <= _MOST_NUMBERED_LEVELS and all(re.fullmatch("[0-9]+", text) for text in texts):
        # No reader leaves clean digits as text, so this is the astype(str) idiom for a factor.
        warn(f"{name} holds numbers as text, such as {texts[0]!r}, and is taken as a factor. {remedy}")
    elif 2 * numeric.sum() > len(texts) or 2 * counts[numeric].sum() > counts.sum():
        culprit = min(zip(numeric, texts), key=lambda pair: (pair[0], bool(re.fullmatch(r"-?[\d.]+", pair[1]))))[1]
        raise DataError(f"{name} looks numeric but holds text, such as {culprit!r}. {remedy}")
