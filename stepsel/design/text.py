"""Catches text columns that would silently become the wrong factor: numbers, identifiers, two spellings of a label."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepsel.arrays import Ints
from stepsel.errors import DataError, warn

_LOOKS_NUMERIC = (
    r"[\s'=\"(<>]*[-+−–]?\s*(?:[$€£¥₹]|USD|EUR)?\s*[-+−]?(?:\d[\d\s.,'’_]*|[.,]\d+)(?:[eE][-+]?\d+)?"
    r"\s*(?:[%$€£¥₹*-]|USD|EUR)?[\s\")]*"
)
# Colour codes, tags, blanks, invisible characters, bold marks and a final full stop
_DECORATION = r"\x1b\[[\d;]*m|</?[a-zA-Z]+ ?/?>|[\s\x00-\x1f\u200b-\u200f\ufeff]|^\*\*(?=\w)|(?<=\w)(\*\*|\.)$"
_MOST_NUMBERED_LEVELS = 12  # so few may well be labels, such as "2" and "3+"


def check_text(levels: Sequence[Any], counts: Ints, name: str) -> None:
    """Refuse text that is unlikely to be meant as a factor."""
    check_not_numbers(levels, counts, name)
    rows = int(counts.sum())
    if rows > 2 and len(levels) > (0.9 * rows if rows > 20 else rows - 1):
        raise DataError(
            f"{name} has {len(levels)} levels in {rows} rows, so it identifies rows rather than describing them. "
            f"Leave it out, as in 'y ~ . - {name}', or make it the index."
        )
    _check_spellings(list(map(str, levels)), name)


def _check_spellings(texts: Sequence[str], name: str) -> None:
    seen: dict[str, str] = {}
    for text in texts:
        twin = seen.setdefault(re.sub(_DECORATION, "", unicodedata.normalize("NFKC", text)).casefold(), text)
        if twin != text:
            message = (
                f"{name} has the levels {twin!a} and {text!a}, which look like two spellings of one. "
                f"Merge them, or write C({name}) if they are distinct."
            )
            # Case alone can carry meaning, as in the genotypes Aa and aa.
            if twin.casefold() != text.casefold():
                raise DataError(message)
            warn(message)
    for blank in (text for text in texts if not text.strip()):
        warn(f"{name} has blank text, {blank!r}, as a level. If that means missing, replace it with None.")


def check_not_numbers(levels: Sequence[Any], counts: Ints, name: str, *, as_factor: bool = True) -> None:
    texts = list(map(str, levels))
    numeric = np.array(list(map(re.compile(_LOOKS_NUMERIC).fullmatch, texts)), bool)
    remedy = f"Convert it with pd.to_numeric, or write C({name}) if it is meant as a factor."
    if not (2 * numeric.sum() > len(texts) or 2 * counts[numeric].sum() > counts.sum()):
        return
    culprit = min(zip(numeric, texts), key=lambda pair: (pair[0], bool(re.fullmatch(r"-?[\d.]+", pair[1]))))[1]
    if not as_factor or len(texts) > _MOST_NUMBERED_LEVELS:
        raise DataError(f"{name} looks numeric but holds text, such as {culprit!r}. {remedy}")
    warn(f"{name} holds numbers as text (one value is {culprit!r}), and is taken as a factor. {remedy}")
